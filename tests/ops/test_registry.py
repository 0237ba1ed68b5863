"""Lookup of implementations, and lazy registration."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy import linalg as la

import autograd_core as ag


def test_unsupported_function_or_argument_raises():
    x = ag.variable([[2.0, 1.0], [1.0, 3.0]])
    for call in (
        la.eig,
        lambda x: np.pad(x, 1, print),
        lambda x: la.norm(x[0], x[0, 0]),
    ):
        with pytest.raises(TypeError, match="gradient would be lost"):
            call(x)


def test_scipy_ops_register_on_first_use_after_scipy_is_imported():
    script = """
import sys
import numpy as np
import autograd_core as ag

x = ag.variable(0.0)
np.isclose(x, 1)  # a lookup that misses
assert "scipy.special" not in sys.modules
import scipy.special

assert "autograd_core.ops.special" not in sys.modules
scipy.special.expit(x).backward()
assert x.grad == 0.25
"""
    subprocess.run([sys.executable, "-c", script], check=True, cwd=Path(ag.__file__).parents[1])

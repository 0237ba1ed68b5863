"""Package attributes that are imported on first use. Each test needs a new interpreter."""

import pytest

from .subprocesses import run_python

LAZY_MODULES = {"autograd_core.debug", "nn.data", "nn.datasets", "nn.plot", "optim.training"}


def test_import_defers_lazy_modules():
    script = "import sys, autograd_core, nn, optim; print(*sys.modules)"
    assert LAZY_MODULES.isdisjoint(run_python("-c", script).split())


@pytest.mark.parametrize("package", ["autograd_core", "nn", "optim"])
def test_dir_and_star_import_include_every_public_name(package):
    script = f"""
import {package} as package
assert {{*package.__all__}} <= {{*dir(package)}}
from {package} import *
assert {{*package.__all__}} <= {{*globals()}}
"""
    run_python("-c", script)

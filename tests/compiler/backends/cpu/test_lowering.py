import numpy as np
import pytest

import autograd_core as ag

from ...assertions import assert_compiled_matches_eager, list_root_opcodes


@pytest.mark.parametrize(("side", "calls"), [(20, "inv"), (260, "inv, matmul")])
def test_large_matmul_after_lapack_uses_blas(side, calls, rng):
    x = rng.normal(size=(side, side)) + side * np.eye(side)
    gradient = ag.compile(ag.grad(lambda x: np.linalg.inv(x).sum()))
    inverse = np.linalg.inv(x)
    np.testing.assert_allclose(gradient(x), -np.outer(inverse.sum(0), inverse.sum(1)))
    assert gradient.report().endswith(f"NumPy calls to {calls}")


@pytest.mark.parametrize(
    ("length", "expected"), [(1000, ["reduce"]), (100_000, ["cpu.partial_reduce", "reduce"])]
)
def test_only_a_long_reduction_is_split(length, expected):
    assert list_root_opcodes(assert_compiled_matches_eager(np.sum, np.ones(length))) == expected

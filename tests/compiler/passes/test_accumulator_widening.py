import numpy as np
import pytest
from numpy.testing import assert_allclose

import autograd_core as ag

from ..assertions import assert_compiled_matches_eager, list_op_names

LENGTH = 1_000_000


@pytest.mark.parametrize(("shape", "axis"), [(LENGTH, None), ((LENGTH, 2), 0), ((2, LENGTH), -1)])
def test_long_cumsum_is_accurate(shape, axis):
    x = np.full(shape, 0.1, np.float32)
    actual = ag.compile(lambda x: np.cumsum(x, axis))(x)
    assert actual.dtype == np.float32
    assert_allclose(actual, np.cumsum(x, axis, np.float64), rtol=1e-6)


def test_gradient_of_often_repeated_indices_is_accurate():
    compute_gradient = ag.compile(ag.grad(lambda table, indices: table[indices].mean()))
    actual = compute_gradient(np.ones((4, 2), np.float32), np.arange(LENGTH) % 4)
    assert actual.dtype == np.float32
    assert_allclose(actual, 1 / 8, rtol=1e-6)


def test_short_cumsum_is_not_widened():
    compiled = assert_compiled_matches_eager(
        lambda x: np.cumsum(x, 1), np.ones((1000, 8), np.float32), numpy_calls=["cumsum"]
    )
    assert "cast" not in list_op_names(compiled)

"""Max and average pooling."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import autograd_core as ag

from .helpers import assert_matches_pytorch, draw_window_arguments


@pytest.mark.parametrize("seed", range(24))
def test_pooling_matches_pytorch_with_ties(seed):
    functional, rng = pytest.importorskip("torch").nn.functional, np.random.default_rng(seed)
    size, kwargs = draw_window_arguments(rng, 2)
    kwargs["padding"] = tuple(np.minimum(kwargs["padding"], np.array(size) // 2).tolist())
    kwargs["ceil_mode"] = bool(seed % 2)
    x = rng.integers(-2, 1, (2, 2, *rng.integers(5, 9, 2))).astype(float)
    assert_matches_pytorch(
        lambda x: ag.max_pool(x, size, **kwargs),
        lambda x: functional.max_pool2d(x, size, **kwargs),
        x,
    )
    del kwargs["dilation"]
    kwargs["count_include_pad"] = seed % 4 < 2
    assert_matches_pytorch(
        lambda x: ag.avg_pool(x, size, **kwargs),
        lambda x: functional.avg_pool2d(x, size, **kwargs),
        x,
    )


def test_max_pool_selects_first_maximum_and_never_padding():
    x = ag.variable([-np.inf, -np.inf, 3, 3, np.nan, 1])
    y = ag.max_pool(x, 2, padding=[(1, 1)], stride=1)
    assert_array_equal(y.numpy(), [-np.inf, -np.inf, 3, 3, np.nan, np.nan, 1])
    y.backward(np.ones(7))
    assert_array_equal(x.grad, [2, 0, 2, 0, 2, 1])


def test_max_pool_selects_first_maximum_of_large_window():
    x = ag.variable(np.ones((1, 300, 300)))
    ag.max_pool(x, (300, 150)).sum().backward()
    assert np.argwhere(x.grad).tolist() == [[0, 0, 0], [0, 0, 150]]


def test_chunked_pooling_matches_pytorch(rng):
    functional, x = pytest.importorskip("torch").nn.functional, rng.normal(size=(7, 30, 27, 29))
    assert_matches_pytorch(
        lambda x: ag.max_pool(x, (3, 3), 2, 1), lambda x: functional.max_pool2d(x, 3, 2, 1), x
    )
    assert_matches_pytorch(
        lambda x: ag.avg_pool(x, (2, 2)), lambda x: functional.avg_pool2d(x, 2), x
    )

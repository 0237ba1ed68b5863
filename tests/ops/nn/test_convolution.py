"""Convolution and transposed convolution."""

from functools import partial

import numpy as np
import pytest

import autograd_core as ag
from autograd_core.arrays.eager_kernels import are_eager_kernels_enabled
from autograd_core.ops.nn.convolution_plan import ConvolutionPlan
from autograd_core.ops.nn.sliding_window import compute_window_geometry

from .helpers import assert_matches_pytorch, draw_window_arguments


@pytest.mark.parametrize("seed", range(18))
def test_conv_and_conv_transpose_match_pytorch(seed):
    functional, rng = pytest.importorskip("torch").nn.functional, np.random.default_rng(seed)
    axis_count, groups = 1 + seed % 3, 1 + seed % 2
    size, kwargs = draw_window_arguments(rng, axis_count)
    x = rng.normal(size=(2, 2 * groups, *rng.integers(5, 8, axis_count)))
    weight, bias = rng.normal(size=(3 * groups, 2, *size)), rng.normal(size=3 * groups)
    torch_function = getattr(functional, f"conv{axis_count}d")
    kwargs["groups"] = groups
    assert_matches_pytorch(
        lambda *a: ag.conv(*a, **kwargs), lambda *a: torch_function(*a, **kwargs), x, weight, bias
    )

    weight = rng.normal(size=(2 * groups, 3, *size))
    limits = np.maximum(kwargs["stride"], kwargs["dilation"])
    kwargs["output_padding"] = tuple(rng.integers(0, limits).tolist())
    torch_transpose = getattr(functional, f"conv_transpose{axis_count}d")
    assert_matches_pytorch(
        lambda *a: ag.conv_transpose(*a, **kwargs),
        lambda *a: torch_transpose(*a, **kwargs),
        x,
        weight,
        bias,
    )


@pytest.mark.parametrize("batch_size", [0, 37])
def test_chunked_conv_matches_pytorch(batch_size, rng):
    functional = pytest.importorskip("torch").nn.functional
    x, weight = rng.normal(size=(batch_size, 8, 15, 14)), rng.normal(size=(4, 8, 3, 3))
    assert_matches_pytorch(
        lambda x, w: ag.max_pool(ag.conv(x, w, padding="same"), (2, 2)),
        lambda x, w: functional.max_pool2d(functional.conv2d(x, w, padding="same"), 2),
        x,
        weight,
    )


def test_conv_of_integers_does_not_overflow():
    assert ag.conv(np.full((1, 1, 2), 200, np.uint8), np.full((1, 1, 2), 2, np.uint8)).item() == 800


@pytest.mark.parametrize("is_enabled_first", [True, False])
def test_cached_plan_follows_eager_kernel_setting(is_enabled_first, request):
    request.addfinalizer(partial(ag.set_eager_kernels, are_eager_kernels_enabled()))
    x, weight = np.ones((64, 8, 15, 14)), np.ones((4, 8, 3, 3))
    geometry = compute_window_geometry("conv", x.shape, (3, 3), 1, 1, 1)
    ag.set_eager_kernels(is_enabled_first)
    plan = ConvolutionPlan(geometry, 1, weight.shape)
    ag.set_eager_kernels(True)
    assert plan.choose_chunk_length(x) >= len(x)
    ag.set_eager_kernels(False)
    assert plan.choose_chunk_length(x) == 8

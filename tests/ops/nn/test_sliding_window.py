"""What all the ops on sliding windows share: higher derivatives, compilation and validation."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import autograd_core as ag


@pytest.mark.parametrize(
    "function, shapes",
    [
        (lambda x, w, b: ag.conv(x, w, b, 2, 1, groups=2), [(2, 2, 4, 3), (2, 1, 2, 2), (2,)]),
        (lambda x, w: ag.conv_transpose(x, w, None, 2, 1, 1, dilation=2), [(1, 2, 3), (2, 1, 2)]),
        (lambda x: ag.max_pool(x, (2, 3), 1, 1), [(3, 4)]),
        (lambda x: ag.avg_pool(x, (2, 3), 2, 1, ceil_mode=True), [(3, 4)]),
        (lambda x: ag.windows(x, (2, 2), (1, 2), [(1, 0), 1], (2, 1), fill=0.5), [(2, 3, 4)]),
    ],
)
def test_window_ops_have_third_derivatives_and_compile_natively(function, shapes, rng):
    arrays = [rng.normal(size=shape) for shape in shapes]
    ag.check_grad(lambda *a: np.sin(function(*a)), *arrays, order=3)
    gradient = ag.grad(lambda arrays: np.sin(function(*arrays)).sum())
    compiled = ag.compile(gradient)
    for actual, expected in zip(compiled(arrays), gradient(arrays), strict=True):
        assert_allclose(actual, expected, atol=1e-12)
    assert "no NumPy calls" in compiled.report()


def test_windows_match_sliding_window_view():
    x = np.arange(30).reshape(5, 6)
    expected = np.lib.stride_tricks.sliding_window_view(np.pad(x, 1), (2, 3))[::2, ::2]
    assert_array_equal(ag.windows(x, (2, 3), 2, 1), expected)


IMAGES, FILTERS = np.ones((2, 3, 4, 4)), np.ones((2, 3, 3, 3))


@pytest.mark.parametrize(
    "call, message",
    [
        (lambda: ag.conv(IMAGES[:, :2], FILTERS), "has 2 channels.*takes 3"),
        (lambda: ag.conv(IMAGES[0], FILTERS), r"\(3, 4, 4\).*\(2, 3, 3, 3\)"),
        (lambda: ag.conv(IMAGES, FILTERS, dilation=2), "too small"),
        (lambda: ag.conv(IMAGES, FILTERS, stride=0), "stride"),
        (lambda: ag.conv(IMAGES, FILTERS, stride=1.5), "stride"),
        (lambda: ag.conv(IMAGES, FILTERS, padding=-1), "padding"),
        (lambda: ag.conv(IMAGES, FILTERS, padding="full"), "'same' or 'valid'"),
        (lambda: ag.conv(IMAGES, FILTERS, padding="same", stride=2), "stride 1"),
        (lambda: ag.conv(IMAGES, FILTERS, np.ones(1)), "bias"),
        (lambda: ag.conv(IMAGES, FILTERS, groups=3), "3 groups"),
        (lambda: ag.conv_transpose(IMAGES[:, :2], FILTERS, output_padding=1), "output_padding"),
        (lambda: ag.max_pool(IMAGES, (2, 2), padding=2), "only padding"),
        (lambda: ag.windows([1, 2], (1, 1)), "more axes"),
    ],
)
def test_invalid_argument_is_named_in_error(call, message):
    with pytest.raises(ValueError, match=message):
        call()

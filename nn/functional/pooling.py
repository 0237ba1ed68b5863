"""Pooling, on input of shape (batch, channels, *spatial).

As in PyTorch, a single example may omit the batch axis.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

import autograd_core as ag
from autograd_core import Tensor, random
from autograd_core.typing import ArrayLike
from autograd_core.utils.arithmetic import ceil_divide
from autograd_core.utils.traits import declare_pure

from .._conversion import as_float_tensor
from .._validation import PaddingLike, SizeLike, expand_per_axis, make_spatial_shape_error


@declare_pure
def max_pool1d(
    input: ArrayLike,
    kernel_size: SizeLike,
    stride: SizeLike | None = None,
    padding: PaddingLike = 0,
    dilation: SizeLike = 1,
    ceil_mode: bool = False,
) -> Tensor:
    """As `max_pool2d`, for input of shape (batch, channels, length)."""
    x = _convert_input("max_pool1d", input, 1)
    size = expand_per_axis("max_pool1d: kernel_size", kernel_size, 1)
    return ag.max_pool(x, size, stride, padding, dilation, ceil_mode, name="max_pool1d")


@declare_pure
def max_pool2d(
    input: ArrayLike,
    kernel_size: SizeLike,
    stride: SizeLike | None = None,
    padding: PaddingLike = 0,
    dilation: SizeLike = 1,
    ceil_mode: bool = False,
) -> Tensor:
    """Take the maximum of each window, as `ag.max_pool` does.

    Args:
        input: Shape (batch, channels, height, width).
        kernel_size: The window size: one integer, or one per spatial axis.
        stride: The step between windows, by default `kernel_size`.
        padding: The padding on each side. It is never the maximum.
        dilation: The step between the elements of a window.
        ceil_mode: Include a last window that extends past the end.

    Returns:
        A tensor of shape (batch, channels, out_height, out_width).

    Raises:
        ValueError: If the input has the wrong number of axes, or is smaller than a window.
    """
    x = _convert_input("max_pool2d", input, 2)
    size = expand_per_axis("max_pool2d: kernel_size", kernel_size, 2)
    return ag.max_pool(x, size, stride, padding, dilation, ceil_mode, name="max_pool2d")


@declare_pure
def avg_pool1d(
    input: ArrayLike,
    kernel_size: SizeLike,
    stride: SizeLike | None = None,
    padding: PaddingLike = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> Tensor:
    """As `avg_pool2d`, for input of shape (batch, channels, length)."""
    x = _convert_input("avg_pool1d", input, 1)
    size = expand_per_axis("avg_pool1d: kernel_size", kernel_size, 1)
    return ag.avg_pool(
        x, size, stride, padding, ceil_mode, count_include_pad, divisor_override, name="avg_pool1d"
    )


@declare_pure
def avg_pool2d(
    input: ArrayLike,
    kernel_size: SizeLike,
    stride: SizeLike | None = None,
    padding: PaddingLike = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> Tensor:
    """Take the mean of each window, as `ag.avg_pool` does.

    Args:
        input: Shape (batch, channels, height, width).
        kernel_size: The window size: one integer, or one per spatial axis.
        stride: The step between windows, by default `kernel_size`.
        padding: The number of zeros on each side.
        ceil_mode: Include a last window that extends past the end.
        count_include_pad: Count the padding in the divisor.
        divisor_override: A fixed divisor, instead of the number of elements.

    Returns:
        A tensor of shape (batch, channels, out_height, out_width).

    Raises:
        ValueError: If the input has the wrong number of axes, or is smaller than a window.
    """
    x = _convert_input("avg_pool2d", input, 2)
    size = expand_per_axis("avg_pool2d: kernel_size", kernel_size, 2)
    return ag.avg_pool(
        x, size, stride, padding, ceil_mode, count_include_pad, divisor_override, name="avg_pool2d"
    )


@declare_pure
def adaptive_avg_pool2d(input: ArrayLike, output_size: int | Sequence[int | None] | None) -> Tensor:
    """Take the mean of each cell of an evenly spaced grid.

    Args:
        input: Shape (batch, channels, height, width).
        output_size: The grid size: one integer, or one per axis. None leaves an axis unchanged.

    Returns:
        A tensor of shape (batch, channels, *output_size).

    Raises:
        ValueError: If a spatial axis of the input or the output would be empty.
    """
    name = "adaptive_avg_pool2d"
    x = _convert_input(name, input, 2)
    sizes = expand_per_axis(f"{name}: output_size", output_size, 2)
    if not all(x.shape[-2:]) or any(size is not None and size < 1 for size in sizes):
        raise ValueError(f"{name}: cannot pool shape {x.shape} to output_size={output_size}")
    for axis, size in zip((x.ndim - 2, x.ndim - 1), sizes, strict=True):
        if size is not None:
            x = _average_bins(x, axis, size)
    return x


@declare_pure
def fractional_max_pool2d(
    input: ArrayLike,
    kernel_size: SizeLike,
    output_size: SizeLike | None = None,
    output_ratio: float | Sequence[float] | None = None,
    *,
    training: bool,
) -> Tensor:
    """Max-pool by a non-integer factor, with pseudo-random strides (Graham 2014).

    Along each axis, window i starts at ⌊(i + u)α⌋ - ⌊uα⌋, where α is the mean stride, and the last
    window ends at the edge.

    Args:
        input: Shape (batch, channels, height, width).
        kernel_size: The window size: one integer, or one per spatial axis.
        output_size: The spatial size of the output.
        output_ratio: The output size as a fraction of the input size, instead of `output_size`.
        training: If True, each example and channel draws its own u. Otherwise u is ½.

    Returns:
        A tensor of shape (batch, channels, *output_size).

    Raises:
        ValueError: Unless exactly one of `output_size` and `output_ratio` is passed, or if the
            output size exceeds the number of windows.
    """
    name = "fractional_max_pool2d"
    x = _convert_input(name, input, 2)
    if (output_size is None) == (output_ratio is None):
        raise ValueError(f"{name}: pass exactly one of output_size and output_ratio")
    size = expand_per_axis(f"{name}: kernel_size", kernel_size, 2)
    if output_size is None:
        ratios = expand_per_axis(f"{name}: output_ratio", output_ratio, 2)
        output_size = [int(n * ratio) for n, ratio in zip(x.shape[-2:], ratios, strict=True)]
    counts = expand_per_axis(f"{name}: output_size", output_size, 2)
    maxima = ag.max_pool(x, size, stride=1, name=name)  # of every possible window
    max_counts = maxima.shape[-2:]
    if not all(1 <= count <= limit for count, limit in zip(counts, max_counts, strict=True)):
        raise ValueError(
            f"{name}: the output size {counts} must be from 1 to {max_counts}, the number of "
            f"windows of size {size} in an input of shape {x.shape}"
        )
    planes = maxima.reshape(-1, *max_counts)
    u = random.random((2, len(planes), 1)) if training else np.full((2, 1, 1), 0.5)
    rows, columns = (
        _compute_window_starts(u[axis], counts[axis], max_counts[axis] - 1) for axis in (0, 1)
    )
    selected = planes[np.arange(len(planes))[:, None, None], rows[:, :, None], columns[:, None, :]]
    return selected.reshape(*x.shape[:-2], *counts)


def _convert_input(function_name: str, input: ArrayLike, spatial_ndim: int) -> Tensor:
    x = as_float_tensor(input)
    if x.ndim not in (spatial_ndim + 1, spatial_ndim + 2):
        raise make_spatial_shape_error(function_name, x.shape, spatial_ndim)
    return x


def _average_bins(x: Tensor, axis: int, bin_count: int) -> Tensor:
    """Average n bins along `axis`. Bin i spans ⌊i · length / n⌋ to ⌈(i + 1) · length / n⌉."""
    length = x.shape[axis]
    if length % bin_count == 0:
        bins = x.reshape(*x.shape[:axis], bin_count, length // bin_count, *x.shape[axis + 1 :])
        return bins.mean(axis + 1)
    spans = [
        slice(i * length // bin_count, ceil_divide((i + 1) * length, bin_count))
        for i in range(bin_count)
    ]
    return ag.stack([x[(slice(None),) * axis + (span,)].mean(axis) for span in spans], axis)


def _compute_window_starts(u: np.ndarray, count: int, last_start: int) -> np.ndarray:
    i, mean_stride = np.arange(count), last_start / max(count - 1, 1)
    starts = np.floor((i + u) * mean_stride) - np.floor(u * mean_stride)
    return np.where(i == count - 1, last_start, starts).astype(np.intp)

"""Convolution, on input of shape (batch, channels, *spatial).

As in PyTorch, a single example may omit the batch axis.
"""

from __future__ import annotations

from collections.abc import Callable

import autograd_core as ag
from autograd_core import Tensor
from autograd_core.typing import ArrayLike
from autograd_core.utils.traits import declare_pure

from .._conversion import cast_like
from .._validation import PaddingLike, SizeLike, make_spatial_shape_error


@declare_pure
def conv1d(
    input: ArrayLike,
    weight: ArrayLike,
    bias: ArrayLike | None = None,
    stride: SizeLike = 1,
    padding: PaddingLike = 0,
    dilation: SizeLike = 1,
    groups: int = 1,
) -> Tensor:
    """As `conv2d`, for input of shape (batch, in_channels, length)."""
    return _apply_convolution(
        "conv1d", ag.conv, 1, input, weight, bias, stride, padding, dilation, groups
    )


@declare_pure
def conv2d(
    input: ArrayLike,
    weight: ArrayLike,
    bias: ArrayLike | None = None,
    stride: SizeLike = 1,
    padding: PaddingLike = 0,
    dilation: SizeLike = 1,
    groups: int = 1,
) -> Tensor:
    """Cross-correlate a batch of images with kernels, as `ag.conv` does.

    Args:
        input: Shape (batch, in_channels, height, width). It is cast to the dtype of `weight`.
        weight: Shape (out_channels, in_channels / groups, kernel_height, kernel_width).
        bias: Shape (out_channels,).
        stride: The step between windows: one integer, or one per spatial axis.
        padding: The number of zeros on each side, or "same" to preserve the size.
        dilation: The step between the elements of a window.
        groups: The number of independent channel groups.

    Returns:
        A tensor of shape (batch, out_channels, out_height, out_width).

    Raises:
        ValueError: If the shapes do not match, or the input is smaller than a window.
    """
    return _apply_convolution(
        "conv2d", ag.conv, 2, input, weight, bias, stride, padding, dilation, groups
    )


@declare_pure
def conv3d(
    input: ArrayLike,
    weight: ArrayLike,
    bias: ArrayLike | None = None,
    stride: SizeLike = 1,
    padding: PaddingLike = 0,
    dilation: SizeLike = 1,
    groups: int = 1,
) -> Tensor:
    """As `conv2d`, for input of shape (batch, in_channels, depth, height, width)."""
    return _apply_convolution(
        "conv3d", ag.conv, 3, input, weight, bias, stride, padding, dilation, groups
    )


@declare_pure
def conv_transpose1d(
    input: ArrayLike,
    weight: ArrayLike,
    bias: ArrayLike | None = None,
    stride: SizeLike = 1,
    padding: SizeLike = 0,
    output_padding: SizeLike = 0,
    groups: int = 1,
    dilation: SizeLike = 1,
) -> Tensor:
    """As `conv_transpose2d`, for input of shape (batch, in_channels, length)."""
    args = bias, stride, padding, output_padding, groups, dilation
    return _apply_convolution("conv_transpose1d", ag.conv_transpose, 1, input, weight, *args)


@declare_pure
def conv_transpose2d(
    input: ArrayLike,
    weight: ArrayLike,
    bias: ArrayLike | None = None,
    stride: SizeLike = 1,
    padding: SizeLike = 0,
    output_padding: SizeLike = 0,
    groups: int = 1,
    dilation: SizeLike = 1,
) -> Tensor:
    """Apply the transpose of `conv2d`, as `ag.conv_transpose` does.

    Args:
        input: Shape (batch, in_channels, height, width). It is cast to the dtype of `weight`.
        weight: Shape (in_channels, out_channels / groups, kernel_height, kernel_width).
        bias: Shape (out_channels,).
        stride: The stride of the corresponding `conv2d`.
        padding: The padding of the corresponding `conv2d`.
        output_padding: The extra length at the end of each spatial axis of the output.
        groups: The number of independent channel groups.
        dilation: The dilation of the corresponding `conv2d`.

    Returns:
        A tensor of shape (batch, out_channels, out_height, out_width).

    Raises:
        ValueError: If the shapes do not match.
    """
    args = bias, stride, padding, output_padding, groups, dilation
    return _apply_convolution("conv_transpose2d", ag.conv_transpose, 2, input, weight, *args)


def _apply_convolution(
    name: str,
    convolve: Callable[..., Tensor],
    spatial_ndim: int,
    input: ArrayLike,
    weight: ArrayLike,
    *args: object,
) -> Tensor:
    x = cast_like(input, weight)
    if x.ndim == spatial_ndim + 2:
        return convolve(x, weight, *args, name=name)
    if x.ndim != spatial_ndim + 1:
        raise make_spatial_shape_error(name, x.shape, spatial_ndim)
    error_prefix = f"{name} interprets shape {x.shape} as one example, with its channels first"
    return convolve(x[None], weight, *args, name=error_prefix)[0]

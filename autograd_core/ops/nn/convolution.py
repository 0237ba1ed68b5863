"""Convolution and transposed convolution.

The VJPs of each of the three ops here are the other two, which gives every order of derivative.
The op for the input's gradient is the transposed convolution.
"""

from __future__ import annotations

from functools import lru_cache
from typing import Any

import numpy as np

from ...core.op import Op
from ...typing import Array, ArrayLike, Shape
from ...utils.traits import declare_pure
from ..casting import as_float
from ..operands import to_operand
from .convolution_plan import ConvolutionPlan
from .sliding_window import (
    Padding,
    Sizes,
    WindowGeometry,
    compute_window_geometry,
    expand_per_axis,
    normalize_padding,
)

_get_plan = lru_cache(256)(ConvolutionPlan)


def _find_used_samples(mask: Array) -> Array:
    return mask.any(tuple(range(1, mask.ndim)), keepdims=True)


conv_op: Op = Op(
    "conv",
    lambda x, weight, bias, plan: plan.compute_output(x, weight, bias),
    lambda g, weight, plan: conv_input_gradient_op(g, weight, plan),
    lambda g, x, plan: conv_weight_gradient_op(x, g, plan),
    lambda g: g,
)
conv_input_gradient_op: Op = Op(
    "conv_transpose",
    lambda y, weight, plan: plan.compute_input_gradient(y, weight),
    lambda g, weight, plan: conv_op(g, weight, 0.0, plan),
    lambda g, y, plan: conv_weight_gradient_op(g, y, plan),
)
conv_weight_gradient_op: Op = Op(
    "conv_weight",
    lambda x, y, plan: plan.compute_weight_gradient(x, y),
    lambda g, y, plan: conv_input_gradient_op(y, g, plan),
    lambda g, x, plan: conv_op(x, g, 0.0, plan),
)
conv_op.define_mask_vjps(
    _find_used_samples, lambda mask: np.True_, lambda mask: mask, clears_unused_operands=True
)
conv_input_gradient_op.define_mask_vjps(
    _find_used_samples, lambda mask: np.True_, clears_unused_operands=True
)


def _validate_operands(
    op_name: str, x: Array, weight: Array, groups: int, transposed: bool
) -> tuple[Array, Array]:
    if weight.ndim < 3 or not weight.size or x.ndim != weight.ndim:
        raise ValueError(
            f"{op_name}: an input of shape {x.shape} does not match a weight of shape "
            f"{weight.shape}. Each needs two leading axes (batch and channels, for the input), "
            "and then the same number of spatial axes"
        )
    expand_per_axis(op_name, "groups", groups, 1)
    if len(weight) % groups:
        raise ValueError(f"{op_name}: {len(weight)} channels cannot be split into {groups} groups")
    channel_count = len(weight) if transposed else weight.shape[1] * groups
    if x.shape[1] != channel_count:
        raise ValueError(
            f"{op_name}: the input of shape {x.shape} has {x.shape[1]} channels on axis 1, but "
            f"the weight of shape {weight.shape} takes {channel_count}"
        )
    return x, weight if x.dtype.kind == "f" else as_float(weight)  # integer pixels would overflow


def _reshape_bias(op_name: str, bias: ArrayLike, channel_count: int, axis_count: int) -> Array:
    """Return `bias` in a shape that broadcasts over the spatial axes."""
    operand = to_operand(bias)
    if operand.shape != (channel_count,):
        raise ValueError(
            f"{op_name}: for {channel_count} output channels, bias must have shape "
            f"({channel_count},), not {operand.shape}"
        )
    return operand.reshape(channel_count, *[1] * axis_count)


@declare_pure
def conv(
    x: ArrayLike,
    weight: ArrayLike,
    bias: ArrayLike | None = None,
    stride: Sizes = 1,
    padding: Padding = 0,
    dilation: Sizes = 1,
    groups: int = 1,
    *,
    name: str = "conv",
) -> Any:
    """Convolve along any number of spatial axes. As usual in deep learning, there is no flip.

    y[n, o, p] = bias[o] + Σ weight[o, c, k] · x[n, c, p · stride + k · dilation - padding]

    >>> conv([[[1, 2, 4, 8]]], [[[-1, 1]]]).tolist()
    [[[1.0, 2.0, 4.0]]]

    Args:
        x: The input, of shape (batch, in_channels, *lengths).
        weight: The filters, of shape (out_channels, in_channels / groups, *size).
        bias: None, or values of shape (out_channels,).
        stride: As for `windows`.
        padding: As for `windows`.
        dilation: As for `windows`.
        groups: The number of independent groups of channels.
        name: The prefix of error messages, so that a layer can report its own name.

    Returns:
        The output, of shape (batch, out_channels, *positions).

    Raises:
        ValueError: If the shapes do not match, an argument is invalid, or no window fits.
    """
    x, weight = _validate_operands(
        name, to_operand(x), to_operand(weight), groups, transposed=False
    )
    size = weight.shape[2:]
    geometry = compute_window_geometry(name, x.shape, size, stride, padding, dilation)
    bias = 0.0 if bias is None else _reshape_bias(name, bias, len(weight), len(size))
    return conv_op(x, weight, bias, _get_plan(geometry, groups, weight.shape))


@declare_pure
def conv_transpose(
    x: ArrayLike,
    weight: ArrayLike,
    bias: ArrayLike | None = None,
    stride: Sizes = 1,
    padding: Sizes = 0,
    output_padding: Sizes = 0,
    groups: int = 1,
    dilation: Sizes = 1,
    *,
    name: str = "conv_transpose",
) -> Any:
    """Apply the transpose of `conv`: each element of `x` adds a scaled copy of the weight.

    Args:
        x: The input, of shape (batch, in_channels, *lengths).
        weight: The filters, of shape (in_channels, out_channels / groups, *size).
        bias: None, or values of shape (out_channels,).
        stride: That of the `conv` to transpose.
        padding: That of the `conv` to transpose, as one amount for all axes or for each.
        output_padding: A strided `conv` maps several lengths to the same one. The output is this
            much longer than the shortest of them.
        groups: The number of independent groups of channels.
        dilation: That of the `conv` to transpose.
        name: The prefix of error messages, so that a layer can report its own name.

    Returns:
        The output, of shape (batch, out_channels, *output_lengths).

    Raises:
        ValueError: If the shapes do not match, an argument is invalid, or the output is empty.
    """
    x, weight = _validate_operands(name, to_operand(x), to_operand(weight), groups, transposed=True)
    size, axis_count = weight.shape[2:], weight.ndim - 2
    stride = expand_per_axis(name, "stride", stride, axis_count)
    dilation = expand_per_axis(name, "dilation", dilation, axis_count)
    padding = expand_per_axis(name, "padding", padding, axis_count, 0)
    output_padding = expand_per_axis(name, "output_padding", output_padding, axis_count, 0)
    if any(e >= max(s, d) for e, s, d in zip(output_padding, stride, dilation, strict=True)):
        raise ValueError(
            f"{name}: output_padding={output_padding} must be less than stride={stride} or "
            f"dilation={dilation}"
        )
    per_axis = zip(x.shape[2:], size, stride, padding, dilation, output_padding, strict=True)
    lengths = tuple([(n - 1) * s - 2 * p + d * (k - 1) + 1 + e for n, k, s, p, d, e in per_axis])
    if min(lengths + x.shape[2:]) < 1:
        raise ValueError(f"{name}: the input of shape {x.shape} is too small for padding={padding}")
    pairs = normalize_padding(name, padding, size)
    geometry = WindowGeometry(lengths, size, stride, pairs, dilation)
    if geometry.output_shape != x.shape[2:]:  # the output padding fits more windows than x has
        x = _pad_to_output_shape(x, geometry)
    y = conv_input_gradient_op(x, weight, _get_plan(geometry, groups, weight.shape))
    return y if bias is None else y + _reshape_bias(name, bias, y.shape[1], axis_count)


def _pad_to_output_shape(x: Array, geometry: WindowGeometry) -> Array:
    """Append zeros to the spatial axes of `x`, until it has one element for each window."""
    lengths: Shape = x.shape[2:]
    per_axis = zip(lengths, geometry.output_shape, strict=True)
    pairs = tuple([(0, count - length) for length, count in per_axis])
    extended = WindowGeometry(
        lengths, geometry.window_shape, geometry.stride, pairs, geometry.dilation
    )
    return extended.pad_input(x)

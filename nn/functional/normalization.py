"""Normalization: y = (x - mean) / √(variance + eps) · weight + bias.

The functions differ in the axes over which they compute the mean and the variance.
"""

from __future__ import annotations

from collections.abc import Callable
from math import inf, isnan

import numpy as np

from autograd_core import Tensor, fused, require
from autograd_core.typing import ArrayLike
from autograd_core.utils.traits import declare_pure

from .._conversion import as_float_tensor, as_tensor, cast_like, where
from .._validation import SizeLike

ShardSum = Callable[[Tensor], Tensor]  # a differentiable sum over the shards of one batch


@declare_pure
def batch_norm(
    input: ArrayLike,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    weight: ArrayLike | None = None,
    bias: ArrayLike | None = None,
    training: bool = False,
    momentum: float | Tensor = 0.1,
    eps: float = 1e-5,
) -> Tensor:
    """Normalize each channel over all the other axes.

    Args:
        input: Shape (batch, channels, ...).
        running_mean: The running mean, of shape (channels,).
        running_var: The running unbiased variance, of shape (channels,).
        weight: The scale, of shape (channels,).
        bias: The offset, of shape (channels,).
        training: If True, use the batch statistics and update the running ones in place.
            Otherwise use the running statistics.
        momentum: The weight of the batch statistics in that update.
        eps: A constant added to the variance.

    Returns:
        A tensor with the shape of `input`.

    Raises:
        ValueError: If the channel counts differ, if training has one value per channel, or if
            evaluation lacks running statistics.
    """
    x = cast_like(input, running_mean if weight is None else weight)
    mean, variance, weight, bias = _reshape_per_channel(
        "batch_norm", x, running_mean, running_var, weight, bias
    )
    if not training:
        if mean is None or variance is None:
            raise ValueError("batch_norm: training=False requires running_mean and running_var")
        return _batch_norm_inference(x, mean, variance, weight, bias, eps=eps)
    count = x.size // max(x.shape[1], 1)
    if count < 2:
        raise ValueError(
            f"batch_norm: training requires more than one value per channel, but the input "
            f"has shape {x.shape}. Use a larger batch, or call model.eval() to predict"
        )
    y, batch_mean, batch_variance = _batch_norm(x, weight, bias, eps=eps)
    _update_running_average(running_mean, batch_mean, momentum)
    _update_running_average(running_var, batch_variance * (count / (count - 1)), momentum)
    return y


def normalize_sharded_batch(
    input: ArrayLike,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    weight: Tensor | None,
    bias: Tensor | None,
    momentum: float | Tensor,
    eps: float,
    shard_sum: ShardSum,
) -> Tensor:
    """Compute `batch_norm` in training mode for one shard, with the whole batch's statistics."""
    x = cast_like(input, running_mean if weight is None else weight)
    weight, bias = _reshape_per_channel("batch_norm", x, weight, bias)
    axes, shape = (0, *range(2, x.ndim)), (-1, *[1] * (x.ndim - 2))
    local_count = cast_like([x.size // x.shape[1]], x)
    totals = shard_sum(as_tensor(np.concatenate([local_count, x.sum(axes)])))
    count = totals[0].detach()
    require(
        count > 1.5,  # the sum is rounded
        "batch_norm: training requires more than one value per channel. Use a larger batch, or "
        "call model.eval() to predict",
    )
    mean = totals[1:] / count
    centered = x - mean.reshape(shape)
    variance = shard_sum((centered**2).sum(axes)) / count
    _update_running_average(running_mean, mean.detach(), momentum)
    _update_running_average(running_var, variance.detach() * (count / (count - 1)), momentum)
    return _scale_and_shift(centered, variance.reshape(shape), weight, bias, eps)


@declare_pure
def layer_norm(
    input: ArrayLike,
    normalized_shape: SizeLike,
    weight: ArrayLike | None = None,
    bias: ArrayLike | None = None,
    eps: float = 1e-5,
) -> Tensor:
    """Normalize each example over its trailing axes.

    Args:
        input: Shape (..., *normalized_shape).
        normalized_shape: The lengths of the axes to normalize over.
        weight: The scale, of shape `normalized_shape`.
        bias: The offset, of shape `normalized_shape`.
        eps: A constant added to the variance.

    Returns:
        A tensor with the shape of `input`.

    Raises:
        ValueError: If the shape of `input` does not end in `normalized_shape`.
    """
    x, shape = cast_like(input, weight), tuple(np.ravel(normalized_shape).tolist())
    if x.shape[-len(shape) :] != shape:
        raise ValueError(f"layer_norm: the input shape {x.shape} does not end in {shape}")
    return _layer_norm(x, weight, bias, axes=tuple(range(-len(shape), 0)), eps=eps)


@declare_pure
def group_norm(
    input: ArrayLike,
    num_groups: int,
    weight: ArrayLike | None = None,
    bias: ArrayLike | None = None,
    eps: float = 1e-5,
) -> Tensor:
    """Normalize each example over each group of its channels.

    Args:
        input: Shape (batch, channels, ...).
        num_groups: The number of channel groups.
        weight: The scale, of shape (channels,).
        bias: The offset, of shape (channels,).
        eps: A constant added to the variance.

    Returns:
        A tensor with the shape of `input`.

    Raises:
        ValueError: If the channel counts differ, or `num_groups` does not divide them.
    """
    x = cast_like(input, weight)
    vectors = _reshape_per_channel("group_norm", x, weight, bias)
    if num_groups < 1 or x.shape[1] % num_groups:
        raise ValueError(
            f"group_norm: {x.shape[1]} channels cannot be split into {num_groups} groups"
        )
    group_shape = num_groups, x.shape[1] // num_groups
    groups = x.reshape(len(x), *group_shape, *x.shape[2:])
    scale, offset = (v if v is None else v.reshape(*group_shape, *v.shape[1:]) for v in vectors)
    axes = tuple(range(2, groups.ndim))
    return _layer_norm(groups, scale, offset, axes=axes, eps=eps).reshape(x.shape)


@declare_pure
def normalize(input: ArrayLike, p: float = 2.0, axis: int = 1, eps: float = 1e-12) -> Tensor:
    """Scale vectors to unit norm: input / max(‖input‖ₚ, eps).

    Args:
        input: An array of vectors.
        p: The order of the norm, as in `np.linalg.norm`. It may be 0, negative or infinite.
        axis: The axis of the vectors.
        eps: The lower bound of the divisor.

    Raises:
        ValueError: If `p` is NaN.
    """
    if isnan(p):
        raise ValueError("normalize: p must be a number, not NaN")
    x = as_float_tensor(input)
    if not x.size:
        return x / 1
    norm = _compute_norm(abs(x), p, axis)
    return x / where(norm < eps, eps, norm)


def _compute_norm(magnitudes: Tensor, p: float, axis: int) -> Tensor:
    if p == 0:
        return (magnitudes != 0).astype(magnitudes.dtype).sum(axis, keepdims=True)
    extreme = (magnitudes.max if p > 0 else magnitudes.min)(axis, keepdims=True)
    if abs(p) == inf:
        return extreme
    # Relative to the dominant element, no power overflows, and their sum is at least 1.
    scale = extreme.detach()
    is_degenerate = (scale == 0) | (scale == inf)
    ratios = where(is_degenerate, 1, magnitudes / where(is_degenerate, 1, scale))
    # For p < 1, the power has an infinite slope at 0.
    powers = ratios**p if p >= 1 else where(ratios == 0, 0, where(ratios == 0, 1, ratios) ** p)
    return scale * powers.sum(axis, keepdims=True) ** (1 / p)


# The name of a fused function, without its underscore, is the name of its op in the graph.


@fused
def _batch_norm(
    x: Tensor, weight: Tensor | None, bias: Tensor | None, *, eps: float
) -> tuple[Tensor, Tensor, Tensor]:
    mean, centered, variance = _compute_moments(x, (0, *range(2, x.ndim)))
    return _scale_and_shift(centered, variance, weight, bias, eps), mean.detach(), variance.detach()


@fused
def _batch_norm_inference(
    x: Tensor,
    mean: Tensor,
    variance: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    *,
    eps: float,
) -> Tensor:
    return _scale_and_shift(x - mean, variance, weight, bias, eps)


@fused
def _layer_norm(
    x: Tensor,
    weight: ArrayLike | None,
    bias: ArrayLike | None,
    *,
    axes: tuple[int, ...],
    eps: float,
) -> Tensor:
    _, centered, variance = _compute_moments(x, axes)
    y = centered * (1 / (variance + eps).sqrt())  # one division per example, not per element
    y = y if weight is None else y * weight
    return y if bias is None else y + bias


def _compute_moments(x: Tensor, axes: tuple[int, ...]) -> tuple[Tensor, Tensor, Tensor]:
    """Return the mean, `x` minus the mean, and the variance."""
    mean = x.mean(axes, keepdims=True)
    centered = x - mean
    return mean, centered, (centered**2).mean(axes, keepdims=True)


def _scale_and_shift(
    centered: Tensor, variance: Tensor, weight: Tensor | None, bias: Tensor | None, eps: float
) -> Tensor:
    y = centered * ((1 if weight is None else weight) / (variance + eps).sqrt())
    return y if bias is None else y + bias


def _reshape_per_channel(
    function_name: str, x: Tensor, *vectors: ArrayLike | None
) -> list[Tensor | None]:
    """Reshape vectors of shape (channels,) to broadcast against `x`."""
    if x.ndim < 2:
        raise ValueError(
            f"{function_name}: the input must have shape (batch, channels, ...), not {x.shape}"
        )
    tensors = [None if vector is None else as_tensor(vector, x) for vector in vectors]
    for tensor in tensors:
        if tensor is not None and tensor.shape != x.shape[1:2]:
            raise ValueError(
                f"{function_name}: the input of shape {x.shape} has {x.shape[1]} channels on "
                f"axis 1, but the layer has {tensor.size}"
            )
    shape = (-1, *[1] * (x.ndim - 2))
    return [None if tensor is None else tensor.reshape(shape) for tensor in tensors]


def _update_running_average(
    average: Tensor | None, value: Tensor, momentum: float | Tensor
) -> None:
    if average is not None:
        average[...] = (1 - momentum) * average + momentum * value.ravel()

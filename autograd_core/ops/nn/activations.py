"""Activation functions, each written so that it cannot overflow.

Each returns a tensor for a tensor, and otherwise an array.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any

import numpy as np

from ...arrays.eager_kernels import make_eager_kernel
from ...arrays.shortcuts import apply_mask, is_known_all_false
from ...core.gradients import sum_accurately
from ...core.op import ElementwiseOp, Op
from ...typing import Array, ArrayLike, Axis
from ...utils.traits import declare_pure
from ..axes import Axes, find_used_rows, normalize_axes, restore_axes
from ..casting import as_float
from ..elementwise import sigmoid_op
from ..kernel_thresholds import is_activation
from ..operands import to_operand

_relu_kernel = make_eager_kernel(lambda x: np.maximum(x, 0), is_activation)
_relu_vjp_kernel = make_eager_kernel(lambda g, out: apply_mask(g, out > 0), is_activation)
relu_op = ElementwiseOp(
    "relu",
    lambda x: _relu_kernel(x) if type(x) is np.ndarray else np.maximum(x, 0),
    lambda g, out: _relu_vjp_kernel(g, out) if type(g) is np.ndarray else apply_mask(g, out > 0),
)
softplus_op = ElementwiseOp(
    "softplus",
    lambda x: np.maximum(x, 0) + np.log1p(np.exp(-abs(x))),
    lambda g, x: g * sigmoid_op(x),
)


@declare_pure
def relu(x: ArrayLike) -> Any:
    """Return max(x, 0) elementwise. The derivative at 0 is 0."""
    return relu_op(to_operand(x))


@declare_pure
def sigmoid(x: ArrayLike) -> Any:
    """Return 1 / (1 + exp(-x)) elementwise."""
    return sigmoid_op(as_float(to_operand(x)))


@declare_pure
def softplus(x: ArrayLike) -> Any:
    """Return log(1 + exp(x)) elementwise, a smooth approximation of `relu`."""
    return softplus_op(as_float(to_operand(x)))


def _subtract_max(x: Array, axes: Axes) -> Array:
    """This leaves the softmax unchanged, and keeps every exponential at or below 1."""
    return x - np.maximum.reduce(x, axes, keepdims=True)


def _softmax_forward(x: Array, axes: Axes) -> Array:
    exponentials: Array = np.exp(_subtract_max(x, axes))
    return exponentials / np.add.reduce(exponentials, axes, keepdims=True)


def _softmax_vjp(g: Array, out: Array, axes: Axes) -> Array:
    return out * (g - sum_accurately(g * out, axes, keepdims=True))


def _log_softmax_forward(x: Array, axes: Axes) -> Array:
    x = _subtract_max(x, axes)
    return x - np.log(np.add.reduce(np.exp(x), axes, keepdims=True))


def _logsumexp_forward(x: Array, axes: Axes, keepdims: bool) -> Any:
    shift = np.maximum.reduce(x, axes, keepdims=True)
    shift = np.where(np.isfinite(shift), shift, 0)  # infinity minus itself would be NaN
    with np.errstate(divide="ignore"):
        out = shift + np.log(np.add.reduce(np.exp(x - shift), axes, keepdims=True))
    return out if keepdims else out.squeeze(axes)


def _logsumexp_vjp(g: Array, x: Array, out: Array, axes: Axes) -> Array:
    """Terms that are all -infinity share the gradient evenly, so that a gradient of 0 stays 0."""
    is_all_negative_infinity = restore_axes(out, x.shape, axes) == -np.inf
    if not is_known_all_false(is_all_negative_infinity):
        x = np.where(is_all_negative_infinity, 0, x)
    return restore_axes(g, x.shape, axes) * softmax_op(x, axes)


@lru_cache(64)
def _get_kernel(function: Callable[..., Array], axes: Axes) -> Callable[..., Array]:
    """Return `function` over `axes` as an eager kernel. NumPy is slow to reduce many short rows."""
    return make_eager_kernel(partial(function, axes=axes), is_activation)


softmax_op = Op(
    "softmax",
    lambda x, axes: _get_kernel(_softmax_forward, axes)(x),
    lambda g, out, axes: _get_kernel(_softmax_vjp, axes)(g, out),
)
log_softmax_op = Op(
    "log_softmax",
    _log_softmax_forward,
    lambda g, out, axes: g - np.exp(out) * sum_accurately(g, axes, keepdims=True),
)
logsumexp_op = Op("logsumexp", _logsumexp_forward, _logsumexp_vjp)
for _op in (softmax_op, log_softmax_op, logsumexp_op):
    _op.define_mask_vjps(find_used_rows)


@declare_pure
def softmax(x: ArrayLike, axis: Axis = -1) -> Any:
    """Compute exp(x) / sum(exp(x)), which turns logits into probabilities.

    Args:
        x: The logits.
        axis: The axis or axes to normalize over, or None for all.

    Returns:
        Probabilities in the shape of `x`.
    """
    x = as_float(to_operand(x))
    return softmax_op(x, normalize_axes(x, axis))


@declare_pure
def log_softmax(x: ArrayLike, axis: Axis = -1) -> Any:
    """Compute x - logsumexp(x): the log of `softmax`, accurate even where that underflows.

    Args:
        x: The logits.
        axis: The axis or axes to normalize over, or None for all.

    Returns:
        Log-probabilities in the shape of `x`.
    """
    x = as_float(to_operand(x))
    return log_softmax_op(x, normalize_axes(x, axis))


@declare_pure
def logsumexp(x: ArrayLike, axis: Axis = None, keepdims: bool = False) -> Any:
    """Compute log(sum(exp(x))), a smooth approximation of the maximum.

    Args:
        x: The values to reduce.
        axis: The axis or axes to reduce, or None for all.
        keepdims: Whether to keep the reduced axes, with length 1.

    Returns:
        The reduced values, in the shape that `np.sum` would return.
    """
    x = as_float(to_operand(x))
    return logsumexp_op(x, normalize_axes(x, axis), keepdims)

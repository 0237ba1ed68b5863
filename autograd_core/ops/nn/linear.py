"""The affine map of a dense layer, as a single op: one node to record, and one to draw."""

from __future__ import annotations

from typing import Any

import numpy as np

from ...arrays.eager_kernels import make_eager_kernel
from ...core.gradients import sum_accurately
from ...core.op import Op
from ...typing import Array, ArrayLike
from ...utils.traits import declare_pure
from ..matmul import is_long_product, merge_batch_axes, multiply_in_blocks

# BLAS is as fast on larger batches. Below this size, using it would make its threads and the
# compiler's compete for the cores while they spin.
MAX_KERNEL_ROW_COUNT = 4096


def _is_minibatch_product(x: Array, other: Array, *bias: Array) -> bool:
    is_batch = type(other) is np.ndarray and x.ndim == 2 and 8 <= len(x) <= MAX_KERNEL_ROW_COUNT
    if not (is_batch and other.ndim == 2 and x.size * other.size and x.dtype.char in "fd"):
        return False
    return all(array.dtype == x.dtype for array in (other, *bias) if type(array) is not float)


def add_bias(y: Array, bias: Array | float) -> Array:
    """Return `y + bias`, where the float 0.0 represents an absent bias."""
    return y if type(bias) is float and not bias else y + bias


_forward_kernel = make_eager_kernel(
    lambda x, weight, bias: add_bias(np.dot(x, weight.T), bias), _is_minibatch_product
)
_input_vjp_kernel = make_eager_kernel(lambda g, weight: g @ weight, _is_minibatch_product)
_weight_vjp_kernel = make_eager_kernel(
    lambda g, x: multiply_in_blocks(g, x) if is_long_product(g, x) else np.dot(g.T, x),
    _is_minibatch_product,
)
_bias_vjp_kernel = make_eager_kernel(
    lambda g: sum_accurately(g, (0,)), lambda g: _is_minibatch_product(g, g)
)


def _linear_forward(x: Array, weight: Array, bias: Array | float) -> Array:
    if x.ndim == 2 == weight.ndim and x.shape[1] == weight.shape[1]:
        return _forward_kernel(x, weight, bias)
    if weight.ndim != 2 or x.shape[-1:] != weight.shape[1:]:
        raise ValueError("weight must be a matrix whose rows are as long as the last axis of x")
    return _forward_kernel(merge_batch_axes(x), weight, bias).reshape(*x.shape[:-1], len(weight))


def _linear_input_vjp(g: Array, weight: Array) -> Array:
    if g.ndim == 2:
        return _input_vjp_kernel(g, weight)
    return _input_vjp_kernel(merge_batch_axes(g), weight).reshape(*g.shape[:-1], weight.shape[1])


linear_op = Op(
    "linear",
    _linear_forward,
    _linear_input_vjp,
    lambda g, x: _weight_vjp_kernel(merge_batch_axes(g), merge_batch_axes(x)),
    lambda g, bias_shape: (
        _bias_vjp_kernel(merge_batch_axes(g)) if bias_shape == g.shape[-1:] else g
    ),
)
linear_op.define_mask_vjps(
    lambda mask: mask.any(-1, keepdims=True),
    lambda mask: merge_batch_axes(mask).any(0)[:, None],
    lambda mask: mask,
    clears_unused_operands=True,
)


@declare_pure
def linear(x: ArrayLike, weight: ArrayLike, bias: ArrayLike | None = None) -> Any:
    """Compute `x @ weight.T + bias`.

    Args:
        x: The input, of shape (..., in_features).
        weight: A matrix of shape (out_features, in_features).
        bias: None, or values that broadcast against the result.

    Returns:
        A tensor, or an array if no operand is a tensor, of shape (..., out_features).

    Raises:
        ValueError: If the shapes do not match.
    """
    return linear_op(x, weight, 0.0 if bias is None else bias)

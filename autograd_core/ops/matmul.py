"""Matrix and vector products."""

from __future__ import annotations

from math import prod

import numpy as np

from ..core.gradients import MAX_FLOAT32_TERM_COUNT, sum_accurately
from ..core.op import Op
from ..typing import Array, ArrayLike, Shape
from .operands import to_operand
from .registry import IMPLEMENTATIONS, implements, reject_arguments


def merge_batch_axes(x: Array) -> Array:
    """Return `x` as a matrix, with all axes but the last merged into one."""
    return x if x.ndim == 2 else x.reshape(prod(x.shape[:-1]), x.shape[-1])


def _restore_vector_axes(g: Array, x_shape: Shape, y_shape: Shape) -> Array:
    """`matmul` treats a vector as a row or a column, and then drops that axis. Reinsert it."""
    if len(y_shape) == 1:
        g = g[..., None]
    return g[..., None, :] if len(x_shape) == 1 else g


def is_long_product(x: Array, y: Array) -> bool:
    """Return whether BLAS would lose precision in `x.T @ y`, a float32 sum over the rows."""
    if not (type(x) is type(y) is np.ndarray and x.ndim == 2 == y.ndim and y.dtype == np.float32):
        return False
    # BLAS sums in blocks itself, except in a product with a vector.
    return len(x) > (1 << 11 if 1 in (x.shape[1], y.shape[1]) else 1 << 17)


def multiply_in_blocks(x: Array, y: Array) -> Array:
    """Return `x.T @ y`, from blocks of rows whose products are summed accurately."""
    block_size = max(MAX_FLOAT32_TERM_COUNT, 8 * min(x.shape[1], y.shape[1]))
    block_count = len(x) // block_size
    split = block_count * block_size
    x_blocks, y_blocks = (z[:split].reshape(block_count, block_size, z.shape[1]) for z in (x, y))
    return sum_accurately(x_blocks.mT @ y_blocks, (0,)) + x[split:].T @ y[split:]


def _matmul_left_vjp(g: Array, y: Array, x_shape: Shape) -> Array:
    if y.ndim == 1:
        return g[..., None] * y
    return _restore_vector_axes(g, x_shape, y.shape) @ y.mT


def _matmul_right_vjp(g: Array, x: Array, y_shape: Shape) -> Array:
    g = _restore_vector_axes(g, x.shape, y_shape)
    if x.ndim > 2 and len(y_shape) <= 2:  # a single product then sums over the batch
        x, g = merge_batch_axes(x), merge_batch_axes(g)
    if g.size > MAX_FLOAT32_TERM_COUNT and is_long_product(x, g):
        gradient = multiply_in_blocks(x, g)
    else:
        gradient = (x[:, None] if x.ndim == 1 else x.mT) @ g
    return gradient[..., 0] if len(y_shape) == 1 else gradient


def _find_used_left_rows(mask: Array, x_shape: Shape, y_shape: Shape) -> Array:
    return _restore_vector_axes(mask, x_shape, y_shape).any(-1, keepdims=True)


def _find_used_right_columns(mask: Array, x_shape: Shape, y_shape: Shape) -> Array:
    return _restore_vector_axes(mask, x_shape, y_shape).any(-2, keepdims=True)


matmul = Op("matmul", np.matmul, _matmul_left_vjp, _matmul_right_vjp)
IMPLEMENTATIONS[np.matmul] = IMPLEMENTATIONS[np.linalg.matmul] = matmul
outer_op = Op("outer", lambda x, y: x[:, None] * y, lambda g, y: g @ y, lambda g, x: x @ g)
matmul.define_mask_vjps(_find_used_left_rows, _find_used_right_columns, clears_unused_operands=True)
outer_op.define_mask_vjps(
    lambda mask: mask.any(1), lambda mask: mask.any(0), clears_unused_operands=True
)


@implements(np.dot)
def dot(a: ArrayLike, b: ArrayLike, out: None = None) -> Array:
    reject_arguments(out=out)
    x, y = to_operand(a), to_operand(b)
    if not x.ndim or not y.ndim:
        return x * y
    if x.ndim == 1 or y.ndim <= 2:
        return matmul(x, y)
    # Every row of x is multiplied with every matrix of y.
    rows = x.reshape(*x.shape[:-1], *[1] * (y.ndim - 1), x.shape[-1])
    return matmul(rows, y)[..., 0, :]


@implements(np.outer, np.linalg.outer)
def outer(a: ArrayLike, b: ArrayLike, out: None = None) -> Array:
    reject_arguments(out=out)
    x, y = to_operand(a), to_operand(b)
    return outer_op(x if x.ndim == 1 else x.ravel(), y if y.ndim == 1 else y.ravel())


@implements(np.vdot)
def vdot(a: ArrayLike, b: ArrayLike, /) -> Array:
    return matmul(to_operand(a).ravel(), to_operand(b).ravel())


@implements(np.vecdot, np.linalg.vecdot)
def vecdot(x1: ArrayLike, x2: ArrayLike, /, *, axis: int = -1, keepdims: bool = False) -> Array:
    a, b = (np.moveaxis(to_operand(x), axis, -1) for x in (x1, x2))
    result = matmul(a[..., None, :], b[..., None])[..., 0, 0]
    return np.expand_dims(result, axis) if keepdims else result


if hasattr(np, "matvec"):  # from NumPy 2.2
    implements(np.matvec)(lambda a, x: matmul(a, to_operand(x)[..., None])[..., 0])
    implements(np.vecmat)(lambda x, a: matmul(to_operand(x)[..., None, :], a)[..., 0, :])


@implements(np.kron)
def kron(a: ArrayLike, b: ArrayLike) -> Array:
    x, y = to_operand(a), to_operand(b)
    x_shape, y_shape = (1,) * (y.ndim - x.ndim) + x.shape, (1,) * (x.ndim - y.ndim) + y.shape
    x = x.reshape([length for size in x_shape for length in (size, 1)])
    y = y.reshape([length for size in y_shape for length in (1, size)])
    return (x * y).reshape([m * n for m, n in zip(x_shape, y_shape, strict=True)])


@implements(np.cross, np.linalg.cross)
def cross(
    a: ArrayLike,
    b: ArrayLike,
    axisa: int = -1,
    axisb: int = -1,
    axisc: int = -1,
    axis: int | None = None,
) -> Array:
    if axis is not None:
        axisa = axisb = axisc = axis
    u, v = list(np.moveaxis(to_operand(a), axisa, 0)), list(np.moveaxis(to_operand(b), axisb, 0))
    if not {len(u), len(v)} <= {2, 3}:
        raise ValueError(f"cross: vectors must have length 2 or 3, not {len(u)} and {len(v)}")
    z = u[0] * v[1] - u[1] * v[0]
    if len(u) == len(v) == 2:
        return z
    u, v = [*u, 0], [*v, 0]
    x, y = u[1] * v[2] - u[2] * v[1], u[2] * v[0] - u[0] * v[2]
    return np.stack(np.broadcast_arrays(x, y, z), axisc)

"""Cumulative sums and products, and `prod`. Their gradients are exact even where a factor is 0."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from ..arrays.shortcuts import is_safe_divisor
from ..arrays.tracing import traceable
from ..core.gradients import MAX_FLOAT32_TERM_COUNT
from ..core.op import Op
from ..typing import Array, ArrayLike, Axis, DTypeLike
from .axes import (
    Axes,
    find_used_rows,
    flatten_if_no_axis,
    list_other_axes,
    make_axis_index,
    merge_axes_last,
    normalize_axes,
    restore_axes,
)
from .reductions import fill_unselected
from .registry import implements, reject_arguments


def _reverse_axis(x: Array, axis: int) -> Array:
    return x[make_axis_index(axis, slice(None, None, -1))]


def _prepend_value(x: Array, axis: int, value: float) -> Array:
    shape = (*x.shape[:axis], 1, *x.shape[axis + 1 :])
    return np.concatenate([np.full(shape, value, x.dtype), x], axis)


def _shift_right(x: Array, axis: int, fill_value: float) -> Array:
    """Return each element's predecessor along `axis`, and `fill_value` for the first."""
    return _prepend_value(x, axis, fill_value)[make_axis_index(axis, slice(-1))]


def _recurrence_forward(a: Array, b: Array, axis: int) -> Array:
    """Solve y[i] = a[i] * y[i - 1] + b[i].

    Two steps compose into one of the same form, so each level of recursion halves the length.
    """
    y = np.zeros_like(a) + b
    if y.shape[axis] > 1:
        slices = slice(0, -1, 2), slice(1, None, 2), slice(1, -1, 2), slice(2, None, 2)
        even, odd, previous_odd, next_even = (make_axis_index(axis, item) for item in slices)
        y[odd] = _recurrence_forward(a[odd] * a[even], a[odd] * b[even] + b[odd], axis)
        y[next_even] += a[next_even] * y[previous_odd]
    return y


def _solve_reverse_recurrence(g: Array, a: Array, axis: int) -> Array:
    """Solve s[i] = g[i] + a[i + 1] * s[i + 1], which is the same recurrence in reverse."""
    coefficients = _shift_right(_reverse_axis(a, axis), axis, 0)
    return _reverse_axis(recurrence_op(coefficients, _reverse_axis(g, axis), axis), axis)


def _find_used_prefix(mask: Array, axis: int) -> Array:
    """An element of a scan is used if its own result or a later one is."""
    positions = np.arange(mask.shape[axis]).reshape(-1, *[1] * (mask.ndim - axis - 1))
    return positions <= np.where(mask, positions, -1).max(axis, keepdims=True)


def _cumsum_vjp(g: Array, axis: int) -> Array:
    if g.shape[axis] > MAX_FLOAT32_TERM_COUNT and g.dtype == np.float32:
        return _cumsum_vjp(g.astype(np.float64), axis).astype(np.float32)
    return _reverse_axis(cumsum_op(_reverse_axis(g, axis), axis), axis)


def _cumprod_vjp(g: Array, x: Array, out: Array, axis: int) -> Array:
    if is_safe_divisor(out):
        return _cumsum_vjp(g * out, axis) / x
    return _solve_reverse_recurrence(g, x, axis) * _shift_right(out, axis, 1)


def _multiply_other_factors(x: Array, axes: Axes) -> Array:
    """Return, for each factor of a product over `axes`, the product of all the others."""
    permutation = [*list_other_axes(x.ndim, axes), *axes]
    products = _multiply_others_in_row(merge_axes_last(x, axes))
    products = products.reshape([x.shape[axis] for axis in permutation])
    return products.transpose(np.argsort(permutation).tolist())


def _multiply_others_in_row(rows: Array) -> Array:
    """Recurse on pairs: a factor's result is its partner times the product of the other pairs."""
    half = rows.shape[-1] // 2
    if not half:
        return np.ones_like(rows)
    first, second, unpaired = rows[..., :half], rows[..., half : 2 * half], rows[..., 2 * half :]
    products = _multiply_others_in_row(np.concatenate([first * second, unpaired], -1))
    other_pairs = products[..., :half]
    return np.concatenate([other_pairs * second, other_pairs * first, products[..., half:]], -1)


def _prod_vjp(g: Array, x: Array, out: Array, axes: Axes) -> Array:
    if is_safe_divisor(out):
        return restore_axes(g * out, x.shape, axes) / x
    return restore_axes(g, x.shape, axes) * _multiply_other_factors(x, axes)


_cumsum, _cumprod = traceable(np.cumsum), traceable(np.cumprod)
recurrence_op = Op(
    "recurrence",
    _recurrence_forward,
    lambda g, a, out, axis: _solve_reverse_recurrence(g, a, axis) * _shift_right(out, axis, 0),
    _solve_reverse_recurrence,
)
cumsum_op = Op("cumsum", lambda x, axis: _cumsum(x, axis), _cumsum_vjp)
cumprod_op = Op("cumprod", lambda x, axis: _cumprod(x, axis), _cumprod_vjp)
prod_op = Op(
    "prod", lambda x, axes, keepdims: np.multiply.reduce(x, axes, keepdims=keepdims), _prod_vjp
)
prod_op.define_mask_vjps(find_used_rows)
cumsum_op.define_mask_vjps(_find_used_prefix)
cumprod_op.define_mask_vjps(_find_used_prefix, clears_unused_operands=True)


@implements(np.prod)
def prod(
    a: ArrayLike,
    axis: Axis = None,
    dtype: DTypeLike | None = None,
    out: None = None,
    keepdims: bool = False,
    initial: ArrayLike | None = None,
    where: ArrayLike = True,
) -> Array:
    reject_arguments(out=out)
    a = fill_unselected(a, where, True)
    total = prod_op(a.astype(dtype or a.dtype, copy=False), normalize_axes(a, axis), keepdims)
    return (total if initial is None else total * initial).astype(dtype or total.dtype, copy=False)


def _make_scan(op: Op, identity: float) -> Callable[..., Array]:
    def scan_axis(
        a: ArrayLike,
        axis: int | None = None,
        dtype: DTypeLike | None = None,
        out: None = None,
        *,
        include_initial: bool = False,
    ) -> Array:
        reject_arguments(out=out)
        a, axis = flatten_if_no_axis(a, axis)
        if dtype is None:
            result = op(a, axis)
        else:
            result = op(a.astype(dtype), axis).astype(dtype, copy=False)
        return _prepend_value(result, axis, identity) if include_initial else result

    return scan_axis


cumsum = implements(np.cumsum, np.cumulative_sum)(_make_scan(cumsum_op, 0))
cumprod = implements(np.cumprod, np.cumulative_prod)(_make_scan(cumprod_op, 1))

"""Ops that reduce over axes."""

from __future__ import annotations

import builtins
from collections.abc import Callable

import numpy as np

from ..arrays.shortcuts import broadcast_array, is_known_all_false
from ..core.gradients import sum_accurately
from ..core.op import Op
from ..typing import Array, ArrayLike, Axis, DTypeLike, Shape
from .axes import Axes, count_elements, find_used_rows, normalize_axes, restore_axes
from .casting import as_float
from .elementwise import replace_zero_with_one
from .kinks import add_kink_curvature
from .operands import to_operand
from .registry import implements, reject_arguments


def _sum_vjp(g: Array, x_shape: Shape, axes: Axes) -> Array:
    """Every term gets the gradient of the sum."""
    return broadcast_array(restore_axes(g, x_shape, axes) if g.ndim else g, x_shape)


def _extremum_vjp(g: Array, x: Array, out: Array, axes: Axes) -> Array:
    """The elements that tie for a maximum or a minimum share its gradient evenly."""
    is_selected = x == restore_axes(out, x.shape, axes)
    if not is_known_all_false(out != out):  # a NaN propagates to the result
        is_selected = is_selected | (x != x)
    tie_count = replace_zero_with_one(is_selected.sum(axes, keepdims=True)).astype(g.dtype)
    return np.where(is_selected, restore_axes(g, x.shape, axes) / tie_count, 0)


def _subtract_mean(x: Array, axes: Axes) -> Array:
    return x - np.add.reduce(x, axes, keepdims=True) / count_elements(x.shape, axes)


def _var_forward(x: Array, axes: Axes, keepdims: bool, divisor: float) -> Array:
    return np.square(_subtract_mean(x, axes)).sum(axes, keepdims=keepdims) / divisor


def _center_accurately(x: Array, axes: Axes) -> Array:
    return x - sum_accurately(x, axes, keepdims=True) / count_elements(x.shape, axes)


def _var_vjp(g: Array, x: Array, axes: Axes, divisor: float) -> Array:
    return restore_axes(g * 2 / divisor, x.shape, axes) * _center_accurately(x, axes)


def _std_vjp(g: Array, x: Array, out: Array, axes: Axes, divisor: float) -> Array:
    scale = restore_axes(g / (divisor * replace_zero_with_one(out)), x.shape, axes)
    # Centring twice removes the rounding error of the mean, so equal elements get exactly 0.
    deviations = _center_accurately(_center_accurately(x, axes), axes)
    return add_kink_curvature(scale * deviations, g, out, deviations, axes, divisor)


def _root_mean_square_vjp(g: Array, x: Array, divisor: Array, out: Array, axes: Axes) -> Array:
    scale = restore_axes(g / (divisor * replace_zero_with_one(out)), x.shape, axes)
    return add_kink_curvature(scale * x, g, out, x, axes, divisor)


sum_op = Op("sum", lambda x, axes, keepdims: np.add.reduce(x, axes, keepdims=keepdims), _sum_vjp)
sum_op.is_data_movement = True
mean_op = Op(
    "mean",
    lambda x, axes, keepdims: (
        np.add.reduce(x, axes, keepdims=keepdims) / count_elements(x.shape, axes)
    ),
    lambda g, x_shape, axes: _sum_vjp(g / (count_elements(x_shape, axes) or 1), x_shape, axes),
)
max_op = Op(
    "max", lambda x, axes, keepdims: np.maximum.reduce(x, axes, keepdims=keepdims), _extremum_vjp
)
min_op = Op(
    "min", lambda x, axes, keepdims: np.minimum.reduce(x, axes, keepdims=keepdims), _extremum_vjp
)
var_op = Op("var", _var_forward, _var_vjp)
std_op = Op(
    "std",
    lambda x, axes, keepdims, divisor: np.sqrt(_var_forward(x, axes, keepdims, divisor)),
    _std_vjp,
)
root_mean_square_op = Op(
    "root_mean_square",
    lambda x, divisor, axes, keepdims: np.sqrt(np.square(x).sum(axes, keepdims=keepdims) / divisor),
    _root_mean_square_vjp,
    None,
)
for _op in (mean_op, max_op, min_op, var_op, std_op, root_mean_square_op):
    _op.define_mask_vjps(find_used_rows)


def fill_unselected(a: ArrayLike, where: ArrayLike, fill_value: ArrayLike) -> Array:
    """Return the operand of a reduction, with `fill_value` at the elements that `where` omits."""
    if where is True:
        return to_operand(a)
    return np.where(np.broadcast_to(where, np.shape(a)), a, fill_value)


def _count_selected(a: Array, axis: Axis, keepdims: bool, where: ArrayLike) -> Array:
    mask: Array = np.broadcast_to(where, a.shape)
    return mask.sum(axis, keepdims=keepdims).astype(a.dtype)


@implements(np.sum)
def sum(
    a: Array,
    axis: Axis = None,
    dtype: DTypeLike | None = None,
    out: None = None,
    keepdims: bool = False,
    initial: ArrayLike | None = None,
    where: ArrayLike = True,
) -> Array:
    if out is None and dtype is None and initial is None and where is True:
        return sum_op(a, normalize_axes(a, axis), keepdims)
    reject_arguments(out=out)
    a = fill_unselected(a, where, False)
    total = sum(a.astype(dtype or a.dtype, copy=False), axis, keepdims=keepdims)
    return (total if initial is None else total + initial).astype(dtype or total.dtype, copy=False)


@implements(np.mean)
def mean(
    a: ArrayLike,
    axis: Axis = None,
    dtype: DTypeLike | None = None,
    out: None = None,
    keepdims: bool = False,
    *,
    where: ArrayLike = True,
) -> Array:
    reject_arguments(out=out)
    a = as_float(to_operand(a), dtype)
    if where is True:
        return mean_op(a, normalize_axes(a, axis), keepdims)
    return sum(a, axis, keepdims=keepdims, where=where) / _count_selected(a, axis, keepdims, where)


def _make_extremum_reduction(op: Op, ufunc: np.ufunc) -> Callable[..., Array]:
    def reduce_extremum(
        a: Array,
        axis: Axis = None,
        out: None = None,
        keepdims: bool = False,
        initial: ArrayLike | None = None,
        where: ArrayLike = True,
    ) -> Array:
        reject_arguments(out=out)
        if initial is None:
            if where is not True:
                raise ValueError(f"{op.name}: where= needs initial=, in case it selects nothing")
            return op(a, normalize_axes(a, axis), keepdims)
        a, axes = fill_unselected(a, where, initial), normalize_axes(a, axis)
        if not count_elements(a.shape, axes):
            return sum_op(a, axes, keepdims) + initial
        return ufunc(op(a, axes, keepdims), initial)

    return reduce_extremum


max = implements(np.max, np.amax)(_make_extremum_reduction(max_op, np.maximum))
min = implements(np.min, np.amin)(_make_extremum_reduction(min_op, np.minimum))


def _make_dispersion_reduction(op: Op) -> Callable[..., Array]:
    def reduce_dispersion(
        a: ArrayLike,
        axis: Axis = None,
        dtype: DTypeLike | None = None,
        out: None = None,
        ddof: float = 0,
        keepdims: bool = False,
        *,
        where: Array | bool = True,
        mean: ArrayLike | None = None,
        correction: float | None = None,
    ) -> Array:
        reject_arguments(out=out)
        a = as_float(to_operand(a), dtype)
        axes, ddof = normalize_axes(a, axis), float(ddof if correction is None else correction)
        if where is True and mean is None:
            return op(a, axes, keepdims, builtins.max(count_elements(a.shape, axes) - ddof, 0))
        if mean is None:
            mean = np.mean(a, axes, keepdims=True, where=where)
        deviations = fill_unselected(a - mean, where, 0)
        divisor = np.maximum(_count_selected(a, axes, keepdims, where) - ddof, 0)
        if op is std_op:
            return root_mean_square_op(deviations, divisor, axes, keepdims)
        return sum_op(np.square(deviations), axes, keepdims) / divisor

    return reduce_dispersion


var = implements(np.var)(_make_dispersion_reduction(var_op))
std = implements(np.std)(_make_dispersion_reduction(std_op))

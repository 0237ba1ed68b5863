"""Sorting and quantiles. The sort order has no gradient, and reading in that order is indexing."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from math import prod
from typing import Any

import numpy as np

from ..arrays.device import wrap_device_array
from ..arrays.primitives import take
from ..arrays.shortcuts import apply_mask
from ..arrays.tracing import traceable
from ..core.op import Op
from ..core.tracer import Tracer
from ..typing import Array, ArrayLike, Axis, Shape
from .axes import flatten_if_no_axis, merge_axes_last, normalize_axes
from .casting import as_float
from .gather import scatter_add
from .indexing import assign_op, read_elements
from .indexing_functions import make_along_axis_index, take_along_axis
from .operands import get_host_values, get_values, to_operand
from .registry import UnsupportedArgumentsError, implements, reject_arguments

_NON_INTERPOLATING_METHODS = ("lower", "higher", "nearest", "inverted_cdf", "closest_observation")
# A partial sort is faster than a full one for a few ranks in long rows.
MAX_FULL_SORT_LENGTH = 256
MAX_PARTITION_RANK_COUNT = 8

# Each element is read exactly once, so the VJP is the inverse permutation.
sort_op = Op("sort", lambda x, index: take(x, index), lambda g, index: assign_op(g, g, index))
sort_op.define_mask_vjps(lambda mask, index: assign_op(mask, mask, index))


@implements(np.sort)
def sort(
    a: Array,
    axis: int | None = -1,
    kind: str | None = None,
    order: None = None,
    *,
    stable: bool | None = None,
) -> Array:
    reject_arguments(order=order)
    a, axis = flatten_if_no_axis(a, axis)
    indices = wrap_device_array(get_values(a)).argsort(axis, kind, stable=stable)
    return sort_op(a, make_along_axis_index(a, indices, axis))


@implements(np.partition)
def partition(a: Array, kth: ArrayLike, axis: int | None = -1) -> Array:
    a, axis = flatten_if_no_axis(a, axis)
    return take_along_axis(a, np.argpartition(get_host_values(a), get_host_values(kth), axis), axis)


@implements(np.unique)
def unique(
    ar: Array,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
    axis: int | None = None,
    **kwargs: bool,
) -> Any:
    _, indices, inverse, counts = np.unique(get_host_values(ar), True, True, True, axis, **kwargs)
    optional = (indices, return_index), (inverse, return_inverse), (counts, return_counts)
    extras = [result for result, is_requested in optional if is_requested]
    values = np.take(ar, indices, axis)
    return (values, *extras) if extras else values


def _compute_ranks(counts: np.ndarray, q: np.ndarray, method: Any) -> np.ndarray:
    """Return the fractional index of each quantile among `counts` sorted elements."""
    if method == "linear":
        return np.maximum(counts - 1, 0) * q.astype(float)
    unique_counts, inverse = np.unique(np.maximum(counts.ravel(), 1), return_inverse=True)
    ranks = np.array([np.quantile(np.arange(float(n)), q, method=method) for n in unique_counts])
    return ranks[inverse].reshape(*counts.shape[:-1], q.size)


@traceable
def _locate_quantiles(
    rows: np.ndarray, q: np.ndarray, method: str, ignore_nan: bool
) -> tuple[Array, Array, Array]:
    """Find the two elements of each row that each quantile interpolates between.

    Returns:
        Their flat indices, stacked on a new first axis; the weight of the upper element; and the
        highest rank in each row, which is the derivative of that weight with respect to `q`.
    """
    if not all(0 <= fraction <= 1 for fraction in q.tolist()):
        raise ValueError("quantiles must be in [0, 1], and percentiles in [0, 100]")
    row_length = rows.shape[-1]
    counts = np.add.reduce(rows == rows, -1, keepdims=True)  # of non-NaN elements: NaNs sort last
    ranks = _compute_ranks(counts, q, method)
    if not ignore_nan:
        ranks = np.where(counts < row_length, row_length - 1, ranks)
    lower_ranks = ranks.astype(np.intp)
    neighbor_ranks = np.array([lower_ranks, lower_ranks + (ranks > lower_ranks)])
    kth = np.unique(neighbor_ranks).tolist() if row_length > MAX_FULL_SORT_LENGTH else []
    is_partial = 0 < len(kth) <= MAX_PARTITION_RANK_COUNT
    order = rows.argpartition(kth, -1) if is_partial else rows.argsort(-1)
    row_starts = np.arange(0, rows.size, row_length).reshape(counts.shape)
    return order.ravel()[row_starts + neighbor_ranks] + row_starts, ranks - lower_ranks, counts - 1


def _quantile_forward(rows: Array, weight: Array, indices: Array) -> Array:
    low, high = take(rows.ravel(), (indices,))
    is_between = (weight != 0) & (low != high)  # so that infinite neighbors produce no NaN
    return low + weight * (apply_mask(high, is_between) - apply_mask(low, is_between))


def _quantile_rows_vjp(g: Array, weight: Array, indices: Array, rows_shape: Shape) -> Array:
    layout = (prod(rows_shape),), [(indices[0, ...],), (indices[1, ...],)]
    return scatter_add(g * (1 - weight), g * weight, layout).reshape(rows_shape)


def _quantile_weight_vjp(g: Array, rows: Array, indices: Array) -> Array:
    low, high = read_elements(rows.ravel(), indices)
    return g * (high - low)


def _find_used_neighbors(mask: Array, indices: Array, rows_shape: Shape) -> Array:
    layout = (prod(rows_shape),), [(indices[0, ...],), (indices[1, ...],)]
    return scatter_add(mask, mask, layout).reshape(rows_shape)


quantile_op = Op("quantile", _quantile_forward, _quantile_rows_vjp, _quantile_weight_vjp)
quantile_op.define_mask_vjps(_find_used_neighbors, lambda mask: mask)


def _compute_quantile(
    ignore_nan: bool,
    a: ArrayLike,
    q: ArrayLike,
    axis: Axis = None,
    out: None = None,
    overwrite_input: bool = False,
    method: str = "linear",
    keepdims: bool = False,
) -> Array:
    reject_arguments(out=out)
    x, fractions = to_operand(a), to_operand(q)
    if method not in _NON_INTERPOLATING_METHODS:
        is_weak_scalar = isinstance(q, int | float)  # which does not promote the dtype
        x = as_float(x, None if is_weak_scalar else np.result_type(as_float(x), fractions))
    if ignore_nan and x.dtype.kind == "f":
        x = np.where(np.isnan(x), np.nan, x)  # masks the gradient of whatever computed the NaNs
    axes = normalize_axes(x, axis)
    rows = merge_axes_last(x, axes)
    if not rows.shape[-1]:
        rows = rows.sum(-1, keepdims=True) + np.nan
    indices, weight, max_rank = _locate_quantiles(
        get_host_values(rows), get_host_values(fractions).ravel(), method, ignore_nan
    )
    if not fractions.ndim and not keepdims and not isinstance(fractions, Tracer):  # no reshape
        return quantile_op(rows, weight[..., 0].astype(x.dtype), indices[..., 0])
    if getattr(fractions, "requires_grad", False):
        if method != "linear":
            raise UnsupportedArgumentsError(f"a tracked q and method={method!r}")
        weight = weight + (fractions - get_host_values(fractions)).ravel() * max_rank
    result = quantile_op(rows, weight.astype(x.dtype, copy=False), indices)
    shape = rows.shape[:-1]
    if keepdims:
        shape = tuple([1 if index in axes else size for index, size in enumerate(x.shape)])
    if fractions.ndim:
        result = np.moveaxis(result, -1, 0)
    return result.reshape((*fractions.shape, *shape))


def _register_quantiles(
    numpy_quantile: Callable[..., Any],
    numpy_percentile: Callable[..., Any],
    numpy_median: Callable[..., Any],
    ignore_nan: bool,
) -> None:
    quantile = implements(numpy_quantile)(partial(_compute_quantile, ignore_nan))

    @implements(numpy_median)
    def median(
        a: ArrayLike,
        axis: Axis = None,
        out: None = None,
        overwrite_input: bool = False,
        keepdims: bool = False,
    ) -> Array:
        return quantile(a, 0.5, axis, out, keepdims=keepdims)

    @implements(numpy_percentile)
    def percentile(a: ArrayLike, q: ArrayLike, *args: object, **kwargs: object) -> Array:
        percentages = q if isinstance(q, int | float) else to_operand(q)
        return numpy_quantile(a, percentages / 100, *args, **kwargs)


_register_quantiles(np.quantile, np.percentile, np.median, ignore_nan=False)
_register_quantiles(np.nanquantile, np.nanpercentile, np.nanmedian, ignore_nan=True)

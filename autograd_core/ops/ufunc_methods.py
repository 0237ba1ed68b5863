"""The methods `reduce`, `accumulate`, `outer` and `at` of NumPy's binary ufuncs."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial, reduce
from itertools import accumulate, pairwise

import numpy as np

from ..arrays.indices import may_have_duplicates
from ..arrays.primitives import find_last_writers
from ..core.op import Op
from ..typing import Array, ArrayLike, Axis, IndexLike
from . import reductions, scan
from .axes import normalize_axes
from .gather import gather, normalize_index, scatter_add
from .indexing_functions import check_write_target, take_along_axis
from .nn.activations import logsumexp
from .operands import get_host_values, to_operand
from .registry import IMPLEMENTATIONS, NON_DIFFERENTIABLE_FUNCTIONS, implements
from .shape import moveaxis

_REDUCTIONS: dict[np.ufunc, Callable[..., Array]] = {
    np.add: reductions.sum,
    np.multiply: scan.prod,
    np.maximum: reductions.max,
    np.minimum: reductions.min,
    np.logaddexp: logsumexp,
}


def _reduce_with_op(ufunc: np.ufunc, array: Array, axis: Axis = 0, **kwargs: object) -> Array:
    return _REDUCTIONS[ufunc](array, axis, **kwargs)


def _reduce_sequentially(
    ufunc: np.ufunc, array: Array, axis: int | None = 0, *, keepdims: bool = False
) -> Array:
    """Reduce row by row, for a ufunc that has no reduction op."""
    rows = array.ravel() if axis is None else moveaxis(array, axis, 0)
    total = reduce(ufunc, rows) if len(rows) else ufunc.reduce(get_host_values(rows))
    return np.expand_dims(total, normalize_axes(array, axis)) if keepdims else total


def _accumulate_axis(ufunc: np.ufunc, array: Array, axis: int = 0) -> Array:
    if ufunc in (np.add, np.multiply) or not array.size:
        return (scan.cumprod if ufunc is np.multiply else scan.cumsum)(array, axis)
    if ufunc not in (np.maximum, np.minimum):
        return np.stack(list(accumulate(moveaxis(array, axis, 0), ufunc)), axis)
    # A cumulative extremum selects the latest element that reached it.
    values = get_host_values(array)
    is_extremum = (values == ufunc.accumulate(values, axis)) | np.isnan(values)
    indices = np.indices(array.shape, sparse=True)[axis]
    return take_along_axis(array, np.maximum.accumulate(is_extremum * indices, axis), axis)


def _apply_outer(ufunc: np.ufunc, a: ArrayLike, b: ArrayLike) -> Array:
    x, y = to_operand(a), to_operand(b)
    return ufunc(x.reshape(x.shape + (1,) * y.ndim), y)


def _add_at(sign: int, a: Array, indices: IndexLike, b: ArrayLike) -> None:
    index = normalize_index(indices)
    check_write_target(a, "ufunc.at")
    current = a[index]
    increments = np.broadcast_to(sign * to_operand(b), current.shape)
    if may_have_duplicates(index):  # sum the increments of each element, as only one write remains
        last_writers = (find_last_writers(a.shape, index),)
        sums = scatter_add(increments, ((increments.size,), [last_writers]))
        increments = gather(sums, last_writers)
    a[index] = current + increments


def _add_reduceat(array: Array, indices: ArrayLike, axis: int = 0) -> Array:
    starts, rows = get_host_values(indices).tolist(), moveaxis(to_operand(array), axis, 0)
    bounds = pairwise([*starts, len(rows)])
    return np.stack(
        [rows[start:stop].sum(0) if start < stop else rows[start] for start, stop in bounds], axis
    )


def _register_methods(ufunc: np.ufunc, op: Op) -> None:
    if ufunc.nin != 2 or ufunc.signature:
        return
    implements(ufunc.outer)(partial(_apply_outer, ufunc))
    if any(op.vjps):
        reduce_axis = _reduce_with_op if ufunc in _REDUCTIONS else _reduce_sequentially
        implements(ufunc.reduce)(partial(reduce_axis, ufunc))
        implements(ufunc.accumulate)(partial(_accumulate_axis, ufunc))
    else:
        NON_DIFFERENTIABLE_FUNCTIONS.update([ufunc.reduce, ufunc.accumulate])


for _function, _op in list(IMPLEMENTATIONS.items()):
    if isinstance(_function, np.ufunc) and isinstance(_op, Op):
        _register_methods(_function, _op)
implements(np.add.at)(partial(_add_at, 1))
implements(np.subtract.at)(partial(_add_at, -1))
implements(np.add.reduceat)(_add_reduceat)

"""Concatenating, stacking and splitting arrays."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from itertools import pairwise
from operator import attrgetter
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from ..arrays.shortcuts import are_host_arrays
from ..core.op import VariadicOp
from ..typing import Array, ArrayLike, DTypeLike, Index
from .axes import make_axis_index
from .operands import get_host_values, to_operand
from .registry import implements, reject_arguments
from .shape import mark_data_movement, moveaxis

ConcatenationLayout = tuple[int, list[Index]]  # the axis, and each operand's index in the result


def _concatenate_forward(parts: Sequence[Array], layout: ConcatenationLayout) -> Array:
    axis, _ = layout
    return np.concatenate(parts, axis)


def _concatenate_vjp(g: Array, layout: ConcatenationLayout, operand_index: int) -> Array:
    _, indices = layout
    return g[indices[operand_index]]


def _stack_forward(parts: Sequence[Array], axis: int) -> Array:
    if not axis and are_host_arrays(*parts) and len(set(map(attrgetter("shape"), parts))) == 1:
        return np.array(parts)  # equivalent, and faster on many small parts
    return np.stack(parts, axis)


def _stack_vjp(g: Array, axis: int, operand_index: int) -> Array:
    return g[make_axis_index(axis, operand_index)]


concatenate_op = mark_data_movement(
    VariadicOp("concatenate", _concatenate_forward, _concatenate_vjp)
)
stack_op = mark_data_movement(VariadicOp("stack", _stack_forward, _stack_vjp))


@implements(np.concatenate)
def concatenate(
    arrays: Iterable[ArrayLike],
    /,
    axis: int | None = 0,
    out: None = None,
    *,
    dtype: DTypeLike | None = None,
) -> Array:
    reject_arguments(out=out)
    parts = [*map(to_operand, arrays)]
    if axis is None:
        parts, axis = [part.ravel() for part in parts], 0
    axis = normalize_axis_index(axis, parts[0].ndim, "concatenate")
    leading_slices, indices, stop = (slice(None),) * axis, [], 0
    for part in parts:
        length = part.shape[axis] if axis < part.ndim else 0  # NumPy reports a missing axis
        start, stop = stop, stop + length
        indices.append((*leading_slices, slice(start, stop)))
    result = concatenate_op(*parts, (axis, indices))
    return result if dtype is None else result.astype(dtype, copy=False)


@implements(np.stack)
def stack(
    arrays: Iterable[ArrayLike], axis: int = 0, out: None = None, *, dtype: DTypeLike | None = None
) -> Array:
    reject_arguments(out=out)
    parts = [*map(to_operand, arrays)]
    result = stack_op(*parts, normalize_axis_index(axis, parts[0].ndim + 1, "stack"))
    return result if dtype is None else result.astype(dtype, copy=False)


def _prepend_axes(part: ArrayLike, min_ndim: int) -> Array:
    x = to_operand(part)
    return x if x.ndim >= min_ndim else x.reshape((1,) * (min_ndim - x.ndim) + x.shape)


@implements(np.hstack)
def hstack(tup: Iterable[ArrayLike], *, dtype: DTypeLike | None = None) -> Array:
    parts = [_prepend_axes(part, 1) for part in tup]
    return concatenate(parts, 0 if parts[0].ndim == 1 else 1, dtype=dtype)


@implements(np.vstack)
def vstack(tup: Iterable[ArrayLike], *, dtype: DTypeLike | None = None) -> Array:
    return concatenate([_prepend_axes(part, 2) for part in tup], 0, dtype=dtype)


@implements(np.dstack)
def dstack(tup: Iterable[ArrayLike]) -> Array:
    return concatenate([np.atleast_3d(to_operand(part)) for part in tup], 2)


@implements(np.column_stack)
def column_stack(tup: Iterable[ArrayLike]) -> Array:
    return concatenate([x.reshape(x.size, 1) if x.ndim < 2 else x for x in map(to_operand, tup)], 1)


@implements(np.append)
def append(arr: ArrayLike, values: ArrayLike, axis: int | None = None) -> Array:
    return concatenate([arr, values], axis)


def _get_list_depth(tree: ArrayLike) -> int:
    return 1 + _get_list_depth(tree[0]) if isinstance(tree, list) else 0


def _get_max_ndim(tree: ArrayLike) -> int:
    return max(map(_get_max_ndim, tree)) if isinstance(tree, list) else np.ndim(tree)


def _concatenate_blocks(tree: ArrayLike, depth: int, ndim: int) -> Array:
    if isinstance(tree, tuple) or _get_list_depth(tree) != depth:
        raise ValueError("block: the blocks must be in lists, all nested to the same depth")
    if not isinstance(tree, list):
        return _prepend_axes(tree, ndim)
    return concatenate([_concatenate_blocks(item, depth - 1, ndim) for item in tree], -depth)


@implements(np.block)
def block(arrays: ArrayLike) -> Array:
    depth = _get_list_depth(arrays)
    return _concatenate_blocks(arrays, depth, max(depth, _get_max_ndim(arrays)))


@implements(np.array_split)
def array_split(ary: Array, indices_or_sections: ArrayLike, axis: int = 0) -> list[Array]:
    axis = normalize_axis_index(axis, ary.ndim)
    if type(indices_or_sections) is list:
        indices = indices_or_sections
    elif not isinstance(indices := get_host_values(indices_or_sections).tolist(), list):
        indices = _compute_split_indices(ary.shape[axis], indices)
    return [ary[make_axis_index(axis, slice(*bounds))] for bounds in pairwise([0, *indices, None])]


def _compute_split_indices(length: int, section_count: int) -> list[int]:
    """Split `length` evenly. If it does not divide, the first sections are longer by one."""
    if section_count < 1:
        raise ValueError(f"the number of sections must be at least 1, not {section_count}")
    size, remainder = divmod(length, int(section_count))
    return [index * size + min(index, remainder) for index in range(1, int(section_count))]


@implements(np.split)
def split(ary: Array, indices_or_sections: Any, axis: int = 0) -> list[Array]:
    is_count = not isinstance(indices_or_sections, list) and not np.ndim(indices_or_sections)
    if is_count and ary.shape[axis] % indices_or_sections:
        raise ValueError(
            f"split: an axis of length {ary.shape[axis]} cannot be split into "
            f"{indices_or_sections} equal sections"
        )
    return array_split(ary, indices_or_sections, axis)


@implements(np.vsplit)
def vsplit(ary: Array, indices_or_sections: ArrayLike) -> list[Array]:
    return split(ary, indices_or_sections, 0)


@implements(np.hsplit)
def hsplit(ary: Array, indices_or_sections: ArrayLike) -> list[Array]:
    return split(ary, indices_or_sections, min(1, ary.ndim - 1))


@implements(np.dsplit)
def dsplit(ary: Array, indices_or_sections: ArrayLike) -> list[Array]:
    return split(ary, indices_or_sections, 2)


@implements(np.unstack)
def unstack(x: Array, /, *, axis: int = 0) -> tuple[Array, ...]:
    return tuple(moveaxis(x, axis, 0))


@implements(np.apply_along_axis)
def apply_along_axis(
    func1d: Callable[..., ArrayLike], axis: int, arr: Array, *args: object, **kwargs: object
) -> Array:
    axis, rows = normalize_axis_index(axis, arr.ndim), moveaxis(arr, axis, -1)
    results = stack([func1d(rows[index], *args, **kwargs) for index in np.ndindex(rows.shape[:-1])])
    results = results.reshape(rows.shape[:-1] + results.shape[1:])
    new_axes = range(arr.ndim - 1, results.ndim)
    return moveaxis(results, new_axes, range(axis, axis + len(new_axes)))


@implements(np.apply_over_axes)
def apply_over_axes(
    func: Callable[[Array, int], Array], a: Array, axes: int | Sequence[int]
) -> Array:
    for axis in np.ravel(axes).tolist():
        result = func(a, axis % a.ndim)
        a = result if result.ndim == a.ndim else np.expand_dims(result, axis % a.ndim)
    return a

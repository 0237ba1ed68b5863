"""NumPy's functions that read or write selected elements, in terms of indexing."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from ..core.storage import reject_lost_write
from ..typing import Array, ArrayLike, Index, IndexLike, Shape
from .axes import flatten_if_no_axis, make_axis_index
from .indexing import assign_elements, read_elements
from .operands import get_host_values, get_values, require_constant, to_operand
from .registry import UnsupportedArgumentsError, implements, reject_arguments


def _make_flat_indices(a: Array) -> np.ndarray:
    return np.arange(a.size).reshape(a.shape)


def rearrange_elements(function: Callable[..., Any], a: Array, *args: object) -> Array:
    """Apply a function that only moves elements, by applying it to their flat indices."""
    return read_elements(a.ravel(), function(_make_flat_indices(a), *args))


def _apply_index_mode(indices: ArrayLike, length: int, mode: str) -> Array:
    """Return integer indices, with those out of range wrapped or clipped as `mode` says."""
    values = get_values(indices)
    if values.dtype == bool or not values.size:
        values = values.astype(np.intp)
    if mode == "raise":
        return values
    if mode == "wrap":
        return values % length
    if mode == "clip":
        return values.clip(0, length - 1)
    raise ValueError(f"mode must be 'raise', 'wrap' or 'clip', not {mode!r}")


@implements(np.take)
def take(
    a: ArrayLike, indices: ArrayLike, axis: int | None = None, out: None = None, mode: str = "raise"
) -> Array:
    reject_arguments(out=out)
    a, axis = flatten_if_no_axis(a, axis)
    return read_elements(a, make_axis_index(axis, _apply_index_mode(indices, a.shape[axis], mode)))


def make_along_axis_index(a: Array, indices: ArrayLike, axis: int) -> Index:
    """Return the index with which `a[index]` is `np.take_along_axis(a, indices, axis)`."""
    values = get_values(indices)
    if values.ndim != a.ndim or values.dtype.kind not in "iu":
        raise ValueError(
            f"an array of shape {a.shape} needs integer indices with {a.ndim} axes, "
            f"not {values.dtype} indices of shape {values.shape}"
        )
    if a.ndim == 1:
        return (values,)
    grids = np.indices((*a.shape[:axis], 1, *a.shape[axis + 1 :]), sparse=True)
    return (*grids[:axis], values, *grids[axis + 1 :])


@implements(np.take_along_axis)
def take_along_axis(arr: ArrayLike, indices: ArrayLike, axis: int | None = -1) -> Array:
    arr, axis = flatten_if_no_axis(arr, axis)
    return read_elements(arr, make_along_axis_index(arr, indices, axis))


@implements(np.compress)
def compress(
    condition: ArrayLike, a: ArrayLike, axis: int | None = None, out: None = None
) -> Array:
    reject_arguments(out=out)
    a, axis = flatten_if_no_axis(a, axis)
    mask = np.zeros(a.shape[axis], bool)
    mask[np.flatnonzero(get_host_values(condition))] = True
    return read_elements(a, make_axis_index(axis, mask))


@implements(np.extract)
def extract(condition: ArrayLike, arr: ArrayLike) -> Array:
    return compress(condition, arr)


@implements(np.choose)
def choose(
    a: ArrayLike, choices: Sequence[ArrayLike], out: None = None, mode: str = "raise"
) -> Array:
    reject_arguments(out=out)
    indices, *operands = np.broadcast_arrays(
        _apply_index_mode(get_host_values(a), len(choices), mode), *map(to_operand, choices)
    )
    indices = np.where(indices < 0, len(choices), indices)  # a negative index is out of range here
    return take_along_axis(np.stack(operands), indices[None], 0)[0]


@implements(np.delete)
def delete(arr: ArrayLike, obj: IndexLike, axis: int | None = None) -> Array:
    arr, axis = flatten_if_no_axis(arr, axis)
    remaining_indices = np.delete(np.arange(arr.shape[axis]), require_constant("obj", obj))
    return read_elements(arr, make_axis_index(axis, remaining_indices))


@implements(np.insert)
def insert(arr: ArrayLike, obj: IndexLike, values: ArrayLike, axis: int | None = None) -> Array:
    array, inserted = to_operand(arr), to_operand(values)
    source_indices = np.insert(
        _make_flat_indices(array),
        require_constant("obj", obj),
        _make_flat_indices(inserted) + array.size,
        axis,
    )
    return read_elements(
        np.concatenate([array, inserted.astype(array.dtype)], axis=None), source_indices
    )


@implements(np.resize)
def resize(a: Array, new_shape: int | Shape) -> Array:
    if not a.size:
        return np.zeros_like(a, shape=new_shape)
    return rearrange_elements(np.resize, a, new_shape)


@implements(np.trim_zeros)
def trim_zeros(filt: Array, trim: str = "fb") -> Array:
    if filt.ndim != 1:
        raise UnsupportedArgumentsError("several axes")
    nonzero_indices = np.flatnonzero(get_host_values(filt))
    if not nonzero_indices.size:
        return filt[:0]
    start = nonzero_indices[0] if "f" in trim.lower() else 0
    stop = nonzero_indices[-1] + 1 if "b" in trim.lower() else None
    return filt[start:stop]


# ---- Writing. The target is a tensor, which then depends on the written values. ----


def check_write_target(target: Any, function_name: str) -> None:
    """Raise unless an in-place function can record a write to `target`."""
    if issubclass(type(target), np.ndarray):
        raise UnsupportedArgumentsError(f"a NumPy array as the target of {function_name}")
    reject_lost_write(target, function_name)


def _write_flat(a: Array, flat_indices: Array, values: ArrayLike) -> None:
    a[...] = assign_elements(a.ravel(), flat_indices, values).reshape(a.shape)


def _cycle_values(values: ArrayLike, count: int) -> Array:
    flat_values = to_operand(values).ravel()
    return flat_values[np.arange(count) % max(flat_values.size, 1)]


@implements(np.copyto)
def copyto(dst: Array, src: ArrayLike, casting: str = "same_kind", where: ArrayLike = True) -> None:
    check_write_target(dst, "copyto")
    dst[...] = src if where is True else np.where(where, src, dst)


@implements(np.put)
def put(a: Array, ind: ArrayLike, v: ArrayLike, mode: str = "raise") -> None:
    check_write_target(a, "put")
    flat_indices = _apply_index_mode(ind, a.size, mode).ravel()
    _write_flat(a, flat_indices, _cycle_values(v, flat_indices.size))


@implements(np.put_along_axis)
def put_along_axis(arr: Array, indices: ArrayLike, values: ArrayLike, axis: int | None) -> None:
    check_write_target(arr, "put_along_axis")
    if axis is None:
        _write_flat(arr, get_host_values(indices), values)
    else:
        arr[make_along_axis_index(arr, indices, normalize_axis_index(axis, arr.ndim))] = values


@implements(np.putmask)
def putmask(a: Array, /, mask: ArrayLike, values: ArrayLike) -> None:
    check_write_target(a, "putmask")
    repeated = _cycle_values(values, a.size).reshape(a.shape)
    a[...] = np.where(get_host_values(mask).reshape(a.shape), repeated, a)


@implements(np.place)
def place(arr: Array, mask: ArrayLike, vals: ArrayLike) -> None:
    check_write_target(arr, "place")
    is_selected = get_host_values(mask).reshape(arr.shape) != 0
    arr[is_selected] = _cycle_values(vals, int(is_selected.sum()))


@implements(np.fill_diagonal)
def fill_diagonal(a: Array, val: ArrayLike, wrap: bool = False) -> None:
    check_write_target(a, "fill_diagonal")
    is_diagonal = np.zeros(a.shape, bool)
    np.fill_diagonal(is_diagonal, True, wrap)
    place(a, is_diagonal, val)

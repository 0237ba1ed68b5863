"""Mapping an index of a transpose or a reshape to the same elements of its operand.

Each function returns the operand's index, and the permutation to apply to the selected values, or
None for an index that mixes arrays with other items.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..typing import Index, Shape

IndexMapping = tuple[Index, list[int]]


def _expand_basic_index(index: Index, ndim: int) -> list[Any] | None:
    """Return an integer or a slice for each axis, or None if `index` has another item."""
    items: list[Any] = list(index)
    positions = [position for position, item in enumerate(items) if item is ...]
    position = positions[0] if positions else len(items)
    items[position : position + 1] = [slice(None)] * (ndim - len(items) + len(positions))
    return items if all(type(item) in (int, slice) for item in items) else None


def _is_coordinate_index(index: Any, ndim: int) -> bool:
    are_arrays = all(type(item) is np.ndarray and item.dtype.kind == "i" for item in index)
    return are_arrays and len(index) == ndim


def _list_positions(items: Sequence[Any]) -> list[int]:
    return sorted(range(len(items)), key=items.__getitem__)


def undo_transpose(index: Index, axes: Sequence[int]) -> IndexMapping | None:
    """Map an index of `x.transpose(axes)` to one of `x`."""
    inverse_axes = _list_positions(axes)
    if _is_coordinate_index(index, len(axes)):
        coordinates = tuple([index[axis] for axis in inverse_axes])
        return coordinates, list(range(max(map(np.ndim, index))))
    if (items := _expand_basic_index(index, len(axes))) is None:
        return None
    sliced_axes = [axis for axis, item in zip(axes, items, strict=True) if type(item) is slice]
    return tuple([items[axis] for axis in inverse_axes]), _list_positions(sliced_axes)


def undo_reshape(index: Index, shape: Shape, x_shape: Shape) -> IndexMapping | None:
    """Map an index of `x.reshape(shape)` to one of `x`."""
    offsets: Any = np.intp(0)
    if _is_coordinate_index(index, len(shape)):
        offsets = np.ravel_multi_index(index, shape, mode="wrap")
    elif (items := _expand_basic_index(index, len(shape))) is None:
        return None
    else:
        for item, length in zip(items, shape, strict=True):
            positions = np.arange(*item.indices(length)) if type(item) is slice else item % length
            offsets = np.add.outer(offsets * length, positions)
    coordinates = np.unravel_index(offsets, x_shape)
    return coordinates if offsets.ndim else tuple(map(int, coordinates)), list(range(offsets.ndim))

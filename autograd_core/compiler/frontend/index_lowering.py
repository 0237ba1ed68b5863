"""Indexing as IR values. A basic index is a layout. An advanced one adds an array of offsets."""

from __future__ import annotations

from collections.abc import Sequence
from types import NotImplementedType
from typing import Any, NoReturn

import numpy as np

from ...arrays.indices import get_view, is_basic_index
from ...typing import Array, ArrayLike, DType, Index, Shape
from ..ir import Layout, Value
from ..ir.attributes import Update
from .recorder import Recorder
from .traced_array import Traced


def _compute_layout(shape: Shape, index: Index) -> Layout:
    template = np.empty(shape, np.uint8)  # never accessed, so it takes no memory
    return Layout.from_view(get_view(template, index), template)


def _normalize_indices(trace: Recorder, indices: Array, axis: int, length: int) -> Any:
    """Return indices in `range(length)`. Traced ones are checked, and are 0 if the check fails."""
    indices = indices.astype(np.int64, copy=False)
    if type(indices) is not Traced:
        return np.where(indices < 0, indices + length, indices)

    def raise_index_error(actual: np.ndarray) -> NoReturn:
        invalid = actual[(actual < -length) | (actual >= length)][0]
        raise IndexError(f"index {invalid} is out of bounds for axis {axis} with size {length}")

    is_invalid = (indices < -length) | (indices >= length)
    trace.add_check(is_invalid.any(), indices, raise_index_error)
    return np.where(is_invalid, 0, np.where(indices < 0, indices + length, indices))


def _expand_masks(trace: Recorder, index: Index) -> list[Any]:
    """Return the items of `index`, with masks and integers replaced by arrays of indices."""
    items: list[Any] = []
    for item in index:
        if type(item) is Traced and item.dtype == bool:
            raise trace.make_unsupported_error(
                "a traced mask selects here, so the shape would change from call to call",
                "Use np.where(mask, x, 0)",
            )
        is_mask = isinstance(item, np.ndarray) and item.dtype == bool
        items += item.nonzero() if is_mask else [np.array(item) if type(item) is int else item]
    return items


def _emit_offsets(trace: Recorder, shape: Shape, index: Index) -> tuple[Value, Layout]:
    """Return the offsets that the index arrays select, and the layout of the other axes.

    The flat position of each element of `array[index]` is the sum of the two.
    """
    items = _expand_masks(trace, index)
    positions = [position for position, x in enumerate(items) if isinstance(x, np.ndarray)]
    ellipsis_rank = len(shape) - sum(item is not None and item is not ... for item in items)
    basic_index = tuple([slice(None) if isinstance(x, np.ndarray) else x for x in items])
    basic_layout = _compute_layout(shape, basic_index)

    def find_axis(position: int, counts_new_axes: bool) -> int:
        return sum(
            ellipsis_rank if item is ... else counts_new_axes or item is not None
            for item in items[:position]
        )

    axes = [find_axis(position, True) for position in positions]
    offsets: Any = 0
    for position, axis in zip(positions, axes, strict=True):
        source_axis, length = find_axis(position, False), basic_layout.shape[axis]
        indices = _normalize_indices(trace, items[position], source_axis, length)
        offsets = offsets + indices * basic_layout.strides[axis]
    other_axes = [axis for axis in range(len(basic_layout.shape)) if axis not in axes]
    # The index arrays' axes keep their position if they are adjacent, and otherwise come first.
    first_axis = axes[0] if positions[-1] - positions[0] == len(positions) - 1 else 0
    lengths, strides, offset = basic_layout.select_axes(other_axes)
    layout = Layout(
        (*lengths[:first_axis], *offsets.shape, *lengths[first_axis:]),
        (*strides[:first_axis], *[0] * offsets.ndim, *strides[first_axis:]),
        offset,
    )
    aligned_shape = offsets.shape + (1,) * (len(other_axes) - first_axis)
    aligned_offsets = trace.builder.emit_reshape(trace.lift_value(offsets), aligned_shape)
    return trace.builder.emit_broadcast(aligned_offsets, layout.shape), layout


def _has_scalar_mask(index: Index) -> bool:
    return any(type(item) is np.ndarray and item.dtype == bool and not item.ndim for item in index)


def lower_advanced_take(
    trace: Recorder, example: np.ndarray, array: Array, index: Index
) -> Value | NotImplementedType:
    """Lower `array[index]` for an index that contains arrays."""
    if _has_scalar_mask(index):
        return NotImplemented
    offsets, layout = _emit_offsets(trace, array.shape, index)
    if not example.size:
        return trace.lift_value(example)
    return trace.builder.emit_gather(trace.lift_value(array), offsets, layout)


def _broadcast_values(trace: Recorder, values: ArrayLike, shape: Shape, dtype: DType) -> Value:
    source = trace.lift_value(values, dtype)
    extra_rank = max(len(source.shape) - len(shape), 0)  # leading axes of length 1
    source = trace.builder.emit_reshape(source, source.shape[extra_rank:])
    return trace.builder.emit_broadcast(source, shape)


def _emit_update(
    trace: Recorder, target: Value, values: ArrayLike, index: Index, *, accumulate: bool
) -> Value:
    if is_basic_index(index):
        offsets, region = None, _compute_layout(target.shape, index)
    else:
        offsets, region = _emit_offsets(trace, target.shape, index)
    if 0 in region.shape:
        return target
    source = _broadcast_values(trace, values, region.shape, target.dtype)
    if offsets is None:
        return trace.builder.emit_write(target, source, Update(region, accumulate))
    return trace.builder.emit_scatter(target, source, offsets, Update(region, accumulate))


def lower_put(
    trace: Recorder, example: np.ndarray, array: Array, values: Array | float, index: Index
) -> Value | NotImplementedType:
    """Lower `primitives.put`."""
    mask = index[0] if len(index) == 1 else None
    if (
        isinstance(mask, np.ndarray)
        and mask.dtype == bool
        and mask.ndim
        and np.ndim(values) <= array.ndim - mask.ndim
    ):
        # `values` is broadcast over the selected rows, so their number does not matter.
        row_mask = mask.reshape(mask.shape + (1,) * (array.ndim - mask.ndim))
        return trace.lift_value(
            np.where(row_mask, trace.ensure_traced(values).astype(array.dtype), array)
        )
    if _has_scalar_mask(index):
        return NotImplemented
    return _emit_update(trace, trace.lift_value(array), values, index, accumulate=False)


def lower_scatter_add(
    trace: Recorder,
    example: np.ndarray,
    shape: Shape,
    indices: Sequence[Index],
    parts: Sequence[Array],
) -> Value | NotImplementedType:
    """Lower `primitives.scatter_add_arrays`."""
    if any(map(_has_scalar_mask, indices)):
        return NotImplemented
    terms, regions = [], []
    for index, part in zip(indices, parts, strict=True):
        if is_basic_index(index) and 0 not in (region := _compute_layout(shape, index)).shape:
            terms.append(_broadcast_values(trace, part, region.shape, example.dtype))
            regions.append(region)
    total = trace.builder.emit_slice_sum(terms, regions, shape, example.dtype)
    for index, part in zip(indices, parts, strict=True):
        if not is_basic_index(index):
            total = _emit_update(trace, total, part, index, accumulate=True)
    return total

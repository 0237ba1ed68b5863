"""Lowering of `SLICE_SUM`, the gradient of slicing, to writes.

Zeroing the result and then adding each term would pass over memory more often than necessary.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache, reduce
from itertools import pairwise, product
from math import prod
from typing import NamedTuple

import numpy as np

from ...typing import DType, Shape
from ..ir import Builder, Layout, Value
from ..ir.attributes import Update
from ..ir.opcodes import ADD

Box = Sequence[range]  # the indices along each axis


class CellLimits(NamedTuple):
    """When overlapping terms are summed cell by cell, in one pass over the result.

    The result is split wherever a term begins or ends. For the terms x[1:] and x[:-1], the cells
    are the first element, the last element, and the elements between them.
    """

    min_size: int  # in elements; a smaller result stays in the cache between passes
    max_cell_count: int
    max_recomputed_ops: int  # the elementwise producers of the terms are repeated for each cell


def accumulate_slices(
    builder: Builder,
    terms: Sequence[Value],
    regions: Sequence[Layout],
    shape: Shape,
    dtype: DType,
    limits: CellLimits | None = None,
) -> Value:
    """Emit the writes that add each of `terms` to its region of an array of zeros.

    Args:
        builder: A builder that composes views.
        terms: Lowered values, each with the shape of its region.
        regions: Layouts within the result.
        shape: The shape of the result.
        dtype: The dtype of the result and the terms.
        limits: The backend's limits for summing by cells, or None to never do so.
    """
    overlaps, is_covered = _find_overlaps(shape, regions)
    if limits and any(overlaps) and (total := _sum_cells(builder, terms, regions, shape, limits)):
        return total
    total = builder.emit_empty(shape, dtype) if is_covered else _emit_zeros(builder, shape, dtype)
    for term, region, has_overlap in zip(terms, regions, overlaps, strict=True):
        total = builder.emit_write(total, term, Update(region, accumulate=has_overlap))
    return total


def _emit_zeros(builder: Builder, shape: Shape, dtype: DType) -> Value:
    return builder.emit_broadcast(builder.emit_constant(np.zeros((), dtype)), shape)


def _find_overlaps(shape: Shape, regions: Sequence[Layout]) -> tuple[list[bool], bool]:
    """Return whether each region overlaps an earlier one, and whether the rest cover the array."""
    coverage_mask = np.zeros(prod(shape), bool)
    overlaps, covered_count = [], 0
    for region in regions:
        region_mask = np.ndarray(region.shape, bool, coverage_mask, region.offset, region.strides)
        overlaps.append(bool(region_mask.any()))
        covered_count += 0 if overlaps[-1] else region_mask.size
        region_mask[...] = True
    return overlaps, covered_count == coverage_mask.size


def _sum_cells(
    builder: Builder,
    terms: Sequence[Value],
    regions: Sequence[Layout],
    shape: Shape,
    limits: CellLimits,
) -> Value | None:
    """Compute the sum of each cell in one loop, or return None if `limits` forbid it."""
    layout, dtype = Layout.from_shape(shape), terms[0].dtype
    if prod(shape) < limits.min_size or any(x.strides != layout.strides for x in regions):
        return None
    boxes = [_compute_box(region, shape) for region in regions]
    edges = [
        sorted({0, length, *[x for box in boxes for x in (box[axis].start, box[axis].stop)]})
        for axis, length in enumerate(shape)
    ]
    intervals = [[range(*bounds) for bounds in pairwise(axis_edges)] for axis_edges in edges]
    if prod(map(len, intervals)) > limits.max_cell_count:
        return None
    if not _can_recompute(terms, limits.max_recomputed_ops):
        return None
    total = builder.emit_empty(shape, dtype)
    for cell in product(*intervals):
        slices = [
            _emit_slice(builder, term, _make_relative(cell, box))
            for term, box in zip(terms, boxes, strict=True)
            if all(inner.start in outer for inner, outer in zip(cell, box, strict=True))
        ]
        region = _slice_layout(layout, cell)
        cell_sum = reduce(
            lambda x, y: builder.emit_elementwise(ADD, [x, y], dtype),
            slices or [_emit_zeros(builder, region.shape, dtype)],
        )
        total = builder.emit_write(total, cell_sum, Update(region))
    return total


def _compute_box(region: Layout, shape: Shape) -> Box:
    starts = map(int, np.unravel_index(region.offset, shape))
    return [range(start, start + n) for start, n in zip(starts, region.shape, strict=True)]


def _make_relative(cell: Box, box: Box) -> Box:
    return [
        range(inner.start - outer.start, inner.stop - outer.start)
        for inner, outer in zip(cell, box, strict=True)
    ]


def _can_recompute(values: Sequence[Value], max_op_count: int) -> bool:
    """Return whether at most `max_op_count` elementwise ops compute `values` from memory."""
    visited: set[Value] = set()
    stack = list(values)
    while stack and len(visited) <= max_op_count:
        value = stack.pop()
        if value.opcode.is_elementwise and value not in visited:
            visited.add(value)
            stack += value.operands
    return len(visited) <= max_op_count


def _slice_layout(layout: Layout, box: Box) -> Layout:
    for axis, indices in enumerate(box):
        layout = layout.slice_axis(axis, indices.start, len(indices))
    return layout if prod(layout.shape) > 1 else Layout((), (), layout.offset)


def _emit_slice(builder: Builder, value: Value, box: Box) -> Value:
    """Return a slice of `value`. An elementwise op is applied to slices, so that it can fuse."""

    @cache
    def slice_value(source: Value) -> Value:
        if source.opcode.is_elementwise:
            operands = list(map(slice_value, source.operands))
            return builder.emit_elementwise(source.opcode, operands, source.dtype)
        return builder.emit_view(source.base, _slice_layout(source.layout, box))

    return slice_value(value)

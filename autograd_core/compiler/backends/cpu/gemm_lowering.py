"""Lowering of `DOT_GENERAL` to register-tiled GEMMs: operand swapping, split-K and packing.

Each dimension is a batch, row, column or inner dimension. There may be several of each, with any
strides, so the sliding windows of a convolution are multiplied in place and never copied.
"""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from math import prod
from typing import NamedTuple

import numpy as np

from ....utils.arithmetic import ceil_divide, floor_power_of_two
from ...ir import Layout, Value
from ...ir.attributes import Combiner, Contraction, Reduction, Update
from ...ir.layout import LoopAxis, merge_axes
from ...ir.opcodes import ADD, MULTIPLY, WRITE
from ...passes.layout_propagation import LayoutBuilder
from .jit import CpuTarget
from .opcodes import GEMM, Gemm
from .tiling import choose_tile

Labels = Sequence[Hashable]

PACKING_THRESHOLD_BYTES = 256 << 10  # the span of one panel of rhs, above which it is packed
CACHE_ALIASING_BYTES = 512  # rows at a multiple of this distance compete for cache sets
MIN_SWAPPED_RHS_SIZE = 1 << 18  # elements; from here, a small lhs is copied in place of rhs
MAX_SWAPPED_ROWS = 32  # more rows amortize a copy of rhs
SPLIT_PANEL_BYTES = 64 << 10  # of one panel of rhs, in one chunk of a split inner dimension
MAX_PANEL_ROW_BYTES = 256
# A float32 GEMM sums in blocks if it, or the contraction that it is a part of, has more terms.
MAX_UNBLOCKED_GEMM_TERMS = 1 << 11
MAX_UNBLOCKED_CONTRACTION_TERMS = 1 << 16


class _Operand(NamedTuple):
    """A value with a label for each axis. It is broadcast along every other label."""

    value: Value
    labels: Labels

    def get_length(self, label: Hashable) -> int:
        return self.value.shape[self.labels.index(label)] if label in self.labels else 1

    def get_stride(self, label: Hashable) -> int:
        return self.value.layout.strides[self.labels.index(label)] if label in self.labels else 0

    def sort_by_stride(self, labels: Labels) -> list[Hashable]:
        return sorted(labels, key=lambda label: -abs(self.get_stride(label)))

    def find_free_labels(self, other: _Operand, result: Labels) -> list[Hashable]:
        """Return the labels of `result` along which only this operand varies, outermost first."""
        return self.sort_by_stride([x for x in result if self.get_length(x) > other.get_length(x)])

    def merge_loops(self, labels: Labels) -> list[LoopAxis]:
        return merge_axes([LoopAxis(self.get_length(x), (self.get_stride(x),)) for x in labels])


class GemmLowering:
    """Emits one contraction.

    Args:
        builder: The builder of the lowered graph.
        target: The CPU whose registers the tiles must fit.
        packed_operands: A cache for the whole graph, so that a weight is packed once for all
            steps of a sequence.
    """

    def __init__(
        self,
        builder: LayoutBuilder,
        target: CpuTarget,
        packed_operands: dict[tuple[Value, int, int], Value],
    ) -> None:
        self._builder, self._target, self._packed_operands = builder, target, packed_operands
        self._is_long_contraction = False

    def lower_dot_general(self, lhs: Value, rhs: Value, contraction: Contraction) -> Value:
        """Return the result of `contraction`, in whichever layout is fastest to compute."""
        lengths = zip(contraction.lhs_dimensions, lhs.shape, strict=True)
        term_count = prod([length for label, length in lengths if label >= contraction.result_rank])
        self._is_long_contraction = term_count > MAX_UNBLOCKED_CONTRACTION_TERMS
        return self._contract_operands(
            _Operand(lhs, contraction.lhs_dimensions),
            _Operand(rhs, contraction.rhs_dimensions),
            range(contraction.result_rank),
        )

    def _contract_operands(self, lhs: _Operand, rhs: _Operand, result: Labels) -> Value:
        if _should_swap(lhs, rhs, result):
            lhs, rhs = rhs, lhs
        batch = [x for x in result if lhs.get_length(x) > 1 and rhs.get_length(x) > 1]
        rows, columns = lhs.find_free_labels(rhs, result), rhs.find_free_labels(lhs, result)
        inner = lhs.sort_by_stride(
            [x for x in lhs.labels if x not in result and lhs.get_length(x) > 1]
        )
        if not (rows and columns and inner):  # no element is reused, so tiling gains nothing
            return self._emit_multiply_reduce(lhs, rhs, result, inner)
        chunk_length = _choose_chunk_length(lhs, rhs, batch + rows, columns, inner)
        if chunk_length < lhs.get_length(inner[0]):
            return self._emit_split_k(lhs, rhs, result, inner[0], chunk_length)
        gemm = self._emit_gemm(
            self._select_axes(lhs, batch + rows + inner),
            self._select_axes(rhs, batch + inner + columns),
            batch_rank=len(batch),
            row_rank=len(rows),
        )
        return self._select_axes(_Operand(gemm, batch + rows + columns), result)

    def _select_axes(self, operand: _Operand, labels: Labels) -> Value:
        """Return a view with the axes `labels`. Only axes of length 1 may be dropped or added."""
        shape = tuple(map(operand.get_length, labels))
        layout = Layout(shape, tuple(map(operand.get_stride, labels)), operand.value.layout.offset)
        return self._builder.emit_view(operand.value.base, layout)

    def _emit_sum(self, value: Value, axes: Sequence[int]) -> Value:
        return self._builder.emit_reduce(
            value, Reduction.from_dtype(Combiner.SUM, axes, value.dtype)
        )

    def _emit_multiply_reduce(
        self, lhs: _Operand, rhs: _Operand, result: Labels, inner: Labels
    ) -> Value:
        builder, labels = self._builder, [*result, *inner]
        shape = tuple([max(lhs.get_length(x), rhs.get_length(x)) for x in labels])
        factors = [builder.emit_broadcast(self._select_axes(x, labels), shape) for x in (lhs, rhs)]
        terms = builder.emit_elementwise(MULTIPLY, factors, lhs.value.dtype)
        total = self._emit_sum(terms, range(len(result), len(labels))) if inner else terms
        return self._select_axes(_Operand(total, labels), result)

    def _emit_split_k(
        self, lhs: _Operand, rhs: _Operand, result: Labels, label: Hashable, chunk_length: int
    ) -> Value:
        """Compute a long sum as a batch of shorter ones, which run in parallel, and a remainder."""
        builder, chunk_label = self._builder, object()
        chunk_count, remainder_length = divmod(lhs.get_length(label), chunk_length)
        chunked, remainders = [], []
        for value, labels in lhs, rhs:
            axis = labels.index(label)
            layout = value.layout.split_axis(axis, chunk_count, chunk_length)
            chunked.append(_Operand(builder.emit_view(value.base, layout), [chunk_label, *labels]))
            if remainder_length:
                layout = value.layout.slice_axis(axis, chunk_count * chunk_length, remainder_length)
                remainders.append(_Operand(builder.emit_view(value.base, layout), labels))
        chunked_result = [chunk_label, *result]
        parts = self._contract_operands(chunked[0], chunked[1], chunked_result)
        total = self._select_axes(_Operand(self._emit_sum(parts, [0]), chunked_result), result)
        if not remainders:
            return total
        remainder = self._contract_operands(remainders[0], remainders[1], result)
        return builder.emit_elementwise(ADD, [total, remainder], total.dtype)

    def _emit_gemm(self, lhs: Value, rhs: Value, batch_rank: int, row_rank: int) -> Value:
        outer_rank, column_axis = batch_rank + row_rank, len(lhs.shape) - row_rank
        shape = lhs.shape[:outer_rank] + rhs.shape[column_axis:]
        column_count = prod(rhs.shape[column_axis:])
        rhs = self._builder.emit_reshape(rhs, (*rhs.shape[:column_axis], column_count))
        max_lanes = self._target.vector_bytes // rhs.dtype.itemsize
        lane_count = min(max_lanes, 1 << (column_count - 1).bit_length())
        row_axes = [
            LoopAxis(lhs.shape[axis], (lhs.layout.strides[axis],))
            for axis in range(batch_rank, outer_rank)
        ]
        row_lengths = tuple([axis.length for axis in merge_axes(row_axes)])
        tile = choose_tile(
            row_lengths, ceil_divide(column_count, lane_count), self._target.register_count
        )
        panel_width = lane_count * tile.vector_count
        is_reused = column_count > panel_width and prod(row_lengths) > 4 * tile.split_length
        is_packed = rhs.layout.strides[-1] != 1 or (is_reused and _has_distant_rows(rhs))
        if is_packed:
            key = rhs, batch_rank, min(panel_width, column_count)
            if key not in self._packed_operands:
                self._packed_operands[key] = self._pack_panels(*key)
            rhs = self._packed_operands[key]
        is_long_sum = lhs.dtype == np.float32 and (
            self._is_long_contraction or prod(lhs.shape[outer_rank:]) > MAX_UNBLOCKED_GEMM_TERMS
        )
        gemm = Gemm(
            batch_rank,
            row_rank,
            column_count,
            lane_count,
            tile.vector_count,
            is_packed,
            is_long_sum,
        )
        return self._builder.emit_value(GEMM, (lhs, rhs), shape, lhs.dtype, gemm)

    def _pack_panels(self, rhs: Value, batch_rank: int, panel_width: int) -> Value:
        """Copy `rhs` so that each panel is contiguous. The last panel ends at the last column."""
        builder, column_axis = self._builder, len(rhs.shape) - 1
        axes = (*range(1, batch_rank + 1), 0, *range(batch_rank + 1, column_axis + 2))

        def view_panels(layout: Layout, count: int) -> Value:
            panels = layout.split_axis(column_axis, count, panel_width)
            return builder.emit_view(rhs.base, panels.select_axes(axes))

        panel_count, remainder = divmod(rhs.shape[-1], panel_width)
        full_panels = view_panels(rhs.layout, panel_count)
        if not remainder:
            return builder.emit_copy(full_panels)
        last_columns = rhs.layout.slice_axis(column_axis, rhs.shape[-1] - panel_width, panel_width)
        shape = (*rhs.shape[:batch_rank], panel_count + 1, *full_panels.shape[batch_rank + 1 :])
        packed = builder.emit_empty(shape, rhs.dtype)
        for start, panels in (0, full_panels), (panel_count, view_panels(last_columns, 1)):
            region = Layout.from_shape(shape).slice_axis(
                batch_rank, start, panels.shape[batch_rank]
            )
            packed = builder.emit_value(WRITE, (packed, panels), shape, rhs.dtype, Update(region))
        return packed


def _should_swap(lhs: _Operand, rhs: _Operand, result: Labels) -> bool:
    """The kernel reads lhs with any strides, but needs contiguous rows of rhs, or else a copy."""
    row_labels, column_labels = lhs.find_free_labels(rhs, result), rhs.find_free_labels(lhs, result)
    rows, columns = lhs.merge_loops(row_labels), rhs.merge_loops(column_labels)
    if not rows or not columns or [axis.strides for axis in columns] == [(1,)]:
        return False
    if len(column_labels) > 1:  # as for sliding windows
        return len(row_labels) == 1 or lhs.value.size < rhs.value.size
    is_rhs_much_larger = rhs.value.size >= max(MIN_SWAPPED_RHS_SIZE, 4 * lhs.value.size)
    return is_rhs_much_larger and len(rows) == 1 and rows[0].length <= MAX_SWAPPED_ROWS


def _choose_chunk_length(
    lhs: _Operand, rhs: _Operand, rows: Labels, columns: Labels, inner: Labels
) -> int:
    """Return how much of the first inner dimension to sum at a time, to stay in the cache.

    The partial results may need no more memory than the operands.
    """
    length, column_count = lhs.get_length(inner[0]), prod(map(rhs.get_length, columns))
    row_bytes = min(column_count * rhs.value.dtype.itemsize, MAX_PANEL_ROW_BYTES)
    panel_bytes = prod(map(lhs.get_length, inner)) * row_bytes
    operand_size = min(lhs.value.size, lhs.value.base.size) + rhs.value.size
    size_ratio = operand_size // (prod(map(lhs.get_length, rows)) * column_count)
    chunk_count = min(panel_bytes // SPLIT_PANEL_BYTES, size_ratio // 2, length)
    should_split = chunk_count >= 4 and (size_ratio >= 32 or panel_bytes > 8 * SPLIT_PANEL_BYTES)
    return length // floor_power_of_two(chunk_count) if should_split else length


def _has_distant_rows(rhs: Value) -> bool:
    """Return whether the rows of one panel span too much memory to stay in the cache."""
    row_stride_bytes = abs(rhs.layout.strides[-2]) * rhs.dtype.itemsize
    aliasing_penalty = 8 if row_stride_bytes % CACHE_ALIASING_BYTES == 0 else 1
    return row_stride_bytes * rhs.shape[-2] * aliasing_penalty > PACKING_THRESHOLD_BYTES

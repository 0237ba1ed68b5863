"""The register-tiled GEMM kernel, which computes every contraction.

For each index of the inner dimensions, a tile loads a few vectors from one row of rhs and one
element from each of its rows of lhs, and multiplies and accumulates every pair. A last tile that
would exceed the result overlaps the previous one instead, so the same code serves every tile.

The arguments are a pointer for each operand and then, for each loop, its length and its stride in
each operand. The loops are over the batch, column, row and inner axes, in that order.
"""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import ExitStack
from math import prod
from typing import NamedTuple

import numpy as np

from .....typing import DType
from .....utils.arithmetic import ceil_divide, floor_power_of_two
from ....ir import Layout, Value
from ....ir.layout import LoopAxis, merge_axes
from ....ir.opcodes import MAXIMUM
from ..jit import CpuTarget
from ..opcodes import Gemm
from ..runtime.launch import (
    ElementPointer,
    KernelLaunch,
    LaunchArgument,
    ParallelAxis,
    parallelize_launch,
)
from ..tiling import Tile, choose_tile
from . import elementwise
from .llvm_builder import Integer, LlvmFunctionBuilder, Variable, Vector

RESULT, LHS, RHS, ADDEND = range(4)  # the order of the operands' pointers and strides
CACHED_RHS_SIZE = 1 << 16  # elements; a smaller rhs stays in the cache of every core
SUM_BLOCK_TERMS = 256  # the relative error of a float32 sum of this many terms is below 1e-5

_Pointers = list[str]  # one for each operand
_Accumulators = list[list[Variable]]  # one for each vector of each row of a tile


class SumBlocking(NamedTuple):
    """Two-level summation: each block of terms is summed from zero, and then added to the total."""

    axis: int  # the index of the inner axis that is split into blocks
    length: int  # of a block along that axis


class GemmSpec(NamedTuple):
    """The `KernelSpec` of `result = lhs @ rhs`, with an optional addend and ReLU.

    Attributes:
        dtype: The dtype of all operands.
        lane_count: The length of a vector.
        active_lane_counts: The number of lanes in use, for each vector across a tile.
        row_offsets: For each row of a tile, its offset in each operand.
        split_length: The extent of a tile along the last row loop.
        batch_rank: The number of batch loops.
        row_rank: The number of row loops.
        inner_rank: The number of inner loops.
        innermost_strides: Each operand's stride in the last inner loop.
        has_relu_epilogue: Whether negative results become zero.
        sum_blocking: The blocks of a long sum, or None to sum sequentially.
    """

    dtype: DType
    lane_count: int
    active_lane_counts: tuple[int, ...]
    row_offsets: tuple[tuple[int, ...], ...]
    split_length: int
    batch_rank: int
    row_rank: int
    inner_rank: int
    innermost_strides: tuple[int, ...]
    has_relu_epilogue: bool
    sum_blocking: SumBlocking | None

    def emit_function(self) -> LlvmFunctionBuilder:
        """See `KernelSpec.emit_function`."""
        return _GemmEmitter(self).emit_function()


def plan_gemm_launch(result: Value, target: CpuTarget) -> KernelLaunch:
    """Return the launch that computes `result`, whose opcode is `GEMM`."""
    gemm, (lhs, rhs, *_) = result.get_attributes(Gemm), result.operands
    batch, rows, columns, inner = _classify_axes(result)
    row_shape = tuple([axis.length for axis in rows])
    row_vector_count = ceil_divide(gemm.column_count, gemm.lane_count)
    tile = choose_tile(row_shape, row_vector_count, target.register_count, gemm.vector_count)
    row_loops = rows[: len(rows) - tile.full_axis_count]
    vector_starts = range(0, gemm.panel_width, gemm.lane_count)
    spec = GemmSpec(
        result.dtype,
        gemm.lane_count,
        tuple([min(gemm.column_count - start, gemm.lane_count) for start in vector_starts]),
        _compute_row_offsets(rows, tile),
        tile.split_length,
        len(batch),
        len(row_loops),
        len(inner),
        inner[-1].strides,
        gemm.has_relu_epilogue,
        _choose_sum_blocking(inner) if gemm.is_long_sum else None,
    )

    arguments: list[LaunchArgument] = [
        ElementPointer(x, x.layout.offset) for x in (result, *result.operands)
    ]
    steps = [*[1] * len(batch), gemm.panel_width, *[1] * (len(row_loops) - 1), tile.split_length]
    candidates = []
    for axis, step in zip([*batch, columns, *row_loops], steps, strict=True):
        candidates.append(ParallelAxis(len(arguments), axis.length, step, axis.strides))
        arguments += [axis.length, *axis.strides]
    for axis in inner:
        arguments += [axis.length, *axis.strides]
    if rhs.size < max(lhs.size + result.size, CACHED_RHS_SIZE):
        # Prefer rows to columns: then every thread reads all of rhs, rather than all of lhs.
        candidates.append(candidates.pop(len(batch)))
    step_count = prod([axis.length for axis in batch + inner])
    cycles = tile.cycles * step_count + result.size / gemm.lane_count
    return parallelize_launch(spec, arguments, candidates, cycles)


def _classify_axes(
    result: Value,
) -> tuple[list[LoopAxis], list[LoopAxis], LoopAxis, list[LoopAxis]]:
    """Return the batch, row, column and inner axes, with their strides in each operand."""
    gemm, (lhs, rhs, *addends) = result.get_attributes(Gemm), result.operands
    batch_rank, outer_rank = gemm.batch_rank, gemm.batch_rank + gemm.row_rank
    inner_rank, rhs_strides = len(lhs.shape) - outer_rank, rhs.layout.strides
    result_layout = Layout.from_shape((*lhs.shape[:outer_rank], gemm.column_count))
    strides = [
        result_layout.strides[:-1] + (0,) * inner_rank,
        lhs.layout.strides,
        rhs_strides[:batch_rank] + (0,) * gemm.row_rank + rhs_strides[-1 - inner_rank : -1],
        *[addend.layout.strides[:-1] + (0,) * inner_rank for addend in addends],
    ]
    axes = list(map(LoopAxis, lhs.shape, zip(*strides, strict=True)))
    rhs_column_stride = prod(lhs.shape[outer_rank:]) if gemm.is_packed else 1
    return (
        merge_axes(axes[:batch_rank]),
        merge_axes(axes[batch_rank:outer_rank]),
        LoopAxis(gemm.column_count, (1, 0, rhs_column_stride, 1)[: len(strides)]),
        merge_axes(axes[outer_rank:]),
    )


def _compute_row_offsets(rows: Sequence[LoopAxis], tile: Tile) -> tuple[tuple[int, ...], ...]:
    split_axis, *full_axes = rows[-1 - tile.full_axis_count :]
    axes = [split_axis._replace(length=tile.split_length), *full_axes]
    indices = np.indices([axis.length for axis in axes]).reshape(len(axes), -1).T
    return tuple(map(tuple, (indices @ [axis.strides for axis in axes]).tolist()))


def _choose_sum_blocking(inner: Sequence[LoopAxis]) -> SumBlocking | None:
    """Return blocks of at most `SUM_BLOCK_TERMS` terms, or None if one block has all terms."""
    term_count = 1
    for axis in reversed(range(len(inner))):
        if term_count * inner[axis].length > SUM_BLOCK_TERMS:
            return SumBlocking(axis, floor_power_of_two(SUM_BLOCK_TERMS // term_count))
        term_count *= inner[axis].length
    return None


class _GemmEmitter:
    def __init__(self, spec: GemmSpec) -> None:
        self._spec = spec
        self._builder = builder = LlvmFunctionBuilder()
        self._base_pointers = [builder.load_argument("ptr") for _ in spec.innermost_strides]
        self._masks = [
            builder.emit_prefix_mask(count, spec.lane_count) if count < spec.lane_count else None
            for count in spec.active_lane_counts
        ]

    def emit_function(self) -> LlvmFunctionBuilder:
        spec, pointers = self._spec, self._base_pointers
        with ExitStack() as loops:
            for _ in range(spec.batch_rank):
                pointers = self._enter_loop(loops, pointers)
            pointers = self._enter_panel_loop(loops, pointers)
            for _ in range(spec.row_rank - 1):
                pointers = self._enter_loop(loops, pointers)
            pointers = self._enter_loop(loops, pointers, spec.split_length)
            if spec.sum_blocking is None:
                sums = self._emit_sequential_sums(pointers)
            else:
                sums = self._emit_blocked_sums(pointers, spec.sum_blocking)
            self._emit_epilogue(pointers, sums)
        return self._builder

    def _load_axis_arguments(self) -> tuple[str, list[str]]:
        """Return the length and the strides of the next loop."""
        length = self._builder.load_argument("i64")
        return length, [self._builder.load_argument("i64") for _ in self._base_pointers]

    def _offset_pointers(
        self, pointers: _Pointers, index: str, strides: Sequence[Integer]
    ) -> _Pointers:
        return [
            self._builder.offset_pointer(pointer, self._spec.dtype, index, stride)
            for pointer, stride in zip(pointers, strides, strict=True)
        ]

    def _enter_loop(self, loops: ExitStack, pointers: _Pointers, step: int = 1) -> _Pointers:
        length, strides = self._load_axis_arguments()
        index = loops.enter_context(self._builder.emit_tile_loop(length, step))
        return self._offset_pointers(pointers, index, strides)

    def _enter_panel_loop(self, loops: ExitStack, pointers: _Pointers) -> _Pointers:
        builder, dtype, width = self._builder, self._spec.dtype, sum(self._spec.active_lane_counts)
        length, strides = self._load_axis_arguments()
        start = loops.enter_context(builder.emit_loop(length, width))
        column = builder.emit_minimum(start, builder.emit_value(f"sub i64 {length}, {width}"))
        # The last panel of a packed rhs already overlaps the previous one.
        is_packed = builder.emit_value(f"icmp ne i64 {strides[RHS]}, 1")
        rhs_column = builder.emit_value(f"select i1 {is_packed}, i64 {start}, i64 {column}")
        return [
            builder.offset_pointer(pointer, dtype, rhs_column if operand == RHS else column, stride)
            for operand, (pointer, stride) in enumerate(zip(pointers, strides, strict=True))
        ]

    def _enter_inner_loop(self, loops: ExitStack, pointers: _Pointers, axis: int) -> _Pointers:
        length, strides = self._load_inner_axis(axis)
        index = loops.enter_context(self._builder.emit_loop(length))
        return self._offset_pointers(pointers, index, strides)

    def _load_inner_axis(self, axis: int) -> tuple[str, Sequence[Integer]]:
        length, strides = self._load_axis_arguments()
        is_innermost = axis == self._spec.inner_rank - 1
        return length, self._spec.innermost_strides if is_innermost else strides

    def _create_accumulators(self, is_volatile: bool = False) -> _Accumulators:
        spec = self._spec
        zero = self._builder.make_constant(0, spec.dtype, spec.lane_count)
        return [[Variable(zero, is_volatile) for _ in self._masks] for _ in spec.row_offsets]

    def _emit_sequential_sums(self, pointers: _Pointers) -> _Accumulators:
        sums = self._create_accumulators()
        self._emit_inner_loops(pointers, sums, first_axis=0)
        return sums

    def _emit_blocked_sums(self, pointers: _Pointers, blocking: SumBlocking) -> _Accumulators:
        builder = self._builder
        totals = self._create_accumulators(is_volatile=True)  # the block's sums fill the registers
        with ExitStack() as loops:
            for axis in range(blocking.axis):
                pointers = self._enter_inner_loop(loops, pointers, axis)
            length, strides = self._load_inner_axis(blocking.axis)
            start = loops.enter_context(builder.emit_loop(length, blocking.length))
            pointers = self._offset_pointers(pointers, start, strides)
            remaining_length = builder.emit_value(f"sub i64 {length}, {start}")
            sums = self._create_accumulators()
            with builder.emit_loop(
                builder.emit_minimum(remaining_length, blocking.length)
            ) as index:
                pointers = self._offset_pointers(pointers, index, strides)
                self._emit_inner_loops(pointers, sums, first_axis=blocking.axis + 1)
            for row_totals, row_sums in zip(totals, sums, strict=True):
                for total, block_sum in zip(row_totals, row_sums, strict=True):
                    total.store_value(total.load_value() + block_sum.load_value())
        return totals

    def _emit_inner_loops(self, pointers: _Pointers, sums: _Accumulators, first_axis: int) -> None:
        builder, spec = self._builder, self._spec
        with ExitStack() as loops:
            for axis in range(first_axis, spec.inner_rank):
                pointers = self._enter_inner_loop(loops, pointers, axis)
            rhs_row = self._load_row(pointers[RHS], 0)
            for offsets, row_sums in zip(spec.row_offsets, sums, strict=True):
                address = builder.offset_pointer(pointers[LHS], spec.dtype, offsets[LHS])
                factor = builder.load_vector(address, spec.dtype, spec.lane_count, stride=0)
                for accumulator, vector in zip(row_sums, rhs_row, strict=True):
                    accumulator.store_value(factor.multiply_add(vector, accumulator.load_value()))

    def _emit_epilogue(self, pointers: _Pointers, sums: _Accumulators) -> None:
        for offsets, row_sums in zip(self._spec.row_offsets, sums, strict=True):
            results = [accumulator.load_value() for accumulator in row_sums]
            if len(pointers) > ADDEND:
                addends = self._load_row(pointers[ADDEND], offsets[ADDEND])
                results = [x + y for x, y in zip(results, addends, strict=True)]
            addresses = self._emit_row_addresses(pointers[RESULT], offsets[RESULT])
            for address, mask, result in zip(addresses, self._masks, results, strict=True):
                if self._spec.has_relu_epilogue:
                    result = elementwise.emit_op(MAXIMUM.name, result, result.coerce_operand(0))
                self._builder.store_vector(address, result, 1, mask)

    def _emit_row_addresses(self, pointer: str, offset: int) -> list[str]:
        """Return the address of each vector across a tile."""
        spec = self._spec
        return [
            self._builder.offset_pointer(pointer, spec.dtype, offset + index * spec.lane_count)
            for index in range(len(self._masks))
        ]

    def _load_row(self, pointer: str, offset: int) -> list[Vector]:
        addresses = self._emit_row_addresses(pointer, offset)
        return [
            self._builder.load_vector(address, self._spec.dtype, self._spec.lane_count, 1, mask)
            for address, mask in zip(addresses, self._masks, strict=True)
        ]

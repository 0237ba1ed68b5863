"""A copy that changes the contiguous axis, by transposing square tiles in registers.

The arguments are the destination and source pointers and then, for each loop, its length and its
stride in each. The last two loops are along the source's and the destination's contiguous axes.
"""

from __future__ import annotations

from contextlib import ExitStack
from typing import NamedTuple

from .....typing import DType
from .....utils.arithmetic import floor_power_of_two
from ....ir import Layout, Value
from ....ir.attributes import Update
from ....ir.layout import LoopAxis, merge_layout_axes
from ....ir.opcodes import COPY, VIEW, WRITE
from ..jit import CpuTarget
from ..runtime.launch import (
    ElementPointer,
    KernelLaunch,
    LaunchArgument,
    ParallelAxis,
    parallelize_launch,
)
from .llvm_builder import Integer, LlvmFunctionBuilder, Vector

MIN_TILE_LENGTH, MAX_TILE_LENGTH = 4, 8
MIN_TRANSPOSED_SIZE = 256  # elements; the consumer's loop gathers a smaller array
DESTINATION, SOURCE = range(2)  # the order of the operands' pointers and strides


class TransposingCopy(NamedTuple):
    """A copy of `source` to the `region` of a buffer."""

    source: Value
    region: Layout


class TransposeSpec(NamedTuple):
    """The `KernelSpec` of a transposing copy."""

    dtype: DType
    tile_length: int
    loop_count: int

    def emit_function(self) -> LlvmFunctionBuilder:
        """See `KernelSpec.emit_function`."""
        builder, dtype, tile_length = LlvmFunctionBuilder(), self.dtype, self.tile_length
        pointers = [builder.load_argument("ptr"), builder.load_argument("ptr")]
        lengths: list[str] = []
        strides: list[list[Integer]] = []
        for _ in range(self.loop_count):
            lengths.append(builder.load_argument("i64"))
            strides.append([builder.load_argument("i64") for _ in pointers])
        strides[-2][SOURCE] = strides[-1][DESTINATION] = 1
        with ExitStack() as loops:
            for axis, length in enumerate(lengths):
                step = tile_length if axis >= self.loop_count - 2 else 1
                index = loops.enter_context(builder.emit_tile_loop(length, step))
                pointers = [
                    builder.offset_pointer(pointer, dtype, index, stride)
                    for pointer, stride in zip(pointers, strides[axis], strict=True)
                ]
            destination, source = pointers
            rows = []
            for row in range(tile_length):
                address = builder.offset_pointer(source, dtype, row, strides[-1][SOURCE])
                rows.append(builder.load_vector(address, dtype, tile_length))
            for row, vector in enumerate(_transpose_tile(rows)):
                address = builder.offset_pointer(destination, dtype, row, strides[-2][DESTINATION])
                builder.store_vector(address, vector)
        return builder


def is_transposition(source: Value, region: Layout) -> bool:
    """Return whether this kernel should copy `source` to `region`."""
    return _order_axes(source, region) is not None


def match_transposing_copy(value: Value) -> TransposingCopy | None:
    """Return the copy that computes `value`, if it is one for this kernel."""
    if value.opcode is COPY:
        source, region = value.operands[0], value.layout
    elif value.opcode is WRITE and not (update := value.get_attributes(Update)).accumulate:
        source, region = value.operands[1], update.region
    else:
        return None
    return TransposingCopy(source, region) if is_transposition(source, region) else None


def plan_transpose_launch(root: Value, copy: TransposingCopy, target: CpuTarget) -> KernelLaunch:
    """Return the launch that computes `root`, which `match_transposing_copy` matched to `copy`."""
    source, region = copy
    axes = _order_axes(source, region)
    assert axes is not None
    lane_count = target.vector_bytes // root.dtype.itemsize
    tile_length = floor_power_of_two(
        min(axes[-2].length, axes[-1].length, lane_count, MAX_TILE_LENGTH)
    )
    arguments: list[LaunchArgument] = [
        ElementPointer(root, region.offset),
        ElementPointer(source, source.layout.offset),
    ]
    candidates = []
    for index, axis in enumerate(axes):
        granularity = tile_length if index >= len(axes) - 2 else 1
        candidates.append(ParallelAxis(len(arguments), axis.length, granularity, axis.strides))
        arguments += [axis.length, *axis.strides]
    # The outermost axis of the destination gives each thread a contiguous range to write.
    candidates.sort(key=lambda axis: -abs(axis.strides[DESTINATION]))
    spec = TransposeSpec(root.dtype, tile_length, len(axes))
    return parallelize_launch(spec, arguments, candidates, source.size / 2)


def _order_axes(source: Value, region: Layout) -> list[LoopAxis] | None:
    """Return the kernel's loops, or None if it does not apply."""
    if source.opcode is not VIEW or source.size < MIN_TRANSPOSED_SIZE or source.dtype.itemsize < 4:
        return None
    *outer_axes, row = merge_layout_axes([region, source.layout])
    needs_gather = row.strides[DESTINATION] == 1 and abs(row.strides[SOURCE]) > 2
    if not needs_gather or row.length < MIN_TILE_LENGTH:
        return None
    for index, axis in enumerate(outer_axes):
        if axis.strides[SOURCE] == 1 and axis.length >= MIN_TILE_LENGTH:
            return [*outer_axes[:index], *outer_axes[index + 1 :], axis, row]
    return None


def _transpose_tile(rows: list[Vector]) -> list[Vector]:
    """Transpose a square of side n by log2(n) perfect shuffles."""
    length, half = len(rows), len(rows) // 2
    interleaved_lanes = [lane // 2 + lane % 2 * length for lane in range(length)]
    for _ in range(length.bit_length() - 1):
        rows = [
            upper.shuffle_lanes([lane + shift for lane in interleaved_lanes], lower)
            for upper, lower in zip(rows[:half], rows[half:], strict=True)
            for shift in (0, half)
        ]
    return rows

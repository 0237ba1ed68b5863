"""A fused kernel as a loop nest whose innermost axis is vectorized.

Lengths and strides are arguments, so kernels that differ only in size are compiled once: the layers
of a network, the steps of an unrolled loop, a shorter last batch. The arguments are a pointer for
each memory operand and then, for each axis, its length and its strides other than `STATIC_STRIDES`.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from math import prod
from typing import NamedTuple

from .....typing import DType
from .....utils.arithmetic import ceil_divide
from ....ir.layout import LoopAxis, merge_layout_axes
from ....ir.opcodes import ADD, GATHER
from ....passes.fusion import Kernel
from ...loop_nest import LOAD, STORE, Instruction, LoopBody, Sink, get_identity_element
from ..jit import CpuTarget, KernelSpec
from ..opcodes import PARTIAL_REDUCE, PartialReduction, find_reduction
from ..runtime.launch import (
    ElementPointer,
    KernelLaunch,
    LaunchArgument,
    ParallelAxis,
    parallelize_launch,
)
from . import elementwise
from .llvm_builder import Integer, LlvmFunctionBuilder, Variable, Vector

STATIC_STRIDES = (0, 1, 2)  # each has its own fast load, so it is part of the code
MIN_LANE_BYTES = 4

_Pointers = list[str]  # one for each memory operand
_scalar_op_specs: dict[Hashable, KernelSpec] = {}


class AxisSpec(NamedTuple):
    """One loop. A stride is None if it is an argument."""

    strides: tuple[int | None, ...]
    is_reduced: bool


class LoopSpec(NamedTuple):
    """The `KernelSpec` of a loop nest. A row is its innermost axis."""

    sink: Sink
    instructions: tuple[Instruction, ...]
    operand_dtypes: tuple[DType, ...]
    axes: tuple[AxisSpec, ...]
    lane_count: int
    has_full_vectors: bool  # a row has at least `lane_count` elements
    has_remainder: bool  # a row ends in a partial vector

    def emit_function(self) -> LlvmFunctionBuilder:
        """See `KernelSpec.emit_function`."""
        return _LoopEmitter(self).emit_function()


def plan_loop_launch(kernel: Kernel, target: CpuTarget) -> KernelLaunch:
    """Return the launch that computes `kernel` as a loop nest."""
    root = kernel.root
    if root.shape or not root.opcode.is_elementwise:
        return _plan_loop_nest(kernel, target)
    # A scalar graph has many operations but few signatures, so their specs are cached.
    operands = [root, *dict.fromkeys(root.operands)]
    signature = (root.opcode, *[(operands.index(x), x.dtype) for x in (root, *root.operands)])
    if signature not in _scalar_op_specs:
        _scalar_op_specs[signature] = _plan_loop_nest(kernel, target).spec
    pointers = [ElementPointer(x, x.layout.offset) for x in operands]
    return KernelLaunch(_scalar_op_specs[signature], [*pointers, 1])


def _plan_loop_nest(kernel: Kernel, target: CpuTarget) -> KernelLaunch:
    root, reduction = kernel.root, find_reduction(kernel.root)
    body = LoopBody(kernel, reduction)
    layouts = [operand.layout for operand in body.operands]
    axes = merge_layout_axes(layouts, reduction.axes if reduction else ())
    spec = _build_spec(body, axes, target)
    arguments: list[LaunchArgument] = [
        ElementPointer(value, layout.offset) for value, layout in body.operands
    ]
    candidates = []
    for axis in axes:
        granularity = spec.lane_count if axis is axes[-1] else 1
        candidates.append(ParallelAxis(len(arguments), axis.length, granularity, axis.strides))
        arguments += [axis.length, *[x for x in axis.strides if x not in STATIC_STRIDES]]
    cycles = _estimate_cycles(spec, axes)
    if root.opcode is PARTIAL_REDUCE:
        part_count = root.get_attributes(PartialReduction).part_count
        outermost = candidates[0]._replace(result_stride=root.size // part_count)
        return KernelLaunch(spec, arguments, outermost, part_count, cycles)
    if body.sink.is_scatter:  # any two iterations may write the same element
        return KernelLaunch(spec, arguments)
    candidates = [x for x, axis in zip(candidates, axes, strict=True) if not axis.is_reduced]
    return parallelize_launch(spec, arguments, candidates, cycles)


def _build_spec(body: LoopBody, axes: Sequence[LoopAxis], target: CpuTarget) -> LoopSpec:
    row = axes[-1]
    lane_bytes = max(MIN_LANE_BYTES, *[x.dtype.itemsize for x in body.instructions])
    lane_count = min(target.vector_bytes // lane_bytes, 1 << (row.length - 1).bit_length())
    if body.sink.is_scatter and not row.strides[0]:  # indices may repeat within a row
        lane_count = 1
    axis_specs = [
        AxisSpec(tuple([x if x in STATIC_STRIDES else None for x in strides]), is_reduced)
        for _, strides, is_reduced in axes
    ]
    return LoopSpec(
        body.sink,
        tuple(body.instructions),
        tuple([operand.value.dtype for operand in body.operands]),
        tuple(axis_specs),
        lane_count,
        has_full_vectors=row.length >= lane_count,
        has_remainder=row.length % lane_count > 0,
    )


def _estimate_cycles(spec: LoopSpec, axes: Sequence[LoopAxis]) -> float:
    """Assume that the operands do not fit in the L1 cache."""
    *outer_axes, row = axes
    row_count = prod([axis.length for axis in outer_axes])
    operand_strides = zip(*[axis.strides for axis in axes], strict=True)
    row_strides = [strides[-1] for strides in operand_strides if any(strides)]
    memory_cycles = sum([2 if x in STATIC_STRIDES else 2 * spec.lane_count for x in row_strides])
    arithmetic_cycles = sum(
        [elementwise.estimate_cycles(x.op_name, spec.lane_count) for x in spec.instructions]
    )
    vector_count = row_count * ceil_divide(row.length, spec.lane_count)
    return vector_count * (memory_cycles + arithmetic_cycles)


class _LoopEmitter:
    def __init__(self, spec: LoopSpec) -> None:
        """Emit the prologue: the arguments, and the values that are loop invariants."""
        self._spec = spec
        self._builder = builder = LlvmFunctionBuilder()
        self._base_pointers = [builder.load_argument("ptr") for _ in spec.operand_dtypes]
        self._lengths: list[str] = []
        self._strides: list[list[Integer]] = []
        for axis in spec.axes:
            self._lengths.append(builder.load_argument("i64"))
            self._strides.append(
                [builder.load_argument("i64") if x is None else x for x in axis.strides]
            )
        row_length, self._row_strides = self._lengths[-1], self._strides[-1]
        self._remainder_start = builder.emit_value(f"and i64 {row_length}, {-spec.lane_count}")
        remainder_length = builder.emit_value(f"sub i64 {row_length}, {self._remainder_start}")
        self._remainder_mask = None
        if spec.has_remainder:
            self._remainder_mask = builder.emit_prefix_mask(remainder_length, spec.lane_count)
        self._invariant_loads = {
            index: builder.load_vector(self._base_pointers[index], dtype, spec.lane_count, 0)
            for op_name, dtype, _, index in spec.instructions
            if op_name == LOAD and index is not None and not any(x[index] for x in self._strides)
        }
        outer_axes = list(enumerate(spec.axes[:-1]))
        self._reduced_axes = [index for index, axis in outer_axes if axis.is_reduced]
        self._kept_axes = [index for index, axis in outer_axes if not axis.is_reduced]

    def emit_function(self) -> LlvmFunctionBuilder:
        with self._emit_loops(self._kept_axes, self._base_pointers) as pointers:
            if self._spec.sink.combiner is None:
                self._emit_row_loop(pointers, self._emit_write)
            elif self._spec.axes[-1].is_reduced:
                self._emit_row_reduction(pointers)
            else:
                self._emit_row_loop(pointers, self._emit_column_reduction)
        return self._builder

    def _offset_pointers(self, pointers: _Pointers, axis: int, index: Integer) -> _Pointers:
        operands = zip(pointers, self._spec.operand_dtypes, self._strides[axis], strict=True)
        return [
            self._builder.offset_pointer(pointer, dtype, index, stride)
            for pointer, dtype, stride in operands
        ]

    @contextmanager
    def _emit_loops(self, axes: Sequence[int], pointers: _Pointers) -> Iterator[_Pointers]:
        if not axes:
            yield pointers
            return
        with (
            self._builder.emit_loop(self._lengths[axes[0]]) as index,
            self._emit_loops(axes[1:], self._offset_pointers(pointers, axes[0], index)) as inner,
        ):
            yield inner

    def _emit_row_loop(
        self, pointers: _Pointers, emit_iteration: Callable[[_Pointers, Vector | None], None]
    ) -> None:
        spec = self._spec
        if spec.has_full_vectors:
            with self._builder.emit_loop(self._remainder_start, spec.lane_count) as index:
                emit_iteration(self._offset_pointers(pointers, -1, index), None)
        if spec.has_remainder:
            start = self._remainder_start if spec.has_full_vectors else 0
            emit_iteration(self._offset_pointers(pointers, -1, start), self._remainder_mask)

    def _emit_instructions(self, pointers: _Pointers, mask: Vector | None) -> list[Vector]:
        """Emit the body for one vector, and return the inputs of the sink."""
        results: list[Vector] = []
        for op_name, dtype, input_indices, operand_index in self._spec.instructions:
            inputs = [results[index] for index in input_indices]
            if operand_index is None:
                results.append(elementwise.emit_op(op_name, *inputs, result_dtype=dtype))
                continue
            pointer, stride = pointers[operand_index], self._row_strides[operand_index]
            if op_name == STORE:
                self._builder.store_vector(pointer, inputs[0], stride, mask)
                results.append(inputs[0])
            elif op_name == GATHER.name:
                results.append(self._emit_gather(pointer, dtype, inputs[0], stride, mask))
            else:
                results.append(
                    self._invariant_loads.get(operand_index)
                    or self._builder.load_vector(
                        pointer, dtype, self._spec.lane_count, stride, mask
                    )
                )
        return [results[index] for index in self._spec.sink.input_indices]

    def _emit_gather(
        self, source: str, dtype: DType, indices: Vector, stride: Integer, mask: Vector | None
    ) -> Vector:
        if stride == 0:
            return self._builder.gather_vector(source, dtype, indices, mask)
        # All lanes have the same index, as for a row of an embedding.
        row = self._builder.offset_pointer(source, dtype, indices.extract_lane(0))
        return self._builder.load_vector(row, dtype, indices.lane_count, stride, mask)

    def _emit_write(self, pointers: _Pointers, mask: Vector | None) -> None:
        builder, target, stride = self._builder, pointers[0], self._row_strides[0]
        values, *indices = self._emit_instructions(pointers, mask)
        if self._spec.sink.is_scatter:  # all lanes have the same index
            target = builder.offset_pointer(target, values.dtype, indices[0].extract_lane(0))
        if self._spec.sink.accumulate:
            previous = builder.load_vector(target, values.dtype, values.lane_count, stride, mask)
            values = elementwise.emit_op(ADD.name, previous, values)
        builder.store_vector(target, values, stride, mask)

    def _create_accumulator(self) -> Variable:
        combiner, dtype = self._spec.sink.combiner, self._spec.sink.accumulator_dtype
        assert combiner is not None and dtype is not None
        identity = get_identity_element(combiner, dtype)
        return Variable(self._builder.make_constant(identity, dtype, self._spec.lane_count))

    def _combine_vectors(self, lhs: Vector, rhs: Vector) -> Vector:
        assert self._spec.sink.combiner is not None
        return elementwise.emit_op(self._spec.sink.combiner.value, lhs, rhs)

    def _emit_accumulation(
        self, accumulator: Variable, pointers: _Pointers, mask: Vector | None
    ) -> None:
        (terms,) = self._emit_instructions(pointers, mask)
        previous = accumulator.load_value()
        updated = self._combine_vectors(previous, terms.cast_to(previous.dtype))
        accumulator.store_value(updated if mask is None else mask.select_lanes(updated, previous))

    def _emit_row_reduction(self, pointers: _Pointers) -> None:
        """The lanes hold partial results for one element, and are combined at the end."""
        accumulator = self._create_accumulator()
        with self._emit_loops(self._reduced_axes, pointers) as row_pointers:
            self._emit_row_loop(row_pointers, partial(self._emit_accumulation, accumulator))
        result = accumulator.load_value()
        while (lane_count := result.lane_count) > 1:
            halves = range(lane_count // 2), range(lane_count // 2, lane_count)
            result = self._combine_vectors(*map(result.shuffle_lanes, halves))
        self._builder.store_vector(pointers[0], result.cast_to(self._spec.operand_dtypes[0]))

    def _emit_column_reduction(self, pointers: _Pointers, mask: Vector | None) -> None:
        """Each lane holds a different element of the result."""
        accumulator = self._create_accumulator()
        with self._emit_loops(self._reduced_axes, pointers) as term_pointers:
            self._emit_accumulation(accumulator, term_pointers, mask)
        result = accumulator.load_value().cast_to(self._spec.operand_dtypes[0])
        self._builder.store_vector(pointers[0], result, self._row_strides[0], mask)

"""The body of a fused loop kernel, as a target-independent list of instructions."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ...typing import DType, Shape
from ..ir import Layout, Value
from ..ir.attributes import Combiner, Reduction, Update
from ..ir.builder import infer_reduced_shape
from ..ir.opcodes import GATHER, SCATTER
from ..passes.fusion import Kernel, get_loop_operands

LOAD, STORE = "load", "store"  # the instructions that have no opcode


class MemoryOperand(NamedTuple):
    """A buffer, and the element of it that each iteration accesses."""

    value: Value
    layout: Layout


class Instruction(NamedTuple):
    """One operation on the elements of one iteration.

    Attributes:
        op_name: `LOAD`, `STORE`, or the name of a fusible opcode.
        dtype: The dtype of the result.
        input_indices: The indices of the earlier instructions whose results it uses.
        operand_index: For a load, store or gather, the index of its `MemoryOperand`.
    """

    op_name: str
    dtype: DType
    input_indices: tuple[int, ...]
    operand_index: int | None


class Sink(NamedTuple):
    """How each iteration's result reaches memory operand 0, the buffer of the kernel's root.

    Attributes:
        input_indices: The instruction of the result and, for a scatter, that of its index.
        is_scatter: Whether the index is added to the address.
        accumulate: Whether the result is added to the element, instead of replacing it.
        combiner: For a reduction, its operation.
        accumulator_dtype: For a reduction, the dtype in which it is computed.
    """

    input_indices: tuple[int, ...]
    is_scatter: bool = False
    accumulate: bool = False
    combiner: Combiner | None = None
    accumulator_dtype: DType | None = None


class LoopBody:
    """One iteration of `kernel`, whose root computes `reduction`, if that is not None.

    Attributes:
        operands: The buffers that it reads and writes, with layouts of the loop's shape.
        instructions: The operations, in execution order. They contain no lengths or strides.
        sink: The final write.
    """

    def __init__(self, kernel: Kernel, reduction: Reduction | None) -> None:
        root = kernel.root
        self.operands = [MemoryOperand(root, _get_root_layout(root, kernel.loop_shape, reduction))]
        self.instructions: list[Instruction] = []
        self._instruction_indices: dict[Value, int] = {}
        for value in kernel.values if root.opcode.is_fusible else kernel.values[:-1]:
            inputs = tuple(map(self._read_value, get_loop_operands(value)))
            source = None
            if value.opcode is GATHER:
                source = MemoryOperand(value.operands[0], value.get_attributes(Layout))
            index = self._append_instruction(value.opcode.name, value, inputs, source)
            self._instruction_indices[value] = index
        self.sink = self._build_sink(root, reduction)
        for value in kernel.stored:  # after all loads, since a store may overwrite an input
            inputs = (self._instruction_indices[value],)
            self._append_instruction(STORE, value, inputs, MemoryOperand(value, value.layout))

    def _build_sink(self, root: Value, reduction: Reduction | None) -> Sink:
        if root.opcode.is_fusible:
            return Sink((self._read_value(root),))
        inputs = tuple(map(self._read_value, get_loop_operands(root)))
        if reduction:
            return Sink(
                inputs, combiner=reduction.combiner, accumulator_dtype=reduction.accumulator_dtype
            )
        return Sink(inputs, root.opcode is SCATTER, root.get_attributes(Update).accumulate)

    def _append_instruction(
        self, op_name: str, value: Value, inputs: tuple[int, ...], operand: MemoryOperand | None
    ) -> int:
        operand_index = None
        if operand:
            operand_index = len(self.operands)
            self.operands.append(operand)
        self.instructions.append(Instruction(op_name, value.dtype, inputs, operand_index))
        return len(self.instructions) - 1

    def _read_value(self, value: Value) -> int:
        """Return the index of the instruction for `value`, which is loaded unless it is fused."""
        if value not in self._instruction_indices:
            operand = MemoryOperand(value, value.layout)
            self._instruction_indices[value] = self._append_instruction(LOAD, value, (), operand)
        return self._instruction_indices[value]


def _get_root_layout(root: Value, loop_shape: Shape, reduction: Reduction | None) -> Layout:
    if reduction:
        result = Layout.from_shape(infer_reduced_shape(loop_shape, reduction.axes))
        return Layout(loop_shape, result.strides)
    return root.get_attributes(Update).region if root.opcode.overwrites_target else root.layout


def get_identity_element(combiner: Combiner, dtype: DType) -> float:
    """Return the initial value of a reduction's accumulator."""
    if combiner not in (Combiner.MAX, Combiner.MIN):
        return 0 if combiner is Combiner.SUM else 1
    lowest, highest = (-np.inf, np.inf) if dtype.kind == "f" else (False, True)
    if dtype.kind in "iu":
        lowest, highest = np.iinfo(dtype).min, np.iinfo(dtype).max
    return lowest if combiner is Combiner.MAX else highest

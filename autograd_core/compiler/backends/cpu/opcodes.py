"""The operations that the CPU backend adds to the IR."""

from __future__ import annotations

from typing import NamedTuple

from ....typing import DType
from ...ir import Opcode, Value
from ...ir.attributes import Reduction
from ...ir.opcodes import REDUCE


class Gemm(NamedTuple):
    """A tiled product of lhs and rhs, plus an optional third operand, the addend.

    The shape of lhs is (*batch, *rows, *inner). The result has the elements of an array of shape
    (*batch, *rows, columns), which is also the shape of the addend. The rhs is read in panels of
    `panel_width` columns. Its shape is (*batch, *inner, columns), or, if it is packed,
    (*batch, panels, *inner, panel_width).
    """

    batch_rank: int
    row_rank: int
    column_count: int
    lane_count: int
    vector_count: int  # across one panel
    is_packed: bool
    is_long_sum: bool  # it is all or part of a float32 sum that is too long to add sequentially
    has_relu_epilogue: bool = False

    @property
    def panel_width(self) -> int:
        """The number of columns in one register tile."""
        return self.lane_count * self.vector_count


class PartialReduction(NamedTuple):
    """A reduction whose outermost axis is split into parts, each with a result along axis 0."""

    reduction: Reduction
    part_count: int


class ScalarGroup(NamedTuple):
    """Independent scalar operations of one signature."""

    op_name: str
    dtypes: tuple[DType, ...]  # of the result, and then of the operands
    op_count: int


class ScalarTable(NamedTuple):
    """Groups of scalar operations on an array of slots, which is the result.

    Operand 0 lists the slot indices that the operations read. The other operands fill the first
    slots, and each operation fills the next.
    """

    groups: tuple[ScalarGroup, ...]


GEMM = Opcode("cpu.gemm", None, Gemm)
PARTIAL_REDUCE = Opcode("cpu.partial_reduce", 1, PartialReduction, first_loop_operand=0)
SCALAR_TABLE = Opcode("cpu.scalar_table", None, ScalarTable)


def find_reduction(value: Value) -> Reduction | None:
    """Return the reduction that a `REDUCE` or `PARTIAL_REDUCE` computes, and otherwise None."""
    if value.opcode is PARTIAL_REDUCE:
        return value.get_attributes(PartialReduction).reduction
    return value.get_attributes(Reduction) if value.opcode is REDUCE else None

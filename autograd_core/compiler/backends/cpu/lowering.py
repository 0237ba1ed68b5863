"""The CPU's lowering decisions: BLAS calls, split reductions and transposing copies."""

from __future__ import annotations

from collections.abc import Sequence
from inspect import unwrap
from math import prod

import numpy as np

from ....typing import DType, Shape
from ....utils.arithmetic import floor_power_of_two
from ...ir import Graph, Layout, Value
from ...ir.attributes import Contraction, Reduction
from ...ir.builder import infer_reduced_shape
from ...ir.external_call import NumpyCall, Placeholder
from ...ir.layout import merge_layout_axes
from ...ir.opcodes import CALL_NUMPY, DOT_GENERAL, REDUCE, VIEW
from ...passes.layout_propagation import LayoutBuilder
from ...passes.numpy_fallback import replace_with_numpy_calls
from ...passes.slice_accumulation import CellLimits, accumulate_slices
from .codegen.transpose import is_transposition
from .gemm_lowering import GemmLowering
from .jit import CpuTarget
from .opcodes import PARTIAL_REDUCE, PartialReduction

MIN_PART_SIZE = 1 << 14  # elements that one part of a split reduction reads
MIN_PART_TERMS = 32  # terms that one part adds to each of its results
MAX_PART_COUNT = 32
MAX_VECTOR_LOAD_STRIDE = 2  # a larger stride needs a gather
CELL_LIMITS = CellLimits(min_size=1 << 14, max_cell_count=9, max_recomputed_ops=40)
MIN_THREADED_LAPACK_SIZE = 1 << 16  # elements of the matrix
MIN_BLAS_MULTIPLY_ADDS = 1 << 24

# Unwrapped, since the engine's ops call them through tracing wrappers.
_LINALG_FUNCTIONS = [unwrap(getattr(np.linalg, name)) for name in np.linalg.__all__]


class CpuLayoutBuilder(LayoutBuilder):
    """Lowers contractions, reductions and strided operands for `target`."""

    def __init__(self, target: CpuTarget) -> None:
        super().__init__()
        self._target = target
        self._packed_operands: dict[tuple[Value, int, int], Value] = {}

    def emit_dot_general(self, lhs: Value, rhs: Value, contraction: Contraction) -> Value:
        lowering = GemmLowering(self, self._target, self._packed_operands)
        return lowering.lower_dot_general(lhs, rhs, contraction)

    def emit_slice_sum(
        self, terms: Sequence[Value], regions: Sequence[Layout], shape: Shape, dtype: DType
    ) -> Value:
        return accumulate_slices(self, terms, regions, shape, dtype, CELL_LIMITS)

    def prepare_loop_operand(self, operand: Value) -> Value:
        """Copy an operand that is strided along the innermost loop: that is faster than gathers."""
        if operand.opcode is not VIEW:
            return operand
        layout = operand.layout
        if not layout.is_broadcast():
            needs_copy = is_transposition(operand, Layout.from_shape(operand.shape))
            return self.emit_copy(operand) if needs_copy else operand
        if abs(merge_layout_axes([layout])[-1].strides[0]) <= MAX_VECTOR_LOAD_STRIDE:
            return operand
        shape = tuple(
            [n if step else 1 for n, step in zip(layout.shape, layout.strides, strict=True)]
        )
        return self.emit_broadcast(
            self.emit_copy(self.shrink_broadcast(operand, shape)), layout.shape
        )

    def emit_ordered_reduce(self, operand: Value, reduction: Reduction) -> Value:
        """Split a long reduction over the outermost axis into parts, which run in parallel."""
        part_count = _choose_part_count(operand, reduction.axes)
        if part_count == 1:
            return super().emit_ordered_reduce(operand, reduction)
        shape, dtype = infer_reduced_shape(operand.shape, reduction.axes), operand.dtype
        attributes = PartialReduction(reduction, part_count)
        parts = self.emit_value(PARTIAL_REDUCE, (operand,), (part_count, *shape), dtype, attributes)
        return self.emit_value(REDUCE, (parts,), shape, dtype, reduction._replace(axes=(0,)))


def _choose_part_count(operand: Value, axes: Sequence[int]) -> int:
    """The count depends only on the shape, so results are identical for any thread count."""
    outermost = next((axis for axis, length in enumerate(operand.shape) if length > 1), -1)
    if outermost not in axes:
        return 1
    term_count = prod([operand.shape[axis] for axis in axes])
    limits = operand.size // MIN_PART_SIZE, term_count // MIN_PART_TERMS, MAX_PART_COUNT
    return floor_power_of_two(min(operand.shape[outermost], *limits))


def route_matmuls_to_blas(graph: Graph) -> Graph:
    """Compute each large matrix product that follows a large LAPACK call with `np.matmul`.

    The BLAS threads spin for a while after that call, and would compete with the kernels' threads.
    """
    functions = {}
    follows_lapack = False
    for value in graph.values:
        if value.opcode is CALL_NUMPY:
            follows_lapack = follows_lapack or _is_large_lapack_call(value)
        elif follows_lapack and value.opcode is DOT_GENERAL and _is_large_matmul(value):
            functions[value] = np.matmul
    return replace_with_numpy_calls(graph, functions)


def _is_large_lapack_call(value: Value) -> bool:
    call = value.get_attributes(NumpyCall)
    if not call.args or unwrap(call.function) not in _LINALG_FUNCTIONS:
        return False
    matrix = call.args[0]
    if type(matrix) is Placeholder:
        matrix = value.operands[matrix.operand_index]
    return getattr(matrix, "size", 0) >= MIN_THREADED_LAPACK_SIZE


def _is_large_matmul(value: Value) -> bool:
    """Return whether `value` is `lhs @ rhs`, for a 2-D lhs, with enough arithmetic for BLAS."""
    lhs, rhs = value.operands
    if len(lhs.shape) != 2 or value.size * lhs.shape[1] < MIN_BLAS_MULTIPLY_ADDS:
        return False
    return value.attributes == Contraction.from_matmul(2, len(rhs.shape))

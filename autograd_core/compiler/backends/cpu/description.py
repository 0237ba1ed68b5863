"""The names under which reports and diagrams show the CPU's kernels."""

from __future__ import annotations

from collections import Counter

from ...ir import Value
from ...passes.fusion import Kernel
from ..base import KernelDescription
from ..report import describe_generic_kernel, get_op_name
from .codegen import transpose
from .opcodes import GEMM, SCALAR_TABLE, Gemm, ScalarTable, find_reduction


def describe_cpu_kernel(kernel: Kernel, is_parallel: bool) -> KernelDescription:
    """Return the description of `kernel`, which may use the CPU's own opcodes."""
    category = {GEMM: "product", SCALAR_TABLE: "table"}.get(kernel.root.opcode)
    op_names = [name for value in kernel.values for name in _list_op_names(value)]
    return KernelDescription(
        category or describe_generic_kernel(kernel).category, op_names, is_parallel
    )


def _list_op_names(value: Value) -> list[str]:
    if value.opcode is GEMM:
        names = ["product", "add"] if len(value.operands) > 2 else ["product"]
        return [*names, "relu"] if value.get_attributes(Gemm).has_relu_epilogue else names
    if value.opcode is SCALAR_TABLE:
        op_counts: Counter[str] = Counter()
        for group in value.get_attributes(ScalarTable).groups:
            op_counts[group.op_name] += group.op_count
        return [f"{count:,} × {op_name}" for op_name, count in op_counts.most_common()]
    if reduction := find_reduction(value):
        return [reduction.combiner.name.lower()]
    return ["transpose" if transpose.match_transposing_copy(value) else get_op_name(value)]

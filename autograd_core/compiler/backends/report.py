"""Summaries of an executable's kernels, for `Compiled.report` and `Compiled.draw`."""

from __future__ import annotations

from typing import NamedTuple

from ..ir import Value, opcodes
from ..ir.attributes import Reduction
from ..ir.external_call import NumpyCall
from ..passes.fusion import Kernel
from .base import Executable, KernelDescription

MAX_LISTED_RESULTS = 3
_CATEGORIES = {
    opcodes.CALL_NUMPY: "NumPy",
    opcodes.CALL_SUBPROGRAM: "subprogram",
    opcodes.DOT_GENERAL: "product",
}


class KernelSummary(NamedTuple):
    """A kernel's description, result types and dependencies."""

    category: str
    op_names: list[str]
    result_types: str
    is_parallel: bool
    dependencies: tuple[int, ...]  # the indices of the kernels whose results it reads


def summarize_kernels(executable: Executable) -> list[KernelSummary]:
    """Return a summary of each kernel, in execution order."""
    kernels = executable.kernels
    writers = {value: index for index, kernel in enumerate(kernels) for value in kernel.outputs}
    summaries = []
    for kernel in kernels:
        category, op_names, is_parallel = executable.describe_kernel(kernel)
        results = ", ".join(str(value.array_type) for value in kernel.results[:MAX_LISTED_RESULTS])
        dependencies = sorted({writers[x.base] for x in kernel.inputs if x.base in writers})
        summary = KernelSummary(category, op_names, results, is_parallel, tuple(dependencies))
        summaries.append(summary)
    return summaries


def list_numpy_calls(executable: Executable) -> list[str]:
    """Return the function name of each NumPy call, in execution order."""
    roots = [kernel.root for kernel in executable.kernels]
    return [get_op_name(root) for root in roots if root.opcode is opcodes.CALL_NUMPY]


def format_report(executable: Executable) -> str:
    """Return the number of native kernels and the names of the NumPy calls, in one line."""
    calls = list_numpy_calls(executable)
    suffix = f"and NumPy calls to {', '.join(sorted(set(calls)))}" if calls else "no NumPy calls"
    return f"{len(executable.kernels) - len(calls)} native steps, {suffix}"


def describe_generic_kernel(kernel: Kernel) -> KernelDescription:
    """Return the default description, which a backend refines for its own opcodes."""
    values = kernel.values
    is_copy = all(value.opcode in (opcodes.COPY, opcodes.WRITE) for value in values)
    category = "copy" if is_copy else _CATEGORIES.get(kernel.root.opcode, "loop")
    return KernelDescription(category, list(map(get_op_name, values)))


def get_op_name(value: Value) -> str:
    """Return the name under which a user knows the operation of `value`."""
    if value.opcode is opcodes.CALL_NUMPY:
        return value.get_attributes(NumpyCall).name
    if value.opcode is opcodes.REDUCE:
        return value.get_attributes(Reduction).combiner.name.lower()
    return _CATEGORIES.get(value.opcode, value.opcode.name)

"""Compilation for this process. No other module outside `backends` knows of the CPU backend."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from ..utils.allocator import MIN_LARGE_ARRAY_SIZE, tune_allocator
from .backends.base import Arguments, Executable
from .backends.cpu import CpuBackend, CpuExecutable, Workspace
from .backends.cpu.availability import check_backend_available
from .backends.cpu.runtime.executor import make_dispatcher
from .ir import Graph
from .ir.opcodes import CALL_NUMPY
from .pipeline import compile_graph, lower_graph

__all__ = [
    "HostExecutable",
    "Workspace",
    "check_backend_available",
    "compile_for_host",
    "lower_for_host",
    "make_native_dispatcher",
    "measure_allocations",
]

HostExecutable = CpuExecutable

# Estimates of the machine code and the Python objects, which `memory_bytes` does not count.
_BYTES_PER_EXECUTABLE = 64 << 10
_BYTES_PER_VALUE = 512


def lower_for_host(graph: Graph) -> Graph:
    """Return `graph` with the layouts and operations of the host."""
    return lower_graph(graph, CpuBackend())


def compile_for_host(graph: Graph, workspace: Workspace | None = None) -> HostExecutable:
    """Compile a traced or lowered graph.

    Args:
        graph: The graph to compile.
        workspace: Shares an arena among executables that never run concurrently. One that calls
            NumPy gets its own, since that call may run any other executable.
    """
    if any(value.size >= MIN_LARGE_ARRAY_SIZE for value in graph.values):
        tune_allocator()
    graph = lower_for_host(graph)
    has_numpy_call = any(value.opcode is CALL_NUMPY for value in graph.values)
    return compile_graph(graph, CpuBackend(workspace=None if has_numpy_call else workspace))


def measure_allocations(executable: Executable) -> dict[int, int]:
    """Return the sizes of the arena, which may be shared, and of all else, each by its id."""
    code_bytes = _BYTES_PER_EXECUTABLE + _BYTES_PER_VALUE * len(executable.graph.values)
    if not isinstance(executable, CpuExecutable):
        return {id(executable): executable.memory_bytes + code_bytes}
    arena, planned_arena_bytes = executable.memory.arena, executable.memory.plan.arena_bytes
    constant_bytes = executable.memory_bytes - planned_arena_bytes
    # The graph holds a second copy of each constant.
    return {id(arena): arena.nbytes, id(executable): 2 * constant_bytes + code_bytes}


class _OutputType(tuple[Any, ...]):
    """A shape and dtype that keeps alive the executable whose addresses a dispatcher holds."""

    executable: HostExecutable


def make_native_dispatcher(executables: Sequence[HostExecutable]) -> Callable[[Arguments], Any]:
    """Return a native function that runs the first of `executables` that accepts its inputs.

    It holds the GIL, and returns the output, or NotImplemented if no executable matches. The
    executables must have at most one output, and no checks or NumPy calls.
    """
    choices = []
    for executable in executables:
        assert executable.command_buffer is not None
        output_type = _OutputType(next(iter(executable.output_types), (0, bool)))
        output_type.executable = executable
        choices.append((executable.command_buffer, output_type))
    return make_dispatcher(choices)

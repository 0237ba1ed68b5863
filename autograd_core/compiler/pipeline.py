"""The passes from a traced graph to an executable, in order. To add a pass, add it to a list."""

from __future__ import annotations

from collections.abc import Iterable
from functools import partial

from .backends.base import Backend, ExecutableT
from .ir import Graph
from .passes import Pass
from .passes.buffer_assignment import assign_buffers
from .passes.copy_insertion import (
    append_update_copies,
    copy_aliased_outputs,
    copy_shared_write_targets,
)
from .passes.dead_code import eliminate_dead_code
from .passes.fusion import fuse_values
from .passes.inplace_updates import schedule_updates
from .passes.numpy_fallback import replace_unsupported_ops


def list_lowering_passes(backend: Backend[ExecutableT]) -> list[Pass]:
    """Return the passes from a traced graph to a lowered one. Algebraic rewrites belong here."""
    return [
        eliminate_dead_code,
        partial(replace_unsupported_ops, supports_op=backend.supports_op),
        *backend.lowering_passes,
    ]


def list_optimization_passes(backend: Backend[ExecutableT]) -> list[Pass]:
    """Return the passes that prepare a lowered graph for fusion."""
    return [
        copy_aliased_outputs,
        eliminate_dead_code,
        *backend.optimization_passes,
        # These two come last, since any other rewrite could invalidate them.
        copy_shared_write_targets,
        append_update_copies,
    ]


def run_passes(graph: Graph, passes: Iterable[Pass]) -> Graph:
    """Return the result of applying `passes` to `graph` in order."""
    for run_pass in passes:
        graph = run_pass(graph)
    return graph


def lower_graph(graph: Graph, backend: Backend[ExecutableT]) -> Graph:
    """Return `graph` with the layouts and operations of `backend`, or itself if it is lowered."""
    return graph if graph.is_lowered else run_passes(graph, list_lowering_passes(backend))


def compile_graph(graph: Graph, backend: Backend[ExecutableT]) -> ExecutableT:
    """Compile a graph.

    Args:
        graph: A traced graph, or one that `lower_graph` has lowered for the same target.
        backend: The backend that generates and runs the kernels.

    Returns:
        The backend's executable. `graph` is not modified.
    """
    graph = run_passes(lower_graph(graph, backend), list_optimization_passes(backend))
    schedule = schedule_updates(graph, fuse_values(graph, backend.can_fuse))
    return backend.build_executable(schedule, assign_buffers(schedule))

import ctypes
import mmap
import sys

import numpy as np
import pytest

import autograd_core as ag
from autograd_core.compiler import pipeline
from autograd_core.compiler.backends.cpu import (
    Workspace,
    gemm_lowering,
    jit,
    lowering,
    scalar_batching,
)
from autograd_core.compiler.backends.cpu.codegen import gemm, transpose
from autograd_core.compiler.backends.cpu.runtime import autotuner, launch
from autograd_core.compiler.ir import verify_graph
from autograd_core.compiler.passes import accumulator_widening, buffer_assignment
from autograd_core.utils.arithmetic import round_up

from .assertions import CPU_TARGETS


@pytest.fixture(autouse=True)
def _verified_passes():
    """Verify every graph before and after every pass."""
    run_passes = pipeline.run_passes

    def run_and_verify_passes(graph, passes):
        verify_graph(graph)
        for graph_pass in passes:
            previous, graph = graph, run_passes(graph, [graph_pass])
            if graph is not previous:
                verify_graph(graph)
        return graph

    # Requesting the `monkeypatch` fixture would postpone its teardown in every test.
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(pipeline, "run_passes", run_and_verify_passes)
        yield


@pytest.fixture(params=CPU_TARGETS)
def _each_cpu_target(request, monkeypatch):
    monkeypatch.setattr(jit, "detect_host_target", lambda: CPU_TARGETS[request.param])


@pytest.fixture
def _low_thresholds(monkeypatch):
    """Make small arrays take every code path for large ones, on three threads."""
    for module, name, value in [
        (launch, "MIN_PARALLEL_CYCLES", 0),
        (launch, "CHUNK_CYCLES", 10),
        (autotuner, "PARALLEL_THRESHOLDS", (0,)),
        (autotuner, "MIN_TOTAL_CYCLES", 0),
        (gemm_lowering, "MIN_SWAPPED_RHS_SIZE", 64),
        (gemm_lowering, "PACKING_THRESHOLD_BYTES", 64),
        (gemm_lowering, "SPLIT_PANEL_BYTES", 64),
        (gemm_lowering, "MAX_UNBLOCKED_GEMM_TERMS", 8),
        (gemm, "SUM_BLOCK_TERMS", 4),
        (accumulator_widening, "MAX_FLOAT32_CUMSUM_LENGTH", 2),
        (accumulator_widening, "MAX_FLOAT32_SCATTER_INDICES", 1),
        (lowering, "MIN_PART_SIZE", 8),
        (lowering, "CELL_LIMITS", lowering.CELL_LIMITS._replace(min_size=2)),
        (transpose, "MIN_TRANSPOSED_SIZE", 1),
        (scalar_batching, "MIN_BATCHED_OPS", 2),
    ]:
        monkeypatch.setattr(module, name, value)
    ag.set_threads(3)
    yield
    ag.set_threads(None)


@pytest.fixture
def guard_pages(monkeypatch):
    """Put every buffer next to an inaccessible page, so that an out-of-bounds access crashes.

    The fixture is a function that copies an array to such a buffer.
    """
    if sys.platform == "win32":
        pytest.skip("needs mprotect")
    page_bytes, mprotect = mmap.PAGESIZE, ctypes.CDLL(None).mprotect
    rng = np.random.default_rng(0)
    guard_offsets = []

    def choose_offsets(previous_guard, byte_count):
        """Return the offsets of a buffer and the next guard page. It adjoins one of the two."""
        next_guard = previous_guard + page_bytes + round_up(byte_count, page_bytes)
        start = previous_guard + page_bytes if rng.integers(3) == 0 else next_guard - byte_count
        return start, next_guard

    def map_pages(byte_count, guards):
        memory = np.frombuffer(mmap.mmap(-1, byte_count + page_bytes), np.uint8)
        memory[...] = 255  # NaN, which exposes reads of uninitialized memory
        for offset in guards:
            assert mprotect(ctypes.c_void_p(memory.ctypes.data + offset), page_bytes, 0) == 0
        return memory

    def allocate_bytes(planner, byte_count):
        start, planner.arena_bytes = choose_offsets(planner.arena_bytes, byte_count)
        guard_offsets.append(planner.arena_bytes)
        return start

    def reserve_arena(workspace, byte_count):
        arena = map_pages(byte_count, [0, *guard_offsets])
        guard_offsets.clear()
        return arena

    def copy_array(array):
        start, end = choose_offsets(0, array.nbytes)
        copy = np.ndarray(array.shape, array.dtype, map_pages(end, [0, end]), start)
        copy[...] = array
        return copy

    monkeypatch.setattr(buffer_assignment._BufferPlanner, "_allocate_bytes", allocate_bytes)
    monkeypatch.setattr(
        buffer_assignment, "_compute_buffer_bytes", lambda value: value.size * value.dtype.itemsize
    )
    monkeypatch.setattr(Workspace, "reserve_arena", reserve_arena)
    return copy_array

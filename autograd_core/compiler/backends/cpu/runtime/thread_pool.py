"""A work-stealing thread pool. Its workers run only native code, and never take the GIL.

A job is a launch that is split into chunks. It is a command of a command buffer, whose arguments
are a `JobHeader`, the kernel's arguments, and the increment of each of those per block.

Each thread has a slot with a state word, two locks, and a range of chunks. The calling thread uses
slot 0, whose state word is a mutex for the whole pool. A job runs as follows:

1. The caller acquires the pool by compare-and-swap. If another thread has it, or the job is below
   the tuner's threshold, the caller runs all chunks itself.
2. It partitions the chunks into one range per thread, and stores the job pointer in each worker's
   state. The partition is deterministic, so consecutive kernels find their data in the same cache.
3. Each thread claims chunks by atomic increment: from its own range, and then from the others.
4. The caller cancels, by compare-and-swap, any job that a worker has not accepted, so it never
   waits for one that has not started. It waits for the others, and releases the pool.

The transitions of a worker's state are:

    IDLE -> SLEEPING           worker, after `MAX_SPIN_COUNT` polls; it blocks on its wake lock
    IDLE or SLEEPING -> job    caller, which releases the wake lock if the state was SLEEPING
    job -> BUSY                worker, to accept the job
    job -> IDLE                caller, to cancel the job
    BUSY -> AWAITED            caller, after `MAX_SPIN_COUNT` polls; it blocks on the done lock
    BUSY or AWAITED -> IDLE    worker, which releases the done lock if the state was AWAITED

Every transition is an acquire-release operation. So a worker that accepts a job sees its ranges and
inputs, and a caller that sees IDLE sees the worker's results. The locks are binary semaphores.
"""

from __future__ import annotations

import ctypes
import sys
import threading
from collections.abc import Sequence
from functools import cache

import numpy as np

from .....utils import threads
from ....passes.buffer_assignment import BufferLocation
from .. import jit
from ..allocator import allocate_aligned
from ..object_layout import WORD_BYTES
from .executor import Command
from .launch import KernelLaunch
from .llvm_snippets import get_function_address
from .thread_pool_llvm import (
    DONE_LOCK,
    SLOT_WORDS,
    THREAD_COUNT,
    WAKE_LOCK,
    JobHeader,
    format_pool_module,
)

_allocate_lock = ctypes.PYFUNCTYPE(ctypes.c_void_p)(("PyThread_allocate_lock", ctypes.pythonapi))
_acquire_lock = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_int)(
    ("PyThread_acquire_lock", ctypes.pythonapi)
)
_start_thread = ctypes.PYFUNCTYPE(ctypes.c_long, ctypes.c_void_p, ctypes.c_void_p)(
    ("PyThread_start_new_thread", ctypes.pythonapi)
)
_INVALID_THREAD_ID = -1


class _ThreadPool:
    def __init__(self) -> None:
        memory = allocate_aligned(threads.MAX_THREAD_COUNT * SLOT_WORDS * WORD_BYTES)
        self._slots = memory.view(np.int64).reshape(-1, SLOT_WORDS)
        source = format_pool_module(
            memory.ctypes.data, jit.get_host_triple(), _find_yield_address()
        )
        self.run_job, self._run_worker = jit.compile_module(source, ["run_job", "run_worker"])
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(self))  # the workers outlive the interpreter
        self._reset_workers()
        threads.thread_count_listeners.append(self._update_thread_count)
        threads.register_fork_hooks(after_in_child=self._reset_workers)

    def _reset_workers(self) -> None:
        """Start with no workers, which is also the state of a forked child."""
        self._slots[...] = 0
        self._started_count = 1  # the caller
        self._lock = threading.Lock()
        self._update_thread_count()

    def _update_thread_count(self) -> None:
        """Start any missing workers. Surplus workers receive no jobs, and so sleep."""
        with self._lock:
            requested_count = threads.threads()
            while self._started_count < requested_count and self._start_worker(self._started_count):
                self._started_count += 1
            self._slots[0, THREAD_COUNT] = min(requested_count, self._started_count)

    def _start_worker(self, slot_index: int) -> bool:
        for field in WAKE_LOCK, DONE_LOCK:
            lock = self._slots[slot_index, field] = _allocate_lock()
            _acquire_lock(lock, 0)  # so that the next acquisition blocks
        return _start_thread(self._run_worker.address, slot_index) != _INVALID_THREAD_ID


_get_pool = cache(_ThreadPool)


def _find_yield_address() -> int | None:
    """Return the address of the system's function that lets another thread use this core."""
    if sys.platform == "win32":
        return get_function_address(ctypes.WinDLL("kernel32"), "SwitchToThread")
    return jit.find_symbol("sched_yield")


def encode_job(
    launch: KernelLaunch,
    kernel_address: int,
    arguments: Sequence[int | BufferLocation],
    threshold_address: int,
) -> Command:
    """Return the command that runs `launch` on the thread pool.

    Args:
        launch: A launch with a parallel axis.
        kernel_address: The address of its machine code.
        arguments: Its arguments, with the pointers resolved.
        threshold_address: The address of the cycle count below which it runs on one thread.
    """
    axis = launch.parallel_axis
    assert axis is not None
    item_sizes = [x.value.dtype.itemsize for x in launch.arguments if not isinstance(x, int)]
    increments = [0] * len(arguments)
    for index, (stride, item_size) in enumerate(zip(axis.strides, item_sizes, strict=True)):
        increments[index] = stride * item_size * axis.granularity
    increments[axis.length_index] = -axis.granularity  # the remaining length, for the last chunk
    header = JobHeader(
        kernel_address=kernel_address,
        chunk_count=launch.chunk_count,
        block_count=axis.count_blocks(launch.chunk_count),
        granularity=axis.granularity,
        length_index=axis.length_index,
        result_stride=axis.result_stride * item_sizes[0],
        cycles=int(launch.cycles),
        threshold_address=threshold_address,
        argument_count=len(arguments),
    )
    with jit.lock:
        return _get_pool().run_job.address, [*header, *arguments, *increments]

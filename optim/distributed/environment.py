"""The process environment under an MPI launcher, as far as it is known without MPI."""

from __future__ import annotations

import os
import sys
import time
from collections.abc import Callable

import autograd_core as ag
from autograd_core.utils.optional_imports import import_optional

# The size and rank variables of MPICH and its derivatives, and of Open MPI.
_LAUNCHER_VARIABLES = (("PMI_SIZE", "PMI_RANK"), ("OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_RANK"))
_MIN_SPECIAL_STEP_ID = 0xFFFFFFF0  # Slurm's IDs for batch scripts and interactive shells
OUTPUT_FORWARDING_SECONDS = 0.1  # when a job aborts, mpiexec drops output not yet forwarded


def get_launched_size() -> int:
    """Return the number of ranks that mpiexec has started: 1 without it."""
    return max(int(os.environ.get(size_name) or 1) for size_name, _ in _LAUNCHER_VARIABLES)


def get_srun_task_count() -> int:
    """Return the number of tasks that Slurm's srun has started: 1 without it, or under mpiexec."""
    if any(size_name in os.environ for size_name, _ in _LAUNCHER_VARIABLES):
        return 1  # mpiexec may use srun to start its own daemons
    if step_task_count := os.environ.get("SLURM_STEP_NUM_TASKS"):
        return int(step_task_count)
    # A batch script also has SLURM_NTASKS, but it is one process, with index 0 and no step.
    step_id = int(os.environ.get("SLURM_STEP_ID") or -1)
    is_task = 0 <= step_id < _MIN_SPECIAL_STEP_ID or int(os.environ.get("SLURM_PROCID") or 0) > 0
    return int(os.environ.get("SLURM_NTASKS") or 1) if is_task else 1


def is_launched_rank() -> bool:
    """Return whether a launcher has started this process as one of several ranks."""
    has_rank = any(rank_name in os.environ for _, rank_name in _LAUNCHER_VARIABLES)
    return has_rank and get_launched_size() > 1


class _ExceptHook:
    def __init__(self, report: Callable[..., object], action: Callable[[], object]) -> None:
        self.report, self.action = report, action

    def __call__(self, *exc_info: object) -> None:
        try:
            self.report(*exc_info)
            flush_output()
        finally:
            self.action()


def set_uncaught_error_action(action: Callable[[], object]) -> None:
    """Call `action` after an uncaught error is printed. It replaces any earlier action."""
    hook = sys.excepthook
    sys.excepthook = _ExceptHook(hook.report if isinstance(hook, _ExceptHook) else hook, action)


def install_launcher_excepthook() -> None:
    """Under a launcher, make an uncaught error end the whole job, even before MPI is initialized.

    If the rank only exited, the others would wait for it forever. A signal makes mpiexec end them.
    """
    if is_launched_rank():
        import signal

        set_uncaught_error_action(lambda: signal.raise_signal(signal.SIGTERM))


def flush_output() -> None:
    sys.stdout.flush()
    sys.stderr.flush()
    time.sleep(OUTPUT_FORWARDING_SECONDS)


def get_available_cores() -> set[int]:
    has_affinity = hasattr(os, "sched_getaffinity")
    return os.sched_getaffinity(0) if has_affinity else set(range(os.cpu_count() or 1))


def limit_threads(cores_by_local_rank: list[set[int]]) -> None:
    """Divide the cores among the ranks on this machine, unless the user has set a thread count."""
    cores = get_available_cores()
    sharing_rank_count = sum(not cores.isdisjoint(other) for other in cores_by_local_rank)
    if sharing_rank_count == 1 or os.environ.get("OMP_NUM_THREADS"):
        return
    thread_count = max(1, len(cores) // sharing_rank_count)
    os.environ["OMP_NUM_THREADS"] = str(thread_count)  # also for libraries that are loaded later
    ag.set_threads(ag.threads())  # `threads` reads that variable, unless the user has set a count
    if not (os.environ.get("OPENBLAS_NUM_THREADS") or os.environ.get("MKL_NUM_THREADS")):
        import_optional("threadpoolctl").threadpool_limits(thread_count, "blas")

"""The ranks of a job, and all communication between them.

In plain MPI, a rank waits forever for one that has failed, exited or taken another code path, and
reductions of different lengths hang or return garbage. Here, before each collective and before it
exits, each rank sends the name of that action to the next rank in a ring. If two ranks disagree,
one of them detects it and aborts the job.
"""

from __future__ import annotations

import atexit
import math
import os
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from importlib.util import find_spec
from types import ModuleType
from typing import NoReturn, Protocol, TypeVar

import numpy as np

from autograd_core.utils.optional_imports import import_optional

from . import environment

T = TypeVar("T")
ERROR_TIMEOUT_SECONDS = 3.0  # how long a rank with an error waits for all others to raise too
POLL_SECONDS = 0.002
MAX_ACTION_BYTES = 128


class _Request(Protocol):
    def Test(self) -> bool: ...


@cache
def connect_ranks() -> Communicator | None:
    """Return the job's communicator, or None for a single process.

    The first call initializes MPI, and waits for all ranks.
    """
    expected_size = environment.get_launched_size()
    if expected_size == 1 and "PMIX_RANK" not in os.environ and find_spec("mpi4py") is None:
        _check_srun_tasks(rank_count=1)
        return None
    mpi = import_optional("mpi4py.MPI")
    _check_srun_tasks(mpi.COMM_WORLD.size)
    if mpi.COMM_WORLD.size < expected_size:
        raise RuntimeError(
            f"mpiexec has started {expected_size} ranks, but MPI reports {mpi.COMM_WORLD.size}, "
            f"because mpi4py uses another implementation ({mpi.get_vendor()[0]}). "
            "Run the mpiexec of that implementation"
        )
    return Communicator(mpi) if mpi.COMM_WORLD.size > 1 else None


def _check_srun_tasks(rank_count: int) -> None:
    if rank_count < (task_count := environment.get_srun_task_count()):
        raise RuntimeError(
            f"srun has started {task_count} tasks, but MPI does not connect them, so each would "
            "train alone as rank 0. Install mpi4py, and start the job with mpiexec, or with "
            "`srun --mpi=pmix` or `srun --mpi=pmi2`"
        )


@cache
def get_communicator() -> Communicator:
    """Return the communicator of a job that is known to have several ranks."""
    communicator = connect_ranks()
    assert communicator is not None
    return communicator


class Communicator:
    """Collectives, which every rank must call in the same order.

    `action` identifies a call, and completes the phrase "rank 1 ..." in error messages.
    """

    def __init__(self, mpi: ModuleType) -> None:
        environment.set_uncaught_error_action(self._abort_job)
        self._mpi, world = mpi, mpi.COMM_WORLD
        self.rank: int = world.rank
        self.size: int = world.size
        # Separate MPI communicators keep these apart from each other, and from the user's messages.
        self._collective_channel, self._error_channel = world.Dup(), world.Dup()
        atexit.register(self._announce_exit)
        machine = world.Split_type(mpi.COMM_TYPE_SHARED)
        environment.limit_threads(machine.allgather(environment.get_available_cores()))
        machine.Free()

    def sum_in_place(self, action: str, array: np.ndarray) -> None:
        """All-reduce `array` by addition."""
        self._verify_action(f"{action} ({array.nbytes:,} bytes)")
        self._collective_channel.Allreduce(self._mpi.IN_PLACE, array)

    def gather_values(self, action: str, value: T) -> list[T]:
        """Return every rank's `value`."""
        self._verify_action(action)
        return self._collective_channel.allgather(value)

    def run_on_root(self, action: str, function: Callable[[], T]) -> T:
        """Call `function` on rank 0, and return its result or raise its error on every rank."""
        result = local_error = None
        if self.rank == 0:
            try:
                result = function()
            except (OSError, ValueError) as error:
                local_error = error
        self._verify_action(action)
        root_result, root_error = self._collective_channel.bcast((result, local_error))
        if root_error is not None:
            raise local_error or root_error  # only the local one has a traceback
        return root_result

    def assert_equal_across_ranks(self, description: str, value: object, hint: str) -> None:
        """Raise `ValueError` on every rank unless all have the same `value`."""
        root_value, *other_values = self.gather_values(f"is comparing {description}", value)
        for rank, other_value in enumerate(other_values, 1):
            if other_value != root_value:
                raise ValueError(
                    f"the ranks differ in {description}: rank 0 has {root_value}, "
                    f"and rank {rank} has {other_value}. {hint}"
                )

    @contextmanager
    def synchronize_errors(self) -> Iterator[None]:
        """Propagate an error that every rank raises. Any other error aborts the job."""
        try:
            yield
        except BaseException:
            if not _wait_for_request(self._error_channel.Ibarrier(), ERROR_TIMEOUT_SECONDS):
                import traceback

                self._report_and_abort(
                    f"{traceback.format_exc()}Rank {self.rank} has raised this error"
                )
            raise

    # ---- Detecting a rank that will not join ----

    def _verify_action(self, action: str, is_exiting: bool = False) -> None:
        previous_rank, next_rank = (self.rank - 1) % self.size, (self.rank + 1) % self.size
        buffer = bytearray(MAX_ACTION_BYTES)
        send_request = self._collective_channel.Isend(action.encode(), next_rank)
        receive_request = self._collective_channel.Irecv(buffer, previous_rank)
        if is_exiting:  # rank 0 may run much longer, and MPI's own wait would spin on a core
            _wait_for_request(receive_request, math.inf)
        receive_request.Wait()
        if (previous_action := buffer.rstrip(b"\0").decode()) != action:
            self._report_and_abort(
                f"Every rank must take the same steps, but rank {self.rank} {action}, while rank "
                f"{previous_rank} {previous_action}"
            )
        send_request.Wait()

    def _announce_exit(self) -> None:
        if not self._mpi.Is_finalized():
            environment.flush_output()
            self._verify_action("has ended", is_exiting=True)

    def _report_and_abort(self, reason: str) -> NoReturn:
        print(f"{reason}, so the job ends.", file=sys.stderr)
        self._abort_job()

    def _abort_job(self) -> NoReturn:
        try:
            environment.flush_output()
            if not self._mpi.Is_finalized():
                self._mpi.COMM_WORLD.Abort(1)
        finally:
            os._exit(1)


def _wait_for_request(request: _Request, timeout_seconds: float) -> bool:
    """Sleep until `request` completes, and return False on a timeout."""
    deadline = time.monotonic() + timeout_seconds
    while not (is_complete := request.Test()) and time.monotonic() < deadline:
        time.sleep(POLL_SECONDS)
    return is_complete

"""The loop of `fit` on several ranks.

A step returns the global batch's loss and outputs on every rank, so all have the same history. The
ranks must still agree on what is local: the clock, a callback's stop request, Ctrl-C, and the
checkpoint file.
"""

from __future__ import annotations

import threading
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from time import perf_counter
from typing import TypeVar

from ..training.checkpoint import Checkpoint, Epoch, FileContents, FilePath
from ..training.data_source import Batch, DataSource
from ..training.fingerprint import fingerprint_arrays, fingerprint_data
from ..training.isolation import get_rng_state, set_rng_state
from ..training.loop import RunFunction, TrainingLoop
from ..training.step import OutputConverter, Step
from ..training.step_runner import StepResults
from .batch_norm import use_shard_sum
from .communicator import get_communicator
from .data_parallel import DataParallel, broadcast_tensors
from .shard_plan import ShardPlan
from .sharding import iterate_with_root_rng
from .step import evaluate_global_batch, make_distributed_step

T = TypeVar("T")
STOP_CHECK_SECONDS = 0.05  # approximate interval between collective checks within an epoch
_SAME_DATA_HINT = (
    "Pass all of the data on every rank, and fit will shard it. If it is generated, split or "
    "shuffled at random, first set the same seed on every rank, as in ag.seed(0)"
)


class RootCheckpoint(Checkpoint):
    """Only rank 0 accesses the file, so the ranks need no shared file system."""

    def read_file(self) -> FileContents | None:
        return get_communicator().run_on_root("is reading the checkpoint", super().read_file)

    def save_run(self) -> None:
        get_communicator().run_on_root("is saving the checkpoint", super().save_run)


class DistributedLoop(TrainingLoop):
    checkpoint_class = RootCheckpoint
    _has_local_stop_request = _has_local_interrupt = False  # not yet known to the other ranks

    def _make_step(self) -> Step:
        self.plan = ShardPlan(self.run.model, self.run.penalty)
        return make_distributed_step(self.run, self.plan, self.convert_outputs, self.max_grad_norm)

    def fit_model(self, checkpoint_path: FilePath | None, show_progress: bool) -> None:
        communicator, model = get_communicator(), self.run.model
        # The legacy fingerprint has a transform's constants, and none of a loader's buffers.
        for description, value, hint in (
            ("the data", fingerprint_data(self.data, is_legacy=True), _SAME_DATA_HINT),
            (
                "the validation data",
                fingerprint_data(self.validation, is_legacy=True),
                _SAME_DATA_HINT,
            ),
            ("the metrics", self.history_names, "Pass the same metrics on every rank"),
        ):
            communicator.assert_equal_across_ranks(description, value, hint)
        assert isinstance(self.run.optimizer, DataParallel)
        self.run.optimizer.broadcast(model)
        action = "is starting to fit"
        has_step_callbacks = bool(self._list_step_callbacks())
        self._has_step_callbacks = any(communicator.gather_values(action, has_step_callbacks))
        path = communicator.run_on_root(action, lambda: checkpoint_path and str(checkpoint_path))
        # Only steps communicate: a callback or the checkpoint's probe may run on one rank alone.
        with self._defer_interrupts(), use_shard_sum(self.plan.batch_norms, None):
            is_root = communicator.rank == 0
            super().fit_model(path and (checkpoint_path or path), show_progress and is_root)

    def _print_message(self, message: str) -> None:
        if get_communicator().rank == 0:
            super()._print_message(message)

    # ---- An epoch ----

    def _run_epoch(self, epoch: Epoch) -> None:
        communicator, run = get_communicator(), self.run
        with communicator.synchronize_errors():  # here, since the caller catches KeyboardInterrupt
            communicator.assert_equal_across_ranks(
                "their hyperparameters",
                f"{run.rule} with batch_size={run.batch_size}",
                "Make the same change on every rank",
            )
            super()._run_epoch(epoch)

    def _train_epoch(self, epoch: Epoch) -> None:
        with use_shard_sum(self.plan.batch_norms, self.plan.shard_sum):
            super()._train_epoch(epoch)
        if buffers := self.run.model.buffers():  # a user's module may fill them from its shard
            broadcast_tensors(buffers)

    def _evaluate_batch(
        self, batch: Batch, convert_outputs: OutputConverter | None
    ) -> tuple[float, object]:
        return evaluate_global_batch(self.run, self.plan, batch, convert_outputs)

    def _run_steps(self, step: Step, epoch: Epoch, can_batch: bool) -> Iterator[StepResults]:
        return super()._run_steps(step, epoch, can_batch=False)  # every step has an all-reduce

    def _iterate_training_batches(self, epoch: Epoch) -> Iterable[Batch]:
        communicator, position = get_communicator(), epoch.position

        def iterate_remaining_batches() -> Iterator[Batch]:  # lazily, to draw from the root stream
            yield from (
                position.skip_trained_batches(self.data) if position.step_count else self.data
            )

        if position.step_count:
            set_rng_state(position.initial_rng_state)
        states = position.rank_rng_states
        local_state = states[communicator.rank] if len(states) == communicator.size else None
        with closing(iterate_with_root_rng(iterate_remaining_batches(), local_state)) as batches:
            checked = self.plan.inspect_batches(_compare_batches(self.data, batches))
            yield from self._iterate_until_stopped(checked, epoch)

    def _iterate_validation_batches(self, source: DataSource) -> Iterable[Batch]:
        with closing(iterate_with_root_rng(source)) as batches:
            yield from _compare_batches(source, batches)

    # ---- Stopping collectively ----

    def _iterate_until_stopped(self, batches: Iterable[Batch], epoch: Epoch) -> Iterator[Batch]:
        """The ranks' clocks differ, so at each check they agree on the step of the next one."""
        start_time, next_check = perf_counter(), 1
        for step_count, batch in enumerate(batches, 1):
            yield batch
            if step_count == next_check:
                step_seconds = (perf_counter() - start_time) / step_count
                interval = max(1, int(STOP_CHECK_SECONDS / step_seconds))
                proposal = super()._is_out_of_time(), 1 if self._has_step_callbacks else interval
                timeouts, intervals = zip(*self._gather_stop_flags(proposal), strict=True)
                if self.run.is_stop_requested or any(timeouts):
                    epoch.is_cut_short = True
                    states = get_communicator().gather_values("is stopping", get_rng_state())
                    epoch.position.rank_rng_states = states
                    return
                next_check += min(intervals)

    def _can_continue_epoch(self) -> bool:
        can_continue = super()._can_continue_epoch() and not super()._is_out_of_time()
        return all(get_communicator().gather_values("is resuming an epoch", can_continue))

    def _gather_stop_flags(self, payload: T, can_interrupt: bool = True) -> tuple[T, ...]:
        """Apply any rank's stop request or interrupt on all ranks. Return every rank's payload."""
        local = self._has_local_stop_request, self._has_local_interrupt, payload
        gathered = get_communicator().gather_values("is deciding whether to stop", local)
        stop_requests, interrupts, payloads = zip(*gathered, strict=True)
        if any(interrupts) and can_interrupt:
            raise KeyboardInterrupt
        self.run.is_stop_requested |= any(stop_requests)
        return payloads

    def _run_callbacks(self, callbacks: Iterable[RunFunction]) -> None:
        is_stop_agreed = self.run.is_stop_requested
        with use_shard_sum(self.plan.batch_norms, None):
            super()._run_callbacks(callbacks)
        self._has_local_stop_request |= self.run.is_stop_requested
        self.run.is_stop_requested = is_stop_agreed

    def _run_epoch_callbacks(self) -> None:
        super()._run_epoch_callbacks()
        self._gather_stop_flags(None, can_interrupt=False)  # a finished epoch is saved first

    def _is_out_of_time(self) -> bool:
        return False  # no rank may decide this alone

    def _find_stop_reason(self) -> str | None:
        return next(filter(None, self._gather_stop_flags(super()._find_stop_reason())), None)

    @contextmanager
    def _defer_interrupts(self) -> Iterator[None]:
        """Ctrl-C reaches each rank at a different point of a step, so defer it to a stop check."""
        import signal

        has_default_handler = signal.getsignal(signal.SIGINT) is signal.default_int_handler
        if not has_default_handler or threading.current_thread() is not threading.main_thread():
            yield
            return
        signal.signal(signal.SIGINT, lambda *_: setattr(self, "_has_local_interrupt", True))
        try:
            yield
        finally:
            signal.signal(signal.SIGINT, signal.default_int_handler)


def _compare_batches(source: DataSource, batches: Iterable[Batch]) -> Iterator[Batch]:
    """Check that all ranks get the same targets. A loader's augmentation may vary the inputs."""
    if not source.is_loader:  # it was compared as a whole, at the start
        yield from batches
        return
    communicator, description = get_communicator(), f"a batch of {source.name}"
    for batch in batches:
        targets = f"targets of {fingerprint_arrays(batch[-1:])}"
        communicator.assert_equal_across_ranks(description, targets, _SAME_DATA_HINT)
        yield batch
    communicator.assert_equal_across_ranks(description, "no more batches", _SAME_DATA_HINT)

"""The training loop of `fit`, in a single process."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from math import isfinite
from time import perf_counter
from typing import Any, Protocol

import numpy as np

from autograd_core import enable_grad, no_grad
from nn.data import Batches
from nn.functional.losses import allow_ignored_batches
from nn.training_mode import get_training_modes, restore_training_modes, use_training_mode

from .. import file_format
from ..interrupts import call_uninterrupted
from ..stop import Rule, after_seconds, no_improvement, weights_settled
from .checkpoint import Checkpoint, Epoch, FilePath
from .data_source import Batch, DataSource, EpochPosition
from .divergence import RecoverySnapshot
from .fingerprint import Config, fingerprint_data
from .history import VALIDATION_PREFIX
from .isolation import get_rng_state, set_rng_state
from .probe import Probe
from .progress import ProgressBar
from .reporting.loss_traits import LossTraits
from .reporting.metric_accumulator import Metric, MetricAccumulator
from .run import Run
from .step import (
    OutputConverter,
    Step,
    check_scalar_loss,
    make_step,
    move_to_gpu,
    to_loss_input,
    to_metric_input,
)
from .step_runner import StepResults, StepRunner

POLL_SECONDS = 0.02  # within an epoch, between checks of the progress bar and of a time limit
MIN_BATCH_NORM_ROWS = 2  # batch statistics are undefined for a single example

RunFunction = Callable[[Run], object]


class StepCallback(Protocol):
    def after_step(self, run: Run, /) -> object: ...


Callback = RunFunction | StepCallback


def list_callbacks(callbacks: Callback | Iterable[Callback]) -> list[Callback]:
    """Validate the `callbacks` argument of `fit`, which may be a single callback."""
    items: Any = [callbacks] if _is_callback(callbacks) else callbacks
    result = list(items)
    for callback in result:
        if not _is_callback(callback):
            raise TypeError(f"a callback must be a function of the run, not {callback!r}")
    return result


def _is_callback(obj: object) -> bool:
    return (callable(obj) or hasattr(obj, "after_step")) and not isinstance(obj, type)


@dataclass
class TrainingLoop:
    """Runs epochs until a limit, a stopping rule or a callback ends the run."""

    run: Run
    data: DataSource
    validation: DataSource | None
    compile: bool | str
    metrics: dict[str, Metric]
    epochs: int | None
    stop: Rule | None
    callbacks: list[Callback]
    shuffle: bool  # already applied to `data`, and here for the checkpoint
    max_grad_norm: float | None
    checkpoint: Checkpoint | None = None

    checkpoint_class = Checkpoint

    def __post_init__(self) -> None:
        prefixes = [""] if self.validation is None else ["", VALIDATION_PREFIX]
        self.history_names = [p + name for p in prefixes for name in ("loss", *self.metrics)]
        self.run.history.update({name: [] for name in self.history_names})
        self.rules = [] if self.stop is None else self.stop.parts()
        self.early_stopping = next(
            (r for r in self.rules if isinstance(r, no_improvement) and r.restore_best), None
        )
        limits = self.epochs, None if self.stop is None else self.stop.max_epochs
        self.max_epochs = min((limit for limit in limits if limit is not None), default=None)
        self._check_arguments()
        self.modules = self.run.model.modules()
        has_batch_norm = any(module.has_batch_statistics for module in self.modules)
        if self.data.array_batches is not None and has_batch_norm:
            self.data.array_batches.min_batch_size = MIN_BATCH_NORM_ROWS
        self.convert_outputs = self._select_output_converter(self.data)
        self.runner = StepRunner(self.run, self._make_step(), self.compile)

    def _make_step(self) -> Step:
        return make_step(self.run, self.convert_outputs, self.max_grad_norm)

    def _select_output_converter(self, source: DataSource) -> OutputConverter | None:
        """Return None if the loss and the metrics of an epoch can be derived without outputs."""
        if self.metrics:
            return to_metric_input
        batches = source.batches
        targets_ndim = batches.arrays[-1].ndim if isinstance(batches, Batches) else None
        return to_loss_input if LossTraits(self.run.loss).needs_outputs(targets_ndim) else None

    def _check_arguments(self) -> None:
        if self.epochs is None and self.stop is None:
            raise ValueError("fit needs a stopping condition: pass epochs=, stop=, or both")
        for rule in self.rules:
            if rule.monitor not in (None, *self.history_names):
                raise ValueError(
                    f"{rule} monitors {rule.monitor!r}, but this run records only "
                    f"{self.history_names}. Pass validation= or metrics=, or change `monitor`"
                )
        for source in (self.data, self.validation):
            if source is not None and source.is_iterator and self.max_epochs != 1:
                raise TypeError(
                    f"{source.name} is an iterator, which would be empty after one epoch. Pass a "
                    "list, or an object whose __iter__ restarts, such as nn.data.batches"
                )

    # ---- The run ----

    def fit_model(self, checkpoint_path: FilePath | None, show_progress: bool) -> None:
        with use_training_mode(self.run.model, training=True), enable_grad():
            unfinished = None if checkpoint_path is None else self._resume_run(checkpoint_path)
            self._run_epochs(show_progress, unfinished)

    def _resume_run(self, path: FilePath) -> Epoch | None:
        """Restore the checkpoint, and return the epoch that it has begun, if that continues."""
        run, policy = self.run, self.runner.policy
        probe = Probe(run, self.data, self.metrics, has_validation=self.validation is not None)
        self.checkpoint = self.checkpoint_class(
            path, run, policy, self._build_config, self.callbacks, probe
        )
        return self.checkpoint.resume_run(self._can_continue_epoch)

    def _can_continue_epoch(self) -> bool:
        has_epochs_left = self.max_epochs is None or self.run.epoch < self.max_epochs
        return has_epochs_left and not (self.run.is_stop_requested or self._is_out_of_time())

    def _build_config(self, is_legacy: bool = False) -> Config:
        """Return the arguments, other than those in `run`, that a checkpoint must match."""
        rule, max_grad_norm = self.early_stopping, self.max_grad_norm
        criterion = None if rule is None else [rule.monitor, rule.sign]
        return {
            file_format.DATA_KEY: fingerprint_data(self.data, is_legacy),
            file_format.VALIDATION_KEY: fingerprint_data(self.validation, is_legacy),
            file_format.HISTORY_NAMES_KEY: self.history_names,
            file_format.BEST_WEIGHTS_CRITERION_KEY: criterion,
            file_format.SHUFFLE_KEY: None if self.shuffle is None else float(self.shuffle),
            file_format.MAX_GRAD_NORM_KEY: None if max_grad_norm is None else float(max_grad_norm),
        }

    def _run_epochs(self, show_progress: bool, unfinished: Epoch | None) -> None:
        run, history = self.run, self.run.history
        self.progress = ProgressBar(run, self.max_epochs, show_progress)
        self.snapshot = RecoverySnapshot(run)
        try:
            if unfinished is not None:
                self._run_epoch(unfinished)
            while not (reason := self._find_stop_reason()):
                self._run_epoch(self._start_epoch())
            self.snapshot.check_weights()
            call_uninterrupted(partial(self._finish_run, reason))
        except KeyboardInterrupt:
            history.stopped = "interrupted"
        finally:
            history.best_weights = run.best_weights or None
            self.progress.close_bar()
        if history.stopped == "interrupted":
            message = f"Interrupted after {run.epoch} epochs and {run.steps} steps."
            if history.best_weights:
                message += " For the best epoch, call model.load_state_dict(history.best_weights)."
            self._print_message(message)

    def _finish_run(self, reason: str) -> None:
        run = self.run
        run.history.stopped = reason
        if self.early_stopping is not None and run.best_weights:
            run.model.load_state_dict(run.best_weights)
            run.history.best_epoch = self.early_stopping.find_best_epoch(run)

    def _print_message(self, message: str) -> None:
        print(message, file=sys.stderr)

    def _find_stop_reason(self) -> str | None:
        if self.run.is_stop_requested:
            return "a callback"
        if self.stop is not None and self.stop(self.run):
            return self.stop.reason(self.run)
        return "epochs" if self.epochs is not None and self.run.epoch >= self.epochs else None

    # ---- An epoch ----

    def _start_epoch(self) -> Epoch:
        run = self.run
        needs_weight_change = any(isinstance(r, weights_settled) for r in self.rules)
        weights = [p.numpy() for p in run.optimizer.parameters] if needs_weight_change else []
        return Epoch(EpochPosition(run.batch_size), MetricAccumulator(run, self.metrics), weights)

    def _run_epoch(self, epoch: Epoch) -> None:
        values = self._train_and_validate(epoch)
        call_uninterrupted(partial(self._record_epoch, epoch, values))
        self._run_epoch_callbacks()
        if self.checkpoint is not None or self.snapshot.is_stale():
            self.snapshot.update_snapshot()
        if self.checkpoint is not None:
            self.checkpoint.save_run()
        self.progress.refresh_bar()

    def _record_epoch(self, epoch: Epoch, values: dict[str, float]) -> None:
        run, rule = self.run, self.early_stopping
        for name, value in values.items():
            run.history[name].append(value)
        if epoch.initial_weights:
            pairs = zip(run.optimizer.parameters, epoch.initial_weights, strict=True)
            changes = (np.abs(p.numpy() - weights).max(initial=0) for p, weights in pairs)
            run.weight_change = max(change.item() for change in changes)
        if rule is not None and rule.find_best_epoch(run) == run.epoch:
            run.best_weights = run.model.state_dict()

    def _train_and_validate(self, epoch: Epoch) -> dict[str, float]:
        try:
            # An overflow that matters is reported as `Diverged`.
            with np.errstate(all="ignore"), allow_ignored_batches():
                self._train_epoch(epoch)
                if epoch.is_cut_short and self.checkpoint is not None:
                    self.checkpoint.hold_unfinished_epoch(epoch)
                values = epoch.accumulator.compute_values(is_complete=not epoch.is_cut_short)
                return values | self._validate_model()
        except (ValueError, TypeError, IndexError):
            if not self.run.epoch:  # invalid data fails in the first epoch, but possibly late in it
                self.snapshot.restore_snapshot()
            raise

    def _train_epoch(self, epoch: Epoch) -> None:
        run, position, accumulator = self.run, epoch.position, epoch.accumulator
        if self.data.array_batches is not None:
            self.data.array_batches.batch_size = position.batch_size
        batch_count = self.data.count_batches()
        step_callbacks, has_outputs = self._list_step_callbacks(), self.convert_outputs is not None
        first_step, outputs = run.steps - position.step_count, None
        next_poll_time = perf_counter() + POLL_SECONDS
        step = self.runner.select_step((batch_count or 0) - position.step_count)
        for results in self._run_steps(step, epoch, can_batch=not step_callbacks):
            for loss, targets in results:
                if has_outputs:
                    loss, outputs = loss
                run.steps, run.batch_loss = run.steps + 1, loss
                if not isfinite(loss):
                    self.snapshot.raise_diverged(f"the loss is {loss} at step {run.steps}")
                accumulator.add_batch(loss, outputs, targets)
            if step_callbacks:
                self._run_callbacks(step_callbacks)
            if run.is_stop_requested:
                epoch.is_cut_short = True
                break
            if perf_counter() > next_poll_time:
                next_poll_time = perf_counter() + POLL_SECONDS
                epoch_fraction = (run.steps - first_step) / batch_count if batch_count else 0.0
                self.progress.refresh_bar(epoch_fraction)
                if self._is_out_of_time():
                    epoch.is_cut_short = True
                    break
        position.step_count = run.steps - first_step
        epoch.is_cut_short &= position.step_count != batch_count

    def _run_steps(self, step: Step, epoch: Epoch, can_batch: bool) -> Iterator[StepResults]:
        """Run an epoch's steps. With `can_batch`, compiled ones run many per native call."""
        array_batches = self.data.array_batches
        can_batch &= step is not self.runner.eager_step and not epoch.position.step_count
        if can_batch and array_batches is not None:
            return self.runner.run_batched_steps(step, array_batches.stacks())
        return ([(step(*batch), batch[-1])] for batch in self._iterate_training_batches(epoch))

    def _iterate_training_batches(self, epoch: Epoch) -> Iterable[Batch]:
        position = epoch.position
        batches: Iterable[Batch] = self.data
        if position.step_count:
            rng_state = get_rng_state()
            batches = position.skip_trained_batches(batches)
            set_rng_state(rng_state)
        is_replayable = self.data.is_loader and self.checkpoint is not None
        return position.record_loader_draws(batches) if is_replayable else batches

    def _iterate_validation_batches(self, source: DataSource) -> Iterable[Batch]:
        return source

    def _is_out_of_time(self) -> bool:
        has_time_limit = any(isinstance(rule, after_seconds) for rule in self.rules)
        return has_time_limit and self.stop is not None and self.stop(self.run)

    # ---- Validation ----

    def _validate_model(self) -> dict[str, float]:
        if self.validation is None:
            return {}
        run, accumulator = self.run, MetricAccumulator(self.run, self.metrics)
        convert_outputs = self._select_output_converter(self.validation)
        with use_training_mode(run.model, training=False), no_grad():
            for batch in self._iterate_validation_batches(self.validation):
                try:
                    loss, outputs = self._evaluate_batch(batch, convert_outputs)
                except ValueError as error:
                    error.add_note("This is in the validation data.")
                    raise
                accumulator.add_batch(loss, outputs, batch[-1])
            return accumulator.compute_values(VALIDATION_PREFIX)

    def _evaluate_batch(
        self, batch: Batch, convert_outputs: OutputConverter | None
    ) -> tuple[float, object]:
        """Return a batch's loss, and its converted outputs or None."""
        *inputs, targets = move_to_gpu(batch) if self.run.is_on_gpu else batch
        outputs = self.run.model(*inputs)
        loss = check_scalar_loss(self.run.loss(outputs, targets)).item()
        return loss, None if convert_outputs is None else convert_outputs(outputs)

    # ---- Callbacks ----

    def _list_step_callbacks(self) -> list[RunFunction]:
        return [c.after_step for c in self.callbacks if hasattr(c, "after_step")]

    def _run_epoch_callbacks(self) -> None:
        if callbacks := [callback for callback in self.callbacks if callable(callback)]:
            self._run_callbacks(callbacks)

    def _run_callbacks(self, callbacks: Iterable[RunFunction]) -> None:
        run, policy = self.run, self.runner.policy
        components = run.model, run.loss, run.optimizer, run.penalty
        modes = get_training_modes(self.modules)
        constants = policy.snapshot_constants()
        for callback in callbacks:
            callback(run)
        if components != (run.model, run.loss, run.optimizer, run.penalty):
            raise RuntimeError(
                "a callback may change hyperparameters of the model, loss, optimizer and penalty, "
                "as in run.penalty.strength = 0.1, but not replace one. For that, call fit again"
            )
        if not run.model.training:  # a callback has called eval() to make predictions
            restore_training_modes(modes)
        if policy.snapshot_constants() != constants:
            policy.change_count += 1

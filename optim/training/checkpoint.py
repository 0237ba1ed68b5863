"""Checkpoints: all that a run needs to continue with bitwise identical results, in one file.

It is a safetensors file, with arrays such as "model/0.weight" and "history/loss", and JSON
metadata. `file_format.py` has the names.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable
from dataclasses import asdict, dataclass
from time import perf_counter
from typing import Any

import numpy as np

from nn import serialization

from .. import file_format
from ..state_dict import StateDict
from .compile_policy import CompilePolicy, CompileState
from .data_source import EpochPosition
from .fingerprint import (
    Config,
    find_saved_attributes,
    fingerprint_callback,
    fingerprint_run,
    to_json_value,
)
from .isolation import get_rng_state, set_rng_state
from .probe import Probe
from .reporting.metric_accumulator import MetricAccumulator
from .run import Run

FilePath = str | os.PathLike[str]
FileContents = tuple[StateDict, dict[str, str]]  # arrays and metadata
Fields = dict[str, Any]  # the JSON metadata


@dataclass
class Epoch:
    """An epoch in progress.

    Attributes:
        initial_weights: The optimizer's parameters when it began, if a stopping rule needs them.
        is_cut_short: Whether a stop request or a time limit has ended it before its last batch.
    """

    position: EpochPosition
    accumulator: MetricAccumulator
    initial_weights: list[np.ndarray]
    is_cut_short: bool = False


class Checkpoint:
    """Saves and resumes one run.

    `build_loop_config(is_legacy)` returns the configuration that `run` does not hold.
    """

    def __init__(
        self,
        path: FilePath,
        run: Run,
        policy: CompilePolicy,
        build_loop_config: Callable[[bool], Config],
        callbacks: Iterable[object],
        probe: Probe,
    ) -> None:
        self.path, self.run, self.policy, self.probe = path, run, policy, probe
        self.build_loop_config, self.loop_config = build_loop_config, build_loop_config(False)
        self.callback_fingerprints = [fingerprint_callback(callback) for callback in callbacks]
        self.initial_config = self._build_config()
        self._unfinished: tuple[StateDict, Fields] | None = None

    def _build_config(self) -> Config:
        return fingerprint_run(self.run) | self.loop_config

    # ---- Saving ----

    def hold_unfinished_epoch(self, epoch: Epoch) -> None:
        """Add the current state to the next save, before validation and callbacks change it."""
        accumulator_arrays, accumulator_fields = epoch.accumulator.get_state()
        arrays = self._build_arrays() | _join_sections(
            {
                file_format.ACCUMULATOR_SECTION: accumulator_arrays,
                file_format.INITIAL_WEIGHTS_SECTION: _name_arrays(epoch.initial_weights),
            }
        )
        fields = self._build_fields() | {
            file_format.POSITION_FIELD: asdict(epoch.position),
            file_format.ACCUMULATOR_FIELD: accumulator_fields,
        }
        self._unfinished = arrays, fields

    def save_run(self) -> None:
        import json

        arrays, fields = self._build_arrays(), self._build_fields()
        config = fields[file_format.CURRENT_CONFIG_FIELD]
        fields[file_format.PROBE_FIELD] = self.probe.compute_results(config, self.run.steps)
        fields[file_format.DEVICE_FIELD] = self.run.device
        sections = {file_format.PROBE_BATCH_SECTION: _name_arrays(self.probe.loader_batch or ())}
        if self._unfinished is not None:
            unfinished_arrays, fields[file_format.UNFINISHED_FIELD] = self._unfinished
            sections[file_format.UNFINISHED_SECTION], self._unfinished = unfinished_arrays, None
        metadata = {serialization.CHECKPOINT_KEY: json.dumps(fields, default=to_json_value)}
        serialization.write_arrays(self.path, arrays | _join_sections(sections), metadata)

    def _build_arrays(self) -> StateDict:
        run = self.run
        history = {name: np.array(values, float) for name, values in run.history.items()}
        return _join_sections(
            {
                **run.learned(),
                file_format.BEST_WEIGHTS_SECTION: run.best_weights,
                file_format.HISTORY_SECTION: history,
            }
        )

    def _build_fields(self) -> Fields:
        run = self.run
        return {
            file_format.INITIAL_CONFIG_FIELD: self.initial_config,
            file_format.CURRENT_CONFIG_FIELD: self._build_config(),
            file_format.RNG_STATE_FIELD: get_rng_state(),
            file_format.HISTORY_NAMES_FIELD: list(run.history),
            file_format.SECONDS_FIELD: run.seconds,
            file_format.COMPILE_STATE_FIELD: self.policy.get_state(),
            file_format.STOP_CALLBACKS_FIELD: (
                self.callback_fingerprints if run.is_stop_requested else None
            ),
            file_format.STEP_COUNT_FIELD: run.steps,
            file_format.WEIGHT_CHANGE_FIELD: run.weight_change,
        }

    # ---- Resuming ----

    def resume_run(self, can_continue_epoch: Callable[[], bool]) -> Epoch | None:
        """Restore the saved run, if the file exists. On a mismatch, nothing is changed.

        Args:
            can_continue_epoch: Returns whether the restored run may take another step.

        Returns:
            The epoch that was cut short, if there is one and it continues.
        """
        import json

        if (contents := self.read_file()) is None:
            return None
        arrays, metadata = contents
        if serialization.CHECKPOINT_KEY not in metadata:
            raise ValueError(f"{self.path} is not a checkpoint of fit, and will not be overwritten")
        fields = json.loads(metadata[serialization.CHECKPOINT_KEY])
        initial_config = self._check_config(fields)
        if file_format.PROBE_FIELD in fields:
            self._check_behavior(arrays, fields)
        self.initial_config = initial_config
        if (unfinished_fields := fields.get(file_format.UNFINISHED_FIELD)) is not None:
            unfinished_arrays = serialization.get_section(arrays, file_format.UNFINISHED_SECTION)
            self._restore_state(unfinished_arrays, unfinished_fields)
            if can_continue_epoch():
                return self._restore_epoch(unfinished_arrays, unfinished_fields)
        self._restore_state(arrays, fields)
        return None

    def read_file(self) -> FileContents | None:
        """Return None if there is no file yet. Raise if none could be written."""
        is_saved = os.path.exists(serialization.prepare_output_path(self.path))
        return serialization.read_arrays(self.path) if is_saved else None

    def _check_config(self, fields: Fields) -> Config:
        """Return the configuration that the saved run began with, with current fingerprints."""
        saved_config, config = fields[file_format.INITIAL_CONFIG_FIELD], self.initial_config
        if file_format.PROBE_FIELD not in fields:
            config = fingerprint_run(self.run, is_legacy=True) | self.build_loop_config(True)
        # A new process has the hyperparameters that the run began with. A notebook may still have
        # those that its callbacks assigned.
        if config not in (saved_config, fields[file_format.CURRENT_CONFIG_FIELD]):
            self._raise_mismatch(_describe_mismatch(saved_config, config))
        upgraded = {k: v for k, v in self.initial_config.items() if (k, v) not in config.items()}
        return saved_config | upgraded

    def _check_behavior(self, arrays: StateDict, fields: Fields) -> None:
        """Raise unless this run's code reproduces the probe's results at the saved weights."""
        run, config = self.run, fields[file_format.CURRENT_CONFIG_FIELD]
        batch = _list_arrays(serialization.get_section(arrays, file_format.PROBE_BATCH_SECTION))
        self.probe.loader_batch = tuple(batch)
        previous_state = run.learned()
        try:
            run.restore_weights(_split_sections(arrays, previous_state))
            self._restore_attributes(config)
            difference = self.probe.find_difference(
                fields[file_format.PROBE_FIELD],
                config,
                fields[file_format.STEP_COUNT_FIELD],
                fields[file_format.DEVICE_FIELD],
            )
        finally:
            run.restore_weights(previous_state)
            self._restore_attributes(self.initial_config)
        if difference is not None:
            self._raise_mismatch(
                f"at the saved weights, {difference}. The code has changed, or a value that it "
                "reads. A value that changes during training is saved only if it is a Buffer or a "
                "numeric attribute of a module"
            )

    def _raise_mismatch(self, difference: str) -> None:
        raise ValueError(
            f"{self.path} is a checkpoint of a different configuration: {difference}. "
            "Pass another path, or delete the file to start again"
        )

    def _restore_state(self, arrays: StateDict, fields: Fields) -> None:
        run = self.run
        run.restore_learned(_split_sections(arrays, run.learned()))
        run.best_weights = serialization.get_section(arrays, file_format.BEST_WEIGHTS_SECTION)
        history = serialization.get_section(arrays, file_format.HISTORY_SECTION)
        names = fields[file_format.HISTORY_NAMES_FIELD]
        run.replace_history({name: history[name].tolist() for name in names})
        self._restore_attributes(self._upgrade_config(fields))
        run.start_time = perf_counter() - fields[file_format.SECONDS_FIELD]
        run.steps = fields[file_format.STEP_COUNT_FIELD]
        run.weight_change = fields[file_format.WEIGHT_CHANGE_FIELD]
        # A run that a callback stopped continues once the callbacks are different.
        stop_callbacks = fields[file_format.STOP_CALLBACKS_FIELD]
        run.is_stop_requested = stop_callbacks == self.callback_fingerprints
        self.policy.load_state(CompileState(*fields[file_format.COMPILE_STATE_FIELD]))
        set_rng_state(fields[file_format.RNG_STATE_FIELD])

    def _upgrade_config(self, fields: Fields) -> Config:
        """Return the latest configuration. A legacy one has no modes, so they stay as they are."""
        config, key = fields[file_format.CURRENT_CONFIG_FIELD], file_format.EVALUATION_MODE_KEY
        is_legacy = fields.keys().isdisjoint([file_format.PROBE_FIELD, file_format.POSITION_FIELD])
        return config | {key: self.initial_config.get(key, [])} if is_legacy else config

    def _restore_attributes(self, config: Fields) -> None:
        for key, (owner, name) in find_saved_attributes(self.run).items():
            if key in config and (value := config[key]) != to_json_value(getattr(owner, name)):
                setattr(owner, name, tuple(value) if isinstance(value, list) else value)
        for path, module in self.run.model.named_modules():
            module.training = path not in config.get(file_format.EVALUATION_MODE_KEY, ())

    def _restore_epoch(self, arrays: StateDict, fields: Fields) -> Epoch:
        accumulator = MetricAccumulator(self.run, dict(self.probe.metrics))
        accumulator_arrays = serialization.get_section(arrays, file_format.ACCUMULATOR_SECTION)
        accumulator.load_state(accumulator_arrays, fields[file_format.ACCUMULATOR_FIELD])
        weights = serialization.get_section(arrays, file_format.INITIAL_WEIGHTS_SECTION)
        position = EpochPosition(**fields[file_format.POSITION_FIELD])
        return Epoch(position, accumulator, _list_arrays(weights))


def _join_sections(sections: dict[str, StateDict]) -> StateDict:
    return {
        f"{name}/{key}": array
        for name, section in sections.items()
        for key, array in section.items()
    }


def _split_sections(arrays: StateDict, names: Iterable[str]) -> dict[str, StateDict]:
    return {name: serialization.get_section(arrays, name) for name in names}


def _name_arrays(arrays: Iterable[np.ndarray]) -> StateDict:
    return {str(index): array for index, array in enumerate(arrays)}


def _list_arrays(section: StateDict) -> list[np.ndarray]:
    return [section[str(index)] for index in range(len(section))]


def _describe_mismatch(saved: Config, current: Config) -> str:
    keys = [key for key in {**saved, **current} if saved.get(key) != current.get(key)]
    key = next((key for key in keys if key != file_format.MODEL_KEY), keys[0])  # the most specific
    return f"{key} is {saved.get(key)} in the file, but {current.get(key)} in this run"

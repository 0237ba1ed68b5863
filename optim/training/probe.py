"""The probe: what a run's code computes on a few fixed batches, at the current weights.

A checkpoint stores the results, and a resumed run must reproduce them up to rounding. That detects
any change of behaviour, whether in code, a constant or an array, on any Python version or device.
"""

from __future__ import annotations

import warnings
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from copy import copy
from functools import partial

import numpy as np

import autograd_core as ag
from autograd_core.utils import pytree
from autograd_core.utils.arithmetic import ceil_divide
from nn.data import Batches
from nn.data.conversion import as_example_arrays
from nn.functional.losses import allow_ignored_batches
from nn.training_mode import use_training_mode

from .. import file_format
from ..parameter_groups import ParameterGroup
from ..schedules import Formula, Schedule
from .data_source import Batch, DataSource
from .isolation import preserve_attributes, use_fixed_seed
from .reporting.metric_accumulator import Metric
from .run import Run
from .step import move_to_gpu

ProbeResults = dict[str, list[float]]  # by a description that completes "... differs"

MIN_EXAMPLE_COUNT = 8
MAX_BATCH_COUNT = 8
SAMPLE_SIZE = 32  # elements of an array that are stored
FLOAT32_TOLERANCE, FLOAT64_TOLERANCE = 1e-4, 1e-6  # relative
GRADIENT_TOLERANCE_FACTOR = 100  # rounding can move an activation across a kink
DEVICE_TOLERANCE_FACTOR = 10


class Probe:
    """Evaluates a run's components, without changing the run or any random stream.

    Attributes:
        loader_batch: The batch that is used if the data is a loader, which must not be iterated.
    """

    def __init__(
        self, run: Run, data: DataSource, metrics: Mapping[str, Metric], has_validation: bool
    ) -> None:
        self.run, self.data, self.metrics, self.has_validation = run, data, metrics, has_validation
        self.loader_batch: Batch | None = None
        self._row_indices: dict[int, list[np.ndarray]] = {}  # by batch size
        self._schedule_sums: dict[int, tuple[Schedule, int, float]] = {}  # by group index

    def compute_results(self, config: Mapping[str, object], step_count: int) -> ProbeResults:
        """`config` has the optimizer's hyperparameters, which need not be restored yet."""
        results: ProbeResults = defaultdict(list)
        self._run_isolated(partial(self._probe_batches, results), self._get_transform())
        for index, group in enumerate(self.run.rule.param_groups):
            self._run_isolated(partial(_probe_direction, results, group, index, config))
            if group.schedule and not isinstance(group.schedule.function, Formula):
                schedule = group.schedule.function
                probe = partial(self._probe_schedule, results, schedule, index, step_count)
                self._run_isolated(probe, schedule)
        return dict(results)

    def find_difference(
        self, saved: ProbeResults, config: Mapping[str, object], step_count: int, device: str
    ) -> str | None:
        """Describe the first of the `saved` results that this run does not reproduce."""
        is_float64 = all(p.dtype == np.float64 for p in self.run.model.parameters())
        tolerance = FLOAT64_TOLERANCE if is_float64 else FLOAT32_TOLERANCE
        if device != self.run.device:
            tolerance *= DEVICE_TOLERANCE_FACTOR
        current = self.compute_results(config, step_count)
        for key, values in saved.items():
            factor = GRADIENT_TOLERANCE_FACTOR if key == file_format.PROBE_GRADIENT_KEY else 1
            mismatch = _describe_mismatch(values, current.get(key, []), factor * tolerance)
            # Code that draws from a generator that cannot be seeded does not reproduce itself.
            if mismatch and self.compute_results(config, step_count).get(key) == current.get(key):
                return f"{key} {mismatch}"
        return None

    def _run_isolated(self, function: Callable[[], object], *roots: object) -> None:
        with self._isolate_calls(*roots), warnings.catch_warnings(), np.errstate(all="ignore"):
            warnings.simplefilter("ignore")
            with ag.enable_grad(), allow_ignored_batches():
                function()

    @contextmanager
    def _isolate_calls(self, *roots: object) -> Iterator[None]:
        """An error only leaves its results missing: training reports it, if it occurs there."""
        with preserve_attributes(*roots), use_fixed_seed(*roots), suppress(Exception):
            yield

    # ---- The model, the loss, the penalty and the metrics ----

    def _probe_batches(self, results: ProbeResults) -> None:
        run, batches = self.run, self._select_batches()
        for index, batch in enumerate(batches):
            # At a minimum the loss and its gradient are mostly rounding error. With the targets of
            # other examples they are not.
            other_targets = batches[index - 1][-1]
            wrong_targets = other_targets if other_targets.shape == batch[-1].shape else batch[-1]
            with self._isolate_calls(run.model, run.penalty):
                self._probe_objective(results, batch, np.roll(wrong_targets[::-1], index, 0))
        if self.has_validation:
            with self._isolate_calls(run.model), use_training_mode(run.model, False), ag.no_grad():
                outputs = run.model(*self._move_to_device(batches[0][:-1]))
                results[file_format.PROBE_EVALUATION_KEY] += _summarize_tensors(outputs)

    def _probe_objective(
        self, results: ProbeResults, batch: Batch, wrong_targets: np.ndarray
    ) -> None:
        run = self.run
        outputs = run.model(*self._move_to_device(batch[:-1]))
        results[file_format.PROBE_OUTPUTS_KEY] += _summarize_tensors(outputs)
        terms = []
        for targets in self._move_to_device((batch[-1], wrong_targets)):
            with self._isolate_calls(run.loss):
                terms = [run.loss(outputs, targets)]
                results[file_format.LOSS_KEY].append(terms[0].item())
        if run.penalty is not None:
            terms.append(run.penalty(run.model))
            results[file_format.PENALTY_KEY].append(_to_float(terms[-1]))
        for name, metric in self.metrics.items():
            if not getattr(metric, "is_pure", False) or not hasattr(metric, "is_separable"):
                with self._isolate_calls(metric):
                    value = np.asarray(metric(outputs.numpy(), batch[-1].copy()), float).item()
                    results[file_format.PROBE_METRIC_KEY.format(name=name)] += _to_finite(value)
        trainable = [p for p in run.rule.parameters if p.requires_grad]
        gradients = ag.gradients(sum(terms[1:], terms[0]), trainable)
        norms = [np.linalg.norm(gradient.numpy()) for gradient in gradients]
        results[file_format.PROBE_GRADIENT_KEY] += _to_finite(norms)

    def _move_to_device(self, arrays: Sequence[np.ndarray]) -> Sequence[object]:
        return move_to_gpu(arrays) if self.run.is_on_gpu else [array.copy() for array in arrays]

    def _get_transform(self) -> Callable[[np.ndarray], object] | None:
        return self.data.batches.transform if isinstance(self.data.batches, Batches) else None

    def _select_batches(self) -> list[Batch]:
        """Return batches of the size that training uses, which the model and the loss accept."""
        data, batches = self.data, self.data.batches
        if isinstance(batches, list | tuple):
            indices = _space_evenly(len(batches), MAX_BATCH_COUNT // 2)
            return [tuple(as_example_arrays(batches[index])) for index in indices]
        if not isinstance(batches, Batches):
            self.loader_batch = self.loader_batch or data.first_batch
            return [self.loader_batch] if self.loader_batch else []
        size = self.run.batch_size if batches is data.array_batches else batches.batch_size
        size = min(size or len(batches.arrays[0]), len(batches.arrays[0]))
        if size not in self._row_indices:
            self._row_indices[size] = _select_rows(batches.arrays[-1], size)
        selected = [[array[rows] for array in batches.arrays] for rows in self._row_indices[size]]
        if (transform := batches.transform) is not None:
            return [tuple(as_example_arrays([transform(x), *others])) for x, *others in selected]  # type: ignore[list-item]
        return list(map(tuple, selected))

    # ---- A user's schedule ----

    def _probe_schedule(
        self, results: ProbeResults, schedule: Schedule, group_index: int, step_count: int
    ) -> None:
        """Record a sum over all past steps, and samples of the later ones."""
        function, start, total = self._schedule_sums.get(group_index, (schedule, 0, 0.0))
        if function is not schedule or start > step_count:
            start, total = 0, 0.0
        total += sum(float(schedule(step)) for step in range(start, step_count))
        self._schedule_sums[group_index] = schedule, step_count, total
        results[file_format.PROBE_SCHEDULE_SUM_KEY.format(group_index=group_index)] = [total]
        samples = results[file_format.PROBE_SCHEDULE_KEY.format(group_index=group_index)]
        for step in np.unique(np.geomspace(1, 1e6, 4 * SAMPLE_SIZE).astype(int)).tolist():
            samples += _to_finite(float(schedule(step - 1)))


def _probe_direction(
    results: ProbeResults, group: ParameterGroup, group_index: int, config: Mapping[str, object]
) -> None:
    """Record a few updates of a user's optimizer, for fixed gradients."""
    algorithm = copy(group.algorithm)
    for name in group.hyperparameters:
        key = file_format.GROUP_KEY.format(name=name, group_index=group_index)
        vars(algorithm)[name] = config[key]
    gradients = np.array([[1.0, -0.25, 4e-3, 30.0], [0.5, 2.0, -1e-3, -9.0], [-3.0, 1.0, 0.1, 2.0]])
    state = np.zeros((algorithm.slots, gradients.shape[1]))
    with preserve_attributes(algorithm):
        for step, gradient in enumerate(gradients, 1):
            direction = _to_finite(algorithm.direction(gradient, 0.1, step, *state))
            results[file_format.PROBE_UPDATE_KEY] += direction


def _select_rows(targets: np.ndarray, batch_size: int) -> list[np.ndarray]:
    """Return the rows of each batch: one for every class, and others from all over the data."""
    if batch_size == len(targets):
        return [np.arange(batch_size)]
    class_rows = np.zeros(0, np.intp)
    if targets.ndim == 1 and (targets == np.floor(targets)).all():
        class_rows = np.unique(targets, return_index=True)[1]
    batch_count = ceil_divide(max(len(class_rows), MIN_EXAMPLE_COUNT), batch_size)
    row_count = min(batch_count, MAX_BATCH_COUNT) * batch_size
    class_rows = class_rows[_space_evenly(len(class_rows), row_count)]
    other_rows = np.linspace(0, len(targets) - 1, row_count - len(class_rows)).astype(np.intp)
    return list(np.concatenate([class_rows, other_rows]).reshape(-1, batch_size))


def _space_evenly(length: int, max_count: int) -> np.ndarray:
    count = min(length, max_count)
    return np.arange(count) * (length - 1) // max(count - 1, 1)


def _summarize_tensors(tree: object) -> list[float]:
    """Return some elements of each tensor, and a mean magnitude that depends on all of them."""
    summary = []
    for leaf in pytree.list_leaves(tree):
        if isinstance(leaf, ag.Tensor) and leaf.size and leaf.dtype.kind == "f":
            values = leaf.numpy().ravel()
            summary += _to_finite(values[_space_evenly(len(values), SAMPLE_SIZE)])
            summary += _to_finite(np.abs(values).mean(dtype=np.float64))
    return summary


def _to_float(value: ag.Tensor | float) -> float:
    return float(value.item() if isinstance(value, ag.Tensor) else value)


def _to_finite(values: object) -> list[float]:
    array = np.asarray(values, float).ravel()
    return np.where(np.isfinite(array), array, 0).tolist()


def _describe_mismatch(saved: list[float], current: list[float], tolerance: float) -> str | None:
    if len(current) < len(saved):
        return "has another shape in this run, or raises an error"
    expected, actual = np.array(_to_finite(saved)), np.array(_to_finite(current[: len(saved)]))
    magnitudes = np.abs(expected)
    typical_magnitude = np.median(magnitudes[magnitudes > 0]) if magnitudes.any() else 0.0
    excess = np.abs(actual - expected) - tolerance * (magnitudes + typical_magnitude)
    if not (excess > 0).any():
        return None
    index = excess.argmax()
    return f"has the value {expected[index]:.6g} in the file, but {actual[index]:.6g} in this run"

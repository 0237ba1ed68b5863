"""Reduction of an epoch's batches to one value for the loss, and one for each metric."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from itertools import groupby
from operator import attrgetter
from typing import Any

import numpy as np

import nn
from autograd_core import Tensor
from autograd_core.utils import pytree

from ...state_dict import StateDict
from ..history import VALIDATION_PREFIX
from ..run import Run
from .batch_records import (
    BatchLayout,
    BatchRecord,
    check_kept_size,
    count_elements,
    count_examples,
    deserialize_records,
    find_batch_layout,
    serialize_records,
)
from .data_set_loss import DataSetLoss, DataSetLossTotals
from .loss_traits import LossTraits

Metric = Callable[[np.ndarray, np.ndarray], Any]  # from outputs and targets to a scalar

_get_shapes = attrgetter("outputs.shape", "targets.shape")
_LABEL_METRICS = nn.accuracy, nn.zero_one_loss
MAX_BUFFERED_SIZE = 1 << 22  # elements; a separable metric is computed on chunks of this size
BATCH_OVERHEAD_SIZE = 64  # the memory of a buffered batch's Python objects, counted in elements


def get_callable_name(function: object) -> str:
    function = getattr(function, "func", function)  # a partial has the name of what it wraps
    return getattr(function, "__name__", type(function).__name__)


def name_metrics(metrics: Metric | Iterable[Metric] | Mapping[str, Metric]) -> dict[str, Metric]:
    """Validate the `metrics` argument of `fit`, and return the metrics by their history keys."""
    if isinstance(metrics, Mapping):
        pairs = list(metrics.items())
    else:
        functions: Any = [metrics] if callable(metrics) or isinstance(metrics, str) else metrics
        pairs = [(get_callable_name(function), function) for function in functions]
    named_metrics: dict[str, Metric] = {}
    for name, metric in pairs:
        if not callable(metric) or isinstance(metric, type):
            raise TypeError(
                "a metric must be a function of outputs and targets, like nn.accuracy, "
                f"not {metric!r}"
            )
        if name in named_metrics or name == "loss" or name.startswith(VALIDATION_PREFIX):
            raise ValueError(
                f"the metric name {name!r} is duplicated or reserved: "
                "pass metrics as a dict with other names"
            )
        named_metrics[name] = metric
    return named_metrics


@dataclass
class _Totals:
    loss_sum: float = 0.0
    loss_weight: float = 0.0  # the denominator of the loss
    buffered_size: int = 0
    kept_size: int = 0
    metric_sums: dict[str, float] = field(default_factory=dict)  # of the separable metrics
    metric_weights: dict[str, float] = field(default_factory=dict)


class MetricAccumulator:
    """The loss and the metrics of all examples of one epoch.

    A separable loss or metric takes bounded memory. Any other receives all outputs at once.
    """

    def __init__(self, run: Run, metrics: dict[str, Metric]) -> None:
        self.metrics, self.traits = metrics, LossTraits(run.loss)
        self._separable_names = [n for n, f in metrics.items() if getattr(f, "is_separable", False)]
        self._data_set_names = [name for name in metrics if name not in self._separable_names]
        self._data_set_loss = None if self.traits.is_separable else DataSetLoss(run)
        self._is_summed, self._is_weighted = self.traits.is_summed, self.traits.has_label_weights
        self._is_elementwise = self.traits.is_elementwise_mean
        self._is_buffering = bool(metrics or self._is_weighted or self._data_set_loss)
        self._is_on_gpu, self._totals = run.is_on_gpu, _Totals()
        self._buffer: list[BatchRecord] = []
        self._kept: list[BatchRecord] = []  # for the metrics that are not separable

    def add_batch(self, loss: float, outputs: object, targets: np.ndarray) -> None:
        """`outputs` is an array or a pytree of arrays, or None if it is not needed."""
        totals = self._totals
        if not self._is_weighted:
            weight = targets.size if self._is_elementwise else len(targets)
            totals.loss_sum += loss if self._is_summed else loss * weight
            totals.loss_weight += weight
        if self._is_buffering:
            # `_make` without its Python frame. A loader may reuse the array of targets.
            self._buffer.append(tuple.__new__(BatchRecord, (loss, outputs, targets.copy())))
            totals.buffered_size += getattr(outputs, "size", 0) + targets.size + BATCH_OVERHEAD_SIZE
            if totals.buffered_size > MAX_BUFFERED_SIZE:
                self._flush_buffer()

    def compute_values(self, prefix: str = "", is_complete: bool = True) -> dict[str, float]:
        """Return the values by name. An incomplete epoch with no counted label has NaN."""
        self._flush_buffer()
        totals = self._totals
        if is_complete and not totals.loss_weight:
            raise ValueError(
                f"every label is ignored or has weight 0, so there is no {prefix}loss. Check the "
                "ignore_index and the weight of the loss"
            )
        if self._data_set_loss is None:
            loss = totals.loss_sum / (totals.loss_weight or math.nan)
        else:
            if is_complete:
                self._data_set_loss.check_counted_labels()
            loss = self._data_set_loss.compute_loss()
            loss /= totals.loss_weight if self._is_summed else 1
        values = {"loss": loss, **dict.fromkeys(self.metrics, math.nan)}
        values |= {name: x / totals.metric_weights[name] for name, x in totals.metric_sums.items()}
        if self._kept:
            values |= self._compute_data_set_metrics()
        return {prefix + name: value for name, value in values.items()}

    def _read_buffer(self) -> list[BatchRecord]:
        """Outputs may stay on the GPU until now, so that a step does not wait for their copy."""
        if not self._is_on_gpu:
            return self._buffer
        return [r._replace(outputs=pytree.map_leaves(_to_host, r.outputs)) for r in self._buffer]

    def _flush_buffer(self) -> None:
        records, totals = self._read_buffer(), self._totals
        if not records:
            return
        self._buffer, totals.buffered_size = [], 0
        if self._is_weighted:
            self._add_weighted_losses(records)
        if self._data_set_loss is not None:
            self._data_set_loss.add_records(records)
        if self._separable_names:
            for group in _group_by_example_shape(records):
                self._add_separable_metrics(group)
        if self._data_set_names:
            self._kept += records
            totals.kept_size += count_elements(records)
            check_kept_size(totals.kept_size, f"the metric {self._data_set_names[0]}")

    def _add_weighted_losses(self, records: Sequence[BatchRecord]) -> None:
        losses, outputs, targets = zip(*records, strict=True)
        weights = np.array(list(map(attrgetter("size"), targets)))
        if getattr(outputs[0], "shape", None) != targets[0].shape:  # labels, not probabilities
            label_weights = self.traits.compute_label_weights(np.concatenate(targets, axis=None))
            weights = np.add.reduceat(label_weights, weights.cumsum() - weights)
        # A batch of weight 0 is divided by 1. With label smoothing, its loss need not be 0.
        self._totals.loss_sum += (np.array(losses) * (weights + (weights == 0))).sum().item()
        self._totals.loss_weight += weights.sum().item()

    # ---- Metrics ----

    def _add_separable_metrics(self, records: Sequence[BatchRecord]) -> None:
        _, *columns = zip(*records, strict=True)
        outputs, targets = map(np.concatenate, columns)
        for name in self._separable_names:
            if (value := self._call_metric(name, outputs, targets)) is None:
                continue
            weight, totals = self._count_metric_terms(name, outputs, targets), self._totals
            totals.metric_sums[name] = totals.metric_sums.get(name, 0.0) + value * weight
            totals.metric_weights[name] = totals.metric_weights.get(name, 0) + weight

    def _count_metric_terms(self, name: str, outputs: np.ndarray, targets: np.ndarray) -> int:
        if self._has_ignorable_labels(outputs, targets):
            return int(np.count_nonzero(targets != self.traits.ignore_index))
        is_per_label = self.metrics[name] in _LABEL_METRICS
        return len(targets) * (math.prod(outputs.shape[2:]) if is_per_label else 1)

    def _compute_data_set_metrics(self) -> dict[str, float]:
        records, layout = self._kept, find_batch_layout(self._kept)
        data_set = None if layout is None else layout.concatenate_records(records)
        values = {}
        for name in self._data_set_names:
            if layout is None or data_set is None or not self._accepts_layout(name, layout):
                values[name] = self._average_over_batches(name)
            elif (value := self._call_metric(name, *data_set)) is not None:
                values[name] = value
        return values

    def _accepts_layout(self, name: str, layout: BatchLayout) -> bool:
        """Return whether splitting sequences of different lengths leaves the metric unchanged."""
        for record in (self._kept[0], self._kept[-1]) if layout.is_ragged else ():
            expected = self._call_metric(name, record.outputs, record.targets)
            try:
                actual = self._call_metric(name, *layout.concatenate_records([record]))
            except (ValueError, IndexError):
                return False
            if not math.isclose(actual or 0, expected or 0, rel_tol=1e-5):
                return False
        return True

    def _average_over_batches(self, name: str) -> float:
        values = [(self._call_metric(name, r.outputs, r.targets), r) for r in self._kept]
        total = sum(value * len(record.targets) for value, record in values if value is not None)
        example_count = count_examples([record for value, record in values if value is not None])
        return total / (example_count or math.nan)

    def _has_ignorable_labels(self, outputs: np.ndarray, targets: np.ndarray) -> bool:
        has_class_axis = outputs.ndim > 1 and outputs.shape[:1] + outputs.shape[2:] == targets.shape
        return self.traits.ignore_index is not None and has_class_axis

    def _call_metric(self, name: str, outputs: np.ndarray, targets: np.ndarray) -> float | None:
        """Return the metric of the examples that the loss does not ignore, or None without any."""
        if self._has_ignorable_labels(outputs, targets):
            is_included = targets != self.traits.ignore_index
            if not is_included.any():
                return None
            if not is_included.all():
                included = np.moveaxis(outputs, 1, -1)[is_included], targets[is_included]
                if targets.ndim == 1:
                    return self._call_metric(name, *included)
                with suppress(np.exceptions.AxisError):  # a metric of sequences masks them itself
                    return self._call_metric(name, *included)
        try:
            value = self.metrics[name](outputs, targets)
        except ValueError as error:
            if self._data_set_loss is not None and self.metrics[name] in _LABEL_METRICS:
                error.add_note(
                    "If the loss ignores that label, tell fit so: set `loss.ignore_index` on the "
                    "function, or pass a built-in loss."
                )
            raise
        if np.size(value) != 1:
            raise ValueError(f"metric {name} must return a scalar, not shape {np.shape(value)}")
        return float(np.asarray(value).item())

    # ---- For a checkpoint in the middle of an epoch ----

    def get_state(self) -> tuple[StateDict, dict[str, object]]:
        """Return the arrays, and the JSON-serializable fields."""
        arrays = serialize_records("buffer", self._read_buffer()) | serialize_records(
            "kept", self._kept
        )
        fields: dict[str, object] = {"totals": asdict(self._totals)}
        if self._data_set_loss is not None:
            arrays |= serialize_records("loss", self._data_set_loss.records)
            fields["loss_totals"] = asdict(self._data_set_loss.totals)
        return arrays, fields

    def load_state(self, arrays: StateDict, fields: Mapping[str, Any]) -> None:
        self._totals = _Totals(**fields["totals"])
        self._buffer = deserialize_records("buffer", arrays)
        self._kept = deserialize_records("kept", arrays)
        if self._data_set_loss is not None and "loss_totals" in fields:
            self._data_set_loss.records = deserialize_records("loss", arrays)
            self._data_set_loss.totals = DataSetLossTotals(**fields["loss_totals"])


def _to_host(leaf: object) -> object:
    return leaf.numpy() if isinstance(leaf, Tensor) else leaf


def _group_by_example_shape(records: Sequence[BatchRecord]) -> list[list[BatchRecord]]:
    """Return groups of records that can be concatenated along axis 0."""
    groups: dict[object, list[BatchRecord]] = {}
    single_records = []
    for (shape, targets_shape), group in groupby(records, _get_shapes):
        if shape[:1] == targets_shape[:1]:
            groups.setdefault((shape[1:], targets_shape[1:]), []).extend(group)
        else:
            single_records += [[record] for record in group]
    return [*groups.values(), *single_records]

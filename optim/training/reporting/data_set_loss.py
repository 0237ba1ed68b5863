"""The value, on a whole data set, of a loss that is not declared separable."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

import autograd_core as ag
from autograd_core.utils import pytree
from nn.functional.losses import NO_MEAN_MESSAGE, allow_ignored_batches

from ..isolation import get_rng_state, preserve_attributes, set_rng_state
from ..run import Run
from .batch_records import (
    BatchLayout,
    BatchRecord,
    check_kept_size,
    count_elements,
    count_examples,
    find_batch_layout,
    sum_losses,
)
from .loss_traits import LossTraits

MIN_RELEASED_SIZE = 1 << 24  # elements; up to here, the outputs are kept whatever the loss
MAX_PAIRWISE_EXAMPLES = 4096  # for a loss whose memory is quadratic in the number of examples
ADDITIVITY_ULPS = 8
ROUNDING_TOLERANCE = 1e-4  # relative, between a compiled float32 result and an eager one


@dataclass
class DataSetLossTotals:
    """All the state of a `DataSetLoss` apart from its records."""

    loss_sum: float = 0.0
    weighted_loss_sum: float = 0.0
    example_count: int = 0
    kept_size: int = 0
    reduction: str | None = None  # once the outputs are many: "mean", "sum", "batch" or "other"


class DataSetLoss:
    """Keeps an epoch's outputs, and calls the loss on all of them at once.

    Where that is undefined, the result is the mean of the batches' losses: the loss depends on more
    than its arguments, accepts only one batch size, or compares all pairs of a large data set.
    """

    def __init__(self, run: Run) -> None:
        self.run = run
        self.totals = DataSetLossTotals()
        self.records: list[BatchRecord] = []

    def add_records(self, records: Sequence[BatchRecord]) -> None:
        totals = self.totals
        loss_sum, weighted_loss_sum = sum_losses(records)
        totals.loss_sum += loss_sum
        totals.weighted_loss_sum += weighted_loss_sum
        totals.example_count += count_examples(records)
        if totals.reduction == "batch":
            return
        self.records += records
        totals.kept_size += count_elements(records)
        if totals.kept_size > MIN_RELEASED_SIZE and totals.reduction != "other":
            self._release_records()
        check_kept_size(totals.kept_size, "the loss")

    def compute_loss(self) -> float:
        totals = self.totals
        if totals.reduction in ("mean", "sum"):
            self._release_records()
        is_summed = totals.reduction == "sum" or LossTraits(self.run.loss).is_summed
        estimate = totals.loss_sum if is_summed else totals.weighted_loss_sum / totals.example_count
        value = self._evaluate_records() if totals.reduction in (None, "other") else None
        # Where they agree, the estimate has less rounding error: it was summed in float64.
        if value is None or _is_close(value, estimate, self._get_tolerance()):
            return estimate
        return value

    def check_counted_labels(self) -> None:
        """Raise if every batch's loss is 0 because the loss ignores all labels."""
        if self.totals.loss_sum or (layout := find_batch_layout(self.records)) is None:
            return
        try:
            with allow_ignored_batches(False):
                self._call_loss(layout, self.records)
        except Exception as error:
            if NO_MEAN_MESSAGE in str(error):
                raise

    def _get_tolerance(self) -> float:
        """Return the relative difference that rounding in the dtype of the outputs may cause."""
        dtypes = [array.dtype for array in self.records[0].list_arrays()[:-1]]
        is_float32 = any(dtype == np.float32 for dtype in dtypes)
        return ADDITIVITY_ULPS * float(np.finfo(np.float32 if is_float32 else np.float64).eps)

    def _release_records(self) -> None:
        """Free the outputs if their loss is the mean or the sum of the batches' losses."""
        totals, records = self.totals, self.records
        if len(records) < 2:
            return
        value = self._evaluate_records()
        loss_sum, weighted_loss_sum = sum_losses(records)
        candidates = {"mean": weighted_loss_sum / count_examples(records), "sum": loss_sum}
        if value is None:
            totals.reduction = totals.reduction or "batch"
        elif totals.reduction is None:
            matches = (
                k for k, x in candidates.items() if _is_close(value, x, self._get_tolerance())
            )
            totals.reduction = next(matches, "other")
        elif not _is_close(value, candidates[totals.reduction], ROUNDING_TOLERANCE):
            raise ValueError(
                f"the loss was a plain {totals.reduction} over the first examples, so their "
                "outputs were freed, but it is not over later ones. Shuffle the data, or pass a "
                "built-in loss, such as nn.CrossEntropyLoss(weight)"
            )
        if totals.reduction != "other":
            self.records = records[:1]  # so that each later check spans the data set
            totals.kept_size = count_elements(self.records)

    def _evaluate_records(self) -> float | None:
        """Return the loss of all kept outputs, or None if it is undefined."""
        records = self.records
        if len(records) == 1:
            return records[0].loss
        if (layout := find_batch_layout(records)) is None:
            return None
        rng_state = get_rng_state()
        try:
            if self._is_reproducible(layout) and not self._is_pairwise(layout):
                return self._call_loss(layout, records).item()
        except MemoryError:
            raise
        except Exception:  # it has accepted each batch, so it rejects only their concatenation
            pass
        set_rng_state(rng_state)  # reporting must not change what training draws
        return None

    def _is_reproducible(self, layout: BatchLayout) -> bool:
        """Return whether the first batch still has the loss that it had when it was computed."""
        first = self.records[0]
        # A record from a checkpoint has lost the structure of its outputs.
        outputs = pytree.replace_leaves(self.records[-1].outputs, first.list_arrays()[:-1])
        value = self._call_loss(layout, [first._replace(outputs=outputs)]).item()
        return math.isclose(value, first.loss, rel_tol=ROUNDING_TOLERANCE, abs_tol=1e-6)

    def _is_pairwise(self, layout: BatchLayout) -> bool:
        """Return whether the data set is large, and the loss's arrays grow faster than it does."""
        records, example_count = self.records, count_examples(self.records)
        if example_count <= MAX_PAIRWISE_EXAMPLES:
            return False
        batch_count = max(1, len(records) * (MAX_PAIRWISE_EXAMPLES // 8) // example_count)
        sizes_per_element = []
        for sample in (records[-batch_count:], records[-2 * batch_count :]):
            nodes = ag.topological_order(self._call_loss(layout, sample, is_recorded=True))
            largest_size = max(math.prod(node.value.shape) for node in nodes)
            sizes_per_element.append(largest_size / count_elements(sample))
        return sizes_per_element[1] > 1.4 * sizes_per_element[0]

    def _call_loss(
        self, layout: BatchLayout, records: Sequence[BatchRecord], is_recorded: bool = False
    ) -> ag.Tensor:
        run = self.run
        device = "cuda" if run.is_on_gpu else "cpu"

        def make_tensor(array: np.ndarray) -> ag.Tensor:
            requires_grad = is_recorded and array.dtype.kind == "f"
            return ag.Tensor(array, requires_grad=requires_grad, device=device)

        outputs, targets = layout.concatenate_records(records)
        outputs = pytree.map_leaves(make_tensor, outputs)
        with preserve_attributes(run.loss), ag.enable_grad() if is_recorded else ag.no_grad():
            return run.loss(
                outputs, ag.Tensor(targets, device=device) if run.is_on_gpu else targets
            )


def _is_close(a: float, b: float, tolerance: float) -> bool:
    return math.isclose(a, b, rel_tol=tolerance)

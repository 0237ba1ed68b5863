"""Whether `fit` may shard a batch without changing the result."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import suppress

import numpy as np

import autograd_core as ag
import nn
from autograd_core.utils import pytree
from nn.layers.normalization import BatchNorm

from ..training.data_source import Batch
from ..training.isolation import preserve_attributes, use_fixed_seed
from ..training.run import PenaltyFunction
from .batch_norm import make_shard_sum, use_shard_sum
from .communicator import get_communicator
from .sharding import Shard, compute_shard

MAX_INSPECTED_ROWS = 8


class ShardPlan:
    """Selects this rank's rows of each batch.

    Built-in batch normalization communicates. Any other code that computes across the examples of a
    batch is correct only on all of them, so then every rank takes the whole batch.
    """

    def __init__(self, model: nn.Module, penalty: PenaltyFunction | None) -> None:
        self.model, self.penalty, modules = model, penalty, model.modules()
        self.batch_norms = [module for module in modules if isinstance(module, BatchNorm)]
        self.is_replicated = any(
            module.has_batch_statistics and not isinstance(module, BatchNorm) for module in modules
        )
        # Without running statistics, evaluation mode uses those of the batch too.
        self._has_untracked_norm = any(not norm.track_running_stats for norm in self.batch_norms)
        self._example_count = ag.Tensor(1.0)
        self.shard_sum = make_shard_sum(self._example_count)

    def select_shard(self, batch_size: int, is_training: bool) -> Shard:
        communicator = get_communicator()
        is_replicated = self.is_replicated or (self._has_untracked_norm and not is_training)
        min_shard_size = batch_size if is_replicated else 1
        shard = compute_shard(batch_size, min_shard_size, communicator.rank, communicator.size)
        if self.batch_norms:
            self._example_count.assign(shard.example_count)
        return shard

    def inspect_batches(self, batches: Iterable[Batch]) -> Iterator[Batch]:
        """Yield `batches`. On the first with distinct rows, test whether examples interact."""
        is_decided = self.is_replicated
        for batch in batches:
            if not is_decided and len(batch[-1]) > 1:
                inputs = [array[:MAX_INSPECTED_ROWS] for array in batch[:-1]]
                is_coupled = self._has_coupled_examples(inputs)
                votes = get_communicator().gather_values("is inspecting the model", is_coupled)
                self.is_replicated = any(votes)
                is_decided = self.is_replicated or None not in votes
            yield batch

    def _has_coupled_examples(self, inputs: list[np.ndarray]) -> bool | None:
        """Return whether the first example's results depend on the others, or None if all equal."""
        repeated = [np.repeat(array[:1], len(array), axis=0) for array in inputs]
        if all(map(np.array_equal, inputs, repeated)):
            return None
        with suppress(Exception):  # the step reports it, if it occurs there
            pairs = zip(self._compute_results(inputs), self._compute_results(repeated), strict=True)
            return not all(np.allclose(a, b, rtol=1e-5, atol=0, equal_nan=True) for a, b in pairs)
        return False

    def _compute_results(self, inputs: list[np.ndarray]) -> list[np.ndarray]:
        """Return the first example's outputs, the buffers and the penalty, after a forward pass."""
        model, penalty = self.model, self.penalty
        with (
            use_shard_sum(self.batch_norms, lambda x: x * 0 + 2),  # statistics that are constant
            preserve_attributes(model, penalty),
            use_fixed_seed(model, penalty),
            ag.no_grad(),
        ):
            leaves = pytree.list_leaves(model(*[array.copy() for array in inputs]))
            outputs = [leaf.numpy().ravel() for leaf in leaves if isinstance(leaf, ag.Tensor)]
            results = [array[: len(array) // len(inputs[0])] for array in outputs]
            results += [buffer.numpy() for buffer in model.buffers()]
            is_mean = type(penalty) is nn.SparseActivation and penalty.target is None
            if penalty is not None and not is_mean:
                results.append(ag.Tensor(penalty(model)).numpy())
            return results

"""Batch normalization with the statistics, and the gradient, of the global batch."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

import numpy as np

import autograd_core as ag
from autograd_core.transforms.collectives import define_all_reduce
from nn.functional.normalization import ShardSum
from nn.layers.normalization import BatchNorm

from .communicator import get_communicator

_ACTION = "is running batch normalization in training mode (to predict, call model.eval())"


def make_shard_sum(example_count: ag.Tensor) -> ShardSum:
    """Return a differentiable sum over the ranks whose current `example_count` is not zero."""
    all_reduce = define_all_reduce(_sum_weighted)

    def sum_over_shards(x: ag.Tensor) -> ag.Tensor:
        weight = example_count.astype(x.dtype)
        return all_reduce(x.to("cpu") / (weight + (weight == 0)), weight).to(x.device)

    return sum_over_shards


def _sum_weighted(x: np.ndarray, weight: np.ndarray) -> np.ndarray:
    total = np.ascontiguousarray(x * weight) if weight else np.zeros(x.shape, x.dtype)
    get_communicator().sum_in_place(_ACTION, total)
    return total


@contextmanager
def use_shard_sum(norms: Iterable[BatchNorm], shard_sum: ShardSum | None) -> Iterator[None]:
    """Set `shard_sum` on each layer for a `with` block. With None, they do not communicate."""
    previous = [(norm, norm.shard_sum) for norm in norms]
    for norm, _ in previous:
        norm.shard_sum = shard_sum
    try:
        yield
    finally:
        for norm, previous_sum in previous:
            norm.shard_sum = previous_sum

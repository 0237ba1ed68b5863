"""A rank's rows of a batch, and its random stream."""

from __future__ import annotations

from collections.abc import Generator, Iterable, Iterator, Mapping
from typing import Any, NamedTuple, TypeVar

import numpy as np

from autograd_core import random

from .communicator import get_communicator

T = TypeVar("T")
_END: Any = object()
_active_iterators: list[Iterator[object]] = []  # of nested calls of `iterate_with_root_rng`


class Shard(NamedTuple):
    """One rank's rows of a global batch.

    A rank that would have no rows repeats some of rank 0's, with weight zero. So every rank can run
    the same step, and no layer or loss receives an empty batch.
    """

    start: int
    stop: int
    batch_size: int  # of the global batch
    example_count: int  # the shard's weight in averages: its row count, or 0

    @property
    def rows(self) -> slice:
        return slice(self.start, self.stop)

    @property
    def fraction(self) -> float:
        return (self.stop - self.start) / self.batch_size

    def pad_to_batch(self, array: np.ndarray) -> Any:
        """Extend an output of this shard with zeros for all other rows of the global batch."""
        row_count = self.stop - self.start
        rows_per_example, remainder = divmod(len(array) if array.ndim else 0, row_count)
        if remainder or not rows_per_example:
            raise ValueError(
                "on several ranks, each of the model's outputs must have the batch on its first "
                f"axis, but {row_count} examples produced an output of shape {array.shape}"
            )
        before, after = (
            [np.zeros((rows_per_example * count, *array.shape[1:]), array.dtype)] if count else []
            for count in (self.start, self.batch_size - self.stop)
        )
        return np.concatenate([*before, array, *after])


def compute_shard(batch_size: int, min_shard_size: int, rank: int, rank_count: int) -> Shard:
    """Return a rank's part of the most even split whose shards have at least `min_shard_size`."""
    shard_count = max(1, min(rank_count, batch_size // min_shard_size))
    if rank >= shard_count:
        return Shard(0, min(min_shard_size, batch_size), batch_size, example_count=0)
    start, stop = batch_size * rank // shard_count, batch_size * (rank + 1) // shard_count
    return Shard(start, stop, batch_size, example_count=stop - start)


def iterate_with_root_rng(
    batches: Iterable[T], local_state: Mapping[str, Any] | None = None
) -> Generator[T, None, None]:
    """Draw batches with rank 0's generator state, so that all ranks shuffle and augment alike.

    In the loop's body, each rank has its own random stream, so that dropout masks differ. It
    continues from `local_state`, if that is passed.
    """
    communicator, bit_generator = get_communicator(), random.generator.bit_generator
    entry_state = bit_generator.state
    bit_generator.state = communicator.run_on_root("is starting on the data", lambda: entry_state)
    seed = [bit_generator.state["state"]["state"], communicator.rank]
    initial_local_state = np.random.PCG64(seed).state
    local_state = local_state or initial_local_state
    iterator = iter(batches)
    _active_iterators.append(iterator)
    try:
        while (batch := next(iterator, _END)) is not _END:
            shared_state, bit_generator.state = bit_generator.state, local_state
            try:
                yield batch
            finally:
                local_state, bit_generator.state = bit_generator.state, shared_state
    finally:
        _active_iterators.pop()
        if _active_iterators:  # a nested loop, such as validation, returns to the local stream
            bit_generator.state = entry_state
        if local_state != initial_local_state:  # or unshuffled epochs would repeat their masks
            bit_generator.advance(1)  # type: ignore[attr-defined]

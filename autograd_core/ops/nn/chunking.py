"""Processing a batch in chunks, to bound the size of temporary arrays."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import chain

import numpy as np

from ...arrays.tracing import tracing_state
from ...typing import Array
from ...utils.arithmetic import floor_power_of_two


def compute_chunk_length(max_size: int, item_size: int) -> int:
    """Return how many items fit in `max_size` elements. A power of two divides most batches."""
    return floor_power_of_two(max_size // max(item_size, 1))


def split_into_chunks(batch: Array, chunk_length: int) -> list[Array]:
    if tracing_state.trace is not None:  # the compiler tiles its own loops
        return [batch]
    return [batch[start : start + chunk_length] for start in range(0, len(batch), chunk_length)]


def join_chunks(chunks: Iterator[Array], total_length: int) -> Array:
    """Concatenate `chunks`. For ndarrays, each is freed once it has been copied."""
    first = next(chunks)
    if len(first) == total_length:
        return first
    if type(first) is not np.ndarray:  # tensors, or traced arrays
        return np.concatenate([first, *chunks])
    result = np.empty_like(first, shape=(total_length, *first.shape[1:]))
    destinations = split_into_chunks(result, len(first))
    for destination, chunk in zip(destinations, chain([first], chunks), strict=True):
        destination[...] = chunk
    return result

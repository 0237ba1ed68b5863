"""Minibatches and held-out splits."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from autograd_core import random
from autograd_core.typing import ArrayLike
from autograd_core.utils.validation import check_integer

from .conversion import CHUNK_ELEMENTS, as_example_arrays

# Gathering rows has a high fixed cost per call, so small batches are gathered in stacks.
_MAX_STACK_ELEMENTS = CHUNK_ELEMENTS // 4
_MAX_STACK_BATCHES = 256


class Batches:
    """The iterable that `batches` returns. Each iteration over it is one epoch, in a new order."""

    def __init__(
        self,
        arrays: Sequence[ArrayLike],
        batch_size: int | None,
        shuffle: bool = True,
        drop_last: bool = False,
        transform: Callable[[np.ndarray], object] | None = None,
    ) -> None:
        if not arrays:
            raise TypeError("batches requires at least one array")
        self.arrays = as_example_arrays(arrays)
        self.shuffle, self.drop_last, self.transform = shuffle, drop_last, transform
        self.batch_size = batch_size
        self.min_batch_size = 1  # a last batch with fewer examples is merged into the previous one
        if not len(self):
            raise ValueError(
                f"drop_last leaves no batch of {batch_size} from {len(self.arrays[0])} examples"
            )

    def _compute_boundaries(self) -> tuple[range, int]:
        """Return the start index of each batch, and the end index of the last."""
        example_count = size = len(self.arrays[0])
        if self.batch_size is not None:
            size = check_integer("batch_size", self.batch_size, minimum=1)
        end = example_count - example_count % size if self.drop_last else example_count
        start_limit = end - self.min_batch_size + 1 if end > size > 1 else end
        return range(0, start_limit, size), end

    def __len__(self) -> int:
        starts, _ = self._compute_boundaries()
        return len(starts)

    def __iter__(self) -> Iterator[Any]:
        items = (batch for stack in self.stacks() for batch in zip(*stack, strict=True))
        if self.transform is not None:
            items = ((self.transform(x), *others) for x, *others in items)
        return items if len(self.arrays) > 1 else (x for (x,) in items)

    def stacks(self) -> Iterator[list[np.ndarray]]:
        """Iterate over one epoch in stacks of batches, without applying `transform`.

        Yields:
            For each array, a stack of shape (batch_count, batch_size, ...).
        """
        starts, end = self._compute_boundaries()
        example_count, batch_size = len(self.arrays[0]), starts.step
        is_one_batch = len(starts) == 1 and end == example_count
        order = random.permutation(example_count) if self.shuffle and not is_one_batch else None
        batch_elements = batch_size * (sum(array.size for array in self.arrays) // example_count)
        stack_length = max(1, min(_MAX_STACK_ELEMENTS // batch_elements, _MAX_STACK_BATCHES))
        # A last batch of another size forms its own stack.
        full_count = len(starts) if end - starts[-1] == batch_size else len(starts) - 1
        full_end = full_count * batch_size
        boundaries = dict.fromkeys([*starts[:full_count:stack_length], full_end, end])
        for start, stop in pairwise(boundaries):
            rows = slice(start, stop) if order is None else order[start:stop]
            size = batch_size if stop <= full_end else stop - start
            shape = (stop - start) // size, size
            yield [
                _copy_rows(array, rows).reshape(shape + array.shape[1:]) for array in self.arrays
            ]


def _copy_rows(array: np.ndarray, rows: slice | np.ndarray) -> np.ndarray:
    """Copy `array[rows]`, so that writing to a batch does not modify the data set."""
    if isinstance(rows, slice):
        return array[rows].copy()
    # `take` is faster than indexing, but it would first copy all of a non-contiguous array.
    return array.take(rows, 0) if array.flags.c_contiguous else np.ascontiguousarray(array[rows])


def batches(
    *arrays: ArrayLike,
    batch_size: int | None = 32,
    shuffle: bool = True,
    drop_last: bool = False,
    transform: Callable[[np.ndarray], object] | None = None,
) -> Batches:
    """Split arrays into minibatches: `for x_batch, y_batch in batches(x, y, batch_size=64)`.

    >>> [y.tolist() for _, y in batches([5, 6, 7], [0, 1, 0], batch_size=2, shuffle=False)]
    [[0, 1], [0]]

    Args:
        *arrays: Arrays with one row per example. A trailing integer is taken as `batch_size`.
        batch_size: The number of rows per batch, or None for all rows.
        shuffle: Draw a new order for each epoch.
        drop_last: Drop the last batch if it is smaller than `batch_size`.
        transform: A function applied to each batch of the first array, such as an augmentation.

    Returns:
        A re-iterable of tuples of arrays, or of arrays if there is only one.

    Raises:
        ValueError: If the arrays are empty, differ in length, or contain NaN or infinity.
    """
    if arrays and isinstance(last := arrays[-1], int):
        arrays, batch_size = arrays[:-1], last
    return Batches(arrays, batch_size, shuffle, drop_last, transform)


def split(
    *arrays: ArrayLike, fraction: float = 0.2, shuffle: bool = True, stratify: bool = False
) -> tuple[Any, Any]:
    """Hold out a fraction of the examples: `(x, y), (x_held, y_held) = split(x, y)`.

    Args:
        *arrays: Arrays with one row per example. A trailing float is taken as `fraction`.
        fraction: The fraction of the examples to hold out.
        shuffle: Hold out random examples instead of the last ones.
        stratify: Hold out that fraction of each class. The last array has the labels.

    Returns:
        The remaining arrays and the held-out arrays: two tuples, or two arrays for a single input.

    Raises:
        ValueError: If the arrays differ in length, or either subset would be empty.
    """
    if arrays and isinstance(last := arrays[-1], float):
        arrays, fraction = arrays[:-1], last
    if not arrays:
        raise TypeError("split requires at least one array")
    data = as_example_arrays(
        arrays, finite=False
    )  # missing values are best imputed after the split
    example_count = len(data[0])
    if not 0 < fraction < 1 or not 0 < round(fraction * example_count) < example_count:
        raise ValueError(
            f"fraction={fraction} of {example_count} examples leaves one subset empty. "
            "It is the fraction to hold out, between 0 and 1"
        )
    order = random.permutation(example_count) if shuffle else np.arange(example_count)
    held_out_count = round(fraction * example_count)
    if stratify:
        is_held_out = _make_stratified_mask(data[-1][order], held_out_count)
    else:
        is_held_out = np.arange(example_count) >= example_count - held_out_count
    remaining, held_out = (
        [array[order[mask]] for array in data] for mask in (~is_held_out, is_held_out)
    )
    return (tuple(remaining), tuple(held_out)) if len(data) > 1 else (remaining[0], held_out[0])


def _make_stratified_mask(labels: np.ndarray, count: int) -> np.ndarray:
    """Select `count` examples at even intervals from the examples sorted by class."""
    if labels.ndim != 1:
        raise ValueError(f"stratify requires one label per example, not shape {labels.shape}")
    indices = ((np.arange(count) + 0.5) * len(labels) / count).astype(np.intp)
    mask = np.zeros(len(labels), bool)
    mask[np.argsort(labels, kind="stable")[indices]] = True
    return mask

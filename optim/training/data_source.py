"""The data of `fit`, as batches of validated arrays. The last array of a batch is the targets."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence, Sized
from dataclasses import dataclass, field
from typing import TypeGuard

import numpy as np

from nn.data import Batches
from nn.data.conversion import as_example_arrays

from .isolation import RngState, get_rng_state, set_rng_state

Batch = tuple[np.ndarray, ...]
Data = Iterable[object]  # (x, y), or a collection of such batches


class DataSource:
    """`(x, y)`, or any re-iterable collection of batches.

    Attributes:
        name: The argument of `fit`, for error messages.
        batches: The collection of batches.
        array_batches: The same object if this class batches `(x, y)` itself, and otherwise None.
        is_iterator: Whether the data can be iterated only once.
        is_loader: Whether the batches are produced on demand, and cannot be inspected beforehand.
        first_batch: For a loader, a copy of the first batch that it has yielded.
    """

    def __init__(self, name: str, data: Data, batch_size: int | None, shuffle: bool) -> None:
        if not isinstance(data, Iterable) or isinstance(data, Mapping) or hasattr(data, "shape"):
            raise TypeError(
                f"{name} must be (x, y) or a collection of such batches, not {_describe_type(data)}"
            )
        self.name = name
        try:
            self.array_batches = Batches(data, batch_size, shuffle) if _is_arrays(data) else None
        except (ValueError, TypeError) as error:
            raise type(error)(f"{name}: {error}") from None
        self.batches: Data = data if self.array_batches is None else self.array_batches
        self.is_iterator = isinstance(data, Iterator)
        self.is_loader = not isinstance(self.batches, Batches | list | tuple)
        self.first_batch: Batch | None = None

    def __iter__(self) -> Iterator[Batch]:
        return self._validate_batches() if self.array_batches is None else iter(self.array_batches)

    def _validate_batches(self) -> Iterator[Batch]:
        batch_number = 0
        for batch_number, batch in enumerate(self.batches, 1):
            try:
                if not isinstance(batch, tuple | list) or len(batch) < 2:
                    raise TypeError(f"a batch must be (x, y), not {_describe_type(batch)}")
                arrays = as_example_arrays(batch)
            except (ValueError, TypeError) as error:
                raise type(error)(f"{self.name}, batch {batch_number}: {error}") from None
            if self.is_loader and self.first_batch is None:
                self.first_batch = tuple(array.copy() for array in arrays)
            yield tuple(arrays)
        if not batch_number:
            raise ValueError(
                f"{self.name} is empty: it yielded no batch. Each epoch iterates over it again"
            )

    def count_batches(self) -> int | None:
        """Return the number of batches in an epoch, or None if it is unknown."""
        try:
            return len(self.batches) if isinstance(self.batches, Sized) else None
        except TypeError:  # a loader may define __len__ although its stream has no length
            return None


@dataclass
class EpochPosition:
    """How far an epoch has come. The field names are part of the checkpoint format.

    Attributes:
        batch_size: That of the run when the epoch began.
        initial_rng_state: The state of `ag.random` then, which determines the order of the data.
        step_count: The number of batches that have been trained on.
        loader_rng_states: By batch index, the state from which a loader drew for that batch.
        rank_rng_states: On several ranks, the state of each rank's own stream at an early stop.
    """

    batch_size: int | None
    initial_rng_state: RngState = field(default_factory=get_rng_state)
    step_count: int = 0
    loader_rng_states: dict[str, RngState] = field(default_factory=dict)
    rank_rng_states: list[RngState] = field(default_factory=list)

    def skip_trained_batches(self, batches: Iterable[Batch]) -> Iterator[Batch]:
        """Replay the epoch's first batches with their original draws, and return the others."""
        set_rng_state(self.initial_rng_state)
        iterator = iter(batches)
        for index in range(self.step_count):
            if (state := self.loader_rng_states.get(str(index))) is not None:
                set_rng_state(state)
            next(iterator, None)
        return iterator

    def record_loader_draws(self, batches: Iterable[Batch]) -> Iterator[Batch]:
        """A loader's draws alternate with those of the steps, which a replay does not repeat."""
        state = get_rng_state()
        for index, batch in enumerate(batches, self.step_count):
            if get_rng_state() != state:
                self.loader_rng_states[str(index)] = state
            yield batch
            state = get_rng_state()


def _is_arrays(data: object) -> TypeGuard[Sequence[np.ndarray]]:
    """Return whether `data` is (x, y), rather than two batches."""
    if not isinstance(data, tuple | list) or len(data) < 2:
        return False
    if all(isinstance(item, tuple) for item in data):
        return isinstance(data, tuple) and not all(map(_starts_with_array, data))
    # A list of two lists is ambiguous. Rows are lists of numbers, and batches start with an array.
    return isinstance(data, tuple) or not all(map(_starts_with_array, data))


def _starts_with_array(item: object) -> bool:
    return isinstance(item, tuple | list) and bool(item) and bool(getattr(item[0], "shape", ()))


def _describe_type(obj: object) -> str:
    shape = f" of shape {obj.shape}" if hasattr(obj, "shape") else ""
    return f"a {type(obj).__name__}{shape}"

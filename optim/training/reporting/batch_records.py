"""Buffered batches, and their concatenation into one data set."""

from __future__ import annotations

from collections.abc import Sequence
from math import prod
from operator import attrgetter, mul
from typing import Any, NamedTuple

import numpy as np

from autograd_core.utils import pytree

MAX_KEPT_SIZE = 1 << 28  # elements that one epoch may keep: 1 GiB of float32


class BatchRecord(NamedTuple):
    loss: float
    outputs: Any  # an array, a pytree of arrays, or None
    targets: np.ndarray

    def list_arrays(self) -> list[np.ndarray]:
        """Return the arrays of the outputs, and then the targets."""
        outputs = [] if self.outputs is None else pytree.list_leaves(self.outputs)
        return [*outputs, self.targets]


class _ArrayLayout(NamedTuple):
    batch_axis: int
    ragged_axes: tuple[int, ...]  # those whose length differs between batches

    def concatenate_arrays(self, arrays: Sequence[np.ndarray]) -> np.ndarray:
        if self.ragged_axes:
            arrays = [self._merge_ragged_axes(array) for array in arrays]
        return np.concatenate(arrays, self.batch_axis)

    def _merge_ragged_axes(self, array: np.ndarray) -> np.ndarray:
        """Make each index of those axes, such as a token, an example with sequence length 1."""
        shape = [1 if axis in self.ragged_axes else size for axis, size in enumerate(array.shape)]
        moved = np.moveaxis(array, self.ragged_axes, range(1, len(self.ragged_axes) + 1))
        return moved.reshape(-1, *shape[1:])


class BatchLayout(NamedTuple):
    """How each array of the outputs, and then the targets, is concatenated across batches."""

    array_layouts: list[_ArrayLayout]

    @property
    def is_ragged(self) -> bool:
        return any(layout.ragged_axes for layout in self.array_layouts)

    def concatenate_records(self, records: Sequence[BatchRecord]) -> tuple[Any, np.ndarray]:
        """Return the outputs and the targets of `records` as one batch."""
        pairs = zip(self.array_layouts, _list_columns(records), strict=True)
        *outputs, targets = [layout.concatenate_arrays(column) for layout, column in pairs]
        return pytree.replace_leaves(records[-1].outputs, outputs), targets


def find_batch_layout(records: Sequence[BatchRecord]) -> BatchLayout | None:
    """Return None if an output has no batch axis, so that the batches cannot be concatenated."""
    shapes = [list(map(attrgetter("shape"), column)) for column in _list_columns(records)]
    if len(shapes) < 2:
        return None
    layouts = [_find_array_layout(set(zip(column, shapes[-1], strict=True))) for column in shapes]
    valid_layouts = [layout for layout in layouts if layout is not None]
    return BatchLayout(valid_layouts) if len(valid_layouts) == len(layouts) else None


def _find_array_layout(
    shape_pairs: set[tuple[tuple[int, ...], tuple[int, ...]]],
) -> _ArrayLayout | None:
    """`shape_pairs` has the shapes of one array and of the targets, in every batch."""
    ndims = {len(shape) for shape, _ in shape_pairs}
    if len(ndims) > 1:
        return None
    axes = range(ndims.pop())
    batch_axis = next((a for a in axes if all(_is_batch_axis(a, *p) for p in shape_pairs)), None)
    ragged_axes = tuple(
        axis
        for axis in axes
        if axis != batch_axis and len({shape[axis] for shape, _ in shape_pairs}) > 1
    )
    if batch_axis is None or (batch_axis and ragged_axes):
        return None
    return _ArrayLayout(batch_axis, ragged_axes)


def _is_batch_axis(axis: int, shape: tuple[int, ...], targets_shape: tuple[int, ...]) -> bool:
    if axis:
        return shape[axis] == targets_shape[0]
    # A model may flatten the leading axes of the targets, as in (batch · length, classes).
    return any(shape[0] == prod(targets_shape[: n + 1]) for n in range(len(targets_shape)))


def count_elements(records: Sequence[BatchRecord]) -> int:
    return sum(sum(map(attrgetter("size"), column)) for column in _list_columns(records))


def count_examples(records: Sequence[BatchRecord]) -> int:
    return sum(map(len, map(attrgetter("targets"), records)))


def sum_losses(records: Sequence[BatchRecord]) -> tuple[float, float]:
    """Return the plain sum of the losses, and their sum weighted by the numbers of examples."""
    losses, _, targets = zip(*records, strict=True)
    return sum(losses), sum(map(mul, losses, map(len, targets)))


def _list_columns(records: Sequence[BatchRecord]) -> list[Sequence[np.ndarray]]:
    """Return each output's arrays, and then the targets. Outputs of varying count are omitted."""
    _, outputs, targets = zip(*records, strict=True)
    if set(map(type, outputs)) == {np.ndarray}:  # the usual case needs no Python call per batch
        return [outputs, targets]
    rows = [record.list_arrays() for record in records]
    return list(zip(*rows, strict=True)) if len(set(map(len, rows))) == 1 else [targets]


def check_kept_size(element_count: int, description: str) -> None:
    if element_count > MAX_KEPT_SIZE:
        raise ValueError(
            f"{description} is computed from the outputs of the whole data set, but they exceed "
            f"{MAX_KEPT_SIZE:,} elements. If it is a mean of one term per example, set "
            "`is_separable = True` on it, so that it is computed batch by batch"
        )


def serialize_records(name: str, records: Sequence[BatchRecord]) -> dict[str, np.ndarray]:
    arrays = {f"{name}.losses": np.array([record.loss for record in records], float)}
    for batch_index, record in enumerate(records):
        for index, array in enumerate(record.list_arrays()):
            arrays[f"{name}.{batch_index}.{index}"] = array
    return arrays


def deserialize_records(name: str, arrays: dict[str, np.ndarray]) -> list[BatchRecord]:
    """Undo `serialize_records`. Several outputs come back as a list, whatever their structure."""
    records = []
    for batch_index, loss in enumerate(arrays[f"{name}.losses"].tolist()):
        row: list[np.ndarray] = []
        while (key := f"{name}.{batch_index}.{len(row)}") in arrays:
            row.append(arrays[key])
        *outputs, targets = row
        records.append(
            BatchRecord(loss, outputs[0] if len(outputs) == 1 else outputs or None, targets)
        )
    return records

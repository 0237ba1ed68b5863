"""The host device, whose arrays are NumPy's."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..arrays.device import Device
from ..arrays.indices import find_invalid_labels, may_have_duplicates
from ..core.gradients import MAX_FLOAT32_TERM_COUNT
from ..typing import Array, DTypeLike, Index, Shape

MIN_LOOPED_ROW_SIZE = 128  # elements; `np.add.at` is slower than a loop over rows this long


class CpuDevice(Device):
    name = "cpu"
    is_host = True

    def check_available(self) -> None:
        pass

    def owns_type(self, cls: type) -> bool:
        return issubclass(cls, np.ndarray)

    def wrap(self, native: Array) -> Array:
        return native

    def upload(self, array: Array) -> Array:
        return array

    def download(self, native: Array) -> np.ndarray:
        return np.asarray(native)

    def raise_deferred_errors(self) -> None:
        pass

    def zeros(self, shape: Shape, dtype: DTypeLike) -> np.ndarray:
        return np.zeros(shape, dtype)

    def copy(self, array: Array, dtype: DTypeLike | None) -> np.ndarray:
        return np.array(array, dtype, order="C")

    def put(self, array: Array, values: Array | float, index: Index) -> np.ndarray:
        result = np.array(array)
        result[index] = values
        return result

    def scatter_add(
        self, shape: Shape, indices: Sequence[Index], parts: Sequence[Array]
    ) -> np.ndarray:
        result = np.zeros(shape, parts[0].dtype)
        if may_have_duplicates(indices[0]):
            return add_in_place(result, indices, parts)
        result[indices[0]] = parts[0]  # assignment avoids reading the zeros
        return add_in_place(result, indices[1:], parts[1:]) if len(parts) > 1 else result

    def find_last_writers(self, shape: Shape, index: Index) -> np.ndarray:
        writers = np.empty(shape, np.intp)  # only the selected elements are ever touched
        selected = writers[index]
        writers[index] = np.arange(selected.size).reshape(selected.shape)
        return writers[index]

    def check_condition(self, condition: Array, message: str) -> None:
        if not np.all(condition):
            raise ValueError(message)

    def check_labels(self, labels: Any, class_count: int, *names: str) -> None:
        # On a small array, argmin and argmax have much less overhead than min and max.
        if labels.dtype.kind != "f" and (
            not labels.size
            or 0 <= labels.item(labels.argmin()) <= labels.item(labels.argmax()) < class_count
        ):
            return
        invalid_labels = labels[find_invalid_labels(labels, class_count)]
        if invalid_labels.size:
            op_name, singular, plural = names
            raise ValueError(
                f"{op_name}: {singular} {invalid_labels[0]} is out of range: with {class_count} "
                f"{plural}, every {singular} is an integer from 0 to {class_count - 1}"
            )


def add_in_place(array: np.ndarray, indices: Sequence[Index], parts: Sequence[Array]) -> np.ndarray:
    """Add each part to `array` at its index, and return `array`."""
    for part_number, index in enumerate(indices):
        if may_have_duplicates(index):
            _add_with_duplicates(array, index, parts[part_number])
        elif isinstance(view := array[index], np.ndarray) and view.base is array:
            view += parts[part_number]
        else:
            array[index] = view + parts[part_number]
    return array


def _has_long_sum(index: Any, shape: Shape) -> bool:
    """Return whether `index` may select one element too many times for a float32 sum."""
    arrays = [item for item in index if type(item) is np.ndarray and item.dtype != bool]
    if not arrays or (term_count := np.broadcast(*arrays).size) <= MAX_FLOAT32_TERM_COUNT:
        return False
    for item in arrays:
        # A negative index and its positive equivalent are counted apart, and a modulus that bounds
        # the table only merges counts.
        largest_count = np.bincount(
            item.ravel().astype(np.intp) % min(2 * max(shape), 8 * term_count)
        ).max()
        if largest_count * (term_count // item.size) <= MAX_FLOAT32_TERM_COUNT:
            return False
    return True


def _add_with_duplicates(array: np.ndarray, index: Index, part: Array) -> None:
    is_large = array.dtype == np.float32 and np.size(part) > MAX_FLOAT32_TERM_COUNT
    if is_large and _has_long_sum(index, array.shape):
        total = array.astype(np.float64)
        _add_with_duplicates(total, index, part.astype(np.float64))
        array[...] = total
    elif array.ndim > 1 and len(index) == 1 and array[:1].size >= MIN_LOOPED_ROW_SIZE:
        for row, values in zip(index[0].flat, part.reshape(-1, *array.shape[1:]), strict=True):
            array[row] += values
    else:
        np.add.at(array, index, part)

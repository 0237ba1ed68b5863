"""Properties of index tuples, shapes and class labels."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..typing import Array, Index, Shape
from .device import ARRAY_TYPES


def is_basic_index(index: Index) -> bool:
    """Return whether `index` holds no arrays, so that NumPy would return a view."""
    return not any(isinstance(item, ARRAY_TYPES) for item in index)


def has_only_scalar_arrays(key: object, index: Index) -> bool:
    """Return whether the arrays in `index`, the normalized `key`, all stand for NumPy integers."""
    if any(isinstance(x, ARRAY_TYPES) and (x.ndim or x.dtype == bool) for x in index):
        return False
    return not any(type(item) is np.ndarray for item in (key if type(key) is tuple else (key,)))


def get_view(array: np.ndarray, index: Index) -> np.ndarray:
    """Return `array[index]` for a basic index, as a view even if it selects one element."""
    return array[index if ... in index else (*index, ...)]


def has_mask(index: Index) -> bool:
    """Return whether `index` holds a boolean array."""
    for item in index:
        if type(item) is not slice and isinstance(item, ARRAY_TYPES) and item.dtype == bool:
            return True
    return False


def may_have_duplicates(index: Index) -> bool:
    """Return whether `index` holds an integer array, which can select one element twice."""
    for item in index:
        if type(item) is not slice and isinstance(item, ARRAY_TYPES) and item.dtype != bool:
            return True
    return False


def can_broadcast(shape: Shape, target_shape: Shape) -> bool:
    """Return whether an array of `shape` broadcasts to `target_shape`."""
    lengths = zip(reversed(shape), reversed(target_shape), strict=False)
    return len(shape) <= len(target_shape) and all(x in (1, target) for x, target in lengths)


def find_invalid_labels(labels: Array, class_count: int) -> Any:
    """Return the mask of the labels that are not integers in `range(class_count)`."""
    is_invalid = (labels < 0) | (labels >= class_count)
    return is_invalid | (labels != np.floor(labels)) if labels.dtype.kind == "f" else is_invalid

"""NumPy's indexing semantics on CuPy, which wraps out-of-range indices and orders no writes."""

from __future__ import annotations

from functools import partial
from math import prod
from typing import Any, NoReturn

import numpy as np

from ...arrays.device import is_device_array, unwrap_device_array
from ...typing import Index, Shape
from .deferred_checks import queue_check
from .runtime import load_cupy


def prepare_index(key: object, shape: Shape) -> Index:
    """Return `key` as a tuple that CuPy accepts, after queueing a check of its range."""
    items = key if type(key) is tuple else [key]
    index: list[Any] = [np.asarray(x) if type(x) is list else unwrap_device_array(x) for x in items]
    index = [x.astype(np.int64, copy=False) if is_integer_array(x) else x for x in index]
    axis_counts = [_count_indexed_axes(item) for item in index]
    if sum(axis_counts) > len(shape):
        raise IndexError(f"too many indices: {sum(axis_counts)} for an array of shape {shape}")
    axis = 0
    for item, axis_count in zip(index, axis_counts, strict=True):
        if is_integer_array(item):
            length = shape[axis]
            is_invalid = (item < -length) | (item >= length)
            raise_error = partial(_raise_out_of_bounds, axis, length)
            queue_check(("index", axis, length), is_invalid, item, raise_error)
        axis += len(shape) - sum(axis_counts) if item is ... else axis_count
    return tuple([load_cupy().array(x) if isinstance(x, np.ndarray) else x for x in index])


def find_last_writers(shape: Shape, index: Index) -> Any:
    """Implement `Device.find_last_writers` for a prepared index."""
    cupy = load_cupy()
    locations = cupy.arange(prod(shape)).reshape(shape)[index]
    writers = cupy.zeros(prod(shape), np.int64)
    cupy.maximum.at(writers, locations, cupy.arange(locations.size).reshape(locations.shape))
    return writers[locations]


def is_integer_array(item: Any) -> bool:
    return _is_array(item) and item.dtype.kind in "iu"


def _is_array(item: object) -> bool:
    return isinstance(item, np.ndarray) or is_device_array(item)


def _count_indexed_axes(item: Any) -> int:
    if item is None or item is ... or isinstance(item, bool | np.bool_):
        return 0
    return item.ndim if _is_array(item) and item.dtype == bool else 1


def _raise_out_of_bounds(axis: int, length: int, value: np.ndarray) -> NoReturn:
    raise IndexError(f"index {value.item()} is out of bounds for axis {axis} with size {length}")

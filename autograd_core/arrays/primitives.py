"""Array operations that NumPy's protocols do not dispatch.

Each is one step of a trace, and otherwise runs on the device of its operands. `Device` documents
them.
"""

from __future__ import annotations

from collections.abc import Sequence
from itertools import chain
from typing import Any

import numpy as np

from ..typing import Array, DTypeLike, Index, Shape
from .device import devices_by_type, find_common_device
from .tracing import traceable


@traceable
def copy_array(array: Array, dtype: DTypeLike | None) -> Any:
    """Return a writable copy that owns its memory. A scalar becomes a 0-d array."""
    return devices_by_type[type(array)].copy(array, dtype)


@traceable
def make_contiguous(array: np.ndarray) -> np.ndarray:
    """Return `array`, or a copy if it is not C-contiguous."""
    return array if array.flags.c_contiguous else array.copy()


@traceable
def take(array: Array, index: Index) -> Any:
    """Return `array[index]`, which NumPy would not dispatch if only the index is traced."""
    return array[index]


@traceable
def put(array: Array, values: Array | float, index: Index) -> Any:
    return find_common_device((array, values, *index)).put(array, values, index)


@traceable
def scatter_add_arrays(shape: Shape, indices: Sequence[Index], parts: Sequence[Array]) -> Any:
    return find_common_device(chain(parts, *indices)).scatter_add(shape, indices, parts)


@traceable
def find_last_writers(shape: Shape, index: Index) -> Any:
    return find_common_device(index).find_last_writers(shape, index)


@traceable
def check_condition(condition: Array, message: str) -> Any:
    """Return `condition`, after a check that a compiled program repeats on every run."""
    devices_by_type[type(condition)].check_condition(condition, message)
    return condition


@traceable
def check_labels(labels: Array, class_count: int, *names: str) -> None:
    """`names` are those of the op, of one label and of the classes, for the error message."""
    devices_by_type[type(labels)].check_labels(labels, class_count, *names)

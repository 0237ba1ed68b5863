"""Memory order. It decides whether NumPy's `reshape` and `ravel` return a view or a copy."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..arrays.device import unwrap_device_array, wrap_device_array
from ..arrays.primitives import copy_array
from ..typing import Array, Shape


class ExampleBackedArray:
    """An array without memory of its own, such as a traced one.

    Attributes:
        example: A concrete value with the same shape and memory order.
    """

    __slots__ = ()

    example: Any


def get_concrete_array(value: Array) -> Any:
    """Return the array whose strides describe `value`. For a traced array, that is its example."""
    if type(value) is np.ndarray:
        return value
    return value.example if isinstance(value, ExampleBackedArray) else value


def is_c_contiguous(value: Array) -> bool:
    """The arrays of a device that reports no memory order count as C-contiguous."""
    flags = getattr(get_concrete_array(value), "flags", None)
    return flags is None or bool(flags.c_contiguous)


def get_axis_order(value: Array) -> Shape:
    """Return the axes from the largest stride to the smallest. In C order, they are sorted."""
    array = get_concrete_array(value)
    if array.ndim < 2 or is_c_contiguous(array):
        return tuple(range(array.ndim))
    return tuple(sorted(range(array.ndim), key=lambda axis: -abs(array.strides[axis])))


def allocate_array(shape: Shape, dtype: np.dtype[Any], axis_order: Shape) -> np.ndarray:
    """Return an uninitialized array that owns its memory, with its axes in `axis_order`."""
    strides, stride = [0] * len(shape), dtype.itemsize
    for axis in reversed(axis_order):
        strides[axis] = stride
        stride *= max(shape[axis], 1)
    return np.ndarray(shape, dtype, strides=strides) if all(shape) else np.empty(shape, dtype)


def to_axis_order(value: Any, axis_order: Shape) -> Any:
    """Return `value`, or a copy unless it is contiguous with its axes in `axis_order`."""
    has_layout = value.ndim and hasattr(get_concrete_array(value), "flags")
    if not has_layout or is_c_contiguous(get_concrete_array(value).transpose(axis_order)):
        return value
    if type(value) is np.ndarray:
        copy = allocate_array(value.shape, value.dtype, axis_order)
        copy[...] = value
        return copy
    copy = copy_array(wrap_device_array(value).transpose(axis_order), None)
    is_c_order = axis_order == tuple(range(value.ndim))
    return unwrap_device_array(
        copy if is_c_order else copy.transpose(np.argsort(axis_order).tolist())
    )


def match_layout(value: Array, old_value: Array) -> Any:
    """Return `value` in the memory order of `old_value`, which a write must not change."""
    if value.ndim < 2 or (
        type(value) is np.ndarray is type(old_value) and value.strides == old_value.strides
    ):
        return value
    return to_axis_order(value, get_axis_order(old_value))

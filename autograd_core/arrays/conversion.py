"""Conversion of user data to arrays."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..typing import Array, DTypeLike
from .device import (
    DeviceArray,
    devices_by_type,
    get_device,
    reject_if_tracing,
    resolve_device,
    to_device,
    unwrap_device_array,
)
from .primitives import copy_array
from .tracing import traceable, tracing_state
from .transform_state import remember_error


def as_array(data: Any) -> Any:
    """Return real numbers in any container as an array. An array is not copied."""
    if data.__class__ is not np.ndarray:  # a traced array reports the class of its concrete value
        if isinstance(data, np.ndarray) and hasattr(data, "mask"):
            message = "masked arrays are not supported: use np.where, or .filled(value)"
            raise remember_error(TypeError(message))
        if isinstance(data, np.matrix):
            message = "np.matrix is not supported, since its * is a product: use np.asarray"
            raise remember_error(TypeError(message))
        if (device := get_device(data)).is_host:
            data = convert_container(data)
        else:
            reject_if_tracing(device)
    if data.dtype.kind not in "fiub":
        raise remember_error(
            TypeError(f"a tensor holds real numbers, but this data has dtype {data.dtype}")
        )
    return data


def as_operand(data: object) -> Any:
    """Like `as_array`, but return a scalar as a Python number, which does not promote float32."""
    if type(data) is np.ndarray and data.dtype.kind in "fiub":
        return data
    if isinstance(data, np.generic) and data.dtype.kind in "fiub":
        return data.item()
    return data if isinstance(data, (int, float)) else as_array(data)


@traceable
def convert_container(data: object) -> np.ndarray:
    """Return `np.asarray(data)`, also for a DataFrame whose columns have different dtypes."""
    array = np.asarray(data)
    is_mixed_frame = array.dtype == object and hasattr(data, "infer_objects")
    return np.array(array.tolist()) if is_mixed_frame else array


def make_owned_array(array: Array, dtype: DTypeLike, device_name: str | None) -> Any:
    """Return a copy for a new tensor to hold: native to its device, and a scalar if it is 0-d."""
    if device_name is not None:
        array = to_device(array, resolve_device(device_name))
    if type(array) is np.ndarray and tracing_state.trace is None:
        copy = as_array(np.array(array, dtype, order="C"))
    else:
        copy = as_array(copy_array(unwrap_device_array(array), dtype))
    return copy if copy.ndim else copy[()]


def copy_like(array: Array, template: Array) -> Any:
    """Return a writable copy of `array` with the dtype and the device of `template`."""
    if type(array) is np.ndarray is type(template) and array.dtype is template.dtype:
        return array.copy()
    return copy_array(move_like(array, template), template.dtype)


def move_like(array: Array, template: Array) -> Any:
    """Return `array` on the device of `template`. It is copied only if it has to move."""
    device = devices_by_type[type(template)]
    if device.is_host and devices_by_type[type(array)] is device:
        return array
    return to_device(array, device)


def make_read_only(value: Any) -> Any:
    """Return a read-only view of an array. A device has no such views, so there it is a copy."""
    if type(value) is np.ndarray:
        value = value.view()
        value.flags.writeable = False
    elif isinstance(value, DeviceArray):
        value = get_device(value).copy(value, None)  # type: ignore[arg-type]
    return value

"""Conversion of an op's arguments."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from ..arrays.conversion import as_array
from ..arrays.device import Device, DeviceArray, get_device, is_device_array, to_host
from ..core.tensor import Tensor, wrap_array
from ..core.tracer import Tracer


def to_operand(data: object) -> Any:
    """Return a tracer as it is, and anything else as an array or a tensor, which has a shape."""
    if isinstance(data, Tracer):
        return data
    if isinstance(data, (list, tuple)) and _contains_tracer(data):
        return np.stack([to_operand(item) for item in data])
    array = as_array(data)
    if type(array) is not np.ndarray and is_device_array(array):
        # A native device array lacks much that ops rely on.
        return array if isinstance(array, DeviceArray) else wrap_array(array.copy())
    return array


def _contains_tracer(items: Sequence[object]) -> bool:
    classes = set(map(type, items))  # one pass in C over a long list of numbers
    if any(issubclass(cls, Tracer) for cls in classes):
        return True
    is_nested = any(issubclass(cls, list | tuple) for cls in classes)
    return is_nested and any(_contains_tracer(x) for x in items if isinstance(x, list | tuple))


def get_values(data: object) -> Any:
    """Return an operand's values on their device, for a use that has no gradient."""
    operand = to_operand(data)
    return operand._copy_value() if isinstance(operand, Tracer) else operand


def get_host_values(data: object) -> Any:
    """Like `get_values`, but wait for a device's values and return them on the host."""
    operand = to_operand(data)
    return to_host(operand._copy_value()) if isinstance(operand, Tracer) else operand


def require_constant(name: str, data: object) -> Any:
    """Return the host value of the argument `name`, which has no VJP and so cannot be tracked."""
    if isinstance(data, Tracer):
        values = data._unwrap_untracked(f"the argument `{name}`, which has no gradient rule,")
        return to_host(values).copy()
    return to_host(data)


def check_tensors_on_device(op_name: str, operands: Iterable[object], device: Device) -> None:
    """Raise unless every tensor is on `device`. Arrays are constants, and move as needed."""
    for operand in operands:
        if isinstance(operand, Tensor) and get_device(operand._value) is not device:
            raise ValueError(
                f"{op_name}: one tensor is on {operand.device!r} and another operand is on "
                f"{device.name!r}. Move them to one device with t.to(device), or model.to(device)"
            )

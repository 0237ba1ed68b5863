"""Copy-on-write: a gradient is taken at the values that the forward pass saw.

An array that a node has saved is never written. Assignment gives a tensor a new array, unless
nothing else refers to the old one. `.data` makes the array private and then *exports* it. For as
long as the user holds an exported array, nodes save copies of it.
"""

from __future__ import annotations

from typing import Any
from weakref import ref

import numpy as np

from ..arrays.primitives import copy_array
from ..typing import Array
from ..utils.refcounts import is_shared
from .graph import VARIABLE, ArraySpec
from .tensor import Tensor


def is_user_writable(operand: Tensor | Array | float) -> bool:
    """Return whether the user could still write to an operand's array."""
    if isinstance(operand, Tensor):
        return operand._is_data_exported and sync_exported_data(operand)
    return not isinstance(operand, int | float)


def read_operand(operand: Tensor | Array | float) -> Any:
    """Return an operand's value, as a copy if the user could still write to it."""
    needs_copy = is_user_writable(operand)
    value: Any = operand._value if isinstance(operand, Tensor) else operand
    return value.copy("K") if needs_copy else value


def export_data(tensor: Tensor) -> Any:
    """Return the tensor's array for the user to write to, after making it private."""
    if not tensor._is_data_exported:
        if is_shared(tensor, "_value") or tensor._value.base is not None or not tensor._value.ndim:
            value = tensor._value
            is_result = type(value) is np.ndarray and tensor._origin != "user"
            tensor._value = value.copy("K") if is_result else copy_array(value, None)
        tensor._is_data_exported = True
    return tensor._value


def sync_exported_data(tensor: Tensor) -> bool:
    """Account for writes to an exported array, and return whether the user still holds it."""
    node = tensor._node
    if node is not None and type(node.value) is not ArraySpec and node.op is VARIABLE:
        # Only an ndarray can be compared without a synchronization or a trace step.
        if type(tensor._value) is not np.ndarray or node.value.tobytes() != tensor._value.tobytes():
            node = tensor._attach_leaf_node()
        if not tensor._value.ndim and not is_shared(tensor, "_value"):
            tensor._value, tensor._is_data_exported = node.value, False  # a scalar again
            return False
    is_exported = is_shared(tensor, "_value") or tensor._value.base is not None
    tensor._is_data_exported = is_exported
    return is_exported


def overwrite_value(tensor: Tensor, value: Array) -> None:
    """Give the tensor new values: in place if the user holds its array, which then shows them."""
    if tensor._is_data_exported and is_shared(tensor, "_value"):
        tensor._value[...] = value
        return
    tensor._value, tensor._is_data_exported = value if value.ndim else value[()], False
    if tensor._node is not None and tensor._node.op is VARIABLE:
        tensor._attach_leaf_node()


def can_write_in_place(tensor: Tensor) -> bool:
    """Return whether nothing but the tensor can see its array."""
    is_visible = tensor._is_data_exported or is_shared(tensor, "_value")
    return not is_visible and tensor._value.base is None


def reject_lost_write(target: object, operation: str) -> None:
    """Raise if the in-place `operation` would not reach the tensor that `target` came from."""
    if isinstance(target, Tensor) and (problem := describe_lost_write(target)):
        raise TypeError(f"{operation} {problem}")


def describe_lost_write(tensor: Tensor) -> str | None:
    """An element and a detached tensor are values, so a write would not reach their source."""
    origin = tensor._origin
    if origin == "element":
        return (
            "would write to one element that was read from a tensor, which is a value, as in "
            "NumPy. Assign to that tensor instead: t[index] = value"
        )
    if isinstance(origin, ref) and origin() is not None:
        return (
            "would write to the result of t.detach(), but would not change t. To change t, write "
            "to it under no_grad(). For an independent tensor, use t.detach().copy()"
        )
    return None

"""Conversion of a tensor to Python and NumPy values, printing and copying.

An explicit conversion, such as `item()`, always works. An implicit one, such as `np.asarray`,
raises while a gradient could be lost.
"""

from __future__ import annotations

import math
import sys
from copy import deepcopy
from typing import Any, Self

import numpy as np

from ..arrays.device import get_device, to_host
from ..arrays.primitives import copy_array
from ..arrays.transform_state import remember_error, transform_state
from ..core.graph import VARIABLE
from ..core.tensor import Tensor, wrap_array
from ..typing import Array, DTypeLike
from ..utils.introspection import is_percent_formatting
from .binding import extend_tensor
from .transform_checks import can_lose_gradient, make_gradient_loss_error, stands_for_array


@extend_tensor
class _Conversion(Tensor):
    __slots__ = ()

    def _wrap_constant(self, array: Array) -> Tensor:
        return wrap_array(array)

    @property
    def device(self) -> str:
        """Where the values are: "cpu", in a NumPy array, or "cuda", in a CuPy array."""
        return get_device(self._value).name

    def item(self) -> Any:
        """Return the only element as a Python number.

        Raises:
            ValueError: If the tensor does not have exactly one element.
        """
        if self._value.size != 1:
            raise ValueError(f"item() needs one element, but this tensor has shape {self.shape}")
        return to_host(self._value).item()

    def numpy(self) -> np.ndarray:
        """Return a copy of the values as a NumPy array, from either device."""
        value = self._value
        return value.copy() if type(value) is np.ndarray else copy_array(to_host(value), None)

    def tolist(self) -> Any:
        """Return nested lists of Python numbers, or under a transform of tracked scalar tensors."""
        if transform_state.call is not None and can_lose_gradient(self):
            return [row.tolist() for row in self] if self.shape else self
        return to_host(self._value).tolist()

    def _copy_value(self) -> Any:
        value = self._value
        return value.copy() if type(value) is np.ndarray else copy_array(value, None)

    def _unwrap_untracked(self, operation: str) -> Any:
        if can_lose_gradient(self):
            raise make_gradient_loss_error(operation)
        return self._value

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> np.ndarray:
        is_constant_array = self._node is None and type(self._value) is np.ndarray
        needs_copy = copy or (dtype is not None and dtype != self.dtype)
        if (
            is_constant_array
            and not needs_copy
            and stands_for_array(self)
            and self._origin in ("op", "array")
        ):
            return np.asarray(self.data)  # in the plain function, it would be the array itself
        if copy is False:
            message = "converting a tensor makes a copy: to share its memory, use t.data"
            raise remember_error(ValueError(message))
        return np.array(to_host(self._unwrap_untracked("converting to a NumPy array")), dtype)

    def __float__(self) -> float:
        if can_lose_gradient(self) and not is_percent_formatting(sys._getframe(1)):
            raise make_gradient_loss_error("converting to a float")
        return float(self.item())

    def __int__(self) -> int:
        return int(self.item())  # a step function, so there is no gradient to lose

    __trunc__ = __int__

    def __floor__(self) -> int:
        return math.floor(self.item())

    def __ceil__(self) -> int:
        return math.ceil(self.item())

    def __round__(self, digits: int | None = None) -> Any:
        return round(self.item(), digits)

    def __index__(self) -> int:
        return to_host(self._value).__index__()

    def __bool__(self) -> bool:
        return bool(to_host(self._value))

    def __repr__(self) -> str:
        class_name = type(self).__name__
        parts = [np.array2string(self.numpy(), separator=", ", prefix=f"{class_name}(")]
        if self.dtype not in (np.float64, np.int64, np.bool_):
            parts.append(f"dtype={self.dtype}")
        if self.device != "cpu":
            parts.append(f"device={self.device!r}")
        if self._name is not None:
            parts.append(f"name={self._name!r}")
        if self._node is not None:
            parts.append(f"op={self._node.op.name}" if self._node.parents else "requires_grad=True")
        return f"{class_name}({', '.join(parts)})"

    def __format__(self, spec: str) -> str:
        return format(self.item(), spec) if spec else repr(self)

    def __reduce__(self) -> tuple[Any, ...]:
        """A leaf is pickled with its gradient, and a result as its value alone."""
        is_leaf = self._node is not None and self._node.op is VARIABLE
        value = self._value if is_leaf else self._unwrap_untracked("pickling")
        state = {"requires_grad": is_leaf, "name": self._name, "grad": self._grad}
        return type(self), (value,), (getattr(self, "__dict__", None), state)

    def __deepcopy__(self, memo: dict[int, object]) -> Self:
        if self._node is not None and self._node.op is not VARIABLE and can_lose_gradient(self):
            return self.copy("K")  # a copy of a result or of an argument stays in the graph
        cls, arguments, (attributes, state) = self.__reduce__()
        copy = memo[id(self)] = cls(*arguments)
        for name, value in {**deepcopy(attributes or {}, memo), **state}.items():
            setattr(copy, name, value)
        return copy

    def __copy__(self) -> Self:
        return self.__deepcopy__({})

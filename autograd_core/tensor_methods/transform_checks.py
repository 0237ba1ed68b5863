"""Checks that a transform neither loses a gradient nor changes what its function computes."""

from __future__ import annotations

import sys
from collections.abc import Callable, Collection, Container, Iterable, Iterator, Sized
from functools import lru_cache
from types import MethodType
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np

from ..arrays.device import is_device_array
from ..arrays.methods import ArrayMethods
from ..arrays.transform_state import remember_error, transform_state
from ..core.context import context
from ..core.graph import Released, sort_nodes
from ..core.tensor import Tensor
from ..errors import GradientLossError
from ..labeled_operands import reject_labeled_variance
from ..utils.source_info import is_own_file
from ..views.functions import is_scalar
from .binding import extend_tensor

_CONTAINER_CLASSES = (Collection, Container, Iterable, Sized)
_is_own_code_file = lru_cache(maxsize=1024)(is_own_file)  # `isinstance` asks on every mismatch


def can_lose_gradient(tensor: Tensor) -> bool:
    node = tensor._node
    return node is not None and not isinstance(node.saved, Released) and context.grad_enabled


def make_gradient_loss_error(operation: str) -> GradientLossError:
    message = (
        f"{operation} would take a tracked tensor out of the graph, and its gradient would be "
        "lost. For the value alone, use t.item(), t.numpy() or t.detach(). To keep the gradient, "
        "use NumPy's functions (np.exp, not math.exp), and build arrays with ag.stack or ag.zeros"
    )
    return remember_error(GradientLossError(message))


def reject_gradient_cut(value: object, operation: str) -> None:
    """Raise if `value` depends on a running transform's argument, and `operation` is unrecorded."""
    call = transform_state.call
    if call is None or not isinstance(value, Tensor) or not can_lose_gradient(value):
        return
    if value._node is not None and not set(call.sources).isdisjoint(sort_nodes(value._node)):
        message = (
            f"this value depends on an argument that is being differentiated, and {operation} "
            "would lose its gradient. To run a module on other parameters, use "
            "nn.functional_call. To drop the gradient on purpose, use .detach()"
        )
        raise remember_error(GradientLossError(message))


def stands_for_array(tensor: Tensor) -> bool:
    """Return whether the function would see a NumPy value here if it were not transformed."""
    call = transform_state.call
    return call is not None and call.has_array_arguments and tensor._origin != "user"


def _get_plain_class(tensor: Tensor) -> type:
    call = transform_state.call
    if call is not None and id(tensor) in call.number_classes:
        return call.number_classes[id(tensor)][1]
    if is_device_array(tensor._value):
        return type(tensor._value)
    return tensor.dtype.type if is_scalar(tensor) else np.ndarray


def _reject_container_test() -> NoReturn:
    message = (
        "a number that is being differentiated is a 0-d tensor, which would pass this test for a "
        "container. Test np.ndim(x) or np.isscalar(x) instead"
    )
    raise remember_error(TypeError(message))


class _NoLengthError(TypeError, AttributeError):
    """As for a number, `len(x)` raises TypeError, and `hasattr(x, "__len__")` is False."""


@extend_tensor
class _TransformChecks(Tensor):
    __slots__ = ()

    def _get_reported_class(self) -> type:
        """`__class__`, which makes `isinstance` and `np.isscalar` ignore the transform."""
        if transform_state.call is None or not stands_for_array(self):
            return type(self)
        frame: Any = sys._getframe(1)
        abstract_class = None
        while frame.f_code.co_filename == "<frozen abc>":
            abstract_class, frame = frame.f_locals.get("cls"), frame.f_back
        if _is_own_code_file(frame.f_code.co_filename):
            return type(self)
        cls = _get_plain_class(self)
        if abstract_class in _CONTAINER_CLASSES and not issubclass(cls, abstract_class):
            _reject_container_test()  # `isinstance` would go on to test the real class
        return cls

    if not TYPE_CHECKING:

        @property
        def __len__(self) -> Callable[[], int]:
            if not self._value.ndim and stands_for_array(self) and is_scalar(self):
                raise _NoLengthError("a 0-d tensor has no length, and cannot be iterated over")
            return MethodType(ArrayMethods.__len__, self)

        @property
        def __iter__(self) -> Callable[[], Iterator[Tensor]]:
            is_number = not self._value.ndim and stands_for_array(self) and is_scalar(self)
            if is_number and "__iter__" in sys._getframe(1).f_code.co_consts:
                _reject_container_test()  # an AttributeError would make `iter` try indexing
            return MethodType(ArrayMethods.__iter__, self)

    def var(self, *args: Any, **kwargs: Any) -> Any:
        if context.interceptors and "ddof" not in kwargs:
            reject_labeled_variance(self, "var")
        return ArrayMethods.var(self, *args, **kwargs)

    def std(self, *args: Any, **kwargs: Any) -> Any:
        if context.interceptors and "ddof" not in kwargs:
            reject_labeled_variance(self, "std")
        return ArrayMethods.std(self, *args, **kwargs)

    def __hash__(self) -> int:
        if transform_state.call is not None and stands_for_array(self) and is_scalar(self):
            message = (
                "a value that is being differentiated cannot be a set element or a dict key: "
                "equal values would merge, and one would lose its gradient. Use .item()"
            )
            raise remember_error(TypeError(message))
        return object.__hash__(self)


def _make_missing_attribute(name: str) -> property:
    def raise_missing_attribute(self: Tensor) -> NoReturn:
        error = AttributeError(f"a tensor has no attribute {name!r}. Use it on t.numpy()")
        is_from_user = not is_own_file(sys._getframe(1).f_code.co_filename)
        if is_from_user and stands_for_array(self) and hasattr(_get_plain_class(self), name):
            remember_error(error)
        raise error

    return property(raise_missing_attribute)


_MISSING_NAMES = """
    argpartition as_integer_ratio base byteswap ctypes dump dumps flags getfield hex is_integer
    partition put resize setfield setflags strides tobytes tofile
"""
extend_tensor(
    type(
        "_MissingAttributes",
        (),
        {"__slots__": ()}
        | {name: _make_missing_attribute(name) for name in _MISSING_NAMES.split()},
    )
)

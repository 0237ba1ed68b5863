"""Copies of values that cannot be written to, and that say why."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from ..arrays.device import is_device_array
from ..arrays.primitives import copy_array
from ..typing import Array

_MUTATING_METHODS = """
    __setitem__ __iadd__ __isub__ __imul__ __itruediv__ __ifloordiv__ __imod__ __ipow__ __imatmul__
    __iand__ __ior__ __ixor__ __ilshift__ __irshift__ fill partition put sort
""".split()


def make_read_only_copy(value: Array, message: str) -> Any:
    """Return a copy of `value` on its device. Writing to it raises TypeError(message)."""
    copy = copy_array(value, None)
    if type(copy) is np.ndarray:
        owner = _HostMemory(copy.shape, copy.dtype)
        owner[...], owner.message, owner.flags.writeable = copy, message, False
        return owner.view(_ReadOnlyArray)
    if not is_device_array(copy):  # a traced array, whose writes NumPy rejects on its example
        return np.broadcast_to(copy, copy.shape)
    native_class: Any = type(copy)
    owner_class, view_class = _make_device_classes(native_class, message)
    view = copy[...]
    copy.__class__, view.__class__ = owner_class, view_class
    return view


def _reject_write(array: object) -> None:
    """Raise if `array` is a view of read-only memory. Copies and results are writable."""
    while array is not None:
        if (message := getattr(array, "message", None)) is not None:
            raise TypeError(message)
        array = getattr(array, "base", None)


def _guard_method(method: Callable[..., Any]) -> Callable[..., Any]:
    def call_unless_read_only(self: object, *args: object, **kwargs: object) -> Any:
        _reject_write(self)
        return method(self, *args, **kwargs)

    return call_unless_read_only


def _make_guarded_class(base: type) -> type:
    names = [name for name in _MUTATING_METHODS if hasattr(base, name)]
    methods = {name: _guard_method(getattr(base, name)) for name in names}
    return type(base.__name__, (base,), {"__slots__": (), "__module__": base.__module__} | methods)


@cache
def _make_device_classes(native_class: Any, message: str) -> tuple[type, type]:
    """Return the classes of the memory's owner and of its views. A device has no read-only flag."""
    fields = {"__slots__": (), "__module__": native_class.__module__}
    view_class: Any = _make_guarded_class(native_class)

    def get_item(self: Any, key: object) -> Any:
        item = native_class.__getitem__(self, key)
        item.__class__ = view_class
        return item

    view_class.__getitem__ = get_item
    return type(native_class.__name__, (native_class,), fields | {"message": message}), view_class


class _HostMemory(np.ndarray):
    message: str


class _ReadOnlyArray(_make_guarded_class(np.ndarray)):  # type: ignore[misc]
    """Computing with it, copying it or pickling it gives a plain array."""

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *args: Any, **kwargs: Any) -> Any:
        for target in args[:1] if method == "at" else kwargs.get("out", ()):
            _reject_write(target)
        if "out" in kwargs:
            kwargs["out"] = tuple(map(_to_plain_array, kwargs["out"]))
        kwargs = {key: _to_plain_array(value) for key, value in kwargs.items()}
        return getattr(ufunc, method)(*map(_to_plain_array, args), **kwargs)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        if function in (np.copyto, np.putmask, np.place) and args:
            _reject_write(args[0])
        return super().__array_function__(function, types, args, kwargs)

    def copy(self, order: Any = "C") -> np.ndarray:
        return np.array(self, order=order)

    def __reduce_ex__(self, protocol: Any) -> Any:
        return self.copy().__reduce_ex__(protocol)

    def __repr__(self) -> str:
        return repr(np.asarray(self))


def _to_plain_array(value: object) -> object:
    return np.asarray(value) if isinstance(value, _ReadOnlyArray) else value

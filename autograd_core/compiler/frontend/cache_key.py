"""The arguments of a call, split into the inputs of an executable and the key that selects it."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Hashable, Mapping
from functools import lru_cache
from types import MethodType
from typing import Any

import numpy as np

from ...arrays.device import is_device_array, make_device_compile_error
from ...core.context import context
from ...core.tensor import Tensor
from .guards.guards import SCALAR_TYPES

Signature = tuple[Any, ...]  # the type of an argument, and then what else a trace depends on
CacheKey = tuple[tuple[Signature, ...], bool, bool]  # also: has no keywords, gradient mode

# A subclass of ndarray that overrides only these computes what an ndarray computes.
_NEUTRAL_MEMBERS = {
    "__array_finalize__", "__dict__", "__doc__", "__init__", "__module__", "__new__", "__repr__",
    "__str__",
}  # fmt: skip


def is_array_argument(leaf: Any) -> bool:
    """Return whether an argument becomes a traced array. Integers do not: they may be sizes."""
    cls = type(leaf)
    if cls is np.ndarray or (issubclass(cls, np.ndarray) and _is_plain_data(leaf)):
        return leaf.dtype.kind in "fiub"
    return isinstance(leaf, np.floating)


def _is_plain_data(array: np.ndarray) -> bool:
    """Return whether an instance of an ndarray subclass has no state or behavior of its own."""
    cls: type = type(array)
    return cls is np.memmap or (_has_ndarray_behavior(cls) and not getattr(array, "__dict__", ()))


@lru_cache(64)
def _has_ndarray_behavior(cls: type) -> bool:
    implicit_members = vars(type("Empty", (), {})).keys() | {
        "__firstlineno__",
        "__static_attributes__",
    }
    bases = [base for base in cls.__mro__ if base not in np.ndarray.__mro__]
    return all(vars(base).keys() <= _NEUTRAL_MEMBERS | implicit_members for base in bases)


class Arguments:
    """The arguments of one call.

    Attributes:
        key: Equal for two calls if one trace could serve both.
        arrays: The leaves that become traced arrays.
        tensors: Each distinct tensor. Their shapes are checked with those of the other tensors.
        objects: The leaves that `key` identifies by identity.
    """

    __slots__ = ("arrays", "key", "objects", "tensors")

    def __init__(self, args: tuple[object, ...], kwargs: Mapping[str, object]) -> None:
        self.arrays: list[Any] = []
        self.tensors: list[Tensor] = []
        self.objects: list[Any] = []
        signatures = tuple(map(self._add_argument, (*args, kwargs) if kwargs else args))
        self.key: CacheKey = signatures, not kwargs, context.grad_enabled

    def _add_argument(self, argument: Any) -> Signature:
        """Append the leaves of `argument` to the lists, and return its signature."""
        cls = type(argument)
        if is_array_argument(argument):
            if cls is not np.ndarray and issubclass(cls, np.ndarray):
                cls, argument = np.ndarray, np.asarray(argument)
            self.arrays.append(argument)
            return cls, argument.shape, argument.dtype
        if isinstance(argument, Tensor):
            if cls is not Tensor:
                _ = argument.node  # a stale view has another class until it is read
                cls = type(argument)
            for index, tensor in enumerate(self.tensors):
                if tensor is argument:
                    return cls, index
            self.tensors.append(argument)
            return cls, len(self.tensors) - 1
        if cls in (list, tuple) or (isinstance(argument, tuple) and hasattr(cls, "_fields")):
            return cls, *map(self._add_argument, argument)
        if cls in (dict, OrderedDict):
            return cls, tuple(argument), *map(self._add_argument, argument.values())
        if isinstance(argument, (*SCALAR_TYPES, slice, np.dtype)):
            return cls, repr(argument)
        if is_device_array(argument):
            raise make_device_compile_error("an argument", argument)
        self.objects.append(argument)
        # Each attribute access creates a new method object.
        identity: Hashable = argument if cls is MethodType else id(argument)
        return cls, identity


def describe_changed_argument(old_key: CacheKey, new_key: CacheKey) -> str | None:
    """Return a description of the first argument whose signature differs, if there is one."""
    (old_signatures, *_), (new_signatures, *_) = old_key, new_key
    for index, (old, new) in enumerate(zip(old_signatures, new_signatures, strict=False)):
        if old != new:
            old_text, new_text = _format_signature(old), _format_signature(new)
            return f"argument {index} changed from {old_text} to {new_text}"
    return None


def _format_signature(signature: Signature) -> str:
    cls, *details = signature
    return f"{cls.__name__} {' '.join(map(str, details))}"[:80]

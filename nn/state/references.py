"""The objects that an attribute's value refers to, through which it may hold parameters."""

from __future__ import annotations

from collections import UserDict, UserList, deque
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from types import (
    FunctionType,
    MappingProxyType,
    MemberDescriptorType,
    MethodType,
    ModuleType,
    SimpleNamespace,
)

import numpy as np

from autograd_core import Tensor

from ..hooks import HookSequence

# A name, and the object that it refers to. A wrapper's name for its callable is empty.
References = list[tuple[object, object]]

SCALAR_TYPES = frozenset({bool, int, float, str, bytes, type(None)})
MAX_SEARCH_DEPTH = 8  # an attribute such as a logger leads to much of the process


def list_named_references(value: object) -> References | None:
    """Return what a container, a record or a wrapper holds, or None for any other object."""
    if isinstance(value, (HookSequence, type)):
        return None
    if isinstance(value, (list, tuple, deque, UserList)):
        return list(enumerate(value))
    if isinstance(value, (dict, UserDict, MappingProxyType)):
        return list(value.items())
    if isinstance(value, partial):
        if "__wrapped__" in vars(value):
            return [("", vars(value)["__wrapped__"])]
        return [("", value.func), ("args", value.args), ("keywords", value.keywords)]
    if isinstance(value, MethodType):
        return [("", value.__self__)]
    if isinstance(value, SimpleNamespace) or hasattr(type(value), "__dataclass_fields__"):
        return list(get_attributes(value).items())
    if callable(value) and "__wrapped__" in getattr(value, "__dict__", ()):
        return [("", vars(value)["__wrapped__"])]
    return None


def list_references(value: object) -> References:
    """Return what any object holds. Classes, hooks, optimizers and globals are not searched."""
    if isinstance(value, np.ndarray):
        return list(enumerate(value.flat)) if value.dtype == object else []
    if isinstance(value, Tensor | type | ModuleType | HookSequence) or _is_optimizer(value):
        return []
    if isinstance(value, FunctionType):
        return _list_captured_values(value)
    if isinstance(value, set | frozenset):
        return [("", element) for element in value]
    references = list_named_references(value)
    return list(get_attributes(value).items()) if references is None else references


def iterate_reachable(root: object) -> Iterator[object]:
    """Yield `root` and each object within `MAX_SEARCH_DEPTH` references of it, once."""
    visited, level = {id(root): root}, [root]
    for _ in range(MAX_SEARCH_DEPTH):
        yield from level
        targets = [target for value in level for _, target in list_references(value)]
        new = {id(x): x for x in targets if type(x) not in SCALAR_TYPES and id(x) not in visited}
        visited |= new
        level = list(new.values())


def get_attributes(value: object) -> dict[str, object]:
    """Return the instance attributes of `value`, including those in `__slots__`."""
    attributes = dict(vars(value)) if type(value).__dictoffset__ else {}
    for cls in type(value).__mro__:
        if "__slots__" in vars(cls):
            for name, slot in vars(cls).items():
                if isinstance(slot, MemberDescriptorType):
                    with suppress(AttributeError):  # the slot is empty
                        attributes[name] = slot.__get__(value)
    return attributes


def join_path(prefix: str, name: object) -> str:
    """Append `name` to a dotted path. Either may be empty."""
    return f"{prefix}.{name}" if prefix and name != "" else f"{prefix}{name}"


def _is_optimizer(value: object) -> bool:
    return hasattr(type(value), "step") and hasattr(type(value), "zero_grad")


def _list_captured_values(function: FunctionType) -> References:
    references: References = [*enumerate(function.__defaults__ or ())]
    references += (function.__kwdefaults__ or {}).items()
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # the variable is not yet assigned
            references.append((name, cell.cell_contents))
    return references

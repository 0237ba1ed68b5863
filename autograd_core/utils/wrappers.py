"""Callable wrappers that can be pickled."""

from __future__ import annotations

import sys
from collections.abc import Callable
from functools import partial, reduce, update_wrapper
from types import MethodType
from typing import Any


class TransformedFunction(partial[Any]):
    """`implementation(function, *settings, ...)`, with the name and signature of `function`.

    Unlike a closure, it can be pickled whenever `function` can.
    """

    def __get__(self, instance: object, owner: type | None = None) -> Callable[..., Any]:
        return self if instance is None else MethodType(self, instance)

    def __reduce__(self) -> Any:
        # Used as a decorator, it has taken the name under which `function` would be looked up.
        return find_global_name(self) or (wrap_function, (self.func, *self.args))

    def __repr__(self) -> str:
        return f"<transformed {self.args[0]!r}>"


def wrap_function(
    implementation: Callable[..., Any], function: Callable[..., Any], *settings: object
) -> Callable[..., Any]:
    wrapper = TransformedFunction(implementation, function, *settings)
    return update_wrapper(wrapper, function, updated=())


def find_global_name(obj: object) -> str | None:
    """Return the qualified name of `obj` if its module holds it under that name."""
    name = getattr(obj, "__qualname__", "")
    module = sys.modules.get(getattr(obj, "__module__", ""))
    resolved = reduce(lambda owner, part: getattr(owner, part, None), name.split("."), module)
    return name if resolved is obj else None

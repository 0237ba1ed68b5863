"""Errors that map a PyTorch name to its equivalent in this library."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import NoReturn

_KEYWORD_HINTS = {
    "dim": "use axis=",
    "start_dim": "use start_axis=",
    "end_dim": "use end_axis=",
    "device": "construct the layer, and then call .to(device)",
    "inplace": "omit it, and use the return value",
}


def reject_pytorch_keywords(cls: type, kwargs: Mapping[str, object]) -> None:
    """Raise TypeError if `kwargs`, passed to the constructor of `cls`, has a PyTorch keyword."""
    for name in kwargs:
        if name in _KEYWORD_HINTS:
            raise TypeError(f"{cls.__name__} takes no {name}=: {_KEYWORD_HINTS[name]}")


def make_module_getattr(package: str, **hints: str) -> Callable[[str], NoReturn]:
    """Return a module-level `__getattr__` for `package` that adds `hints[name]` to its error."""

    def raise_attribute_error(name: str) -> NoReturn:
        suffix = f": {hints[name]}" if name in hints else ""
        raise AttributeError(f"{package} has no {name!r}{suffix}")

    return raise_attribute_error


class UnsupportedAttribute:
    """A descriptor for a PyTorch method that a class lacks. Reading it raises with `hint`.

    A `__getattr__` on the class would slow down every other attribute lookup.
    """

    def __init__(self, hint: str) -> None:
        self.hint = hint

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name

    def __get__(self, instance: object, owner: type) -> NoReturn:
        raise AttributeError(f"{owner.__name__} has no .{self.name}(): {self.hint}")

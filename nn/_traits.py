"""Traits: what a trainer may assume about a function, a module or a penalty.

`is_pure`: a call has no side effect that `ag.compile` cannot replay, such as printing.
`is_separable`: a loss or a metric is a mean or a sum of one term per example, so it may be
computed on parts of the data.

Traits are attributes of functions and classes, because checkpoints fingerprint the public
attributes of instances.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeVar

Function = TypeVar("Function", bound=Callable[..., object])


def declare_separable(function: Function) -> Function:
    """Set `function.is_separable` to True."""
    vars(function)["is_separable"] = True
    return function


class _ClassTrait:
    """A descriptor that is True for one class and its instances.

    It is False for subclasses and for modules with forward hooks, since both add arbitrary code.
    """

    def __init__(self, declaring_class: type) -> None:
        self.declaring_class = declaring_class

    def __get__(self, instance: object, owner: type) -> bool:
        return owner is self.declaring_class and not getattr(instance, "_forward_hooks", ())


def bind_class_trait(cls: type, name: str, *, default: bool) -> None:
    """Make the trait `name` non-inheritable if the body of `cls`, or else `default`, sets it."""
    if vars(cls).get(name, default) is True:
        setattr(cls, name, _ClassTrait(cls))

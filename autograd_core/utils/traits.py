"""Traits: attributes that say what a trainer may assume about a function."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeVar

Function = TypeVar("Function", bound=Callable[..., object])


def declare_pure(function: Function) -> Function:
    """Set `function.is_pure`: a call has no side effect that `ag.compile` cannot replay.

    The function is not wrapped, because checkpoints fingerprint its name and its bytecode.
    """
    vars(function)["is_pure"] = True
    return function

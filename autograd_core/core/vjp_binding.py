"""Binding a VJP's parameter names to positions in a node's saved values.

A node saves the list `[*arguments, out]`. Names are resolved once, when the op is declared.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cache
from inspect import CO_VARARGS, CO_VARKEYWORDS, isbuiltin, signature
from types import FunctionType
from typing import Any

import numpy as np

Vjp = Callable[..., Any]  # (g, *named values) -> the gradient of one operand
BoundVjp = Callable[[Any, Sequence[Any]], Any]  # (g, saved values) -> the same


def list_saved_names(forward: Callable[..., Any], operand_count: int) -> list[str]:
    """Return the name of each saved value. The operands of a ufunc are x, y and z."""
    if isinstance(forward, np.ufunc) or isbuiltin(forward):
        return [*"xyz"[:operand_count], "out"]
    return [*_list_parameters(forward), "out"]


def find_saved_value_mask(vjp: Vjp, saved_names: list[str]) -> int:
    """Return a bit for each saved value that `vjp` reads. Asking for a shape sets no bit."""
    names = _list_parameters(vjp)[1:]
    return sum(1 << saved_names.index(name) for name in names if name in saved_names)


def bind_vjp(vjp: Vjp, saved_names: list[str]) -> BoundVjp:
    """Wrap `lambda g, y: ...` as `lambda g, saved: vjp(g, saved[1])`.

    The wrapper runs once for each edge of a graph, so it is generated rather than interpreted.
    """
    lookups = [_format_lookup(name, saved_names) for name in _list_parameters(vjp)[1:]]
    return _make_binder(", ".join(["g", *lookups]))(vjp)


@cache
def _make_binder(arguments: str) -> Callable[[Vjp], BoundVjp]:
    return eval(f"lambda vjp: lambda g, saved: vjp({arguments})")


def _format_lookup(name: str, saved_names: list[str]) -> str:
    if name in saved_names:
        return f"saved[{saved_names.index(name)}]"
    if (operand_name := name.removesuffix("_shape")) in saved_names:
        return f"getattr(saved[{saved_names.index(operand_name)}], 'shape', ())"
    raise TypeError(
        f"a VJP has the parameter {name!r}, but after g it can name only: {', '.join(saved_names)}"
    )


def _list_parameters(function: Callable[..., Any]) -> list[str]:
    # `signature` would slow the import, where hundreds of plain functions are declared.
    if type(function) is FunctionType and not vars(function):
        code = function.__code__
        if not code.co_flags & (CO_VARARGS | CO_VARKEYWORDS):
            return list(code.co_varnames[: code.co_argcount + code.co_kwonlyargcount])
    return list(signature(function).parameters)

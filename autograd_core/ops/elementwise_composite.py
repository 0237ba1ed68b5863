"""Elementwise functions that are short compositions of the ops in elementwise.py."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..typing import Array, ArrayLike, DTypeLike
from .elementwise import clip_op, identity, round_op, where_op
from .indexing import assign_elements
from .operands import get_host_values, to_operand
from .registry import UnsupportedArgumentsError, implements, reject_arguments


@implements(np.where)
def where(condition: Array, x: ArrayLike | None = None, y: ArrayLike | None = None, /) -> Any:
    return np.nonzero(condition) if x is None and y is None else where_op(condition, x, y)


@implements(np.clip)
def clip(
    a: ArrayLike,
    a_min: Array | float | None = None,
    a_max: Array | float | None = None,
    *,
    min: Array | float | None = None,
    max: Array | float | None = None,
) -> Array:
    low: Any = a_min if min is None else min
    high: Any = a_max if max is None else max
    if type(low) in (int, float) and type(high) in (int, float) and low < high:
        return clip_op(a, low, high)
    result = identity(to_operand(a)) if low is None else np.maximum(a, low)
    return result if high is None else np.minimum(result, high)


@implements(np.copy)
def copy(a: Array, order: str = "K", subok: bool = False) -> Array:
    return identity(a)


@implements(np.astype)
def astype(x: Array, dtype: DTypeLike, /, *, copy: bool = True) -> Array:
    return x.astype(dtype, copy=copy)


@implements(np.select)
def select(
    condlist: Sequence[ArrayLike], choicelist: Sequence[ArrayLike], default: ArrayLike = 0
) -> ArrayLike:
    if len(condlist) != len(choicelist) or not len(condlist):
        raise ValueError(
            "select: condlist and choicelist must have the same nonzero length, "
            f"not {len(condlist)} and {len(choicelist)}"
        )
    result = default
    for condition, choice in reversed(list(zip(condlist, choicelist, strict=True))):
        result = np.where(condition, choice, result)  # the first true condition takes precedence
    return result


@implements(np.piecewise)
def piecewise(
    x: ArrayLike,
    condlist: ArrayLike,
    funclist: Sequence[Callable[..., ArrayLike] | float],
    *args: object,
    **kwargs: object,
) -> Array:
    array = to_operand(x)
    conditions = get_host_values(condlist).astype(bool).reshape(-1, *array.shape)
    if len(funclist) not in (len(conditions), len(conditions) + 1):
        raise ValueError(
            f"piecewise: for {len(conditions)} conditions, funclist must have length "
            f"{len(conditions)} or {len(conditions) + 1}, not {len(funclist)}"
        )
    result: Array = np.zeros_like(array)
    for mask, branch in zip([*conditions, ~conditions.any(0)], funclist, strict=False):
        values = branch(array[mask], *args, **kwargs) if callable(branch) else branch
        result = assign_elements(result, mask, values)
    return result


@implements(np.nan_to_num)
def nan_to_num(
    x: Array,
    copy: bool = True,
    nan: float = 0.0,
    posinf: float | None = None,
    neginf: float | None = None,
) -> Array:
    if not copy:
        raise UnsupportedArgumentsError("copy=False")
    if x.dtype.kind != "f":
        return identity(x)
    max_finite = float(np.finfo(x.dtype).max)
    x = np.where(x == np.inf, max_finite if posinf is None else posinf, x)
    x = np.where(x == -np.inf, -max_finite if neginf is None else neginf, x)
    return np.where(np.isnan(x), nan, x)


@implements(np.round, np.around)
def round(a: Array, decimals: int = 0, out: None = None) -> Array:
    reject_arguments(out=out)
    return round_op(a, decimals)


@implements(np.fix)
def fix(x: Array) -> Array:
    return np.trunc(x)


@implements(np.divmod)
def divmod(x: ArrayLike, y: ArrayLike, /) -> tuple[Array, Array]:
    return np.floor_divide(x, y), np.remainder(x, y)


@implements(np.modf)
def modf(x: Array, /) -> tuple[Array, Array]:
    integral_part = np.trunc(x)
    return np.where(np.isinf(x), 0, x - np.where(np.isinf(x), 0, integral_part)), integral_part


@implements(np.frexp)
def frexp(x: Array, /) -> tuple[Array, Array]:
    _, exponent = np.frexp(get_host_values(x))
    return np.ldexp(x, -exponent), exponent


@implements(np.real, np.real_if_close)
def real(val: Array, tol: float = 100) -> Array:
    return identity(val)


@implements(np.imag)
def imag(val: Array) -> Array:
    return np.zeros_like(val)

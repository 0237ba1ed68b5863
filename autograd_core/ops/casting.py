"""Conversion of operands to the floating-point dtype that an op computes in."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..arrays.device import ARRAY_TYPES
from ..core.tracer import Tracer
from ..typing import Array, DTypeLike

_TYPES_WITH_DTYPE = (*ARRAY_TYPES, Tracer)


def as_float(a: Array, dtype: DTypeLike | None = None) -> Array:
    """Cast `a` to `dtype`. By default floats stay and other dtypes become float64, as in NumPy."""
    if dtype is None and a.dtype.kind == "f":
        return a
    return a.astype(dtype or np.float64, copy=False)


def cast_like(x: Array, g: Array) -> Any:
    """Cast an operand to the gradient's dtype: NumPy would take the log of a uint8 in float16."""
    is_array: bool = isinstance(x, _TYPES_WITH_DTYPE)
    return x.astype(g.dtype, copy=False) if is_array else x

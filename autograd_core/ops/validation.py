"""Checks of values that also run under `compile`, where Python cannot branch on them."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..arrays.primitives import check_condition, check_labels
from ..typing import ArrayLike
from ..utils.traits import declare_pure
from .operands import get_values


@declare_pure
def require(holds: ArrayLike, message: str) -> None:
    """Check a condition on values. A compiled function repeats the check on every call.

    >>> require(np.array([1, -1]) > 0, "x must be positive")
    Traceback (most recent call last):
    ValueError: x must be positive

    Args:
        holds: A boolean, or an array of booleans.
        message: The message of the error.

    Raises:
        ValueError: If any element of `holds` is false.
    """
    check_condition(get_values(holds), message)


@declare_pure
def checked_indices(
    data: ArrayLike, count: int, name: str, words: tuple[str, str] = ("label", "classes")
) -> Any:
    """Convert values to an index array, after a check that each is in `range(count)`.

    Args:
        data: Integer values of any dtype.
        count: The exclusive upper bound.
        name: The prefix of the error message, usually the caller's name.
        words: The error message's nouns for one value, and for what `count` counts.

    Returns:
        An array of dtype `np.intp`, on the device of `data`.

    Raises:
        ValueError: If a value is not an integer, or is out of range.
    """
    indices = get_values(data)
    check_labels(indices, count, name, *words)
    return indices.astype(np.intp, copy=False)

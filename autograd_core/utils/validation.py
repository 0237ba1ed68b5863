"""Validation of scalar arguments."""

from __future__ import annotations

import numpy as np


def check_integer(name: str, value: object, *, minimum: int) -> int:
    """Return the argument `name` as an `int`, or raise unless it is an integer >= `minimum`."""
    if isinstance(value, bool) or not isinstance(value, int | np.integer) or value < minimum:
        raise ValueError(f"{name} must be an integer of at least {minimum}, not {value!r}")
    return int(value)

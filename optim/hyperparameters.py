"""Hyperparameters: the public numeric attributes of an optimizer, a layer, a loss or a penalty."""

from __future__ import annotations

import numpy as np

NUMBER_TYPES = (int, float, np.integer, np.floating, np.bool_)

# These describe an object's code rather than configure it. A function holds them in its __dict__.
_TRAIT_NAMES = frozenset({"is_pure", "is_separable", "has_batch_statistics"})


def get_public_attributes(obj: object) -> dict[str, object]:
    attributes = getattr(obj, "__dict__", {})
    return {name: value for name, value in attributes.items() if _is_public(name)}


def get_hyperparameters(obj: object) -> dict[str, object]:
    """Return the public instance attributes that are numbers or sequences of numbers."""
    return {name: value for name, value in get_public_attributes(obj).items() if is_numeric(value)}


def has_hyperparameter(obj: object, name: str) -> bool:
    attributes = vars(obj)
    return name in attributes and _is_public(name) and is_numeric(attributes[name])


def _is_public(name: str) -> bool:
    return not name.startswith("_") and name not in _TRAIT_NAMES


def is_numeric(value: object) -> bool:
    """Return whether `value` is a number, or a non-empty tuple or list of numbers."""
    if isinstance(value, tuple | list):
        return bool(value) and all(isinstance(item, NUMBER_TYPES) for item in value)
    return isinstance(value, NUMBER_TYPES)


def check_non_negative(name: str, value: float) -> float:
    """Return the argument `name` as a `float`, or raise unless it is a finite scalar >= 0."""
    if isinstance(value, str | None) or np.ndim(value) or not 0 <= value < np.inf:
        raise ValueError(f"{name} must be a finite number of at least 0, not {value!r}")
    return float(value)


def check_unit_interval(name: str, value: float) -> float:
    """Return the argument `name` as a `float`, or raise unless 0 <= `value` < 1."""
    if check_non_negative(name, value) >= 1:
        raise ValueError(f"{name} must be at least 0 and less than 1, not {value}")
    return float(value)

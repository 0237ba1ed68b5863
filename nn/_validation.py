"""Validation of the arguments and input shapes that several layers share."""

from __future__ import annotations

from collections.abc import Sequence
from numbers import Integral
from typing import Any, TypeAlias

import numpy as np

from autograd_core.typing import Array, Shape

SizeLike: TypeAlias = int | Sequence[int]  # one size for all spatial axes, or one per axis
PaddingLike: TypeAlias = int | str | Sequence[SizeLike]

_SPATIAL_AXIS_NAMES = {1: "length", 2: "height, width", 3: "depth, height, width"}


def check_positive_integers(layer: object, **arguments: object) -> None:
    """Raise ValueError unless each of the constructor `arguments` is a positive integer."""
    for name, value in arguments.items():
        if not isinstance(value, Integral) or value < 1:
            raise ValueError(
                f"{type(layer).__name__}: {name} must be an integer of at least 1, not {value!r}"
            )


def check_drop_probability(p: float) -> float:
    """Return `p`, or raise ValueError unless it is between 0 and 1."""
    if not 0 <= p <= 1:
        raise ValueError(f"the drop probability must be between 0 and 1, not {p}")
    return p


def expand_per_axis(argument_name: str, value: object, axis_count: int) -> tuple[Any, ...]:
    """Return one value per axis, from a scalar or from a sequence of length `axis_count`."""
    values = tuple(value) if np.iterable(value) else (value,) * axis_count
    if len(values) != axis_count:
        raise ValueError(
            f"{argument_name} must be a scalar or have length {axis_count}, not {value!r}"
        )
    return values


def check_feature_count(function_name: str, x: Array, weight: Array) -> None:
    """Raise ValueError unless the last axis of `x` matches the input axis of `weight`."""
    if x.shape[-1:] != weight.shape[1:]:
        raise ValueError(
            f"{function_name}: the input has shape {x.shape}, but its last axis must have length "
            f"{weight.shape[1]}, for a weight of shape {weight.shape}"
        ) from None


def make_spatial_shape_error(function_name: str, shape: Shape, spatial_ndim: int) -> ValueError:
    """Return the error for a convolution or pooling input with the wrong number of axes."""
    return ValueError(
        f"{function_name}: the input must have shape "
        f"(batch, channels, {_SPATIAL_AXIS_NAMES[spatial_ndim]}), but it has shape {shape}"
    )

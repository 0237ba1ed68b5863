"""Layers that change the shape, and no value."""

from __future__ import annotations

from collections.abc import Sequence
from math import prod
from typing import Any

from numpy.lib.array_utils import normalize_axis_index

from autograd_core import Tensor

from .._conversion import as_tensor
from ..module import Module


class Identity(Module, builtin=True):
    """y = x. It holds the place of a layer that is left out."""

    def forward(self, x: Any) -> Any:
        return x


class Flatten(Module, builtin=True):
    """Join the axes from `start_axis` to `end_axis`: (examples, a, b) becomes (examples, a · b)."""

    def __init__(self, start_axis: int = 1, end_axis: int = -1) -> None:
        self.start_axis, self.end_axis = start_axis, end_axis

    def forward(self, x: Any) -> Tensor:
        x = as_tensor(x)
        start, end = (axis + x.ndim * (axis < 0) for axis in (self.start_axis, self.end_axis))
        if not 0 <= start <= end < x.ndim:
            raise ValueError(
                f"shape {x.shape} has no axes from {self.start_axis} to {self.end_axis}"
            )
        return x.reshape(*x.shape[:start], prod(x.shape[start : end + 1]), *x.shape[end + 1 :])


class Unflatten(Module, builtin=True):
    """Split an axis: `Unflatten(1, (a, b))` takes (examples, a · b) to (examples, a, b)."""

    def __init__(self, axis: int, unflattened_size: Sequence[int]) -> None:
        self.axis, self.unflattened_size = axis, tuple(unflattened_size)

    def forward(self, x: Any) -> Tensor:
        x = as_tensor(x)
        axis = normalize_axis_index(self.axis, x.ndim, "Unflatten")
        return x.reshape(*x.shape[:axis], *self.unflattened_size, *x.shape[axis + 1 :])

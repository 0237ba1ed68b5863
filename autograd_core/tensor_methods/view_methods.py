"""Indexing, and the other methods for which it matters whether the result is a view."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..arrays.device import ARRAY_TYPES
from ..arrays.indices import has_only_scalar_arrays
from ..arrays.methods import ArrayMethods
from ..core.tensor import Tensor
from ..fast_paths.forward import apply_fast
from ..ops.gather import gather, normalize_index
from ..ops.registry import IMPLEMENTATIONS
from ..ops.shape import transpose_op
from ..typing import Index, IndexLike
from ..views.functions import is_scalar, link_reshaped, transpose_view
from ..views.layout import get_axis_order, to_axis_order
from ..views.runtime_slice import RuntimeSlice
from ..views.tracking import find_root, get_item, link_view
from .binding import extend_tensor

_BOUND_TYPES = (int, type(None))


@extend_tensor
class _ViewMethods(Tensor):
    __slots__ = ()

    def __getitem__(self, key: IndexLike) -> Tensor:
        if (
            type(key) is slice
            and type(key.start) in _BOUND_TYPES
            and type(key.stop) in _BOUND_TYPES
            and key.step is None
        ):  # the usual slice needs no normalization
            result = apply_fast(gather, (self, (key,)))
            link_view(result, self, get_item, (key,))
            return result
        index = (key,) if type(key) is int else normalize_index(key, self)
        result = apply_fast(gather, (self, index))
        for item in index:
            if type(item) is not int and type(item) is not slice and isinstance(item, ARRAY_TYPES):
                return _finish_array_indexing(result, self, key, index)
        if not (result._value.ndim or ... in index):
            result._origin = "element"
        elif self._value.ndim or not is_scalar(self):
            link_view(result, self, get_item, index)
        return result

    def reshape(self, *shape: int | Sequence[int], order: str = "C") -> Any:
        if order != "C":
            return ArrayMethods.reshape(self, *shape, order=order)
        result = IMPLEMENTATIONS[np.reshape](self, shape[0] if len(shape) == 1 else shape)
        link_reshaped(result, self)
        return result

    def transpose(self, *axes: int | Sequence[int] | None) -> Any:
        if axes:
            return ArrayMethods.transpose(self, *axes)
        result = IMPLEMENTATIONS[np.transpose](self)
        if self._value.ndim or not is_scalar(self):
            link_view(result, self, transpose_view, None)
        return result

    @property
    def mT(self) -> Any:
        if (ndim := self._value.ndim) < 2:
            return self.swapaxes(-1, -2)  # raises AxisError
        axes = [*range(ndim - 2), ndim - 1, ndim - 2]
        result = apply_fast(transpose_op, (self, axes))
        link_view(result, self, transpose_view, tuple(axes))
        return result

    def copy(self, order: str = "C") -> Any:
        result = IMPLEMENTATIONS[np.copy](self)
        apply_memory_order(result, self, order)
        return result


def _finish_array_indexing(result: Tensor, base: Tensor, key: IndexLike, index: Index) -> Tensor:
    """Advanced indexing copies, but a 0-d tensor such as `argmax` returns acts as an integer."""
    if not has_only_scalar_arrays(key, index):
        return result
    if not result._value.ndim:
        result._origin = "element"
    elif all(type(item) is np.ndarray for item in index if isinstance(item, ARRAY_TYPES)):
        integers = tuple([int(x) if type(x) is np.ndarray else x for x in index])
        link_view(result, base, get_item, integers)
    else:  # the integer is traced, or on a device
        result._origin = RuntimeSlice(result, base, index, find_root(base))
    return result


def apply_memory_order(result: Tensor, prototype: Tensor, order: str | None) -> None:
    """Give a new tensor the memory order that NumPy's `order=` argument asks for."""
    axes = tuple(range(result._value.ndim))
    if len(axes) > 1:
        prototype_axes = get_axis_order(prototype._value) if prototype.ndim == len(axes) else axes
        if order == "F" or (order == "A" and prototype_axes == axes[::-1]):
            axes = axes[::-1]
        elif order in ("K", None):
            axes = prototype_axes
        result._value = to_axis_order(result._value, axes)

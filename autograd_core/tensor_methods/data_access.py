"""Unrecorded access to a tensor's values: `.data`, `detach`, `assign` and `convert`."""

from __future__ import annotations

from typing import Any, Self
from weakref import ref

import numpy as np

from ..arrays.conversion import copy_like
from ..arrays.device import resolve_device, to_device
from ..arrays.primitives import copy_array
from ..core import storage
from ..core.context import no_grad
from ..core.graph import VARIABLE
from ..core.tensor import Tensor, check_differentiable, unwrap_tensor, wrap_array
from ..typing import ArrayLike, DTypeLike
from ..views.layout import match_layout
from ..views.read_only import make_read_only_copy
from ..views.runtime_slice import RuntimeSlice
from ..views.tracking import export_view_data, find_root, get_link, invalidate_views
from .binding import extend_tensor
from .mutation import check_assignable
from .transform_checks import reject_gradient_cut


@extend_tensor
class _DataAccess(Tensor):
    __slots__ = ()

    @property
    def data(self) -> Any:
        """The values as a writable array: NumPy's, or CuPy's on a GPU. Writes are not recorded."""
        if self._is_data_exported:
            return self._value
        if self._aliases is None and self._origin in ("user", "op"):
            return storage.export_data(self)
        return _export_shared_data(self)

    @data.setter
    def data(self, value: ArrayLike) -> None:
        if value is self._value:  # as after `t.data -= step`
            return
        reject_gradient_cut(value, "assigning it to .data, or with assign(),")
        values = np.broadcast_to(check_assignable(unwrap_tensor(value), self), self.shape)
        values = copy_like(values, self._value)
        if get_link(self) is not None or type(self._origin) is RuntimeSlice:
            with no_grad():
                self[...] = wrap_array(values)
            return
        storage.reject_lost_write(self, "this assignment")
        invalidate_views(self)
        storage.overwrite_value(self, match_layout(values, self._value))

    def detach(self) -> Any:
        """Return an untracked tensor with the current values.

        It does not see later writes to this tensor, and writing to it raises TypeError while this
        tensor exists. Its `.copy()` is independent.
        """
        detached = wrap_array(self._value.copy() if self._is_data_exported else self._value)
        root = find_root(self)
        detached._origin = root._origin if isinstance(root._origin, ref) else ref(root)
        return detached

    def _unlink_from_root(self) -> None:
        if get_link(self) is not None:
            if self._is_data_exported:
                self._value, self._is_data_exported = self._value.copy()[()], False
            self._aliases = None

    def assign(self, value: ArrayLike) -> Self:
        """Overwrite the values without recording, as `t.data = value` does, and return `self`.

        Raises:
            ValueError: If `value` does not broadcast to this tensor's shape.
            TypeError: If floats would be rounded, or this tensor is one element of another.
        """
        self.data = value
        return self

    def convert(self, dtype: DTypeLike | None = None, device: str | None = None) -> None:
        """Change a leaf's precision or device in place, so that all references to it follow.

        Args:
            dtype: float32 or float64, or None to keep the dtype.
            device: "cpu" or "cuda", or None to keep the device.

        Raises:
            RuntimeError: If this tensor is the tracked result of an op.
        """
        if dtype is not None:
            check_differentiable(np.dtype(dtype))
        target = resolve_device(self.device if device is None else device)
        if self._node is not None and self._node.op is not VARIABLE:
            raise RuntimeError("only a leaf can be converted in place: use t.astype or t.to")
        self._unlink_from_root()
        invalidate_views(self)
        self._value, self._grad = (
            None if array is None else copy_array(to_device(array, target), dtype)
            for array in (self._value, self._grad)
        )
        self._is_data_exported = True
        if self._node is not None:
            self._attach_leaf_node()


def _export_shared_data(tensor: Tensor) -> Any:
    if problem := storage.describe_lost_write(find_root(tensor)):
        return make_read_only_copy(tensor._value, f"a write to this .data {problem}")
    if type(find_root(tensor)._origin) is RuntimeSlice:
        problem = "would not reach the base of this slice. Assign to the slice itself: t[...] = v"
        return make_read_only_copy(tensor._value, f"a write to this .data {problem}")
    if (link := get_link(tensor)) is not None:
        return export_view_data(tensor, link)
    invalidate_views(tensor)
    return storage.export_data(tensor)

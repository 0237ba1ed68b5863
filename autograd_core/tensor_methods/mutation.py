"""Item assignment and in-place operators, which are recorded as ops that return a new value."""

from __future__ import annotations

import sys
from typing import Any
from weakref import ref

import numpy as np

from ..arrays.indices import can_broadcast, get_view, is_basic_index
from ..arrays.transform_state import remember_error, transform_state
from ..core import storage
from ..core.context import context
from ..core.graph import MAX_SNAPSHOT_SIZE, VARIABLE
from ..core.tensor import Tensor
from ..errors import GradientLossError
from ..ops.gather import normalize_index
from ..ops.indexing import assign_elements
from ..ops.operands import to_operand
from ..typing import Array, ArrayLike, Index, IndexLike, Shape
from ..utils.introspection import is_shuffling
from ..utils.refcounts import is_shared
from ..views.functions import is_scalar
from ..views.geometry import locate_region
from ..views.layout import match_layout
from ..views.runtime_slice import RuntimeSlice, reread_slices
from ..views.tracking import (
    find_root,
    get_link,
    get_templates,
    invalidate_views,
    is_cut_from_graph,
    is_view_at,
)
from .binding import extend_tensor


@extend_tensor
class _Mutation(Tensor):
    __slots__ = ()

    def __setitem__(self, key: IndexLike, values: ArrayLike) -> None:
        index = normalize_index(key, self)
        if self._aliases is not None and is_view_at(values, self, index):
            return  # the end of `t[i] += v`, which has already written through the view
        if type(key) is int and _shares_root(values, self) and is_shuffling(sys._getframe(1)):
            raise TypeError(
                "shuffle swaps rows through views, which would duplicate some and lose others. "
                "Use ag.random.shuffle(t), or t[ag.random.permutation(len(t))]"
            )
        if (link := get_link(self)) is None:
            _assign_to_root(self, index, values)
        else:
            _assign_through_view(self, link.root, index, values)

    def _apply_in_place(self, ufunc: np.ufunc, other: ArrayLike) -> Any:
        if is_scalar(self):  # as for numbers, `total += x` rebinds the name
            return ufunc(self, other)
        root = find_root(self)
        _check_writable(root)
        result = ufunc(self, other)
        check_assignable(_check_is_tensor(result)._value, self)
        result = result.astype(self.dtype, copy=False)
        if root is self:
            invalidate_views(self)
            _rebind_to(self, result)
        else:
            _assign_through_view(self, root, (...,), result)
        return self

    _check_write_is_kept = storage.reject_lost_write


def _shares_root(values: object, tensor: Tensor) -> bool:
    return isinstance(values, Tensor) and find_root(values) is find_root(tensor)


def _assign_to_root(root: Tensor, index: Index, values: ArrayLike) -> None:
    _check_writable(root)
    if root._aliases:
        if isinstance(values, list | tuple) or (isinstance(values, Tensor) and values._aliases):
            values = np.copy(to_operand(values))  # it may be one of the views that become stale
        invalidate_views(root)
    if root._value.dtype.kind != "f" and getattr(values, "requires_grad", False):
        message = (
            f"assigning a tracked tensor into a tensor of {root.dtype} would round it and lose its "
            "gradient. Make the target a float tensor, with .astype(float) or ag.zeros"
        )
        raise remember_error(TypeError(message))
    may_reuse = root.size > MAX_SNAPSHOT_SIZE and storage.can_write_in_place(root)
    result: Any = assign_elements(root, index, values, may_reuse)
    _rebind_to(root, result)


def _assign_through_view(view: Tensor, root: Tensor, index: Index, values: ArrayLike) -> None:
    """Translate `view[index] = values` into an assignment to the root."""
    _check_writable(root)
    template, root_template = get_templates(view)
    if not template.flags.writeable:
        raise ValueError(
            "assignment destination is read-only: as in NumPy, the result of broadcast_to, "
            "diagonal or sliding_window_view cannot be written to. Write to a .copy() of it"
        )
    if context.grad_enabled and is_cut_from_graph(view):
        raise RuntimeError(
            "this view was taken under no_grad(), so a write to it would cut the gradient of its "
            "base. Take the view and write to it in the same mode"
        )
    if not is_basic_index(index):
        values, index = assign_elements(view, index, values), (...,)
    target = get_view(template, index)
    source = _broadcast_for_assignment(to_operand(values), target.shape)
    if target.size:
        region = locate_region(target, root_template)
        is_rearranged = region.shape != target.shape or list(region.axes) != sorted(region.axes)
        if source.shape and is_rearranged:
            source = (
                np.broadcast_to(source, target.shape).transpose(region.axes).reshape(region.shape)
            )
        _assign_to_root(root, region.key, source)


def _broadcast_for_assignment(values: Array, shape: Shape) -> Array:
    """Drop the leading axes of length 1 that assignment ignores, and check the other axes."""
    while values.ndim > len(shape) and values.shape[0] == 1:
        values = values[0]
    if not can_broadcast(values.shape, shape):
        raise ValueError(f"cannot write values of shape {values.shape} to a view of shape {shape}")
    return values


def _check_writable(tensor: Tensor) -> None:
    if tensor._origin != "user":
        storage.reject_lost_write(tensor, "this assignment")
    if context.grad_enabled and tensor._node is not None and tensor._node.op is VARIABLE:
        raise RuntimeError(
            "a leaf that requires a gradient cannot be changed in place while a graph is recorded. "
            "Update it under `with no_grad():`, or through its .data"
        )


def _rebind_to(tensor: Tensor, result: Tensor) -> None:
    """Give `tensor` the value and the node of `result`. Earlier nodes keep the old ones."""
    node = _check_is_tensor(result)._node
    if node is not None and tensor._is_data_exported and tensor._node is None:
        _reject_untracked_alias(tensor)
    storage.overwrite_value(tensor, match_layout(result._value, tensor._value))
    if node is not None:
        if tensor._node is not None:
            tensor._node.owner = None
        tensor._node, tensor._grad = node, None
        node.owner, node.name = ref(tensor), tensor._name
    if type(origin := tensor._origin) is RuntimeSlice:
        origin.base[origin.index] = tensor
    else:
        _refresh_runtime_slices(tensor)


def _refresh_runtime_slices(root: Tensor) -> None:
    for tensor, current in reread_slices(root):
        invalidate_views(tensor)
        tensor._value, tensor._node = current._value, current._node or tensor._node
        _refresh_runtime_slices(tensor)


def _reject_untracked_alias(tensor: Tensor) -> None:
    call = transform_state.call
    if call is not None and call.has_array_arguments and is_shared(tensor, "_value"):
        message = (
            "a NumPy array from np.asarray(t) or t.data shares this tensor's memory, and would "
            "show these values without their gradient. Use the tensor itself, or np.array(t)"
        )
        raise remember_error(GradientLossError(message))


def _check_is_tensor(result: object) -> Tensor:
    if not isinstance(result, Tensor):
        raise TypeError(f"a {type(result).__name__} cannot be written into a tensor")
    return result


def check_assignable(array: Array, tensor: Tensor) -> Array:
    """A tensor keeps its shape and dtype, so new values must broadcast and cast to them."""
    if not can_broadcast(array.shape, tensor.shape):
        raise ValueError(
            f"cannot write values of shape {array.shape} to a tensor of shape {tensor.shape}"
        )
    if array.dtype.kind == "f" and tensor.dtype.kind != "f":
        raise TypeError(
            f"cannot write {array.dtype} values to a tensor of {tensor.dtype}: use .astype()"
        )
    return array

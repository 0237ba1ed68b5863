"""Reading elements by index, and its VJP, which adds values at an index.

Reading n elements one by one costs O(n) in the backward pass too, because the VJP returns a sparse
gradient instead of a dense array for each read.
"""

from __future__ import annotations

import operator
from collections.abc import Sequence
from itertools import chain
from math import prod
from typing import Any

import numpy as np

from ..arrays import primitives
from ..arrays.conversion import as_array
from ..arrays.device import get_device, wrap_device_array
from ..arrays.indices import has_mask, is_basic_index
from ..arrays.shortcuts import are_host_arrays
from ..arrays.tracing import tracing_state
from ..core.gradients import MaskedGradient, SparseGradient, is_known_all_true
from ..core.graph import ArraySpec, Node
from ..core.op import Op, VariadicOp
from ..core.tensor import Tensor
from ..core.tracer import Tracer
from ..devices.cpu import add_in_place
from ..typing import Array, DType, Index, Shape
from ..utils.refcounts import is_shared
from .elementwise import identity
from .index_mapping import undo_reshape, undo_transpose
from .operands import check_tensors_on_device
from .shape import reshape_op, transpose_op

_PLAIN_BOUND_TYPES = frozenset({int, type(None)})
_HOST_MASK_TYPES = _PLAIN_BOUND_TYPES | {slice, type(...), bool, np.bool_, np.ndarray}


def normalize_index(key: object, target: object = None) -> Index:
    """Return `key` as a tuple of its own, which the user's later writes cannot change.

    If `target` is a tensor, an index on another device than the host must be on its device.
    """
    if type(key) is tuple:
        return tuple([_normalize_item(item, target) for item in key])
    return (_normalize_item(key, target),)


def _normalize_item(item: Any, target: object) -> Any:
    if type(item) is int or item is None or item is ...:
        return item
    if type(item) is np.ndarray and item.dtype.kind in "ib":
        return item.copy()
    if type(item) is slice:
        if (
            type(item.start) in _PLAIN_BOUND_TYPES
            and type(item.stop) in _PLAIN_BOUND_TYPES
            and type(item.step) in _PLAIN_BOUND_TYPES
        ):
            return item
        bounds = (item.start, item.stop, item.step)
        return slice(*[bound if bound is None else operator.index(bound) for bound in bounds])
    if issubclass(type(item), np.integer):
        return int(item)
    if isinstance(item, Tracer):
        array = item._copy_value()
    else:
        array = as_array(item)
        is_empty_list = not array.size and array is not item  # which NumPy makes float64
        array = primitives.copy_array(array, np.intp if is_empty_list else None)
    if not (device := get_device(array)).is_host:
        check_tensors_on_device("index", [target], device)
    return wrap_device_array(array)


class IndexedGradient(SparseGradient):
    """The gradient of reading or writing some elements, before it is made into a dense array.

    It represents `dense`, or zeros, with zeros at `cleared_index`, plus each part at its index.
    Parts are collected until they exceed a multiple of the array's size, and `dense` is updated in
    place if nothing else refers to it. So is `dense_mask`, the mask of `dense` if it has one.
    """

    # If not empty, `dense_mask` is still to be computed, as the union of these indices.
    dense_indices: Sequence[Index] = ()

    def __init__(
        self,
        shape: Shape,
        dtype: DType,
        dense: Array | None = None,
        cleared_index: Index | None = None,
        dense_mask: Array | None = None,
    ) -> None:
        self.dense_mask: Any = dense_mask
        self.shape, self.dtype = shape, dtype
        self.dense: Any = dense
        self.cleared_index = cleared_index
        self.parts: list[Array] = []
        self.indices: list[Index] = []
        self.masks: dict[int, Array | bool] = {}  # for each part that passed through a selection
        self.remaining_capacity = 2 * prod(shape)

    def add_part(
        self, part: Array, index: Index, mask: Array | bool | None = None
    ) -> IndexedGradient:
        if mask is not None:
            self.masks[len(self.parts)] = mask
        self.parts.append(part)
        self.indices.append(index)
        self.remaining_capacity -= part.size
        if self.remaining_capacity >= 0:
            return self
        if tracing_state.trace is not None and self.remaining_capacity >= -4 * prod(self.shape):
            return self  # a compiled program adds a few full-sized parts best in one pass
        if self.dense is not None or self.masks or tracing_state.trace is not None:
            return _to_indexed_gradient(*self.materialize())
        if not _HOST_MASK_TYPES.issuperset(map(type, chain(*self.indices))):
            return _to_indexed_gradient(*self.materialize())
        total = _to_indexed_gradient(*self.materialize(needs_mask=False))
        total.dense_indices = self.indices  # a leaf never needs the mask
        return total

    def __add__(self, other: Array | SparseGradient) -> IndexedGradient:
        if not isinstance(other, IndexedGradient):
            is_sparse = isinstance(other, SparseGradient)
            other = _to_indexed_gradient(*other.materialize() if is_sparse else (other, None))  # type: ignore[union-attr]
        if other.dense is not None:
            if self.dense is not None:
                values, mask = other.materialize()
                return self.add_part(values, (...,), mask)
            self.dense, self.cleared_index, other.dense = other.dense, other.cleared_index, None
            self.dense_mask, other.dense_mask = other.dense_mask, None
            self.dense_indices, other.dense_indices = other.dense_indices, ()
        total = self
        for number, index in enumerate(other.indices):
            total = total.add_part(other.parts[number], index, other.masks.get(number))
        return total

    __radd__ = __add__

    def materialize(self, needs_mask: bool = True) -> tuple[Array, Array | None]:
        mask = self._compute_mask() if needs_mask else None
        if self.dense is not None:
            return self._add_parts_to_dense(), mask
        parts = tuple(self.parts)
        if len(parts) == 1 and type(parts[0]) is np.ndarray:  # no tracer to search for
            return primitives.scatter_add_arrays(self.shape, self.indices, parts), mask
        return scatter_add(*parts, (self.shape, self.indices)), mask

    def move_to_operand(self, node: Node) -> IndexedGradient | None:
        is_eager = tracing_state.trace is None and are_host_arrays(*self.parts)
        is_sparse = self.dense is None and self.remaining_capacity > 1.9 * self.size
        if node.op not in (transpose_op, reshape_op) or not (is_eager and is_sparse):
            return None
        if type(node.value) is not ArraySpec:  # a small node keeps its gradient, for diagrams
            return None
        if not all(type(mask) in _HOST_MASK_TYPES for mask in self.masks.values()):
            return None
        argument, shape = node.get_saved_values()[1], node.parents[0].value.shape
        moved = IndexedGradient(shape, self.dtype)
        for number, (part, index) in enumerate(zip(self.parts, self.indices, strict=True)):
            if node.op is transpose_op:
                mapping = undo_transpose(index, argument)
            else:
                mapping = undo_reshape(index, self.shape, shape)
            if mapping is None:
                return None
            index, part_axes = mapping
            if (mask := self.masks.get(number)) is not None:
                mask = np.broadcast_to(mask, part.shape).transpose(part_axes)
            moved = moved.add_part(part.transpose(part_axes), index, mask)
        return moved

    def _compute_mask(self) -> Array | None:
        """Return the mask of the elements that were read, and not overwritten first."""
        if self.dense_indices:
            self._compute_dense_mask()
        if self.dense is not None and self.dense_mask is None and self.cleared_index is None:
            return None
        if not self._has_host_masks():
            return self._compute_mask_out_of_place()
        if self.dense_mask is None:
            self.dense_mask = (np.zeros if self.dense is None else np.ones)(self.shape, bool)
        elif (
            is_shared(self, "dense_mask")
            or type(self.dense_mask) is not np.ndarray
            or self.dense_mask.base is not None
            or self.dense_mask.shape != self.shape
        ):
            self.dense_mask = np.array(np.broadcast_to(self.dense_mask, self.shape))
        mask = self.dense_mask
        if self.cleared_index is not None:
            mask[self.cleared_index] = False
        for number, index in enumerate(self.indices):
            if number in self.masks:
                add_in_place(
                    mask, [index], [np.broadcast_to(self.masks[number], self.parts[number].shape)]
                )
            else:
                mask[index] = True
        # A test of every element after each write would make a loop of writes quadratic.
        return None if self.cleared_index is None and is_known_all_true(mask) else mask

    def _compute_dense_mask(self) -> None:
        mask = np.zeros(self.shape, bool)
        for index in self.dense_indices:
            mask[index] = True
        self.dense_mask, self.dense_indices = None if is_known_all_true(mask) else mask, ()

    def _has_host_masks(self) -> bool:
        """Return whether all masks and indices are concrete, and on the host."""
        items = chain(
            [self.dense_mask], self.masks.values(), self.cleared_index or (), *self.indices
        )
        return _HOST_MASK_TYPES.issuperset(map(type, items))

    def _compute_mask_out_of_place(self) -> Array:
        masks = [
            np.broadcast_to(self.masks.get(number, True), part.shape)
            for number, part in enumerate(self.parts)
        ]
        if self.dense is None:
            return scatter_add(*masks, (self.shape, self.indices))  # adding booleans is `or`
        mask = np.ones(self.shape, bool)
        if self.cleared_index is not None:
            mask = primitives.put(mask, False, self.cleared_index)
        if self.dense_mask is not None:
            mask = mask & self.dense_mask
        return scatter_add(mask, *masks, (self.shape, [(...,), *self.indices])) if masks else mask

    def _add_parts_to_dense(self) -> Array:
        if tracing_state.trace is None and are_host_arrays(self.dense, *self.parts):
            if is_shared(self, "dense") or self.dense.base is not None or not self.shape:
                self.dense = np.array(self.dense)
            if self.cleared_index is not None:
                self.dense[self.cleared_index] = 0
            return add_in_place(self.dense, self.indices, self.parts)
        if isinstance(self.dense, Tensor) and self._can_write_to_tensor():
            return self._add_parts_to_tensor()
        dense = self.dense  # nothing is done in place in a traced or device array
        if self.cleared_index is not None:
            is_cleared = primitives.put(np.zeros(self.shape, bool), True, self.cleared_index)
            dense = np.where(is_cleared, 0, dense)
        return scatter_add(dense, *self.parts, (self.shape, [(...,), *self.indices]))

    def _can_write_to_tensor(self) -> bool:
        is_eager = tracing_state.trace is None and type(self.dense._value) is np.ndarray
        is_sparse = self.remaining_capacity > 1.5 * self.size
        return is_eager and is_sparse and all(map(is_basic_index, self.indices))

    def _add_parts_to_tensor(self) -> Array:
        """Record writes to a copy, which reuses the array if nothing else refers to it."""
        total, self.dense = identity(self.dense), None
        if self.cleared_index is not None:
            total[self.cleared_index] = 0
        for part, index in zip(self.parts, self.indices, strict=True):
            total[index] = gather(total, index) + part
        self.dense = total
        return total


def _to_indexed_gradient(gradient: Any, mask: Array | None) -> IndexedGradient:
    return IndexedGradient(gradient.shape, gradient.dtype, gradient, dense_mask=mask)


def _gather_forward(x: Array, index: Index) -> Array:
    """A small result is copied, since a view would keep all of `x` alive and shared."""
    result = x[index] if tracing_state.trace is None else primitives.take(x, index)
    return result.copy("K") if result.base is not None and 2 * result.size < x.size else result


def _gather_vjp(g: Array | MaskedGradient, index: Index, x_shape: Shape) -> SparseGradient:
    if isinstance(g, MaskedGradient):
        return IndexedGradient(x_shape, g.dtype).add_part(g.values, index, g.mask)
    if has_mask(index) and len(index) == 1 and index[0].shape == x_shape:
        return MaskedGradient(scatter_add(g, (x_shape, [index])), index[0])
    return IndexedGradient(x_shape, g.dtype).add_part(g, index)


# Each of these is the other's VJP. The static argument of `scatter_add` is (shape, indices).
gather = Op("index", _gather_forward, _gather_vjp)
gather.accepts_masked_gradient = True
scatter_add = VariadicOp(
    "scatter_add",
    lambda parts, layout: primitives.scatter_add_arrays(layout[0], layout[1], parts),
    lambda g, layout, operand_index: gather(g, layout[1][operand_index]),
)

"""Normalization of axis arguments, and the shapes and indices that depend on them."""

from __future__ import annotations

from math import prod

from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from ..typing import Array, ArrayLike, Axis, Index, IndexItem, Shape
from .operands import to_operand

Axes = tuple[int, ...]  # normalized: non-negative and distinct


def normalize_axes(x: Array, axis: Axis) -> Axes:
    """Return the axes of `x` that NumPy's `axis` argument selects."""
    ndim = x.ndim
    if axis is None or (not ndim and axis in (0, -1)):
        return tuple(range(ndim))
    if type(axis) is int:
        return (normalize_axis_index(axis, ndim),)
    return normalize_axis_tuple(axis, ndim)


def flatten_if_no_axis(a: ArrayLike, axis: int | None) -> tuple[Array, int]:
    """Return an operand and a normalized axis, where `axis=None` means the flattened array."""
    array = to_operand(a)
    if axis is None or not array.ndim:
        return array if array.ndim == 1 else array.ravel(), 0
    return array, normalize_axis_index(axis, array.ndim)


def make_axis_index(axis: int, item: IndexItem) -> Index:
    """Return the index that applies `item` to one axis."""
    return (slice(None),) * axis + (item,)


def count_elements(shape: Shape, axes: Axes) -> int:
    """Return the number of elements that a reduction over `axes` combines into each result."""
    return prod([shape[axis] for axis in axes])


def restore_axes(reduced: Array, shape: Shape, axes: Axes) -> Array:
    """Reinsert `axes` with length 1, so that a reduction's result broadcasts against `shape`."""
    if not reduced.ndim or reduced.ndim == len(shape):
        return reduced
    return reduced.reshape([1 if axis in axes else size for axis, size in enumerate(shape)])


def find_used_rows(mask: Array, x_shape: Shape, axes: Axes) -> Array:
    """The mask VJP of an op over `axes`: a row is used if any of its results is."""
    if mask.ndim != len(x_shape):
        return restore_axes(mask, x_shape, axes)
    return mask.any(axes, keepdims=True)


def list_other_axes(ndim: int, axes: Axes) -> list[int]:
    return [axis for axis in range(ndim) if axis not in axes]


def merge_axes_last(x: Array, axes: Axes) -> Array:
    """Move `axes` to the end and merge them into one, so that each row is one reduction's input."""
    if axes == (x.ndim - 1,):
        return x
    other_axes = list_other_axes(x.ndim, axes)
    outer_shape = [x.shape[axis] for axis in other_axes]
    return x.transpose(*other_axes, *axes).reshape(*outer_shape, count_elements(x.shape, axes))

"""Strided memory layouts. Every view is index arithmetic on a `Layout`."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache
from math import prod
from operator import mul
from typing import NamedTuple

import numpy as np

from ...typing import Shape

LAYOUT_CACHE_SIZE = 1024  # the layers and time steps of a model repeat a few layouts


class Layout(NamedTuple):
    """Maps index (i, j, ...) to element `offset + i * strides[0] + j * strides[1] + ...`."""

    shape: Shape
    strides: Shape
    offset: int = 0

    @classmethod
    @lru_cache(LAYOUT_CACHE_SIZE)
    def from_shape(cls, shape: Shape, offset: int = 0) -> Layout:
        """Return the C-contiguous layout of `shape`. An axis of length 1 has stride 0."""
        strides = [0 if n == 1 else prod(shape[axis + 1 :]) for axis, n in enumerate(shape)]
        return cls(shape, tuple(strides), offset)

    @classmethod
    def from_view(cls, view: np.ndarray, base: np.ndarray) -> Layout:
        """Return the layout of the NumPy array `view` within the memory of `base`."""
        itemsize = view.itemsize
        strides = [
            0 if length == 1 else stride // itemsize
            for length, stride in zip(view.shape, view.strides, strict=True)
        ]
        byte_offset = view.__array_interface__["data"][0] - base.__array_interface__["data"][0]
        return cls(view.shape, tuple(strides), byte_offset // itemsize)

    def is_contiguous(self) -> bool:
        """Return whether the elements are in C order without gaps, at any offset."""
        return self == Layout.from_shape(self.shape, self.offset)

    def is_broadcast(self) -> bool:
        """Return whether an axis longer than 1 has stride 0."""
        return any(n > 1 and not stride for n, stride in zip(self.shape, self.strides, strict=True))

    def select_axes(self, axes: Sequence[int]) -> Layout:
        """Return the layout of `axes` alone, in that order. A permutation is a transpose."""
        shape, strides, offset = self
        return Layout(
            tuple([shape[axis] for axis in axes]), tuple([strides[axis] for axis in axes]), offset
        )

    def slice_axis(self, axis: int, start: int, length: int) -> Layout:
        """Return the layout of indices `start` to `start + length - 1` along `axis`."""
        shape, strides = list(self.shape), list(self.strides)
        offset = self.offset + start * strides[axis]
        shape[axis], strides[axis] = length, 0 if length == 1 else strides[axis]
        return Layout(tuple(shape), tuple(strides), offset)

    def split_axis(self, axis: int, chunk_count: int, chunk_length: int) -> Layout:
        """Return the first `chunk_count` chunks of `axis`, indexed by a new leading axis."""
        shape, strides, offset = self.slice_axis(axis, 0, chunk_length)
        chunk_stride = 0 if chunk_count == 1 else self.strides[axis] * chunk_length
        return Layout((chunk_count, *shape), (chunk_stride, *strides), offset)

    def broadcast_to(self, shape: Shape) -> Layout:
        """Return the layout broadcast to `shape`. Axes of length 1 must have stride 0."""
        return Layout(shape, (0,) * (len(shape) - len(self.shape)) + self.strides, self.offset)


class LoopAxis(NamedTuple):
    """One loop of a loop nest."""

    length: int
    strides: tuple[int, ...]  # one for each operand
    is_reduced: bool = False


@lru_cache(LAYOUT_CACHE_SIZE)
def sort_axes_by_stride(layout: Layout) -> Shape:
    """Return the axes in memory order, outermost first. An axis of stride 0 keeps its index."""
    strided_axes = [axis for axis, stride in enumerate(layout.strides) if stride]
    ranked = iter(sorted(strided_axes, key=lambda axis: -abs(layout.strides[axis])))
    return tuple([next(ranked) if stride else axis for axis, stride in enumerate(layout.strides)])


@lru_cache(LAYOUT_CACHE_SIZE)
def compose_layouts(view: Layout, base: Layout) -> Layout | None:
    """Return the layout in memory of a view of a strided array.

    Args:
        view: The layout of the view, as if the array were C-contiguous.
        base: The actual layout of the array.

    Returns:
        None if no strides express the view, as when a transposed matrix is flattened.
    """
    if base.is_contiguous() or 0 in view.shape:
        return view._replace(offset=view.offset + base.offset)
    axes = merge_layout_axes([base])
    lengths, strides = [axis.length for axis in axes], [axis.strides[0] for axis in axes]
    start = _unravel_index(view.offset, lengths)
    steps = [
        [b - a for a, b in zip(start, _unravel_index(view.offset + stride, lengths), strict=True)]
        for stride in view.strides
    ]
    for axis, length in enumerate(lengths):  # no index may carry into the next axis
        spans = [step[axis] * (n - 1) for step, n in zip(steps, view.shape, strict=True)]
        lowest = start[axis] + sum(min(span, 0) for span in spans)
        highest = start[axis] + sum(max(span, 0) for span in spans)
        if lowest < 0 or highest >= length:
            return None
    return Layout(
        view.shape,
        tuple([sum(map(mul, step, strides)) for step in steps]),
        base.offset + sum(map(mul, start, strides)),
    )


def _unravel_index(flat_index: int, lengths: Sequence[int]) -> list[int]:
    index = []
    for length in reversed(lengths):
        flat_index, remainder = divmod(flat_index, length)
        index.append(remainder)
    return index[::-1]


def invert_permutation(permutation: Sequence[int]) -> Shape:
    """Return the permutation that undoes `permutation`."""
    return tuple(sorted(range(len(permutation)), key=permutation.__getitem__))


def merge_layout_axes(
    layouts: Sequence[Layout], reduced_axes: Sequence[int] = ()
) -> list[LoopAxis]:
    """Return the fewest loops, but at least one, that traverse `layouts` of equal shape."""
    axis_strides = zip(*[layout.strides for layout in layouts], strict=True)
    axes = [
        LoopAxis(length, strides, axis in reduced_axes)
        for axis, (length, strides) in enumerate(zip(layouts[0].shape, axis_strides, strict=True))
    ]
    return merge_axes(axes) or [LoopAxis(1, (0,) * len(layouts))]


def merge_axes(axes: Sequence[LoopAxis]) -> list[LoopAxis]:
    """Drop axes of length 1, and merge adjacent axes that every operand traverses without a gap."""
    merged: list[LoopAxis] = []
    for length, strides, is_reduced in axes:
        if length == 1:
            continue
        if (
            merged
            and merged[-1].is_reduced == is_reduced
            and merged[-1].strides == tuple([stride * length for stride in strides])
        ):
            length *= merged.pop().length
        merged.append(LoopAxis(length, strides, is_reduced))
    return merged

"""Which elements of a root tensor a view covers.

NumPy works that out on a *template*: an uninitialized byte array with the root's shape and memory
order. The same steps that made the view make a view of the template, whose strides say the rest.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ..typing import Array, Index, Shape
from .layout import allocate_array, get_axis_order


class Region(NamedTuple):
    """`root[key]` is `view.transpose(axes).reshape(shape)`."""

    key: Index
    axes: Shape
    shape: Shape


def make_template(value: Array) -> np.ndarray:
    """Its pages are never touched, so a template takes no memory."""
    return allocate_array(value.shape, np.dtype(np.uint8), get_axis_order(value))


def locate_region(view: np.ndarray, root: np.ndarray) -> Region:
    """Return the part of the template `root` that its non-empty `view` covers."""
    offset = view.__array_interface__["data"][0] - root.__array_interface__["data"][0]
    if region := _find_basic_region(view, root, offset):
        return region
    grid: tuple[np.ndarray, ...] = np.indices(view.shape, sparse=True)
    offsets = offset + sum(x * stride for x, stride in zip(grid, view.strides, strict=True))
    return Region(_unravel_offset(offsets, root), tuple(range(view.ndim)), view.shape)


def _unravel_offset(offset: int | np.ndarray, root: np.ndarray) -> Index:
    axes = zip(root.shape, root.strides, strict=True)
    return tuple([offset // stride % length for length, stride in axes])


def _find_basic_region(view: np.ndarray, root: np.ndarray, offset: int) -> Region | None:
    """Return a region of integers and slices, if each axis of `view` follows one of `root`."""
    index = list(_unravel_offset(offset, root))
    root_axes: dict[int, int] = {}
    for axis, (length, stride) in enumerate(zip(view.shape, view.strides, strict=True)):
        if length == 1:
            continue
        for root_axis, start in enumerate(index):
            step, remainder = divmod(stride, root.strides[root_axis])
            if type(start) is not int or remainder or not step:
                continue
            if 0 <= (last := start + step * (length - 1)) < root.shape[root_axis]:
                stop = last + (1 if step > 0 else -1)
                index[root_axis] = slice(start, stop if stop >= 0 else None, step)
                root_axes[axis] = root_axis
                break
        else:
            return None
    moving_axes = sorted(root_axes, key=root_axes.__getitem__)
    axes = (*moving_axes, *[axis for axis in range(view.ndim) if axis not in root_axes])
    return Region(tuple(index), axes, tuple([view.shape[axis] for axis in moving_axes]))

"""Sliding windows: the geometry that convolution and pooling share.

Extracting windows is linear, and its VJP adds each window back at its position. Both iterate over
*taps*: a tap is the slice that selects the same element of every window, so a 3 x 3 window has
nine, however large the image is.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from itertools import product
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ...core.op import Op
from ...typing import Array, ArrayLike, Index, Shape
from ...utils.traits import declare_pure
from ..gather import scatter_add
from ..indexing import assign_op
from ..operands import to_operand

Sizes = int | Sequence[int]  # one for all axes, or one for each
Padding = int | str | Sequence[int | Sequence[int]]
PaddingPairs = tuple[tuple[int, int], ...]  # (before, after) for each axis
_INTEGER_TYPES = (int, np.integer)


@dataclass(frozen=True)
class WindowGeometry:
    """The positions of windows on the last axes of an array. Each field has one item per axis."""

    input_shape: Shape  # before padding
    window_shape: Shape
    stride: Shape
    padding: PaddingPairs
    dilation: Shape  # the step between adjacent elements of a window

    @cached_property
    def padded_shape(self) -> Shape:
        per_axis = zip(self.input_shape, self.padding, strict=True)
        return tuple([length + sum(pair) for length, pair in per_axis])

    @cached_property
    def span(self) -> Shape:
        """The extent of a dilated window."""
        per_axis = zip(self.window_shape, self.dilation, strict=True)
        return tuple([dilation * (size - 1) + 1 for size, dilation in per_axis])

    @cached_property
    def output_shape(self) -> Shape:
        """The number of windows along each axis."""
        per_axis = zip(self.padded_shape, self.span, self.stride, strict=True)
        return tuple([(length - span) // stride + 1 for length, span, stride in per_axis])

    @cached_property
    def interior_index(self) -> Index:
        """The index of the input within the padded array."""
        per_axis = zip(self.input_shape, self.padding, strict=True)
        return (..., *[slice(before, before + length) for length, (before, _) in per_axis])

    @cached_property
    def taps(self) -> list[Index]:
        """For each element of a window, its index in the padded array for all windows at once."""
        per_axis = zip(self.span, self.dilation, self.output_shape, self.stride, strict=True)
        slices = [
            [
                slice(offset, offset + stride * (count - 1) + 1, stride)
                for offset in range(0, span, dilation)
            ]
            for span, dilation, count, stride in per_axis
        ]
        return [(..., *tap) for tap in product(*slices)]

    def pad_input(self, x: Array, fill: float = 0) -> Array:
        if self.padded_shape == self.input_shape:
            return x
        shape = x.shape[: -len(self.window_shape)] + self.padded_shape
        return assign_op(np.broadcast_to(np.array(fill, x.dtype), shape), x, self.interior_index)

    def extract_windows(self, padded: Array) -> Array:
        """Return the windows as a view, of shape (..., *output_shape, *window_shape)."""
        axes = tuple(range(-len(self.window_shape), 0))
        dense_windows: Array = sliding_window_view(padded, self.span, axes)
        steps = self.stride + self.dilation
        return dense_windows[(..., *[slice(None, None, step) for step in steps])]

    def scatter_taps(self, parts: Sequence[Array]) -> Array:
        """Add one part at each tap, and drop the padding."""
        shape = parts[0].shape[: -len(self.window_shape)] + self.padded_shape
        total = scatter_add(*parts, (shape, self.taps))
        return total if self.padded_shape == self.input_shape else total[self.interior_index]


_get_geometry = lru_cache(256)(WindowGeometry)  # a layer needs the same one at every step


def expand_per_axis(
    op_name: str, argument_name: str, value: object, axis_count: int, minimum: int = 1
) -> Shape:
    """Return an argument such as `stride=2` or `stride=(2, 1)` as one integer for each axis."""
    if type(value) is int and value >= minimum:
        return (value,) * axis_count
    values = tuple(value) if np.iterable(value) else (value,)
    if len(values) == 1:
        values *= axis_count
    are_valid = all(isinstance(item, _INTEGER_TYPES) and item >= minimum for item in values)
    if len(values) != axis_count or not are_valid:
        raise ValueError(
            f"{op_name}: {argument_name} must be an integer of at least {minimum}, or "
            f"{axis_count} of them, not {value!r}"
        )
    return tuple(map(int, values))


def normalize_padding(op_name: str, padding: Padding, span: Shape) -> PaddingPairs:
    if isinstance(padding, str):
        if padding not in ("same", "valid"):
            raise ValueError(
                f"{op_name}: padding must be an integer, 'same' or 'valid', not {padding!r}"
            )
        return tuple([((n - 1) // 2, n // 2) if padding == "same" else (0, 0) for n in span])
    if not isinstance(padding, Sequence | np.ndarray) or len(padding) != len(span):
        padding = expand_per_axis(op_name, "padding", padding, len(span), 0)
    pairs = [expand_per_axis(op_name, "padding", amount, 2, 0) for amount in padding]
    return tuple([(before, after) for before, after in pairs])


def compute_window_geometry(
    op_name: str,
    shape: Shape,
    size: Sizes,
    stride: Sizes,
    padding: Padding,
    dilation: Sizes,
    ceil_mode: bool = False,
) -> WindowGeometry:
    """Validate the arguments for an array of `shape`. Windows slide along `len(size)` axes."""
    axis_count = max(len(size) if type(size) is tuple else np.size(size), 1)
    size = expand_per_axis(op_name, "the window size", size, axis_count)
    stride = expand_per_axis(op_name, "stride", stride, axis_count)
    dilation = expand_per_axis(op_name, "dilation", dilation, axis_count)
    if len(shape) < axis_count:
        raise ValueError(f"{op_name}: a window of size {size} has more axes than the shape {shape}")
    input_shape = shape[-axis_count:]
    span = _get_geometry(input_shape, size, stride, (), dilation).span
    pairs = normalize_padding(op_name, padding, span)
    geometry = _get_geometry(input_shape, size, stride, pairs, dilation)
    if isinstance(padding, str) and padding == "same" and max(stride) > 1:
        raise ValueError(
            f"{op_name}: padding='same' preserves the shape, so it needs stride 1, not {stride}"
        )
    if ceil_mode:
        geometry = _pad_for_ceil_mode(geometry)
    if min(geometry.output_shape) < 1:
        raise ValueError(
            f"{op_name}: the input of shape {shape} is too small: a window spans {span}, but the "
            f"padded input spans {geometry.padded_shape}"
        )
    return geometry


def _pad_for_ceil_mode(geometry: WindowGeometry) -> WindowGeometry:
    """Extend the padding for one more window, where an axis has uncovered trailing elements."""
    pairs = []
    for axis, (before, after) in enumerate(geometry.padding):
        stride = geometry.stride[axis]
        start = geometry.output_shape[axis] * stride
        overhang = start + geometry.span[axis] - geometry.padded_shape[axis]
        needs_window = 0 <= start < before + geometry.input_shape[axis] and overhang < stride
        pairs.append((before, after + overhang if needs_window else after))
    return replace(geometry, padding=tuple(pairs))


@declare_pure
def padding_for(
    shape: Shape, size: Sizes, stride: Sizes = 1, padding: Padding = 0, dilation: Sizes = 1
) -> tuple[tuple[int, int], ...]:
    """Compute the padding that `windows` would add, so that `np.pad` can add it in another mode.

    >>> padding_for((8, 8), (3, 4), padding="same")
    ((1, 1), (1, 2))

    Args:
        shape: The shape of the input.
        size: As for `windows`.
        stride: As for `windows`.
        padding: As for `windows`.
        dilation: As for `windows`.

    Returns:
        A (before, after) pair for each axis that the windows slide along.

    Raises:
        ValueError: If an argument is invalid, or no window fits.
    """
    return compute_window_geometry("padding", shape, size, stride, padding, dilation).padding


def _windows_vjp(g: Array, geometry: WindowGeometry) -> Array:
    offsets = np.ndindex(geometry.window_shape)
    return geometry.scatter_taps([g[(..., *offset)] for offset in offsets])


windows_op = Op(
    "windows",
    lambda x, geometry, fill: geometry.extract_windows(geometry.pad_input(x, fill)).copy(),
    _windows_vjp,
)


@declare_pure
def windows(
    x: ArrayLike,
    size: Sizes,
    stride: Sizes = 1,
    padding: Padding = 0,
    dilation: Sizes = 1,
    *,
    fill: float = 0,
) -> Any:
    """Extract sliding windows along the last axes of `x`.

    >>> windows([1, 2, 3, 4, 5], 3, stride=2).tolist()
    [[1, 2, 3], [3, 4, 5]]

    Args:
        x: The input.
        size: The window's length on each axis that it slides along. An integer means one axis.
        stride: The step between windows, for all axes or for each.
        padding: One amount for all axes, an amount or a (before, after) pair for each axis,
            "valid" for none, or "same" for as many windows as elements.
        dilation: The step between the elements of a window, for all axes or for each.
        fill: The value of the padding.

    Returns:
        The windows, of shape (..., *positions, *size).

    Raises:
        ValueError: If an argument is invalid, or no window fits.
    """
    operand = to_operand(x)
    geometry = compute_window_geometry("windows", operand.shape, size, stride, padding, dilation)
    return windows_op(operand, geometry, fill)

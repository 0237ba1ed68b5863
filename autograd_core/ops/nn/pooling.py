"""Pooling: the maximum or the mean of each window."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache, partial, reduce
from math import prod
from typing import Any

import numpy as np

from ...arrays.device import get_device
from ...arrays.eager_kernels import are_eager_kernels_enabled, make_eager_kernel
from ...arrays.tracing import tracing_state
from ...core.op import Op
from ...typing import Array, ArrayLike, Shape
from ...utils.traits import declare_pure
from ..casting import as_float
from ..kernel_thresholds import is_image_batch
from ..operands import to_operand
from .chunking import compute_chunk_length, join_chunks, split_into_chunks
from .sliding_window import (
    Padding,
    Sizes,
    WindowGeometry,
    compute_window_geometry,
    expand_per_axis,
    normalize_padding,
)

MAX_CHUNK_SIZE = 1 << 17  # elements, so that NumPy's passes stay in the cache
MAX_UNROLLED_TAP_COUNT = 16  # a kernel's code grows with the number of taps


def _make_interior_mask(geometry: WindowGeometry) -> np.ndarray:
    """Return a mask of the padded shape that is False on the padding."""
    is_interior = np.zeros(geometry.padded_shape, bool)
    is_interior[geometry.interior_index] = True
    return is_interior


def _max_pool_forward(geometry: WindowGeometry, x: Array) -> Array:
    padded = geometry.pad_input(x, -np.inf)
    return reduce(np.maximum, [padded[tap] for tap in geometry.taps]).copy()


def _max_pool_vjp(geometry: WindowGeometry, g: Array, x: Array, out: Array) -> Array:
    """Each window's gradient goes to the first element that equals its result, or is NaN."""
    padded, is_interior = geometry.pad_input(x), _make_interior_mask(geometry)
    parts = []
    for tap in geometry.taps:
        is_selected = (padded[tap] == out) | np.isnan(padded[tap])
        if not is_interior[tap].all():
            is_selected = is_selected & is_interior[tap]
        parts.append(np.where(is_selected, g, 0))
        g = np.where(is_selected, 0, g)  # a later tie gets no gradient
    return geometry.scatter_taps(parts)


def _sum_pool_forward(geometry: WindowGeometry, x: Array) -> Array:
    padded = geometry.pad_input(x)
    return reduce(np.add, [padded[tap] for tap in geometry.taps]).copy()


def _sum_pool_vjp(geometry: WindowGeometry, g: Array) -> Array:
    return geometry.scatter_taps([g] * len(geometry.taps))


@lru_cache(256)
def _get_kernel(geometry: WindowGeometry, function: Callable[..., Array]) -> Callable[..., Array]:
    return make_eager_kernel(partial(function, geometry), partial(_should_compile, geometry))


def _should_compile(geometry: WindowGeometry, *arrays: Array) -> bool:
    return len(geometry.taps) <= MAX_UNROLLED_TAP_COUNT and is_image_batch(*arrays)


def _apply_in_chunks(
    function: Callable[..., Array], geometry: WindowGeometry, *arrays: Array
) -> Array:
    """Apply `function` to a few channels at a time, unless it runs as native code."""
    kernel, first = _get_kernel(geometry, function), arrays[0]
    axis_count = len(geometry.window_shape)
    batch_shape = first.shape[:-axis_count]
    max_size = get_device(first).max_chunk_size or MAX_CHUNK_SIZE
    chunk_length = compute_chunk_length(max_size, prod(geometry.padded_shape))
    if prod(batch_shape) <= chunk_length or tracing_state.trace is not None:
        return kernel(*arrays)
    is_compilable = type(first) is np.ndarray and _should_compile(geometry, *arrays)
    if is_compilable and are_eager_kernels_enabled():
        return kernel(*arrays)
    chunks = [
        split_into_chunks(array.reshape(-1, *array.shape[-axis_count:]), chunk_length)
        for array in arrays
    ]
    result = join_chunks(map(kernel, *chunks), prod(batch_shape))
    return result.reshape(batch_shape + result.shape[1:])


def _find_used_channels(mask: Array, geometry: WindowGeometry) -> Array:
    return mask.any(tuple(range(mask.ndim - len(geometry.window_shape), mask.ndim)), keepdims=True)


max_pool_op = Op(
    "max_pool",
    lambda x, geometry: _apply_in_chunks(_max_pool_forward, geometry, x),
    lambda g, x, out, geometry: _apply_in_chunks(_max_pool_vjp, geometry, g, x, out),
)
sum_pool_op = Op(
    "sum_pool",
    lambda x, geometry: _apply_in_chunks(_sum_pool_forward, geometry, x),
    lambda g, geometry: _apply_in_chunks(_sum_pool_vjp, geometry, g),
)
max_pool_op.define_mask_vjps(_find_used_channels)
sum_pool_op.define_mask_vjps(_find_used_channels)


def _has_large_tiles(geometry: WindowGeometry) -> bool:
    """Return whether the windows are large, adjacent and disjoint, as in global pooling."""
    window_shape = geometry.window_shape
    per_axis = zip(geometry.stride, window_shape, geometry.output_shape, strict=True)
    is_tiled = all(stride == size or count == 1 for stride, size, count in per_axis)
    is_dense = geometry.padded_shape == geometry.input_shape and geometry.span == window_shape
    return is_tiled and is_dense and prod(window_shape) > MAX_UNROLLED_TAP_COUNT


def _extract_tiles(x: Array, geometry: WindowGeometry) -> Any:
    """Reshape to (..., *output_shape, window size), which avoids one pass for each tap."""
    axis_count = len(geometry.window_shape)
    batch_shape = x.shape[:-axis_count]
    split_axes = list(zip(geometry.output_shape, geometry.window_shape, strict=True))
    covered = x[(..., *[slice(count * size) for count, size in split_axes])]
    tiles = covered.reshape(sum(split_axes, batch_shape))
    tiles = np.moveaxis(tiles, range(1 - 2 * axis_count, 0, 2), range(-axis_count, 0))
    return tiles.reshape(*batch_shape, *geometry.output_shape, prod(geometry.window_shape))


def _compute_pooling_geometry(
    op_name: str,
    shape: Shape,
    size: Sizes,
    stride: Sizes | None,
    padding: Padding,
    dilation: Sizes,
    ceil_mode: bool,
) -> WindowGeometry:
    stride = size if stride is None else stride
    geometry = compute_window_geometry(op_name, shape, size, stride, padding, dilation, ceil_mode)
    if geometry.padded_shape != geometry.input_shape:
        is_interior = _make_interior_mask(geometry)
        if not reduce(np.logical_or, [is_interior[tap] for tap in geometry.taps]).all():
            raise ValueError(f"{op_name}: with padding={padding}, a window contains only padding")
    return geometry


@declare_pure
def max_pool(
    x: ArrayLike,
    size: Sizes,
    stride: Sizes | None = None,
    padding: Padding = 0,
    dilation: Sizes = 1,
    ceil_mode: bool = False,
    *,
    name: str = "max_pool",
) -> Any:
    """Compute the maximum of each window. In a tie, the first maximum gets the gradient.

    >>> max_pool([1, 5, 2, 3, 9], 2).tolist()
    [5.0, 3.0]

    Args:
        x: The input. Windows slide along its last axes.
        size: As for `windows`.
        stride: As for `windows`, but `size` by default.
        padding: As for `windows`. Padding is never selected as the maximum.
        dilation: As for `windows`.
        ceil_mode: Whether the last window may extend past the end.
        name: The prefix of error messages, so that a layer can report its own name.

    Returns:
        The maxima, of shape (..., *positions).

    Raises:
        ValueError: If an argument is invalid, no window fits, or a window contains only padding.
    """
    x = as_float(to_operand(x))
    geometry = _compute_pooling_geometry(name, x.shape, size, stride, padding, dilation, ceil_mode)
    if not _has_large_tiles(geometry):
        return max_pool_op(x, geometry)
    tiles = _extract_tiles(x, geometry)
    return np.take_along_axis(tiles, tiles.argmax(-1)[..., None], -1)[..., 0]


@declare_pure
def avg_pool(
    x: ArrayLike,
    size: Sizes,
    stride: Sizes | None = None,
    padding: Padding = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
    *,
    name: str = "avg_pool",
) -> Any:
    """Compute the mean of each window.

    Args:
        x: The input. Windows slide along its last axes.
        size: As for `windows`.
        stride: As for `windows`, but `size` by default.
        padding: As for `windows`.
        ceil_mode: Whether the last window may extend past the end.
        count_include_pad: Whether padding counts as zeros in the mean, or is left out.
        divisor_override: If not None, the divisor of every window's sum.
        name: The prefix of error messages, so that a layer can report its own name.

    Returns:
        The means, of shape (..., *positions).

    Raises:
        ValueError: If an argument is invalid, no window fits, or a window contains only padding.
    """
    x = as_float(to_operand(x))
    geometry = _compute_pooling_geometry(name, x.shape, size, stride, padding, 1, ceil_mode)
    if _has_large_tiles(geometry):
        sums = _extract_tiles(x, geometry).sum(-1)
    else:
        sums = sum_pool_op(x, geometry)
    if divisor_override is not None:
        return sums / expand_per_axis(name, "divisor_override", divisor_override, 1)[0]
    if geometry.padded_shape == geometry.input_shape:
        return sums / prod(geometry.window_shape)
    is_counted = _make_interior_mask(geometry)
    if count_include_pad:  # but not the padding that `ceil_mode` adds
        pairs = normalize_padding(name, padding, geometry.span)
        is_counted[tuple(map(slice, replace(geometry, padding=pairs).padded_shape))] = True
    return sums / sum(is_counted[tap].astype(x.dtype) for tap in geometry.taps)

"""Tiling, repeating and padding."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ..arrays.primitives import scatter_add_arrays
from ..core.op import Op
from ..typing import Array, ArrayLike, Axis, Shape
from .axes import flatten_if_no_axis, make_axis_index
from .indexing import read_elements
from .indexing_functions import rearrange_elements
from .operands import get_host_values, to_operand
from .registry import UnsupportedArgumentsError, implements
from .shape import broadcast_op, mark_data_movement, moveaxis, reshape_op

PadWidths = Sequence[Sequence[int]]  # (before, after) for each axis


@implements(np.tile)
def tile(A: ArrayLike, reps: ArrayLike) -> Array:
    """Insert a new axis before each axis, broadcast along the new axes, and merge each pair."""
    x, counts = to_operand(A), np.ravel(get_host_values(reps)).tolist()
    shape = (1,) * (len(counts) - x.ndim) + x.shape
    pairs = list(zip([1] * (x.ndim - len(counts)) + counts, shape, strict=True))
    expanded = reshape_op(x, [length for size in shape for length in (1, size)])
    copies = broadcast_op(expanded, [length for pair in pairs for length in pair])
    return reshape_op(copies, [count * size for count, size in pairs])


@implements(np.repeat)
def repeat(a: ArrayLike, repeats: ArrayLike, axis: int | None = None) -> Array:
    (x, axis), counts = flatten_if_no_axis(a, axis), get_host_values(repeats)
    before, length, after = x.shape[:axis], x.shape[axis], x.shape[axis + 1 :]
    if counts.size != 1:
        return read_elements(x, make_axis_index(axis, np.repeat(np.arange(length), counts)))
    count = counts.item()
    expanded = reshape_op(x, (*before, length, 1, *after))
    copies = broadcast_op(expanded, (*before, length, count, *after))
    return reshape_op(copies, (*before, length * count, *after))


@implements(sliding_window_view)
def gather_sliding_windows(x: Array, window_shape: int | Shape, axis: Axis = None) -> Array:
    return rearrange_elements(sliding_window_view, x, window_shape, axis)


# ---- Padding ----

_STATISTIC_MODES: dict[str, Callable[..., Array]] = {
    "maximum": np.max,
    "minimum": np.min,
    "mean": np.mean,
    "median": np.median,
}
_INDEXING_MODES = ("edge", "reflect", "symmetric", "wrap")
# The modes that compute new values, each with the one keyword that it accepts.
_MODE_KEYWORDS = {
    "constant": "constant_values",
    "empty": "",
    "linear_ramp": "end_values",
    **dict.fromkeys(_STATISTIC_MODES, "stat_length"),
}

pad_op = mark_data_movement(
    Op(
        "pad",
        lambda x, shape, interior: scatter_add_arrays(shape, [interior], [x]),
        lambda g, interior: g[interior],
    )
)


def _normalize_pad_width(pad_width: ArrayLike | dict[int, ArrayLike], ndim: int) -> PadWidths:
    if isinstance(pad_width, dict):
        by_axis = {axis % ndim: np.broadcast_to(width, 2) for axis, width in pad_width.items()}
        pad_width = [by_axis.get(axis, (0, 0)) for axis in range(ndim)]
    if type(pad_width) is int:
        widths = [(pad_width, pad_width)] * ndim
    else:
        widths = np.broadcast_to(get_host_values(pad_width), (ndim, 2)).tolist()
    if any(min(pair) < 0 for pair in widths):
        raise ValueError(f"pad: pad_width cannot be negative, but is {pad_width}")
    return widths


def _pad_with_zeros(array: Array, widths: PadWidths) -> Array:
    shape, interior = [], []
    for size, (before, after) in zip(array.shape, widths, strict=True):
        shape.append(before + size + after)
        interior.append(slice(before, before + size))
    return pad_op(array, tuple(shape), tuple(interior))


def _pad_with_odd_reflection(array: Array, widths: PadWidths, mode: str) -> Array:
    """Reflect the array through each of its edge values."""
    offset = 1 if mode == "reflect" else 0  # "symmetric" repeats the edge
    for axis, (before, after) in enumerate(widths):
        rows = moveaxis(array, axis, 0)
        if max(before, after) > len(rows) - offset:
            raise UnsupportedArgumentsError(
                "reflect_type='odd' and more padding than there is to reflect"
            )
        head, tail = rows[offset : offset + before][::-1], rows[::-1][offset : offset + after]
        padded = np.concatenate([2 * rows[:1] - head, rows, 2 * rows[-1:] - tail])
        array = moveaxis(padded, 0, axis)
    return array


def _compute_border(
    array: Array, axis: int, width: int, mode: str, argument: Any, *, is_after: bool
) -> Array:
    """Return the padding on one side of `axis`. `argument` is the value of the mode's keyword."""
    values = argument
    if mode in _STATISTIC_MODES:
        window = slice(-argument, None) if is_after and argument is not None else slice(argument)
        statistic = _STATISTIC_MODES[mode]
        values = statistic(array[make_axis_index(axis, window)], axis=axis, keepdims=True)
    elif mode == "linear_ramp":
        steps = np.arange(width)[::-1] if is_after else np.arange(width)
        fractions = steps.reshape(-1, *[1] * (array.ndim - axis - 1)) / width
        edge = array[make_axis_index(axis, slice(-1, None) if is_after else slice(1))]
        values = argument + (edge - argument) * fractions
    values = to_operand(values)
    if mode in ("mean", "median") and array.dtype.kind != "f":
        values = np.rint(values)
    shape = (*array.shape[:axis], width, *array.shape[axis + 1 :])
    return np.broadcast_to(values.astype(array.dtype, copy=False), shape)


def _expand_per_side(argument: object, ndim: int) -> Any:
    """Return one value, one pair, or one pair per axis as a (before, after) pair per axis."""
    if isinstance(argument, int | float | None):
        return [(argument, argument)] * ndim
    return np.broadcast_to(to_operand(argument), (ndim, 2))


def _pad_with_borders(
    array: Array, widths: PadWidths, mode: str, kwargs: Mapping[str, object]
) -> Array:
    keyword = _MODE_KEYWORDS.get(mode)
    if keyword is None or kwargs.keys() - {keyword}:
        raise ValueError(f"pad: cannot pad with mode={mode!r} and the keywords {list(kwargs)}")
    default = None if mode in _STATISTIC_MODES else 0
    arguments = _expand_per_side(kwargs.get(keyword, default), array.ndim)
    for axis, ((before, after), pair) in enumerate(zip(widths, arguments, strict=True)):
        if before or after:
            head = _compute_border(array, axis, before, mode, pair[0], is_after=False)
            tail = _compute_border(array, axis, after, mode, pair[1], is_after=True)
            array = np.concatenate([head, array, tail], axis)
    return array if any(map(any, widths)) else array.copy()


@implements(np.pad)
def pad(
    array: Array,
    pad_width: ArrayLike | dict[int, ArrayLike],
    mode: str | Callable[..., object] = "constant",
    **kwargs: object,
) -> Array:
    if callable(mode):
        raise UnsupportedArgumentsError("a function as its mode")
    widths = _normalize_pad_width(pad_width, array.ndim)
    if mode == "constant" and not kwargs:
        return _pad_with_zeros(array, widths)
    if mode in ("reflect", "symmetric") and kwargs == {"reflect_type": "odd"}:
        return _pad_with_odd_reflection(array, widths, mode)
    if mode not in _INDEXING_MODES:
        return _pad_with_borders(array, widths, mode, kwargs)
    pad_indices: Callable[..., Array] = np.pad
    for axis, pair in enumerate(widths):
        indices = pad_indices(np.arange(array.shape[axis]), pair, mode, **kwargs)
        array = read_elements(array, make_axis_index(axis, indices))
    return array

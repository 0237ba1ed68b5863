"""Ops that only move elements. Each VJP moves them back."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, Literal, TypeVar

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from ..arrays.tracing import traceable
from ..core.op import Op
from ..typing import Array, ArrayLike, Axis, Shape
from .axes import make_axis_index, normalize_axes
from .operands import get_host_values, to_operand
from .registry import UnsupportedArgumentsError, implements

OpT = TypeVar("OpT", bound=Op)


def mark_data_movement(op: OpT) -> OpT:
    op.is_data_movement = True
    return op


def _invert_permutation(axes: Sequence[int]) -> list[int]:
    return sorted(range(len(axes)), key=axes.__getitem__)


reshape_op = mark_data_movement(
    Op("reshape", lambda x, shape: x.reshape(shape), lambda g, x_shape: g.reshape(x_shape))
)
transpose_op = mark_data_movement(
    Op(
        "transpose",
        lambda x, axes: x.transpose(axes),
        lambda g, axes: g.transpose(_invert_permutation(axes)),
    )
)
broadcast_op = mark_data_movement(
    Op("broadcast_to", lambda x, shape: np.broadcast_to(x, shape), lambda g: g)
)


@implements(np.reshape)
def reshape(
    a: Array, /, shape: int | Shape, order: str = "C", *, copy: bool | None = None
) -> Array:
    if order == "F":
        return reshape_op(a.T, np.ravel(shape)[::-1].tolist()).T
    if order not in ("C", None):
        raise UnsupportedArgumentsError(f"order={order!r}")  # it depends on the memory layout
    return reshape_op(a, shape)


@implements(np.ravel)
def ravel(a: Array, order: str = "C") -> Array:
    return reshape(a, -1, order)


@implements(np.transpose)
def transpose(a: Array, axes: Sequence[int] | None = None) -> Array:
    return transpose_op(
        a, range(a.ndim)[::-1] if axes is None else normalize_axis_tuple(axes, a.ndim)
    )


@implements(np.swapaxes)
def swapaxes(a: Array, axis1: int, axis2: int) -> Array:
    axes = list(range(a.ndim))
    first, second = normalize_axis_index(axis1, a.ndim), normalize_axis_index(axis2, a.ndim)
    axes[first], axes[second] = second, first
    return transpose_op(a, axes)


@implements(np.moveaxis)
def moveaxis(a: Array, source: int | Sequence[int], destination: int | Sequence[int]) -> Array:
    # NumPy computes the permutation, on an empty array whose axis i has length i.
    return transpose_op(a, np.moveaxis(np.empty(range(a.ndim)), source, destination).shape)


def make_shape_probe(a: Array) -> np.ndarray:
    """Return a zero-stride array of the shape of `a`, on which NumPy can compute a new shape."""
    return np.ndarray(a.shape, bool, b"\0", 0, (0,) * a.ndim)


@implements(np.squeeze)
def squeeze(a: Array, axis: int | Shape | None = None) -> Array:
    return reshape_op(a, make_shape_probe(a).squeeze(axis).shape)


@implements(np.expand_dims)
def expand_dims(a: Array, axis: int | Shape) -> Array:
    return reshape_op(a, np.expand_dims(make_shape_probe(a), axis).shape)


@implements(np.broadcast_to)
def broadcast_to(array: Array, shape: int | Shape, subok: bool = False) -> Array:
    return broadcast_op(array, shape)


@implements(np.broadcast_arrays)
def broadcast_arrays(*args: ArrayLike, subok: bool = False) -> tuple[Array, ...]:
    parts = [to_operand(part) for part in args]
    shape = np.broadcast_shapes(*[part.shape for part in parts])
    return tuple([broadcast_op(part, shape) for part in parts])


@implements(np.rollaxis)
def rollaxis(a: Array, axis: int, start: int = 0) -> Array:
    return transpose_op(a, np.rollaxis(np.empty(range(a.ndim)), axis, start).shape)


@implements(np.matrix_transpose, np.linalg.matrix_transpose)
def matrix_transpose(x: Array, /) -> Array:
    return swapaxes(x, -1, -2)


def _register_atleast_nd(function: Callable[..., Any]) -> None:
    def add_axes(*arrays: ArrayLike) -> Array | tuple[Array, ...]:
        results = [
            reshape_op(a, function(make_shape_probe(a)).shape) for a in map(to_operand, arrays)
        ]
        return results[0] if len(results) == 1 else tuple(results)

    implements(function)(add_axes)


for _function in (np.atleast_1d, np.atleast_2d, np.atleast_3d):
    _register_atleast_nd(_function)

# A flip is its own inverse, and the inverse of a roll is a roll by the negated shift.
flip_op = mark_data_movement(Op("flip", lambda x, index: x[index], lambda g, index: g[index]))


def _roll_forward(x: Array, shift: Any, axis: Any) -> Array:
    if type(shift) is not int or not x.size:
        return _numpy_roll(x, shift, axis)
    axis = normalize_axis_index(axis, x.ndim)
    split_index = -shift % x.shape[axis]
    return np.concatenate(
        [
            x[make_axis_index(axis, slice(split_index, None))],
            x[make_axis_index(axis, slice(split_index))],
        ],
        axis,
    )


_numpy_roll = traceable(np.roll)
roll_op: Op = mark_data_movement(
    Op(
        "roll",
        _roll_forward,
        lambda g, shift, axis: roll_op(g, -shift, axis),
    )
)


@implements(np.flip)
def flip(m: Array, axis: Axis = None) -> Array:
    axes = normalize_axes(m, axis)
    steps = [-1 if index in axes else 1 for index in range(m.ndim)]
    return flip_op(m, tuple([slice(None, None, step) for step in steps]))


@implements(np.flipud)
def flipud(m: Array) -> Array:
    return flip(m, 0)


@implements(np.fliplr)
def fliplr(m: Array) -> Array:
    return flip(m, 1)


@implements(np.rot90)
def rot90(m: Array, k: int = 1, axes: Sequence[int] = (0, 1)) -> Array:
    first, second = normalize_axis_tuple(axes, m.ndim)
    for _ in range(k % 4):
        m = swapaxes(flip(m, second), first, second)
    return m.copy()


@implements(np.roll)
def roll(a: ArrayLike, shift: ArrayLike, axis: Axis = None) -> Array:
    if type(shift) is int and type(axis) is int:
        return roll_op(a, shift, axis)
    axis = None if axis is None else tuple(np.ravel(axis).tolist())
    return roll_op(to_operand(a), get_host_values(shift).astype(int), axis)


@implements(np.meshgrid)
def meshgrid(
    *xi: ArrayLike, copy: bool = True, sparse: bool = False, indexing: Literal["xy", "ij"] = "xy"
) -> tuple[Array, ...]:
    vectors = [to_operand(x) for x in xi]
    probes = np.meshgrid(
        *map(make_shape_probe, vectors), copy=False, sparse=True, indexing=indexing
    )
    grids = tuple([reshape_op(x, probe.shape) for x, probe in zip(vectors, probes, strict=True)])
    return grids if sparse else broadcast_arrays(*grids)

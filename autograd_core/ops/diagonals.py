"""Diagonals, traces and triangles of matrices."""

from __future__ import annotations

from functools import lru_cache

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from ..arrays.shortcuts import apply_mask
from ..core.gradients import MaskedGradient
from ..core.op import ElementwiseOp
from ..typing import Array, DTypeLike, Shape
from .indexing import assign_elements, read_elements
from .registry import implements, reject_arguments
from .shape import make_shape_probe, moveaxis, reshape_op

MAX_CACHED_MASK_SIZE = 1024


def _make_diagonal_index(length: int, offset: int) -> tuple[Array, Array]:
    return np.arange(length) + max(-offset, 0), np.arange(length) + max(offset, 0)


@implements(np.diagonal)
def diagonal(a: Array, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Array:
    length = make_shape_probe(a).diagonal(offset, axis1, axis2).shape[-1]
    if a.ndim == 2 and (axis1, axis2) == (0, 1):  # a strided slice of the flattened matrix
        start, step = offset if offset > 0 else -offset * a.shape[1], a.shape[1] + 1
        return read_elements(reshape_op(a, -1), slice(start, start + length * step, step))
    if normalize_axis_tuple((axis1, axis2), a.ndim) != (a.ndim - 2, a.ndim - 1):
        a = moveaxis(a, (axis1, axis2), (-2, -1))
    return read_elements(a, (..., *_make_diagonal_index(length, offset)))


@implements(np.trace)
def trace(
    a: Array,
    offset: int = 0,
    axis1: int = 0,
    axis2: int = 1,
    dtype: DTypeLike | None = None,
    out: None = None,
) -> Array:
    reject_arguments(out=out)
    return diagonal(a, offset, axis1, axis2).sum(-1, dtype)


@implements(np.linalg.diagonal)
def linalg_diagonal(x: Array, /, *, offset: int = 0) -> Array:
    return diagonal(x, offset, -2, -1)


@implements(np.linalg.trace)
def linalg_trace(x: Array, /, *, offset: int = 0, dtype: DTypeLike | None = None) -> Array:
    return trace(x, offset, -2, -1, dtype)


@implements(np.diag)
def diag(v: Array, k: int = 0) -> Array:
    if v.ndim not in (1, 2):
        raise ValueError(f"diag: v must be a vector or a matrix, but has shape {v.shape}")
    return diagonal(v, k) if v.ndim == 2 else diagflat(v, k)


@implements(np.diagflat)
def diagflat(v: Array, k: int = 0) -> Array:
    zeros = np.zeros((v.size + abs(k),) * 2, v.dtype)
    return assign_elements(zeros, _make_diagonal_index(v.size, k), v.ravel())


@lru_cache(64)
def _get_cached_lower_mask(row_count: int, column_count: int, k: int) -> np.ndarray:
    return np.tri(row_count, column_count, k, bool)


def _make_triangle_mask(shape: Shape, k: int, is_lower: bool) -> np.ndarray:
    row_count, column_count = shape[-2:][0], shape[-1]  # a vector is broadcast to a square matrix
    if row_count * column_count <= MAX_CACHED_MASK_SIZE:
        lower_mask = _get_cached_lower_mask(row_count, column_count, k)
    else:
        lower_mask = np.tri(row_count, column_count, k, bool)
    return lower_mask if is_lower else ~lower_mask


# It keeps the elements on and below diagonal k, or else those strictly above it.
triangle_op = ElementwiseOp(
    "triangle",
    lambda m, k, is_lower: apply_mask(m, _make_triangle_mask(m.shape, k, is_lower)),
    lambda g, k, is_lower: MaskedGradient.from_selection(
        g, _make_triangle_mask(g.shape, k, is_lower)
    ),
)
implements(np.tril)(lambda m, k=0: triangle_op(m, k, True))
implements(np.triu)(lambda m, k=0: triangle_op(m, k - 1, False))

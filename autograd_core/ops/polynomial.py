"""Polynomials, as vectors of coefficients with the highest power first."""

from __future__ import annotations

from functools import reduce

import numpy as np

from ..typing import Array, ArrayLike
from .operands import to_operand
from .registry import UnsupportedArgumentsError, implements


@implements(np.polyval)
def polyval(p: ArrayLike, x: ArrayLike) -> Array:
    coefficients, points = to_operand(p), to_operand(x)
    result = np.zeros_like(points, coefficients.dtype)
    for coefficient in coefficients:  # Horner's method
        result = result * points + coefficient
    return result


@implements(np.vander)
def vander(x: Array, N: int | None = None, increasing: bool = False) -> Array:
    if x.ndim != 1:
        raise ValueError(f"vander: x must be a vector, but has shape {x.shape}")
    x, column_count = (
        x.astype(np.promote_types(x.dtype, int), copy=False),
        len(x) if N is None else N,
    )
    powers = [np.ones_like(x)]
    while len(powers) < column_count:
        powers.append(powers[-1] * x)
    return np.stack(powers if increasing else powers[::-1], 1)[:, :column_count]


def _pad_to_same_degree(*polynomials: ArrayLike) -> list[Array]:
    vectors = [np.atleast_1d(to_operand(p)) for p in polynomials]
    return [np.pad(p, (max(map(len, vectors)) - len(p), 0)) for p in vectors]


implements(np.polyadd)(lambda a1, a2: reduce(np.add, _pad_to_same_degree(a1, a2)))
implements(np.polysub)(lambda a1, a2: reduce(np.subtract, _pad_to_same_degree(a1, a2)))


@implements(np.polyder)
def polyder(p: Array, m: int = 1) -> Array:
    for _ in range(m):
        p = p[:-1] * np.arange(len(p) - 1, 0, -1)
    return p


@implements(np.polyint)
def polyint(p: Array, m: int = 1, k: ArrayLike | None = 0) -> Array:
    for constant in np.broadcast_to(to_operand(0 if k is None else k), (m,)):
        p = np.append(p / np.arange(len(p), 0, -1), constant)
    return p


@implements(np.poly)
def poly(seq_of_zeros: Array) -> Array:
    if seq_of_zeros.ndim != 1:
        raise UnsupportedArgumentsError("a matrix")
    one = np.ones((), seq_of_zeros.dtype)
    return reduce(np.convolve, [np.stack([one, -root]) for root in seq_of_zeros], one[None])


@implements(np.polyfit)
def polyfit(
    x: ArrayLike, y: ArrayLike, deg: int, rcond: float | None = None, *, w: ArrayLike | None = None
) -> Array:
    powers, targets = vander(to_operand(x), deg + 1), to_operand(y)
    if w is not None:
        powers, targets = powers * to_operand(w)[:, None], (targets.T * w).T
    scales = np.linalg.norm(powers, axis=0)  # columns of unit norm improve the conditioning
    coefficients, *_ = np.linalg.lstsq(powers / scales, targets, rcond)
    return (coefficients.T / scales).T

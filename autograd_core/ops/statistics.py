"""Weighted means, covariances, and reductions that ignore NaN."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from ..typing import Array, ArrayLike, Axis, DTypeLike
from . import reductions, scan
from .axes import count_elements, normalize_axes
from .casting import as_float
from .gather import scatter_add
from .operands import get_host_values, to_operand
from .registry import UnsupportedArgumentsError, implements


@implements(np.ptp)
def ptp(a: Array, axis: Axis = None, out: None = None, keepdims: bool = False) -> Array:
    return reductions.max(a, axis, out, keepdims) - reductions.min(a, axis, out, keepdims)


def _align_weights(weights: Array, x: Array, axis: Axis) -> Array:
    """Return weights for the axes `axis` in a shape that broadcasts against `x`."""
    axes = normalize_axes(x, axis)
    if axis is None or weights.shape != tuple([x.shape[index] for index in axes]):
        raise ValueError(
            f"average: weights of shape {weights.shape} do not match shape {x.shape} "
            f"with axis={axis}"
        )
    shape = [size if index in axes else 1 for index, size in enumerate(x.shape)]
    return weights.transpose(np.argsort(axes).tolist()).reshape(shape)


@implements(np.average)
def average(
    a: ArrayLike,
    axis: Axis = None,
    weights: ArrayLike | None = None,
    returned: bool = False,
    *,
    keepdims: bool = False,
) -> Array | tuple[Array, Array]:
    x = to_operand(a)
    axes = normalize_axes(x, axis)
    if weights is None:
        result = reductions.mean(x, axes, keepdims=keepdims)
        return (result, np.full_like(result, count_elements(x.shape, axes))) if returned else result
    aligned_weights = to_operand(weights)
    if aligned_weights.shape != x.shape:
        aligned_weights = _align_weights(aligned_weights, x, axis)
    total_weight = aligned_weights.sum(axes, keepdims=keepdims)
    result = (x * aligned_weights).sum(axes, keepdims=keepdims) / total_weight
    if returned:
        return result, np.broadcast_to(total_weight, result.shape).astype(result.dtype)
    return result


@implements(np.cov)
def cov(
    m: ArrayLike,
    y: ArrayLike | None = None,
    rowvar: bool = True,
    bias: bool = False,
    ddof: int | None = None,
    fweights: ArrayLike | None = None,
    aweights: ArrayLike | None = None,
    *,
    dtype: DTypeLike | None = None,
) -> Array:
    parts = [to_operand(part).astype(dtype or np.float64) for part in (m, y) if part is not None]
    if any(part.ndim > 2 for part in parts):
        shapes = [part.shape for part in parts]
        raise ValueError(f"cov: m and y must be vectors or matrices, but have shapes {shapes}")
    x: Array = np.vstack([part if rowvar else part.T for part in parts])  # one row per variable
    if ddof is None:
        ddof = 0 if bias else 1
    if fweights is None and aweights is None:
        centered = x - x.mean(1, keepdims=True)
        return (centered @ centered.T / max(x.shape[1] - ddof, 0)).squeeze()
    frequencies = 1 if fweights is None else to_operand(fweights)
    importances = 1 if aweights is None else to_operand(aweights)
    weights = to_operand(frequencies * importances)
    centered = x - average(x, 1, weights, keepdims=True)
    divisor = weights.sum() - ddof * (weights * importances).sum() / weights.sum()
    return (centered * weights @ centered.T / divisor).astype(x.dtype, copy=False).squeeze()


@implements(np.corrcoef)
def corrcoef(
    x: ArrayLike, y: ArrayLike | None = None, rowvar: bool = True, *, dtype: DTypeLike | None = None
) -> Array:
    covariance = cov(x, y, rowvar, dtype=dtype)
    if not covariance.ndim:
        return covariance / covariance
    deviations = np.sqrt(covariance.diagonal())
    correlation = covariance / deviations[:, None] / deviations
    # Subtracting a constant clips the rounding error to [-1, 1], and keeps the gradient.
    values = get_host_values(correlation)
    return correlation - (values - values.clip(-1, 1))


@implements(np.bincount)
def bincount(x: ArrayLike, /, weights: Array | None = None, minlength: int = 0) -> Array:
    if weights is None or not hasattr(weights, "requires_grad"):
        raise UnsupportedArgumentsError("no tensor of weights")
    bins = get_host_values(x)
    shape = np.bincount(bins, None, minlength).shape
    return scatter_add(weights.astype(np.float64), (shape, [(bins,)]))


# ---- Reductions that ignore NaN ----


def _make_nan_filling(function: Callable[..., Array], identity: bool) -> Callable[..., Array]:
    """Wrap `function` to replace NaN by `identity`, a boolean so that no dtype is promoted."""
    return lambda a, *args, **kwargs: function(np.where(np.isnan(a), identity, a), *args, **kwargs)


def _make_nan_masking(function: Callable[..., Array]) -> Callable[..., Array]:
    def reduce_masked(
        a: Array, *args: object, where: Array | bool = True, **kwargs: object
    ) -> Array:
        filled = np.where(np.isnan(a), 0, as_float(a))
        return function(filled, *args, where=~np.isnan(a) & where, **kwargs)

    return reduce_masked


def _make_nan_extremum(function: Callable[..., Array], identity: float) -> Callable[..., Array]:
    def reduce_extremum(
        a: Array, axis: Axis = None, out: None = None, keepdims: bool = False, **kwargs: object
    ) -> Array:
        if a.dtype.kind != "f":
            return function(a, axis, out, keepdims, **kwargs)
        result = function(np.where(np.isnan(a), identity, a), axis, out, keepdims, **kwargs)
        if kwargs:  # `initial` is then the result for a slice that is all NaN
            return result
        is_nan: Array = np.isnan(a)
        return np.where(is_nan.all(axis, keepdims=keepdims), np.nan, result)

    return reduce_extremum


implements(np.nansum)(_make_nan_filling(np.sum, identity=False))
implements(np.nanprod)(_make_nan_filling(np.prod, identity=True))
implements(np.nancumsum)(_make_nan_filling(scan.cumsum, identity=False))
implements(np.nancumprod)(_make_nan_filling(scan.cumprod, identity=True))
implements(np.nanmean)(_make_nan_masking(np.mean))
implements(np.nanvar)(_make_nan_masking(np.var))
implements(np.nanstd)(_make_nan_masking(np.std))
implements(np.nanmax)(_make_nan_extremum(reductions.max, identity=-np.inf))
implements(np.nanmin)(_make_nan_extremum(reductions.min, identity=np.inf))

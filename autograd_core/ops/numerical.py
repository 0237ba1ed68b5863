"""Sampled functions: differences, integrals, interpolation, convolution and grids."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from ..arrays.tracing import traceable
from ..core.op import Op
from ..typing import Array, ArrayLike, Axis, DTypeLike, Shape
from .axes import make_axis_index, normalize_axes
from .casting import as_float
from .indexing import read_elements
from .operands import get_host_values, to_operand
from .registry import implements
from .shape import swapaxes

_DEFAULT_SPACING = 1.0  # compared by identity, to omit a division


def _slice_axis(x: Array, axis: int, start: int | None, stop: int | None) -> Array:
    return x[make_axis_index(axis, slice(start, stop))]


def _diff_forward(x: Array, axis: int) -> Array:
    return _slice_axis(x, axis, 1, None) - _slice_axis(x, axis, None, -1)


def _diff_vjp(g: Array, x_shape: Shape, axis: int) -> Array:
    """An element is added in the preceding difference, and subtracted in the following one."""
    if x_shape[axis] < 2:
        return np.zeros(x_shape, g.dtype)
    first = -_slice_axis(g, axis, 0, 1)
    interior = _slice_axis(g, axis, 0, -1) - _slice_axis(g, axis, 1, None)
    return np.concatenate([first, interior, _slice_axis(g, axis, -1, None)], axis)


def _find_used_terms(mask: Array, x_shape: Shape, axis: int) -> Array:
    edge = np.zeros((*x_shape[:axis], min(x_shape[axis], 1), *x_shape[axis + 1 :]), bool)
    return np.concatenate([edge, mask], axis) | np.concatenate([mask, edge], axis)


diff_op = Op("diff", _diff_forward, _diff_vjp)
diff_op.define_mask_vjps(_find_used_terms)


@implements(np.diff)
def diff(
    a: ArrayLike,
    n: int = 1,
    axis: int = -1,
    prepend: ArrayLike | None = None,
    append: ArrayLike | None = None,
) -> Array:
    x = to_operand(a)
    axis = normalize_axis_index(axis, x.ndim, "diff")
    if n < 0:
        raise ValueError(f"diff: n must be at least 0, not {n}")
    if n and not (prepend is None and append is None):
        edge_shape = (*x.shape[:axis], 1, *x.shape[axis + 1 :])
        parts = [to_operand(part) for part in (prepend, x, append) if part is not None]
        x = np.concatenate(
            [part if part.ndim else np.broadcast_to(part, edge_shape) for part in parts], axis
        )
    for _ in range(n):
        if x.dtype == bool:
            x = _slice_axis(x, axis, 1, None) != _slice_axis(x, axis, None, -1)
        else:
            x = diff_op(x, axis)
    return x


@implements(np.ediff1d)
def ediff1d(
    ary: ArrayLike, to_end: ArrayLike | None = None, to_begin: ArrayLike | None = None
) -> Array:
    differences = diff(to_operand(ary).ravel())
    parts = [part for part in (to_begin, differences, to_end) if part is not None]
    return np.concatenate(parts, axis=None, dtype=differences.dtype)


def _central_difference_forward(f: Array) -> Array:
    interior = (f[..., 2:] - f[..., :-2]) / 2
    return np.concatenate([f[..., 1:2] - f[..., :1], interior, f[..., -1:] - f[..., -2:-1]], -1)


def _central_difference_vjp(g: Array) -> Array:
    """Each result is the mean of its two adjacent differences, or at an edge, the only one."""
    weighted = np.concatenate([g[..., :1], g[..., 1:-1] / 2, g[..., -1:]], -1)
    return _diff_vjp(weighted[..., :-1] + weighted[..., 1:], g.shape, g.ndim - 1)


central_difference_op = Op("gradient", _central_difference_forward, _central_difference_vjp)


def _differentiate_last_axis(f: Array, spacing: ArrayLike, edge_order: int) -> Array:
    """Return the derivative of the parabola through each three adjacent samples."""
    sample_count = f.shape[-1]
    if edge_order not in (1, 2) or sample_count <= edge_order:
        raise ValueError(
            "gradient: edge_order must be 1 or 2, and less than the number of samples, but "
            f"edge_order={edge_order} for {sample_count} samples"
        )
    has_coordinates = np.ndim(spacing) > 0
    if has_coordinates and np.shape(spacing) != (sample_count,):
        raise ValueError(
            f"gradient: {sample_count} samples, but coordinates of shape {np.shape(spacing)}"
        )
    if has_coordinates:
        steps = diff(as_float(to_operand(spacing)))
    elif edge_order == 1:
        differences = central_difference_op(f)
        return differences if spacing is _DEFAULT_SPACING else differences / spacing
    else:
        steps = np.broadcast_to(spacing, sample_count - 1)
    steps = steps.astype(f.dtype, copy=False)
    secants = diff(f) / steps
    curvatures = diff(secants) / (steps[:-1] + steps[1:])
    first, last = secants[..., :1], secants[..., -1:]
    if edge_order == 2:
        first = first - curvatures[..., :1] * steps[0]
        last = last + curvatures[..., -1:] * steps[-1]
    return np.concatenate([first, secants[..., :-1] + curvatures * steps[:-1], last], -1)


@implements(np.gradient)
def gradient(
    f: ArrayLike, *varargs: ArrayLike, axis: Axis = None, edge_order: int = 1
) -> Array | tuple[Array, ...]:
    f = as_float(to_operand(f))
    axes = normalize_axes(f, axis)
    spacings = varargs if len(varargs) > 1 else (varargs or (_DEFAULT_SPACING,)) * len(axes)
    if len(spacings) != len(axes):
        raise ValueError(f"gradient: {len(spacings)} spacings for {len(axes)} axes")
    results = []
    for index, spacing in zip(axes, spacings, strict=True):
        if index == f.ndim - 1:
            results.append(_differentiate_last_axis(f, spacing, edge_order))
        else:
            derivative = _differentiate_last_axis(swapaxes(f, index, -1), spacing, edge_order)
            results.append(swapaxes(derivative, index, -1))
    return results[0] if len(results) == 1 else tuple(results)


@implements(np.trapezoid)
def trapezoid(
    y: ArrayLike, x: ArrayLike | None = None, dx: Array | float = 1.0, axis: int = -1
) -> Array:
    samples = to_operand(y)
    index = normalize_axis_index(axis, samples.ndim)
    if x is None and type(dx) in (int, float) and samples.shape[index] > 1:
        weights = np.full(samples.shape[index], dx, np.result_type(samples.dtype, 1.0))
        weights[0] = weights[-1] = dx / 2
        return (samples if index == samples.ndim - 1 else np.moveaxis(samples, index, -1)) @ weights
    if x is not None and np.ndim(x) == 1:
        dx = diff(x).reshape(-1, *[1] * (samples.ndim - index - 1))
    elif x is not None:
        dx = diff(x, axis=axis)
    sums = _slice_axis(samples, index, 1, None) + _slice_axis(samples, index, None, -1)
    return (dx * sums).sum(axis) / 2


def _wrap_knots(knots: Array, values: Array, period: float) -> tuple[Array, Array]:
    """Sort the knots within one period, and add one from the adjacent period at either end."""
    knots = knots % period
    order = np.argsort(get_host_values(knots))
    order = np.concatenate([order[-1:], order, order[:1]])
    return read_elements(knots, order) + period * np.r_[-1, np.zeros(knots.size), 1], read_elements(
        values, order
    )


@implements(np.interp)
def interp(
    x: ArrayLike,
    xp: ArrayLike,
    fp: ArrayLike,
    left: ArrayLike | None = None,
    right: ArrayLike | None = None,
    period: float | None = None,
) -> Array:
    points, knots, values = (to_operand(a).astype(np.float64, copy=False) for a in (x, xp, fp))
    if knots.ndim != 1 or knots.shape != values.shape or not knots.size:
        raise ValueError(
            "interp: xp and fp must be vectors of the same nonzero length, but have shapes "
            f"{knots.shape} and {values.shape}"
        )
    if period is not None:
        points, left, right = points % abs(period), None, None
        knots, values = _wrap_knots(knots, values, abs(period))
    host_points, host_knots = get_host_values(points), get_host_values(knots)
    below, above = values[0] if left is None else left, values[-1] if right is None else right
    is_below, is_above = host_points < host_knots[0], host_points > host_knots[-1]
    if knots.size == 1:
        return np.where(is_below, below, np.where(is_above, above, values[0]))
    segment = np.searchsorted(host_knots[1:-1], host_points, "right")
    widths = diff(knots)
    slopes = diff(values) / np.where(widths == 0, np.inf, widths)
    offset = np.where(is_below | is_above, 0, points - read_elements(knots, segment))
    slope = read_elements(slopes, segment)
    slope = np.where((offset == 0) & ~np.isfinite(slope), 0, slope)  # at a knot beside a NaN
    interpolated = read_elements(values, segment) + slope * offset
    return np.where(is_below, below, np.where(is_above, above, interpolated))


@traceable
def _unwrap_phase(p: np.ndarray, discont: float | None, axis: int, period: float) -> Array:
    return np.unwrap(p, discont, axis, period=period)


@implements(np.unwrap)
def unwrap(
    p: Array, discont: float | None = None, axis: int = -1, *, period: float = 2 * np.pi
) -> Array:
    values = get_host_values(p)
    return p + (_unwrap_phase(values, discont, axis, period) - values)  # a constant offset


# A "full" convolution and a "valid" correlation are each other's VJP.
_convolve, _correlate = traceable(np.convolve), traceable(np.correlate)
convolve_op = Op(
    "convolve",
    lambda a, v: _convolve(a, v),
    lambda g, v: correlate_op(g, v),
    lambda g, a: correlate_op(g, a),
)
correlate_op: Op = Op(
    "correlate",
    lambda a, v: _correlate(a, v),
    lambda g, v: convolve_op(g, v),
    lambda g, a: correlate_op(a, g),
)


@implements(np.convolve)
def convolve(a: ArrayLike, v: ArrayLike, mode: str = "full") -> Array:
    shorter, longer = sorted([x if x.ndim else x[None] for x in map(to_operand, (v, a))], key=len)
    if mode not in ("full", "same", "valid"):
        raise ValueError(f"convolve: mode must be 'full', 'same' or 'valid', not {mode!r}")
    if mode == "valid":
        return correlate_op(longer, shorter[::-1])
    full, start = convolve_op(longer, shorter), (len(shorter) - 1) // 2
    return full if mode == "full" else full[start : start + len(longer)]


@implements(np.correlate)
def correlate(a: ArrayLike, v: ArrayLike, mode: str = "valid") -> Array:
    x, y = to_operand(a), to_operand(v)
    if len(x) < len(y):
        return correlate(y, x, mode)[::-1]
    return correlate_op(x, y) if mode == "valid" else convolve(x, y[::-1], mode)


# ---- Grids whose endpoints are tensors ----


@implements(np.linspace)
def linspace(
    start: Array | float,
    stop: Array | float,
    num: int = 50,
    endpoint: bool = True,
    retstep: bool = False,
    dtype: DTypeLike | None = None,
    axis: int = 0,
) -> Any:
    has_scalar: bool = np.isscalar(start) or np.isscalar(stop)  # as an array, it would promote
    width = stop - start if has_scalar else to_operand(stop) - to_operand(start)
    width = as_float(to_operand(width))
    fractions = np.linspace(0, 1, num, endpoint, dtype=width.dtype).reshape(-1, *[1] * width.ndim)
    grid = np.where(fractions == 1, stop, start + fractions * width)
    grid = np.moveaxis(grid, 0, axis).astype(dtype or grid.dtype, copy=False)
    if not retstep:
        return grid
    step_count = num - 1 if endpoint else num
    return grid, width / (step_count if step_count > 0 else np.nan)


@implements(np.logspace)
def logspace(
    start: Array | float,
    stop: Array | float,
    num: int = 50,
    endpoint: bool = True,
    base: ArrayLike = 10.0,
    dtype: DTypeLike | None = None,
    axis: int = 0,
) -> Array:
    shape = np.broadcast_shapes(np.shape(start), np.shape(stop), np.shape(base))
    start = np.broadcast_to(start, shape) if np.ndim(base) else start
    grid = np.moveaxis(np.power(base, linspace(start, stop, num, endpoint)), 0, axis)
    return grid.astype(dtype or grid.dtype, copy=False)


@implements(np.geomspace)
def geomspace(
    start: ArrayLike,
    stop: ArrayLike,
    num: int = 50,
    endpoint: bool = True,
    dtype: DTypeLike | None = None,
    axis: int = 0,
) -> Array:
    first, last = to_operand(start).astype(np.float64), to_operand(stop).astype(np.float64)
    grid = np.moveaxis(first * np.exp(linspace(0.0, np.log(last / first), num, endpoint)), 0, axis)
    return grid.astype(dtype or grid.dtype, copy=False)

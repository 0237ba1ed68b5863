"""Linear systems, inverses, determinants and norms. All accept stacks of matrices."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import reduce
from math import prod

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from ..arrays.shortcuts import is_safe_divisor
from ..arrays.tracing import traceable
from ..core.op import Op
from ..typing import Array, ArrayLike, Axis
from .axes import Axes, find_used_rows, normalize_axes, restore_axes
from .casting import as_float
from .decompositions import define_factor_op, find_used_matrices, svd, svdvals, symmetrize_lower
from .elementwise import replace_zero_with_one
from .kinks import add_kink_curvature, get_array
from .operands import get_host_values, require_constant, to_operand
from .registry import implements
from .shape import moveaxis
from .validation import require

NormOrder = float | str | None

_solve, _inv, _det = traceable(np.linalg.solve), traceable(np.linalg.inv), traceable(np.linalg.det)
_slogdet = traceable(np.linalg.slogdet)
_lstsq, _pinv = traceable(np.linalg.lstsq), traceable(np.linalg.pinv)


def _add_matrix_axes(scalars: Array) -> Array:
    """Reshape one scalar per matrix, so that it broadcasts against the stack of matrices."""
    return scalars[..., None, None]


@traceable
def _compute_cofactors(a: np.ndarray) -> Array:
    """Return det(a) * inv(a).T, which is also defined for a singular matrix."""
    determinant = np.linalg.det(a)
    if determinant.all() or not np.isfinite(a).all():
        return _add_matrix_axes(determinant) * np.linalg.inv(a).mT
    u, s, vh = np.linalg.svd(a)
    other_products = np.prod(np.where(np.eye(s.shape[-1], dtype=bool), 1, s[..., None, :]), -1)
    sign = _add_matrix_axes(np.linalg.det(u) * np.linalg.det(vh))
    return sign * (u * other_products[..., None, :]) @ vh


def _cofactors_vjp(g: Array, a: Array, out: Array) -> Array:
    inverse_t = inv_op(a).mT
    condition_number = abs(a).max((-2, -1), initial=0) * abs(inverse_t).max((-2, -1), initial=0)
    require(
        ~(condition_number > np.finfo(g.dtype).eps ** -0.7),
        "det: the matrix is too close to singular for a second derivative",
    )
    return _add_matrix_axes((g * out).sum((-2, -1))) * inverse_t - out @ g.mT @ inverse_t


def _pinv_vjp(g: Array, a: Array, out: Array) -> Array:
    """Golub and Pereyra's formula, associated so that a tall matrix creates no large square one."""
    if a.shape[-2] < a.shape[-1]:
        return _pinv_vjp(g.mT, a.mT, out.mT).mT
    out_t = out.mT
    residual = g.mT - a @ (out @ g.mT)  # orthogonal to the columns of a
    projection = out_t @ (out @ g.mT)
    return residual @ (out @ out_t) + projection - projection @ (out @ a) - out_t @ (g @ out_t)


def _norm_vjp(g: Array, x: Array, out: Array, axes: Axes) -> Array:
    """Where the squares overflow or underflow, the direction comes from a rescaled `x`."""
    norms = get_array(out)
    if is_safe_divisor(norms):
        return restore_axes(g / out, x.shape, axes) * x
    limits, norms = np.finfo(out.dtype), restore_axes(norms, x.shape, axes)
    factor = 2.0 ** int(0.7 * limits.maxexp)
    scale = np.where(norms == np.inf, 1 / factor, np.where(norms < limits.tiny**0.4, factor, 1.0))
    scale = np.where((get_array(x) == 0).all(axes, keepdims=True), 1.0, scale)
    scaled = x * scale.astype(out.dtype)
    direction = scaled / replace_zero_with_one(norm_op(scaled, axes, True))
    return add_kink_curvature(restore_axes(g, x.shape, axes) * direction, g, out, x, axes)


inv_op = Op("inv", lambda a: _inv(a), lambda g, out: -(out.mT @ g @ out.mT))
solve_op: Op = Op(
    "solve",
    lambda a, b: _solve(a, b),
    lambda g, a, out: -solve_op(a.mT, g) @ out.mT,
    lambda g, a: solve_op(a.mT, g),
)
cofactors_op = Op("cofactors", _compute_cofactors, _cofactors_vjp)
det_op = Op("det", lambda a: _det(a), lambda g, a: _add_matrix_axes(g) * cofactors_op(a))
slogdet_op = define_factor_op("slogdet", lambda g, a: _add_matrix_axes(g) * inv_op(a).mT, 1)
pinv_op = Op("pinv", lambda a, cutoff: _pinv(a, cutoff), _pinv_vjp)
# It returns NumPy's `value`, which is more accurate than the differentiable `x`.
lstsq_op = Op("lstsq", lambda x, value: value, lambda g: g)
norm_op: Op = Op(
    "norm",
    lambda x, axes, keepdims: np.sqrt(np.add.reduce(x * x, axes, keepdims=keepdims)),
    _norm_vjp,
)
norm_op.define_mask_vjps(find_used_rows)
for _op in (inv_op, pinv_op):
    _op.define_mask_vjps(find_used_matrices)
solve_op.define_mask_vjps(find_used_matrices, find_used_matrices)
for _op in (det_op, slogdet_op):
    _op.define_mask_vjps(_add_matrix_axes)

implements(np.linalg.inv)(lambda a: inv_op(a))
implements(np.linalg.det)(lambda a: det_op(a))


@implements(np.linalg.solve)
def solve(a: ArrayLike, b: ArrayLike) -> Array:
    rhs = to_operand(b)
    return solve_op(a, rhs[:, None])[..., 0] if rhs.ndim == 1 else solve_op(a, rhs)


@implements(np.linalg.slogdet)
def slogdet(a: Array) -> tuple[Array, Array]:
    result = _slogdet(get_host_values(a))
    return result._replace(logabsdet=slogdet_op(a, result))


@implements(np.linalg.pinv)
def pinv(
    a: ArrayLike,
    rcond: ArrayLike | None = None,
    hermitian: bool = False,
    *,
    rtol: ArrayLike | None = 1e-15,
) -> Array:
    a = symmetrize_lower(to_operand(a)) if hermitian else as_float(to_operand(a))
    cutoff = require_constant("rcond", rtol if rcond is None else rcond)
    default_cutoff = max(a.shape[-2:]) * np.finfo(a.dtype).eps
    if cutoff is None or np.all(cutoff <= max(default_cutoff, 1e-12)):
        return pinv_op(a, default_cutoff if cutoff is None else cutoff)
    # A larger cutoff truncates nonzero singular values, which `_pinv_vjp` does not account for.
    u, s, vh = svd(a, full_matrices=False)
    is_retained = s > np.expand_dims(cutoff, -1) * s[..., :1]
    inverse_s = np.where(is_retained, 1 / np.where(is_retained, s, 1), 0)
    u, v = (np.where(is_retained[..., None, :], vectors, 0) for vectors in (u, vh.mT))
    return v * inverse_s[..., None, :] @ u.mT


@implements(np.linalg.lstsq)
def lstsq(a: ArrayLike, b: ArrayLike, rcond: float | None = None) -> tuple[Array, ...]:
    a, rhs = as_float(to_operand(a)), to_operand(b)
    solution, residuals, rank, _ = _lstsq(get_host_values(a), get_host_values(rhs), rcond)
    a64, rhs64 = a.astype(float, copy=False), rhs.astype(float, copy=False)  # as NumPy does
    cutoff = np.finfo(float).eps if rcond is not None and rcond < 0 else rcond
    x = pinv(a64, rtol=cutoff) @ rhs64
    if a.shape[0] > a.shape[1]:  # the shape of the residuals then depends on the rank
        require(
            (rank == a.shape[1]) == bool(residuals.size),
            "lstsq: the rank of the matrix differs from its rank during tracing",
        )
    if residuals.size:
        residuals = lstsq_op(np.square(rhs64 - a64 @ x).sum(0).reshape(-1), residuals)
    return lstsq_op(x, solution), residuals, rank, svdvals(a)


@implements(np.linalg.matrix_power)
def matrix_power(a: Array, n: int) -> Array:
    if a.ndim < 2 or a.shape[-1] != a.shape[-2]:
        raise np.linalg.LinAlgError(f"matrix_power: a must be square, but has shape {a.shape}")
    if n < 0:
        return matrix_power(inv_op(a), -n)
    if n < 2:
        return a.copy() if n else np.where(False, a, np.eye(a.shape[-1], dtype=a.dtype))
    even_power = matrix_power(a @ a, n // 2)
    return even_power @ a if n % 2 else even_power


@implements(np.linalg.multi_dot)
def multi_dot(arrays: Iterable[ArrayLike]) -> Array:
    chain = [to_operand(x) for x in arrays]
    while len(chain) > 2:  # contract the longest inner axis first
        index = max(range(len(chain) - 1), key=lambda index: chain[index].shape[-1])
        chain[index : index + 2] = [chain[index] @ chain[index + 1]]
    return reduce(np.dot, chain)


@implements(np.linalg.tensorinv)
def tensorinv(a: Array, ind: int = 2) -> Array:
    return inv_op(a.reshape(prod(a.shape[:ind]), -1)).reshape(a.shape[ind:] + a.shape[:ind])


@implements(np.linalg.tensorsolve)
def tensorsolve(a: ArrayLike, b: ArrayLike, axes: Sequence[int] | None = None) -> Array:
    axes = axes or ()
    lhs, rhs = np.moveaxis(to_operand(a), axes, range(-len(axes), 0)), to_operand(b)
    return solve(lhs.reshape(rhs.size, -1), rhs.ravel()).reshape(lhs.shape[rhs.ndim :])


# ---- Norms ----


@implements(np.linalg.vector_norm)
def vector_norm(
    x: Array, /, *, axis: Axis = None, keepdims: bool = False, ord: NormOrder = 2
) -> Array:
    x, axes, ord = as_float(x), normalize_axes(x, axis), require_constant("ord", ord)
    if isinstance(ord, str):
        raise ValueError(f"norm: ord={ord!r} is not valid for a vector")
    if ord is None or ord == 2:
        return norm_op(x, axes, keepdims)
    if ord in (np.inf, -np.inf):
        return (np.max if ord > 0 else np.min)(abs(x), axes, keepdims=keepdims)
    if ord in (0, 1):
        return (abs(x) if ord else abs(np.sign(x))).sum(axes, keepdims=keepdims)
    total = (abs(x) ** float(ord)).sum(axes, keepdims=keepdims)
    return np.where(total == 0, 0, replace_zero_with_one(total) ** (1 / float(ord)))


@implements(np.linalg.matrix_norm)
def matrix_norm(x: Array, /, *, keepdims: bool = False, ord: NormOrder = "fro") -> Array:
    x = as_float(x)
    if ord in ("fro", "f", None):
        return norm_op(x, normalize_axes(x, (-2, -1)), keepdims)
    if ord not in ("nuc", 1, -1, 2, -2, np.inf, -np.inf):
        raise ValueError(f"norm: ord={ord!r} is not valid for a matrix")
    if ord == "nuc":
        result = svdvals(x).sum(-1)
    else:
        magnitudes = svdvals(x) if ord in (2, -2) else abs(x).sum(-2 if ord in (1, -1) else -1)
        result = magnitudes.max(-1) if ord in (1, 2, np.inf) else magnitudes.min(-1)
    return _add_matrix_axes(result) if keepdims else result


@implements(np.linalg.norm)
def norm(x: Array, ord: NormOrder = None, axis: Axis = None, keepdims: bool = False) -> Array:
    axes = normalize_axes(x, axis)
    if ord is None or len(axes) == 1:
        return vector_norm(x, axis=axes, keepdims=keepdims, ord=ord)
    if len(axes) != 2:
        raise ValueError(f"norm: ord={ord!r} needs one or two axes, not {len(axes)}")
    result = matrix_norm(moveaxis(x, axes, (-2, -1)), ord=ord)
    return np.expand_dims(result, normalize_axis_tuple(axes, x.ndim)) if keepdims else result


@implements(np.linalg.cond)
def cond(x: Array, p: NormOrder = None) -> Array:
    if p in (None, 2, -2):
        s = svdvals(x)
        return s[..., -1] / s[..., 0] if p == -2 else s[..., 0] / s[..., -1]
    return matrix_norm(x, ord=p) * matrix_norm(inv_op(x), ord=p)

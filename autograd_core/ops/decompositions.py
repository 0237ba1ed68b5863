"""Matrix decompositions.

NumPy computes all the factors at once. Each factor is then a separate op, which receives them all
as the static argument `factors`. A VJP that needs another factor applies that factor's op again, so
it stays differentiable, and the VJP of an unused factor never runs.
"""

from __future__ import annotations

from collections.abc import Sequence
from copy import copy
from functools import lru_cache
from typing import Any, Literal

import numpy as np

from ..arrays.shortcuts import is_known_all_false
from ..arrays.tracing import traceable
from ..core.gradients import MaskedGradient
from ..core.op import Op
from ..core.tensor import Tensor
from ..core.vjp_binding import Vjp
from ..typing import Array, Shape
from .casting import as_float
from .diagonals import triangle_op
from .elementwise import replace_zero_with_one
from .kinks import compute_curvature, derivative_guard_op, get_array
from .operands import get_host_values
from .registry import UnsupportedArgumentsError, implements
from .shape import swapaxes
from .validation import require

Factors = Sequence[Array]
# Values closer than eps**TIE_EXPONENT, relative to the largest, may differ only by rounding.
TIE_EXPONENT = 0.75

_eigh, _svd, _qr = traceable(np.linalg.eigh), traceable(np.linalg.svd), traceable(np.linalg.qr)
_cholesky = traceable(np.linalg.cholesky)


def define_factor_op(name: str, vjp: Vjp, factor_index: int) -> Op:
    """Return the op `(a, factors) -> factors[factor_index]`, with `vjp` for the matrix `a`."""
    return Op(name, lambda a, factors: factors[factor_index], vjp)


@lru_cache(4)
def _get_lower_weights(size: int) -> np.ndarray:
    """Return ones below the diagonal, halves on it, and zeros above it."""
    return np.tri(size, dtype=np.float32) - np.eye(size, dtype=np.float32) / 2


def _fold_into_lower(g: Array) -> Array:
    """NumPy reads only a symmetric matrix's lower triangle, whose elements count twice."""
    return (g + g.mT) * _get_lower_weights(g.shape[-1])


def symmetrize_lower(a: Array) -> Array:
    """Return the symmetric matrix that has the lower triangle of `a`."""
    return triangle_op(as_float(a), 0, True) + triangle_op(a, -1, True).mT


def _take_upper_triangle(a: Array) -> Array:
    return triangle_op(a, -1, False)


def find_used_matrices(mask: Array) -> Array:
    """The mask VJP of a function of each matrix in a stack."""
    return mask.any((-2, -1), keepdims=True)


def _compute_tolerance(values: Array) -> Array:
    return np.finfo(values.dtype).eps ** TIE_EXPONENT * abs(values).max(
        -1, keepdims=True, initial=0
    )


def _find_ties(values: Array) -> Array:
    """Return whether values[i] and values[j] are equal, up to rounding."""
    gaps = values[..., None, :] - values[..., :, None]
    return abs(gaps) <= _compute_tolerance(values)[..., None]


def _find_repeated_values(values: Array) -> Array:
    return _find_ties(values).sum(-1) > 1


def _require_distinct(values: Array, has_gradient: Array, values_name: str) -> None:
    require(
        ~(_find_repeated_values(values) & has_gradient),
        f"the matrix has repeated {values_name}, so their vectors are not unique, and have no "
        "gradient",
    )


def _invert_gaps(values: Array, g: Array, values_name: str) -> Array:
    """Return 1 / (values[j] - values[i]). Raise if a vector of a repeated value has a gradient."""
    _require_distinct(values, (g != 0).any(-2), values_name)
    gaps, is_tied = values[..., None, :] - values[..., :, None], _find_ties(values)
    return np.where(is_tied, 0, 1 / np.where(is_tied, 1, gaps))


def _define_result_op(op: Op, values_index: int, values_name: str) -> Op:
    """Return the op for vectors that the user receives, which rejects any use of a repeated one.

    A gradient of 0 does not show that a vector is unused: consider V log(w) Vᵀ at the identity.
    """

    def apply_vjp(g: Array | MaskedGradient, saved: Sequence[Any]) -> Array:
        is_used: Any = True
        if isinstance(g, MaskedGradient):
            is_used = np.broadcast_to(g.mask, g.shape).any(-2)
            g = g.values
        _require_distinct(saved[1][values_index], is_used, values_name)
        return op.vjps[0](g, saved)

    result_op = copy(op)
    result_op.vjps, result_op.accepts_masked_gradient = (apply_vjp,), True
    return result_op


def _guard_degenerate_values(
    gradient: Array, g: Array, a: Array, out: Array, is_svd: bool
) -> Array:
    """Make the derivative of `gradient` raise if it needs the vectors of a degenerate value.

    The vectors' own VJP cannot tell where `g` is 0, although its derivative is not.
    """
    if not isinstance(g, Tensor) or g.node is None:
        return gradient
    values = get_array(out)
    is_degenerate = _find_repeated_values(values)
    if is_svd:
        is_degenerate = is_degenerate | (values <= _compute_tolerance(values))
    if is_known_all_false(is_degenerate):
        return gradient
    weights = np.sqrt(np.arange(2, values.shape[-1] + 2))  # unequal, so that no terms cancel
    if (result := compute_curvature(g, out, is_degenerate * weights)) is None:
        return gradient
    curvature, _ = result
    message = (
        f"the matrix has {'zero or repeated singular values' if is_svd else 'repeated eigenvalues'}"
        ", which have no second derivative. Write the function without the decomposition"
    )
    return gradient + derivative_guard_op(a, (is_degenerate & (curvature != 0)).any(), message)


def _extra_vectors_vjp(g: Array, a_shape: Shape) -> Array:
    require(
        g == 0,
        "the extra vectors of a full decomposition have no gradient: use the reduced decomposition",
    )
    return np.zeros(a_shape, g.dtype)


extra_vectors_op = define_factor_op("extra_vectors", _extra_vectors_vjp, 0)


def _append_extra_vectors(a: Array, reduced_factor: Array, full_factor: Array) -> Any:
    """Return the reduced factor, followed by any further columns of the full factor."""
    column_count = reduced_factor.shape[-1]
    if full_factor.shape[-1] == column_count:
        return reduced_factor
    extra_vectors = extra_vectors_op(a, [full_factor[..., column_count:]])
    return np.concatenate([reduced_factor, extra_vectors], -1)


# ---- a = L Lᵀ ----


def _cholesky_vjp(g: Array, out: Array) -> Array:
    inverse = np.linalg.inv(out)
    return _fold_into_lower(inverse.mT @ (out.mT @ g * _get_lower_weights(g.shape[-1])) @ inverse)


cholesky_op = Op("cholesky", lambda a: _cholesky(a), _cholesky_vjp)
cholesky_op.define_mask_vjps(find_used_matrices)


@implements(np.linalg.cholesky)
def cholesky(a: Array, /, *, upper: bool = False) -> Array:
    return cholesky_op(a.mT).mT if upper else cholesky_op(a)


# ---- a = V diag(w) Vᵀ ----


def _eigenvalues_vjp(g: Array, a: Array, out: Array, factors: Factors) -> Array:
    v = eigenvectors_op(a, factors)
    gradient = _fold_into_lower(v * g[..., None, :] @ v.mT)
    return _guard_degenerate_values(gradient, g, a, out, is_svd=False)


def _eigenvectors_vjp(g: Array, a: Array, out: Array, factors: Factors) -> Array:
    coupling = _invert_gaps(eigenvalues_op(a, factors), g, "eigenvalues") * (out.mT @ g)
    return _fold_into_lower(out @ coupling @ out.mT)


eigenvalues_op = define_factor_op("eigenvalues", _eigenvalues_vjp, 0)
eigenvectors_op = define_factor_op("eigenvectors", _eigenvectors_vjp, 1)
_eigh_vectors_op = _define_result_op(eigenvectors_op, 0, "eigenvalues")


@implements(np.linalg.eigh)
def eigh(a: Array, UPLO: Literal["L", "U", "l", "u"] = "L") -> Factors:
    factors = _eigh(get_host_values(a), UPLO)
    a = a.mT if UPLO.upper() == "U" else a
    return type(factors)(eigenvalues_op(a, factors), _eigh_vectors_op(a, factors))


@implements(np.linalg.eigvalsh)
def eigvalsh(a: Array, UPLO: Literal["L", "U", "l", "u"] = "L") -> Array:
    return eigenvalues_op(a.mT if UPLO.upper() == "U" else a, _eigh(get_host_values(a), UPLO))


# ---- a = U diag(s) Vᵀ. V is the U of a's transpose. ----


def _singular_values_vjp(g: Array, a: Array, out: Array, factors: Factors) -> Array:
    gradient = left_vectors_op(a, factors) * g[..., None, :] @ right_vectors_op(a, factors).mT
    return _guard_degenerate_values(gradient, g, a, out, is_svd=True)


def _left_vectors_vjp(g: Array, a: Array, out: Array, factors: Factors) -> Array:
    s, projection = singular_values_op(a, factors), out.mT @ g
    sums = s[..., None, :] + s[..., :, None]
    inverse_square_gaps = _invert_gaps(s, g, "singular values") / replace_zero_with_one(sums)
    coupling = inverse_square_gaps * (projection - projection.mT)
    total = out @ (coupling * s[..., None, :])
    if out.shape[-2] > out.shape[-1]:  # U can also rotate out of its column space
        is_zero = s <= _compute_tolerance(s)
        require(
            ~(is_zero & (g != 0).any(-2)), "the vectors of a zero singular value have no gradient"
        )
        total = total + (g - out @ projection) / np.where(is_zero, 1, s)[..., None, :]
    return total @ right_vectors_op(a, factors).mT


def _right_vectors_vjp(g: Array, a: Array, out: Array, factors: Factors) -> Array:
    return _left_vectors_vjp(g, a.mT, out, factors[::-1]).mT


left_vectors_op = define_factor_op("singular_vectors", _left_vectors_vjp, 0)
singular_values_op = define_factor_op("singular_values", _singular_values_vjp, 1)
right_vectors_op = define_factor_op("singular_vectors", _right_vectors_vjp, 2)
_svd_left_op = _define_result_op(left_vectors_op, 1, "singular values")
_svd_right_op = _define_result_op(right_vectors_op, 1, "singular values")


@implements(np.linalg.svd)
def svd(
    a: Array, full_matrices: bool = True, compute_uv: bool = True, hermitian: bool = False
) -> Any:
    full = _svd(get_host_values(a), full_matrices and compute_uv, True, hermitian)
    a, value_count = symmetrize_lower(a) if hermitian else a, full.S.shape[-1]
    factors = full.U[..., :value_count], full.S, full.Vh.mT[..., :value_count]
    if not compute_uv:
        return singular_values_op(a, factors)
    u = _append_extra_vectors(a, _svd_left_op(a, factors), full.U)
    v = _append_extra_vectors(a, _svd_right_op(a, factors), full.Vh.mT)
    s = singular_values_op(a, factors)
    vh: Any = swapaxes(v, -1, -2)
    return type(full)(u, s, vh)


@implements(np.linalg.svdvals)
def svdvals(x: Array, /) -> Array:
    return svd(x, compute_uv=False)


# ---- a = Q R. R is differentiated as the upper triangle of Qᵀ a. ----


def _q_factor_vjp(g: Array, a: Array, out: Array) -> Array:
    projected = g - out @ symmetrize_lower(g.mT @ out)
    r = _take_upper_triangle(out.mT @ a)
    require(
        ~(abs(r.diagonal(0, -2, -1)) <= _compute_tolerance(r.mT)[..., 0]),
        "qr: the matrix is rank-deficient, so its factors are not unique, and have no gradient. "
        "Remove the dependent columns, or use pinv or lstsq",
    )
    return np.linalg.solve(r, projected.mT).mT


q_factor_op = define_factor_op("qr", _q_factor_vjp, 0)
r_factor_op = Op(
    "qr_triangle",
    lambda q, a, factors: factors[0],
    lambda g, a: a @ _take_upper_triangle(g).mT,
    lambda g, q: q @ _take_upper_triangle(g),
)


@implements(np.linalg.qr)
def qr(a: Array, mode: str = "reduced") -> Array | Factors:
    if mode not in ("reduced", "complete", "r"):
        raise UnsupportedArgumentsError(f"mode={mode!r}")
    full = _qr(get_host_values(a), "complete" if mode == "complete" else "reduced")
    rank = min(a.shape[-2:])
    q = q_factor_op(a if rank == a.shape[-1] else a[..., :rank], [full.Q[..., :rank]])
    r = r_factor_op(q, a, [full.R[..., :rank, :]])
    if mode == "r":
        return r
    if full.R.shape[-2] > rank:
        r = np.concatenate([r, full.R[..., rank:, :]], -2)
    return type(full)(_append_extra_vectors(a, q, full.Q), r)

"""Elementwise ops. Each declaration is a forward function and its VJPs.

No VJP undoes broadcasting: the backward pass does that for all of them.
"""

from __future__ import annotations

import operator
from collections.abc import Callable
from math import factorial, log as ln, pi
from typing import Any

import numpy as np

from ..arrays.eager_kernels import make_eager_kernel
from ..arrays.shortcuts import apply_mask, is_known_all_false
from ..arrays.tracing import traceable
from ..core.gradients import MaskedGradient
from ..core.op import ElementwiseOp, Op
from ..core.vjp_binding import Vjp
from ..typing import Array
from .casting import cast_like
from .kernel_thresholds import is_activation
from .kinks import add_kink_curvature
from .registry import IMPLEMENTATIONS


def define_ufunc(
    ufunc: np.ufunc, *vjps: Vjp | None, forward: Callable[..., Any] | None = None
) -> Op:
    """Create and register the op of a ufunc.

    Args:
        ufunc: The ufunc, which gives the op its name.
        *vjps: One for each operand.
        forward: A faster equivalent of `ufunc`. On scalars, Python's operators are faster.
    """
    op = IMPLEMENTATIONS[ufunc] = ElementwiseOp(ufunc.__name__, forward or ufunc, *vjps)
    return op


def _absolute_vjp(g: Array, x: Array, out: Array) -> Array:
    gradient = g * np.sign(x)
    return gradient if type(g) is np.ndarray else add_kink_curvature(gradient, g, out, x)


add = define_ufunc(np.add, lambda g: g, lambda g: g, forward=operator.add)
subtract = define_ufunc(np.subtract, lambda g: g, lambda g: -g, forward=operator.sub)
multiply = define_ufunc(np.multiply, lambda g, y: g * y, lambda g, x: g * x, forward=operator.mul)
divide = define_ufunc(
    np.divide, lambda g, y: g / y, lambda g, y, out: -g * out / y, forward=operator.truediv
)
negative = define_ufunc(np.negative, lambda g: -g, forward=operator.neg)
positive = define_ufunc(np.positive, lambda g: g)
reciprocal = define_ufunc(np.reciprocal, lambda g, out: -g * out * out)
square = define_ufunc(np.square, lambda g, x: g * (2 * x))
sqrt = define_ufunc(np.sqrt, lambda g, out: g / (2 * out))
cbrt = define_ufunc(np.cbrt, lambda g, out: g / (3 * out * out))
absolute = define_ufunc(np.absolute, _absolute_vjp)
fabs = define_ufunc(np.fabs, _absolute_vjp)
conjugate = define_ufunc(np.conjugate, lambda g: g)

exp = define_ufunc(np.exp, lambda g, out: g * out)
exp2 = define_ufunc(np.exp2, lambda g, out: g * out * ln(2))
expm1 = define_ufunc(np.expm1, lambda g, x: g * np.exp(x))
log = define_ufunc(np.log, lambda g, x: g / x)
log2 = define_ufunc(np.log2, lambda g, x: g / (x * ln(2)))
log10 = define_ufunc(np.log10, lambda g, x: g / (x * ln(10)))
log1p = define_ufunc(np.log1p, lambda g, x: g / (1 + x))

sin = define_ufunc(np.sin, lambda g, x: g * np.cos(x))
cos = define_ufunc(np.cos, lambda g, x: -g * np.sin(x))
tan = define_ufunc(np.tan, lambda g, out: g * (1 + out * out))
arcsin = define_ufunc(np.arcsin, lambda g, x: g / np.sqrt(1 - x * x))
arccos = define_ufunc(np.arccos, lambda g, x: -g / np.sqrt(1 - x * x))
arctan = define_ufunc(np.arctan, lambda g, x: g / (1 + x * x))
sinh = define_ufunc(np.sinh, lambda g, x: g * np.cosh(x))
cosh = define_ufunc(np.cosh, lambda g, x: g * np.sinh(x))
tanh = define_ufunc(np.tanh, lambda g, out: g * (1 - out * out))
arcsinh = define_ufunc(np.arcsinh, lambda g, x: g / np.hypot(x, 1))
arccosh = define_ufunc(np.arccosh, lambda g, x: g / (np.sqrt(x - 1) * np.sqrt(x + 1)))
arctanh = define_ufunc(np.arctanh, lambda g, x: g / (1 - x * x))
deg2rad = IMPLEMENTATIONS[np.radians] = define_ufunc(np.deg2rad, lambda g: g * (pi / 180))
rad2deg = IMPLEMENTATIONS[np.degrees] = define_ufunc(np.rad2deg, lambda g: g * (180 / pi))


def replace_zero_with_one(x: Array) -> Array:
    """Return a safe divisor. It makes the gradient of a norm 0 at the origin, instead of NaN."""
    return x + (x == 0)


hypot = define_ufunc(
    np.hypot,
    lambda g, x, out: add_kink_curvature(g * (x / replace_zero_with_one(out)), g, out, x),
    lambda g, y, out: add_kink_curvature(g * (y / replace_zero_with_one(out)), g, out, y),
)
arctan2 = define_ufunc(
    np.arctan2,
    lambda g, x, y: g * y / np.hypot(x, y) / np.hypot(x, y),  # its square could overflow
    lambda g, x, y: -g * x / np.hypot(x, y) / np.hypot(x, y),
)


def _subtract_logs(x: Array, y: Array) -> Array:
    """Return x - y, but 0 where both are the same infinity, such as two log-probabilities of 0."""
    is_tied = (x == y) & np.isinf(x)
    return np.where(is_tied, 0, x) - np.where(is_tied, 0, y)


def _sigmoid_forward(x: Array) -> Array:
    decay = np.exp(-abs(x))  # cannot overflow
    return np.maximum(decay, x >= 0) / (1 + decay)  # the numerator is exp(x) if x < 0, else 1


sigmoid_op = ElementwiseOp("sigmoid", _sigmoid_forward, lambda g, out: g * out * (1 - out))
logaddexp = define_ufunc(
    np.logaddexp,
    lambda g, x, y: g * sigmoid_op(_subtract_logs(x, y)),
    lambda g, x, y: g * sigmoid_op(_subtract_logs(y, x)),
)
logaddexp2 = define_ufunc(
    np.logaddexp2,
    lambda g, x, y: g * sigmoid_op(_subtract_logs(x, y) * ln(2)),
    lambda g, x, y: g * sigmoid_op(_subtract_logs(y, x) * ln(2)),
)


def _power_base_vjp(g: Array, x: Array, y: Array) -> Array:
    """The derivative is y * x**(y - 1), except that for x**0 at 0 it is 0, not 0 * infinity."""
    if type(y) in (int, float):  # never traced, so Python can branch on it
        return g * (2 * x) if y == 2 else g * y * x ** (y - 1 if y else 0)
    return g * y * x ** (y - 1.0 + ((y == 0) & (x == 0)))


def _power_exponent_vjp(g: Array, x: Array, out: Array) -> Array:
    """The derivative is x**y * log(x), except that for 0**y it is 0, not 0 * -infinity."""
    return g * out * np.log(replace_zero_with_one(cast_like(x, g)))


power = define_ufunc(np.power, _power_base_vjp, _power_exponent_vjp, forward=operator.pow)
float_power = define_ufunc(np.float_power, _power_base_vjp, _power_exponent_vjp)


def _select_gradient(g: Array, is_selected: Array, is_tied: Array) -> Array:
    """Return `g` where this operand is selected, and half of `g` where the operands tie."""
    if is_known_all_false(is_tied):
        return apply_mask(g, is_selected)
    return apply_mask(np.where(is_tied, g / 2, g), is_selected | is_tied)


maximum = define_ufunc(
    np.maximum,
    lambda g, x, y: _select_gradient(g, x > y, x == y),
    lambda g, x, y: _select_gradient(g, y > x, x == y),
)
minimum = define_ufunc(
    np.minimum,
    lambda g, x, y: _select_gradient(g, x < y, x == y),
    lambda g, x, y: _select_gradient(g, y < x, x == y),
)

clip_op = ElementwiseOp(
    "clip",
    lambda x, low, high: x.clip(low, high),
    lambda g, x, low, high: _select_gradient(g, (low < x) & (x < high), (x == low) | (x == high)),
)


def _select_masked_gradient(g: Array, is_selected: Array, is_tied: Array) -> MaskedGradient:
    """`fmax` and `fmin` discard a NaN, as `where` would."""
    return MaskedGradient.from_selection(
        _select_gradient(g, is_selected, is_tied), is_selected | is_tied
    )


fmax = define_ufunc(
    np.fmax,
    lambda g, x, y: _select_masked_gradient(g, (x > y) | (y != y), x == y),
    lambda g, x, y: _select_masked_gradient(g, (y > x) | (x != x), x == y),
)
fmin = define_ufunc(
    np.fmin,
    lambda g, x, y: _select_masked_gradient(g, (x < y) | (y != y), x == y),
    lambda g, x, y: _select_masked_gradient(g, (y < x) | (x != x), x == y),
)


def zero_vjp(g: Array) -> Array:
    """The VJP of a step function, whose derivative is 0 wherever it exists."""
    return np.zeros_like(g)


remainder = define_ufunc(np.remainder, lambda g: g, lambda g, x, y: -g * np.floor_divide(x, y))
fmod = define_ufunc(np.fmod, lambda g: g, lambda g, x, y, out: -g * np.rint((x - out) / y))
copysign = define_ufunc(np.copysign, lambda g, x, out: g * np.sign(x) * np.sign(out), zero_vjp)
heaviside = define_ufunc(np.heaviside, zero_vjp, lambda g, x: g * (x == 0))
ldexp = define_ufunc(np.ldexp, lambda g, y: np.ldexp(g, y), None)
nextafter = define_ufunc(np.nextafter, lambda g: g, zero_vjp)
floor_divide = define_ufunc(np.floor_divide, zero_vjp, zero_vjp)
_round = traceable(np.round)
round_op = ElementwiseOp("round", lambda x, decimals: _round(x, decimals), zero_vjp)

for _name in "sign floor ceil trunc rint spacing".split():
    define_ufunc(getattr(np, _name), zero_vjp)

# Boolean and integer results have no gradient.
for _name in """
    isnan isinf isfinite signbit less less_equal greater greater_equal equal not_equal
    logical_not logical_and logical_or logical_xor invert bitwise_and bitwise_or bitwise_xor
    bitwise_count left_shift right_shift gcd lcm
""".split():
    define_ufunc(getattr(np, _name), *[None] * getattr(np, _name).nin)


def _sinc_vjp(g: Array, x: Array, out: Array) -> Array:
    """The derivative is (cos πx - sinc x) / x. That cancels near 0, so use its Taylor series."""
    is_near_zero = abs(x) < 0.25
    t, series = pi * np.where(is_near_zero, x, 0), 0.0
    for n in range(9, 0, -1):
        series = series * t * t + (-1) ** n * 2 * n / factorial(2 * n + 1)
    return g * np.where(
        is_near_zero, pi * t * series, (np.cos(pi * x) - out) / np.where(is_near_zero, 1, x)
    )


sinc = IMPLEMENTATIONS[np.sinc] = ElementwiseOp("sinc", traceable(np.sinc), _sinc_vjp)

astype = ElementwiseOp("astype", lambda x, dtype: x.astype(dtype), lambda g: g)
# Tensors are copy-on-write, so a copy can share its operand's array.
identity = ElementwiseOp("copy", lambda x: x, lambda g: g)

_where_kernel = make_eager_kernel(np.where, is_activation)
where_op = ElementwiseOp(
    "where",
    lambda condition, x, y: _where_kernel(condition, x, y),
    None,
    lambda g, condition: MaskedGradient.from_selection(g, np.not_equal(condition, False)),
    lambda g, condition: MaskedGradient.from_selection(g, np.logical_not(condition)),
)

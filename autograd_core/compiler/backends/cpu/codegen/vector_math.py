"""Vectorized transcendental functions, accurate to 4 ulp, with NumPy's results for special values.

Each reduces its argument to a short interval, on which a series converges quickly.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from math import factorial, inf, nan, pi

import numpy as np

from .....typing import DType
from .llvm_builder import INT32, Vector, VectorLike

# ln 2 in two parts. The first has so few bits that its product with an exponent is exact.
LN2_HIGH, LN2_LOW = 0.693145751953125, 1.4286068203094173e-06
# π / 2 in three parts, whose leading products are exact for multiples of up to 2**20.
HALF_PI_PARTS = (1.5707963267341256, 6.077100506303966e-11, 2.0222662487959506e-21)
MAX_REDUCIBLE_ANGLE = 1e6
FLOAT64 = np.dtype(np.float64)


def _evaluate_polynomial(x: Vector, coefficients: Sequence[VectorLike]) -> Vector:
    """Use Estrin's scheme, which has short dependency chains. The constant term comes first."""
    if len(coefficients) == 1:
        return x.coerce_operand(coefficients[0])
    pairs = zip(coefficients[::2], coefficients[1::2], strict=False)
    terms = [x.multiply_add(high, low) for low, high in pairs]
    return _evaluate_polynomial(x * x, [*terms, *coefficients[2 * len(terms) :]])


def _bitcast_to_integer(x: Vector) -> Vector:
    return x.bitcast_to(np.dtype(f"i{x.dtype.itemsize}"))


def _emit_power_of_two(exponent: Vector, dtype: DType) -> Vector:
    info = np.finfo(dtype)
    return ((exponent + (info.maxexp - 1)) << info.nmant).bitcast_to(dtype)


def _round_quotient(x: Vector, divisor: float) -> tuple[Vector, Vector]:
    """Return the integer nearest to `x / divisor`, as a float and as an integer."""
    # A sum of this magnitude has no fraction bits.
    bias = x.coerce_operand(1.5 * 2.0 ** np.finfo(x.dtype).nmant)
    biased = x.multiply_add(1 / divisor, bias)
    return biased - bias, _bitcast_to_integer(biased) - _bitcast_to_integer(bias)


def _decompose_exp(x: Vector) -> tuple[Vector, Vector]:
    """Return the integer k and the float p for which exp(x) = 2**k * (1 + p)."""
    k, integer_k = _round_quotient(x, math.log(2))
    r = k.multiply_add(-LN2_LOW, k.multiply_add(-LN2_HIGH, x))  # |r| <= ln(2) / 2
    degree = 7 if x.dtype == np.float32 else 13
    series = _evaluate_polynomial(r, [1 / factorial(n) for n in range(2, degree + 1)])
    return integer_k, (r * r).multiply_add(series, r)


def _clamp_magnitude(x: Vector, limit: float) -> Vector:
    x = (x > limit).select_lanes(limit, x)  # both selections preserve a NaN
    return (x < -limit).select_lanes(-limit, x)


def _clamp_exponent(x: Vector) -> Vector:
    """Limit `x` to just beyond the range in which exp(x) is finite and nonzero."""
    return _clamp_magnitude(x, 105.0 if x.dtype == np.float32 else 746.0)


def emit_exp(x: Vector) -> Vector:
    """Return exp(x). Scaling by 2**k in two steps gives the correct overflow and underflow."""
    k, p = _decompose_exp(_clamp_exponent(x))
    first_scale = _emit_power_of_two(k >> 1, x.dtype)
    return p.multiply_add(first_scale, first_scale) * _emit_power_of_two(k - (k >> 1), x.dtype)


def emit_expm1(x: Vector) -> Vector:
    """Return exp(x) - 1 as 2**k p + (2**k - 1), which has no cancellation near 0."""
    k, p = _decompose_exp(_clamp_exponent(x))
    first_scale = _emit_power_of_two(k >> 1, x.dtype)
    second_scale = _emit_power_of_two(k - (k >> 1), x.dtype)
    scale = first_scale * second_scale
    result = p.multiply_add(scale, scale - 1.0).call_intrinsic("copysign", x)
    return (x > 40.0).select_lanes((p + 1.0) * first_scale * second_scale, result)


def emit_tanh(x: Vector) -> Vector:
    """Return tanh(x) as ±t / (t + 2), where t = expm1(2|x|)."""
    magnitude = x.call_intrinsic("fabs")
    k, p = _decompose_exp((magnitude > 20.0).select_lanes(20.0, magnitude) * 2.0)
    scale = _emit_power_of_two(k, x.dtype)
    t = p.multiply_add(scale, scale - 1.0)
    return (t / (t + 2.0)).call_intrinsic("copysign", x)


def emit_log(x: Vector) -> Vector:
    """Return log(x) as k ln 2 + log(1 + f), where log(1 + f) = 2 atanh(s) for s = f / (2 + f)."""
    info = np.finfo(x.dtype)
    is_subnormal = x < float(info.smallest_normal)
    bits = _bitcast_to_integer(is_subnormal.select_lanes(x * 2.0**info.nmant, x))
    exponent = (bits - _bitcast_to_integer(x.coerce_operand(math.sqrt(0.5)))) >> info.nmant
    f = (bits - (exponent << info.nmant)).bitcast_to(x.dtype) - 1.0  # √½ <= 1 + f < √2
    k = exponent.cast_to(INT32).cast_to(x.dtype)
    k -= is_subnormal.select_lanes(x.coerce_operand(info.nmant), 0.0)
    s = f / (f + 2.0)
    term_count = 4 if x.dtype == np.float32 else 10
    tail = s * s * _evaluate_polynomial(s * s, [2 / (2 * n + 3) for n in range(term_count)])
    log_mantissa = s.multiply_add(tail - f, f)  # 2s = f - s f, and f is exact
    result = k.multiply_add(LN2_HIGH, k.multiply_add(LN2_LOW, log_mantissa))
    result = (x < inf).select_lanes(result, x)  # log(inf) = inf, and log(nan) = nan
    return (x > 0.0).select_lanes(result, x.is_equal(0.0).select_lanes(x.coerce_operand(-inf), nan))


def emit_log1p(x: Vector) -> Vector:
    """Return log(1 + x) as log(u), plus a correction for the rounding error of u = 1 + x."""
    u = x + 1.0
    has_finite_log = (u > 0.0) & (u < inf)
    return emit_log(u) + has_finite_log.select_lanes((x - (u - 1.0)) / u, 0.0)


def emit_shifted_sin(x: Vector, quadrant_shift: int) -> Vector:
    """Return sin(x + quadrant_shift * π / 2), for |x| up to `MAX_REDUCIBLE_ANGLE`."""
    r = x.cast_to(FLOAT64)
    k, integer_k = _round_quotient(r, pi / 2)
    for part in HALF_PI_PARTS:
        r = k.multiply_add(-part, r)  # finally, |r| <= π / 4
    r = r.cast_to(x.dtype)
    quadrant = integer_k.cast_to(_bitcast_to_integer(x).dtype) + quadrant_shift
    orders = range(1, 6 if x.dtype == np.float32 else 9)
    sin_tail = _evaluate_polynomial(r * r, [(-1) ** n / factorial(2 * n + 1) for n in orders])
    cos_r = _evaluate_polynomial(r * r, [1, *[(-1) ** n / factorial(2 * n) for n in orders]])
    sin_r = (r * r * r).multiply_add(sin_tail, r)
    is_even_quadrant = (quadrant & 1).is_equal(0)
    sin_r = x.is_equal(0.0).select_lanes(x, sin_r)  # sin(-0) = -0
    result = is_even_quadrant.select_lanes(sin_r, cos_r)
    return (quadrant & 2).is_equal(0).select_lanes(result, -result)


def emit_erfc(x: Vector) -> Vector:
    """Return erfc(x) for float32, to 8 ulp: exp(-x²) times a polynomial in t = 2 / (2 + |x|)."""
    magnitude = _clamp_magnitude(x, 11.0).call_intrinsic("fabs")
    t = 2.0 / (magnitude + 2.0)
    square = magnitude * magnitude
    exact_square = magnitude.cast_to(FLOAT64) * magnitude.cast_to(FLOAT64)
    square_error = (exact_square - square.cast_to(FLOAT64)).cast_to(x.dtype)
    factor = t * _evaluate_polynomial(t - 0.5, _fit_erfc_coefficients())
    tail = emit_exp(-square) * factor.multiply_add(-square_error, factor)
    return (x < 0.0).select_lanes(2.0 - tail, tail)


def _fit_erfc_coefficients() -> list[float]:
    """Return the coefficients of erfc(x) exp(x²) / t, in powers of t - 1/2."""

    def compute_factor(t: float) -> float:
        x = 2 / t - 2
        return math.erfc(x) * math.exp(x * x) / t

    series = np.polynomial.Chebyshev.interpolate(np.vectorize(compute_factor), 9, (2 / 13, 1))
    return list(map(float, series.convert(kind=np.polynomial.Polynomial, domain=(-0.5, 1.5)).coef))


def emit_erf(x: Vector) -> Vector:
    """Return erf(x) for float32. Near 0, where 1 - erfc(x) cancels, it uses the Taylor series."""
    series = [2 / math.sqrt(pi) * (-1) ** n / (factorial(n) * (2 * n + 1)) for n in range(9)]
    is_small = x.call_intrinsic("fabs") < 0.8
    return is_small.select_lanes(x * _evaluate_polynomial(x * x, series), 1.0 - emit_erfc(x))

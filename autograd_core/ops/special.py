"""The common ufuncs of `scipy.special`. The registry imports this module lazily."""

from __future__ import annotations

from math import pi, sqrt

import numpy as np
from scipy import special

from ..arrays.eager_kernels import make_eager_kernel
from ..arrays.tracing import traceable
from ..core.op import ElementwiseOp, Op
from ..typing import Array
from .casting import cast_like
from .elementwise import define_ufunc
from .kernel_thresholds import is_activation

_polygamma = traceable(special.polygamma)
polygamma_op: Op = ElementwiseOp(
    "polygamma",
    lambda x, n: _polygamma(n, x).astype(x.dtype),
    lambda g, x, n: g * polygamma_op(x, n + 1),
)


def _compute_normal_density(x: Array) -> Array:
    return np.exp(-x * x / 2) / sqrt(2 * pi)


def _divide_or_zero(x: Array, y: Array) -> Array:
    """Return x / y, but 0 for 0 / 0, because `xlogy(0, y)` is 0 for every y."""
    return x / (y + ((x == 0) & (y == 0)))


# These two are most of the cost of GELU.
_erfc_kernel = make_eager_kernel(special.erfc, is_activation)
_erfc_vjp_kernel = make_eager_kernel(
    lambda g, x: -g * (2 / sqrt(pi)) * np.exp(-x * x), is_activation
)

define_ufunc(special.erf, lambda g, x: g * (2 / sqrt(pi)) * np.exp(-x * x))
define_ufunc(special.erfc, lambda g, x: _erfc_vjp_kernel(g, x), forward=lambda x: _erfc_kernel(x))
define_ufunc(special.erfinv, lambda g, out: g * (sqrt(pi) / 2) * np.exp(out * out))
define_ufunc(special.ndtr, lambda g, x: g * _compute_normal_density(x))
define_ufunc(special.ndtri, lambda g, out: g / _compute_normal_density(out))
define_ufunc(special.log_ndtr, lambda g, x, out: g * np.exp(-x * x / 2 - out) / sqrt(2 * pi))
define_ufunc(special.expit, lambda g, out: g * out * (1 - out))
define_ufunc(special.log_expit, lambda g, x: g * special.expit(-x))
define_ufunc(special.logit, lambda g, x: g / (x * (1 - x)))
define_ufunc(special.gamma, lambda g, x, out: g * out * special.digamma(x))
define_ufunc(special.gammaln, lambda g, x: g * special.digamma(x))
define_ufunc(special.digamma, lambda g, x: g * polygamma_op(x, 1))
define_ufunc(
    special.betaln,
    lambda g, x, y: g * (special.digamma(x) - special.digamma(x + y)),
    lambda g, x, y: g * (special.digamma(y) - special.digamma(x + y)),
)
define_ufunc(special.entr, lambda g, x: -g * (np.log(x) + 1))
define_ufunc(
    special.xlogy,
    lambda g, y: g * np.log(cast_like(y, g)),
    lambda g, x, y: g * _divide_or_zero(x, y),
)
define_ufunc(
    special.xlog1py,
    lambda g, y: g * np.log1p(cast_like(y, g)),
    lambda g, x, y: g * _divide_or_zero(x, 1 + y),
)

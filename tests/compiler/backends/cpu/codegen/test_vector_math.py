import numpy as np
import pytest

import autograd_core as ag

from ....assertions import assert_compiled_matches_eager
from .special_values import SPECIAL_VALUES


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("function", [np.exp, np.expm1, np.log, np.tanh, np.log1p, np.sin, np.cos])
def test_function_is_accurate_to_four_ulp(function, dtype, rng):
    bits_dtype = np.dtype(f"u{np.dtype(dtype).itemsize}")
    random_bits = rng.integers(0, np.iinfo(bits_dtype).max, 100_000, bits_dtype).view(dtype)
    typical = [
        rng.uniform(-radius, radius, 50_000) + center
        for center, radius in [(0, 0.01), (0, 1), (1, 0.5), (0, 20), (0, 750)]
    ]
    with np.errstate(all="ignore"):
        x = np.concatenate([random_bits, *typical, np.arange(600_000) * (np.pi / 2)], dtype=dtype)
        actual, exact = ag.compile(function)(x), function(x.astype(np.longdouble))
        rounded = exact.astype(dtype)
        errors = abs(actual - exact) / np.spacing(abs(rounded))
    finite = np.isfinite(rounded)
    assert errors[finite].max() <= 4
    assert np.array_equal(actual[~finite], rounded[~finite], equal_nan=True)


@pytest.mark.parametrize("name", ["erf", "erfc"])
def test_error_function_is_accurate_to_eight_ulp(name, rng):
    function = getattr(pytest.importorskip("scipy.special"), name)
    x = np.concatenate(
        [rng.uniform(-11, 11, 200_000), rng.normal(size=100_000), SPECIAL_VALUES], dtype="f4"
    )
    exact = function(x.astype("f8"))
    errors = abs(ag.compile(function)(x) - exact) / np.spacing(abs(exact).astype("f4"))
    assert errors.max() <= 8
    assert_compiled_matches_eager(function, np.array([np.inf, -np.inf, np.nan], "f4"))

from importlib import import_module
from importlib.util import find_spec

import numpy as np
import pytest

from autograd_core.compiler.ir.opcodes import UFUNC_OPCODES

from ....assertions import assert_compiled_matches_eager
from .special_values import SPECIAL_VALUES

# The ufuncs that must compile to kernels, by the dtypes of their operands.
ANY_DTYPE_OPS = """add multiply maximum minimum less less_equal greater greater_equal equal
    not_equal isnan logical_not logical_and logical_or logical_xor"""
NUMERIC_OPS = "subtract negative positive conjugate square absolute sign"
BITWISE_OPS = "invert bitwise_and bitwise_or bitwise_xor"
FLOAT_OPS = """divide reciprocal fabs sqrt cbrt floor ceil trunc rint copysign isinf isfinite
    power hypot exp exp2 expm1 log log2 log10 log1p erf erfc sin cos tan sinh cosh tanh arcsin
    arccos arctan arctan2 arcsinh arccosh arctanh"""
NATIVE_OPS = {
    "f": f"{ANY_DTYPE_OPS} {NUMERIC_OPS} {FLOAT_OPS}".split(),
    "i": f"{ANY_DTYPE_OPS} {NUMERIC_OPS} {BITWISE_OPS}".split(),
    "u": f"{ANY_DTYPE_OPS} {NUMERIC_OPS} {BITWISE_OPS}".split(),
    "b": f"{ANY_DTYPE_OPS} {BITWISE_OPS}".split(),
}


@pytest.mark.parametrize("dtype", ["f4", "f8", "i8", "i2", "u1", "?"])
def test_native_ufuncs_match_numpy(dtype):
    values = (
        [*SPECIAL_VALUES, np.inf, -np.inf, np.nan] if "f" in dtype else [0, 1, 2, 7, 100, -1, -100]
    )
    x = np.array(values).astype(dtype)
    names = NATIVE_OPS[x.dtype.kind]
    assert set(names) == {name for name, op in UFUNC_OPCODES.items() if op.accepts_dtype(x.dtype)}
    ufuncs = [getattr(np, name) for name in names if hasattr(np, name)]
    if find_spec("scipy"):
        special = import_module("scipy.special")
        ufuncs += [getattr(special, name) for name in names if not hasattr(np, name)]
    assert_compiled_matches_eager(
        lambda x: [f(x) if f.nin == 1 else [f(row, x) for row in x] for f in ufuncs], x
    )


def test_casts_and_promotions_match_numpy():
    dtypes = ["f4", "f8", "i8", "i4", "i1", "u1", "u8", "?"]
    arrays = [np.array([0, 1, 2.7, 100, 5]).astype(dtype) for dtype in dtypes]
    assert_compiled_matches_eager(
        lambda arrays: [x.astype(dtype) for x in arrays for dtype in dtypes], arrays
    )
    assert_compiled_matches_eager(
        lambda x: (x > -1, x * 0.5, x + np.int8(1), x / 255, x.mean(), x.sum()),
        np.arange(9, dtype="u1"),
    )

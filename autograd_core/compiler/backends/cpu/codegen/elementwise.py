"""The instructions of each elementwise operation, by its NumPy name."""

from __future__ import annotations

import operator
from collections.abc import Callable
from functools import partial
from math import inf

import numpy as np

from .....typing import DType
from ....ir.opcodes import CAST, COPY, Opcode
from .. import jit
from . import vector_math
from .llvm_builder import BOOL, Variable, Vector, format_scalar_type

MAX_LIBM_SIZE = 256  # elements; for more, a NumPy call is faster than one C call per lane

# The C library's name for each operation that it implements.
_LIBM_NAMES = {
    "power": "pow",
    **{x: x for x in "sin cos tan sinh cosh exp2 log2 log10 cbrt hypot erf erfc".split()},
    **{f"arc{x}": f"a{x}" for x in "sin cos tan tan2 sinh cosh tanh".split()},
}
_CYCLES_PER_VECTOR = {
    **{"divide": 4, "sqrt": 6, "gather": 8, "sin": 24, "cos": 24, "erf": 40, "erfc": 32},
    **dict.fromkeys(["exp", "expm1", "log", "log1p", "tanh"], 16),
}
_LIBM_CYCLES_PER_LANE = 30


def supports_op(opcode: Opcode, dtype: DType, size: int) -> bool:
    """Return whether a kernel should apply `opcode` to `size` elements of `dtype`."""
    name = opcode.name
    if not opcode.accepts_dtype(dtype):
        return False
    if name not in _LIBM_NAMES:
        return name in _EMITTERS
    is_fast = name in _EMITTERS or size <= MAX_LIBM_SIZE
    return is_fast and jit.find_symbol(_get_libm_name(name, dtype)) is not None


def emit_op(op_name: str, *operands: Vector, result_dtype: DType | None = None) -> Vector:
    """Return the result of an operation. Only a cast or a copy needs `result_dtype`."""
    if op_name in (CAST.name, COPY.name):
        assert result_dtype is not None
        return operands[0].cast_to(result_dtype)
    if op_name in _EMITTERS:
        return _EMITTERS[op_name](*operands)
    return _emit_libm_calls(op_name, *operands)


def estimate_cycles(op_name: str, lane_count: int) -> float:
    """Return the approximate time for one vector, which decides whether a loop is parallelized."""
    default = _LIBM_CYCLES_PER_LANE * lane_count if op_name in _LIBM_NAMES else 0.5
    return _CYCLES_PER_VECTOR.get(op_name, default)


def _get_libm_name(op_name: str, dtype: DType) -> str:
    return _LIBM_NAMES[op_name] + ("f" if dtype == np.float32 else "")


def _emit_libm_calls(op_name: str, *operands: Vector) -> Vector:
    result = operands[0]
    element_type, function = format_scalar_type(result.dtype), _get_libm_name(op_name, result.dtype)
    for lane in range(result.lane_count):
        arguments = [f"{element_type} {operand.extract_lane(lane)}" for operand in operands]
        element = result.builder.emit_call(element_type, function, arguments)
        instruction = f"insertelement {result}, {element_type} {element}, i32 {lane}"
        result = result.emit_instruction(instruction)
    return result


def _emit_maximum(x: Vector, y: Vector) -> Vector:
    return ((x > y) | x.is_not_equal(x)).select_lanes(x, y)  # either operand's NaN propagates


def _emit_minimum(x: Vector, y: Vector) -> Vector:
    return ((x < y) | x.is_not_equal(x)).select_lanes(x, y)


def _emit_absolute(x: Vector) -> Vector:
    return x.call_intrinsic("fabs") if x.dtype.kind == "f" else (x < 0).select_lanes(-x, x)


def _emit_intrinsic(name: str, x: Vector, *others: Vector) -> Vector:
    return x.call_intrinsic(name, *others)


def _emit_sinusoid(op_name: str, quadrant_shift: int, x: Vector) -> Vector:
    result = Variable(vector_math.emit_shifted_sin(x, quadrant_shift))
    is_large = x.call_intrinsic("fabs") > vector_math.MAX_REDUCIBLE_ANGLE
    with x.builder.emit_if_any(is_large):
        result.store_value(is_large.select_lanes(_emit_libm_calls(op_name, x), result.load_value()))
    return result.load_value()


def _emit_error_function(
    op_name: str, emit_float32: Callable[[Vector], Vector], x: Vector
) -> Vector:
    return emit_float32(x) if x.dtype == np.float32 else _emit_libm_calls(op_name, x)


_EMITTERS: dict[str, Callable[..., Vector]] = {
    "add": lambda x, y: x | y if x.dtype == BOOL else x + y,
    "multiply": operator.mul,
    "multiply_add": Vector.multiply_add,
    "subtract": operator.sub,
    "divide": operator.truediv,
    "negative": operator.neg,
    "positive": lambda x: x,
    "conjugate": lambda x: x,
    "reciprocal": lambda x: 1.0 / x,
    "square": lambda x: x * x,
    "absolute": _emit_absolute,
    "fabs": _emit_absolute,
    "sign": lambda x: (x > 0).select_lanes(1, (x < 0).select_lanes(-1, x)),
    "maximum": _emit_maximum,
    "minimum": _emit_minimum,
    "where": Vector.select_lanes,
    "exp": vector_math.emit_exp,
    "expm1": vector_math.emit_expm1,
    "sin": partial(_emit_sinusoid, "sin", 0),
    "cos": partial(_emit_sinusoid, "cos", 1),
    "erf": partial(_emit_error_function, "erf", vector_math.emit_erf),
    "erfc": partial(_emit_error_function, "erfc", vector_math.emit_erfc),
    "log": vector_math.emit_log,
    "log1p": vector_math.emit_log1p,
    "tanh": vector_math.emit_tanh,
    **{x: partial(_emit_intrinsic, x) for x in "sqrt floor ceil trunc rint copysign".split()},
    "less": operator.lt,
    "less_equal": operator.le,
    "greater": operator.gt,
    "greater_equal": operator.ge,
    "equal": Vector.is_equal,
    "not_equal": Vector.is_not_equal,
    "isnan": lambda x: x.is_not_equal(x),
    "isinf": lambda x: _emit_absolute(x).is_equal(inf),
    "isfinite": lambda x: _emit_absolute(x) < inf,
    "logical_not": lambda x: ~x.cast_to(BOOL),
    "logical_and": lambda x, y: x.cast_to(BOOL) & y.cast_to(BOOL),
    "logical_or": lambda x, y: x.cast_to(BOOL) | y.cast_to(BOOL),
    "logical_xor": lambda x, y: x.cast_to(BOOL) ^ y.cast_to(BOOL),
    "invert": operator.invert,
    "bitwise_and": operator.and_,
    "bitwise_or": operator.or_,
    "bitwise_xor": operator.xor,
}

"""Python's arithmetic on traced `bool`, `int` and `float` values.

Kernels have NumPy's semantics: integers wrap at 64 bits, and a division by zero returns inf. Each
case in which Python would raise, or return something else, becomes a run-time check.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NoReturn, Protocol

import numpy as np

from ...errors import CompileError
from ...typing import Array
from ...utils.source_info import get_user_line

PYTHON_NUMBER_TYPES = (bool, int, float)
INT64_RANGE = range(-(1 << 63), 1 << 63)
INTEGER_OVERFLOW_MESSAGE = (
    "a traced Python integer does not fit in 64 bits. Multiply it by 1.0 first, or do the "
    "arithmetic inside ag.host"
)
# A float64 estimate of an int64 result is off by far less, and a wrapped result by far more.
_MAX_ESTIMATE_ERROR = 2.0**32
_DIVISIONS = (np.divide, np.floor_divide, np.remainder)
# For each integer operation that can overflow, the floating-point one that estimates its result.
_ESTIMATORS: dict[np.ufunc, np.ufunc] = {
    ufunc: ufunc for ufunc in (np.add, np.subtract, np.multiply, np.power, np.negative, np.absolute)
}
_ESTIMATORS[np.floor_divide] = np.divide

Number = Array | float


class CheckRecorder(Protocol):
    def add_check(
        self, failed: Array, checked_value: Array, raise_error: Callable[[np.ndarray], object]
    ) -> None: ...


def raise_if(trace: CheckRecorder, failed: Any, error_type: type[Exception], text: str) -> None:
    """Raise `error_type` with `text` and the user's line, in each run in which `failed` is true."""
    if type(failed) is np.bool_:
        return  # it is a constant, and the traced call has succeeded
    message = f"{text}.\n{get_user_line()}"

    def raise_error(actual: np.ndarray) -> NoReturn:
        raise error_type(message)

    trace.add_check(failed, failed, raise_error)


def convert_operands(operands: Sequence[Number], result_type: type) -> list[Number]:
    """Return `operands` as Python numbers of the type in which Python computes the result."""
    if result_type is bool:  # a comparison, or a bitwise operation on booleans
        return list(operands)
    return [_convert_number(operand, result_type) for operand in operands]


def _convert_number(number: Number, cls: type) -> Number:
    if number.__class__ is cls:
        return number
    return number.astype(cls).item() if hasattr(number, "astype") else cls(number)


def apply_checked(
    trace: CheckRecorder, ufunc: np.ufunc, operands: Sequence[Number], result_type: type
) -> Array:
    """Return `ufunc(*operands)`, with the checks that it equals the result of Python's operator."""
    if ufunc is np.power:
        _check_power_operands(trace, operands, result_type)
    operands = convert_operands(operands, result_type)
    # A failed check raises only after the run, so NumPy must not raise or warn before that.
    if ufunc in _DIVISIONS:
        dividend, divisor = operands
        is_zero = np.equal(divisor, 0)
        raise_if(trace, is_zero, ZeroDivisionError, "division by zero")
        if ufunc is not np.divide:
            operands = [dividend, np.where(is_zero, 1, divisor)]
    elif ufunc is np.power and result_type is int:
        base, exponent = operands
        operands = [base, np.maximum(exponent, 0)]
    result = ufunc(*operands)
    if result_type is int and ufunc in _ESTIMATORS:
        estimate = _ESTIMATORS[ufunc](*[np.multiply(operand, 1.0) for operand in operands])
        has_wrapped = ~(abs(estimate - result) < _MAX_ESTIMATE_ERROR)
        raise_if(trace, has_wrapped, CompileError, INTEGER_OVERFLOW_MESSAGE)
    elif ufunc is np.power:
        _check_float_power(trace, operands, result)
    return result


def _check_power_operands(
    trace: CheckRecorder, operands: Sequence[Number], result_type: type
) -> None:
    base, exponent = operands
    is_negative = np.less(exponent, 0)
    raise_if(
        trace,
        np.equal(base, 0) & is_negative,
        ZeroDivisionError,
        "zero cannot be raised to a negative power",
    )
    if float not in (base.__class__, exponent.__class__):
        raise_if(
            trace,
            is_negative if result_type is int else ~is_negative,
            CompileError,
            "the exponent of an integer has changed its sign since tracing, so the power changes "
            "between int and float. Use a float for the base",
        )


def _check_float_power(trace: CheckRecorder, operands: Sequence[Number], result: Array) -> None:
    base, exponent = operands
    are_finite = np.isfinite(base) & np.isfinite(exponent)
    raise_if(trace, are_finite & np.isinf(result), OverflowError, "the power is out of range")
    raise_if(
        trace,
        are_finite & np.isnan(result),
        CompileError,
        "a negative number to a fractional power is complex, which cannot be compiled. Use "
        "np.power, which returns NaN",
    )

"""Arithmetic on traced Python numbers returns what Python does, or raises."""

import operator
from itertools import product

import numpy as np
import pytest

import autograd_core as ag

NUMBERS = {
    bool: [True, False],
    int: [3, -2, 0, -1, 64, 2**40, 2**62, -(2**63)],
    float: [1.5, 2.0, 0.0, -0.5, -3.0, 1e300, float("inf")],
}
BINARY_OPERATORS = [
    *(operator.add, operator.sub, operator.mul, operator.iadd, operator.truediv),
    *(operator.floordiv, operator.mod, divmod, operator.pow, operator.lt),
]


def compile_operator(function, operands):
    return ag.compile(lambda: function(*ag.host(lambda: tuple(operands))))


def assert_matches_python(compiled, function, operands):
    try:
        expected = function(*operands)
    except ArithmeticError as error:
        with pytest.raises(type(error)):
            compiled()
        return
    leaves = expected if isinstance(expected, tuple) else (expected,)
    is_representable = all(
        type(x) is float or (type(x) is not complex and -(2**63) <= x < 2**63) for x in leaves
    )
    changes_type = function is operator.pow and float not in map(type, operands) and operands[1] < 0
    if is_representable and not changes_type:
        actual = compiled()
        assert type(actual) is type(expected), operands
        assert actual == pytest.approx(expected, rel=1e-15, abs=0, nan_ok=True), operands
    else:
        with pytest.raises(ag.CompileError, match=r"64.bit|complex|sign"):
            compiled()


@pytest.mark.filterwarnings("ignore:(invalid value|overflow) encountered")
@pytest.mark.parametrize("types", [(int, int), (float, float), (int, float), (bool, bool)])
@pytest.mark.parametrize("function", BINARY_OPERATORS)
def test_binary_operator_matches_python_in_later_calls(function, types):
    operands = []
    compiled = compile_operator(function, operands)
    for operands[:] in product(*map(NUMBERS.get, types)):
        if not (function is operator.pow and type(operands[1]) is int and operands[1] > 64):
            assert_matches_python(compiled, function, operands)
    assert compiled.traces == 1


@pytest.mark.parametrize("function", [operator.neg, abs, operator.invert])
def test_unary_operator_matches_python(function):
    operands = []
    compiled = compile_operator(function, operands)
    for operands[:] in zip(NUMBERS[int]):
        assert_matches_python(compiled, function, operands)


@pytest.mark.parametrize(
    "function",
    [
        lambda: ag.host(lambda: 2**40) ** 2,
        lambda: ag.host(lambda: 2**63) + 1,
        lambda: ag.host(lambda: -8.0) ** 0.5,
        lambda: ag.host(lambda: np.uint64(2**63)).item(),
    ],
)
def test_unrepresentable_number_raises_in_first_call(function):
    with pytest.raises(ag.CompileError, match=r"64.bit"):
        ag.compile(function)()


def test_negative_integer_power_is_float():
    assert ag.compile(lambda: ag.host(lambda: 2) ** -2)() == 0.25
    assert ag.compile(lambda: 2 ** -ag.host(lambda: 2))() == 0.25


def test_integer_out_of_range_for_array_dtype_raises():
    number = [3]
    add = ag.compile(lambda x: x + ag.host(lambda: number[0]))
    assert add(np.ones(2, np.int8)).tolist() == [4, 4]
    number[0] = 300
    with pytest.raises(OverflowError, match="int8"):
        add(np.ones(2, np.int8))

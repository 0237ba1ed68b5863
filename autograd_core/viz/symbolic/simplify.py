"""Algebraic simplification: fold constants, and collect like terms and powers.

An expression is normalized to a sum of products and then rebuilt. Products of sums are never
expanded, so an expression never grows.
"""

from __future__ import annotations

import math
from collections.abc import Iterable
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from .expression import (
    MATRIX_TRANSPOSE,
    NAME,
    NUMBER,
    SIGNED_SUM,
    Expression,
    broadcast_expression,
    make_elementwise,
    make_number,
    replace_args,
)

MAX_EXACT_MAGNITUDE, MAX_DENOMINATOR = 1e9, 10_000  # a longer fraction is written as a float
MAX_DISTRIBUTED_EXPONENT = 16
MIN_RAISED_COEFFICIENT, MAX_RAISED_COEFFICIENT = 1e-15, 1e15  # so that a power stays finite

ONE = make_number(1)

Number = Fraction | float
Factors = dict[Expression, Number]  # the exponent of each base


class Product(NamedTuple):
    coefficient: Number
    factors: Factors


Sum = list[Product]  # empty for zero


def simplify_expression(expression: Expression) -> Expression:
    """Return a simpler expression with the same value and shape."""
    return broadcast_expression(simplify_elementwise(expression), expression.shape)


def simplify_elementwise(expression: Expression) -> Expression:
    """Return a simpler expression that broadcasts to the same value: an array of ones is 1."""
    return _build_sum(_extract_common_factors(_normalize_expression(expression)))


def _normalize_expression(expression: Expression) -> Sum:
    head, args = expression.head, expression.args
    if head == NUMBER:
        return _collect_like_terms([Product(_make_exact(expression.payload), {})])
    is_cast_to_float = head == "astype" and "float" in "".join(expression.payload)
    if head in ("broadcast_to", "copy", "positive") or is_cast_to_float:
        return _normalize_expression(args[0])
    if head in ("add", SIGNED_SUM):
        return _collect_like_terms(term for arg in args for term in _normalize_expression(arg))
    if head == "subtract":
        left, right = map(_normalize_expression, args)
        return _collect_like_terms([*left, *_negate_sum(right)])
    if head == "negative":
        return _negate_sum(_normalize_expression(args[0]))
    if head == "multiply":
        return _multiply_sums([_normalize_expression(arg) for arg in args])
    if head == "divide":
        numerator, denominator = map(_normalize_expression, args)
        return _multiply_sums([numerator, _raise_to_power(denominator, -1)])
    if head in ("square", "reciprocal"):
        return _raise_to_power(_normalize_expression(args[0]), 2 if head == "square" else -1)
    simplify = simplify_elementwise if expression.is_elementwise else simplify_expression
    return _normalize_function(replace_args(expression, [simplify(arg) for arg in args]))


def _normalize_function(function: Expression) -> Sum:
    """Apply the identities of a function whose arguments are already simplified."""
    head, args = function.head, function.args
    constants = [arg.payload for arg in args if arg.head == NUMBER]
    if head == "power" and args[1].head == NUMBER and math.isfinite(args[1].payload):
        return _raise_to_power(_normalize_expression(args[0]), _make_exact(args[1].payload))
    if head == "where" and args[0].head == NUMBER:
        return _normalize_expression(args[1] if args[0].payload else args[2])
    is_constant_predicate = function.is_boolean and len(constants) == len(args)
    if is_constant_predicate and isinstance(ufunc := getattr(np, head, None), np.ufunc):
        return _normalize_expression(make_number(bool(ufunc(*constants))))
    if (head == "bitwise_or" and 1 in constants) or (head == "bitwise_and" and 0 in constants):
        return _normalize_expression(make_number(head == "bitwise_or"))
    if head == "bitwise_or" and constants == [0]:
        return _normalize_expression(args[1] if args[0].head == NUMBER else args[0])
    if head == "log" and constants == [1]:
        return []
    if head == MATRIX_TRANSPOSE and args[0].head == MATRIX_TRANSPOSE:
        return _normalize_expression(args[0].args[0])
    if function.is_elementwise and args:  # simplification may have removed their broadcasts
        function = function._replace(shape=make_elementwise(head, *args).shape)
    return [Product(1, {function: 1})]


def _make_exact(value: float) -> Number:
    """Represent an integer as a fraction, so that x/3 stays x/3."""
    is_small_integer = abs(value) < MAX_EXACT_MAGNITUDE and value == int(value)
    return Fraction(int(value)) if is_small_integer else float(value)


def _limit_fraction(value: Number) -> Number:
    is_short = isinstance(value, Fraction) and value.denominator < MAX_DENOMINATOR
    is_small = -MAX_EXACT_MAGNITUDE < value < MAX_EXACT_MAGNITUDE
    return value if is_short and is_small else _make_exact(float(value))


def _negate_sum(terms: Sum) -> Sum:
    return [Product(-coefficient, factors) for coefficient, factors in terms]


def _collect_like_terms(terms: Iterable[Product]) -> Sum:
    totals: dict[frozenset[tuple[Expression, Number]], Product] = {}
    for coefficient, factors in terms:
        key = frozenset(factors.items())
        total, factors = totals.get(key, (0, factors))
        totals[key] = Product(_limit_fraction(total + coefficient), factors)
    return [term for term in totals.values() if term.coefficient != 0]


def _convert_to_product(terms: Sum) -> Product:
    terms = _extract_common_factors(terms)
    if len(terms) == 1:
        return terms[0]
    if terms and all(term.coefficient < 0 for term in terms):
        return Product(-1, {_build_sum(_negate_sum(terms)): 1})
    return Product(1, {_build_sum(terms): 1})


def _multiply_sums(sums: list[Sum]) -> Sum:
    if not all(sums):
        return []
    coefficient: Number = Fraction(1)
    factors: Factors = {}
    for product in map(_convert_to_product, sums):
        coefficient *= product.coefficient
        for base, exponent in product.factors.items():
            factors[base] = factors.get(base, 0) + exponent
    factors = {base: exponent for base, exponent in factors.items() if exponent}
    is_one_sum = list(factors.values()) == [1] and next(iter(factors)).head == SIGNED_SUM
    if abs(coefficient) == 1 and is_one_sum:  # it needs no parentheses
        terms = _normalize_expression(*factors)
        return [Product(coefficient * term.coefficient, term.factors) for term in terms]
    return _collect_like_terms([Product(coefficient, factors)])


def _raise_to_power(terms: Sum, exponent: Number) -> Sum:
    if exponent in (0, 1):
        return terms if exponent else [Product(1, {})]
    if terms and exponent == int(exponent) and math.fabs(exponent) <= MAX_DISTRIBUTED_EXPONENT:
        coefficient, factors = _convert_to_product(terms)
        if MIN_RAISED_COEFFICIENT < math.fabs(coefficient) < MAX_RAISED_COEFFICIENT:
            powers = {base: power * int(exponent) for base, power in factors.items()}
            coefficient = (Fraction(1) * coefficient) ** int(exponent)
            return _collect_like_terms([Product(coefficient, powers)])
    base = _build_sum(_extract_common_factors(terms))
    return [Product(1, {base: exponent})]  # (x**2)**0.5 is not x


def _extract_common_factors(terms: Sum) -> Sum:
    """Rewrite exp(u)*a + exp(u)*b as exp(u) * (a + b). A polynomial is not factored."""
    if len(terms) < 2:
        return terms
    common = {
        base: exponent
        for base, exponent in terms[0].factors.items()
        if base.head != NAME and all(term.factors.get(base) == exponent for term in terms)
    }
    if not common:
        return terms
    cofactor = _build_sum(
        [
            Product(coefficient, {base: n for base, n in factors.items() if base not in common})
            for coefficient, factors in terms
        ]
    )
    return [Product(1, common | {cofactor: common.get(cofactor, 0) + 1})]


def _build_sum(terms: Sum) -> Expression:
    """Constants come last, unless that would put a minus sign first: x + 1, but 1 - x."""
    if not terms:
        return make_number(0)
    if len(terms) == 1:
        product = _build_product(terms[0], is_summand=False)
        is_negative_number = product.head == "negative" and product.args[0].head == NUMBER
        return make_number(-product.args[0].payload) if is_negative_number else product
    terms = sorted(terms, key=lambda term: not term.factors)
    first_positive = next((index for index, term in enumerate(terms) if term.coefficient > 0), 0)
    terms.insert(0, terms.pop(first_positive))
    return make_elementwise(SIGNED_SUM, *(_build_product(term, is_summand=True) for term in terms))


def _build_product(product: Product, is_summand: bool) -> Expression:
    """The coefficient, then names, then other factors, over those with a negative exponent."""
    coefficient, factors = product
    magnitude = max(coefficient, -coefficient)
    multiplier, divisor = (
        magnitude.as_integer_ratio() if isinstance(magnitude, Fraction) else (magnitude, 1)
    )
    # NumPy does not add or negate booleans as numbers, so they are written as 1*(x > 0).
    needs_cast = (is_summand or coefficient < 0) and all(base.is_boolean for base in factors)
    numerator = [make_number(multiplier)] if multiplier != 1 or needs_cast else []
    denominator = [make_number(divisor)] if divisor != 1 else []
    for base in sorted(factors, key=lambda base: base.head != NAME):
        exponent = factors[base]
        if exponent > 0:
            numerator.append(_build_power(base, exponent))
        else:
            denominator.append(_build_power(base, -exponent))
    result = _multiply_expressions(numerator)
    if denominator:
        result = make_elementwise("divide", result, _multiply_expressions(denominator))
    return make_elementwise("negative", result) if coefficient < 0 else result


def _build_power(base: Expression, exponent: Number) -> Expression:
    if exponent == 1:
        return base
    is_integer = isinstance(exponent, Fraction) and exponent.denominator == 1
    value = int(exponent) if is_integer else float(exponent)
    return make_elementwise("power", base, make_number(value))


def _multiply_expressions(factors: list[Expression]) -> Expression:
    if len(factors) > 1:
        return make_elementwise("multiply", *factors)
    return factors[0] if factors else ONE

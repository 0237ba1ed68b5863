import pytest

import autograd_core as ag

from ..helpers import FUNCTIONS


@pytest.mark.parametrize(
    "expression, formula",
    {
        "x": "1",
        "a * 2": "0",
        "x * x * x": "3*x**2",
        "1 / x": "-1/x**2",
        "x / 3 - x": "-2/3",
        "x**a": "a * x**(a - 1)",
        "a**x": "a**x * log(a)",
        "(x - 3) ** 2": "2 * (x - 3)",
        "tanh(a * x)": "a * (1 - tanh(a*x)**2)",
        "log(cos(x))": "-sin(x)/cos(x)",
        "x * exp(-x)": "exp(-x) * (1 - x)",
        "sigmoid(x)": "sigmoid(x) * (1 - sigmoid(x))",
    }.items(),
)
def test_derivative_is_simplified(expression, formula):
    x, a = ag.variable(0.7), ag.variable(2.0)
    assert ag.derive(eval(expression, {**FUNCTIONS, "x": x, "a": a}), x).formula == formula

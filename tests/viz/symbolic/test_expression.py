import numpy as np
import pytest

import autograd_core as ag

from ..helpers import evaluate_derivation


def test_custom_op_may_have_builtin_name():
    def softmax(x, sharpness=2):
        return np.exp(sharpness * x)

    x = ag.variable(0.5)
    square = ag.define_op(lambda x: x**3, lambda g, out, x: g * 3 * out / x, name="square")
    y = ag.define_op(softmax, lambda g, out, sharpness: g * out * sharpness)(x)
    assert ag.derive(y, x).formula == "2 * softmax(x, sharpness=2)"
    assert ag.derive(square(x), x).formula == "3*square(x)/x"


@pytest.mark.parametrize(
    "function",
    [np.var, np.max, lambda x: np.std(x, 1, ddof=1).sum(), lambda x: np.clip(x, 0, 1).sum()],
)
def test_static_arguments_use_numpy_signature(function):
    values = np.array([[0.5, -1.5, 2.0], [0.1, 0.7, 3.0]])
    x = ag.variable(values)
    derivation = ag.derive(function(x), x)
    assert "x != x" not in derivation.text and "| 0" not in derivation.text
    np.testing.assert_allclose(evaluate_derivation(derivation, x=values), ag.grad(function)(values))

import numpy as np
import pytest

import autograd_core as ag

from ..helpers import evaluate_derivation


def test_formula_holds_at_other_points():
    x = ag.variable(0.0)
    derivation = ag.derive(x**3 * ag.sin(x) + ag.relu(x) + ag.relu(x - 1), x)
    assert evaluate_derivation(derivation, x=np.float64(2)) == pytest.approx(
        12 * np.sin(2) + 8 * np.cos(2) + 2
    )


def test_custom_op_has_formula_or_named_vjp():
    x = ag.variable(2.0)
    cube = ag.define_op(lambda x: x**3, lambda g, x: g * 3 * x**2, name="cube")
    opaque = ag.define_op(lambda x: 2 * x, lambda g: np.float64(float(g) * 2), name="twice")
    assert ag.derive(cube(ag.sin(x)), x).formula == "3*sin(x)**2 * cos(x)"
    assert ag.derive(opaque(x), x).formula == "twice_backward(1)"


def test_formulas_of_indexing_and_einsum_match_gradients(rng):
    A = ag.variable(rng.normal(size=(3, 4)))
    y = np.einsum("ij,kj->ik", A[[0, 0, 2]], A[1:]).sum()
    np.testing.assert_allclose(
        evaluate_derivation(ag.derive(y, A), A=A.numpy()), ag.gradients(y, A)[0]
    )

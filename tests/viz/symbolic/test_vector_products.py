import numpy as np
import pytest

import autograd_core as ag

from ..helpers import evaluate_derivation


def test_matrix_vector_products_use_textbook_notation(rng):
    values = {"W": rng.normal(size=(2, 3)), "x": rng.normal(size=3), "z": rng.normal(size=2)}
    W, x, z = map(ag.variable, values.values())
    assert [ag.derive(z @ (W @ x), operand).formula for operand in (W, x)] == [
        "outer(z, x)",
        "W.T @ z",
    ]
    y = ag.sin(z @ W) @ x + ag.cos(W @ x) @ z
    for operand in (W, x, z):
        np.testing.assert_allclose(
            evaluate_derivation(ag.derive(y, operand), **values), ag.gradients(y, operand)[0]
        )


@pytest.mark.parametrize("length", [1, 3])
@pytest.mark.parametrize(
    "a_ndim, b_ndim, formulas",
    [
        (1, 1, ["b*cos(u)", "a*cos(u)"]),
        (2, 1, ["outer(cos(u), b)", "a.T @ cos(u)"]),
        (1, 2, ["b @ cos(u)", "outer(a, cos(u))"]),
    ],
)
def test_vector_product_formulas_have_no_new_axes(rng, length, a_ndim, b_ndim, formulas):
    values = {"a": rng.normal(size=(length,) * a_ndim), "b": rng.normal(size=(length,) * b_ndim)}
    a, b = map(ag.variable, values.values())
    y = ag.sin(a @ b).sum()
    for x, expected in zip((a, b), formulas, strict=True):
        derivation = ag.derive(y, x)
        assert derivation.formula == expected
        actual = evaluate_derivation(derivation, **values)
        np.testing.assert_allclose(actual, ag.gradients(y, x)[0], strict=True)

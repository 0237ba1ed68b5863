import numpy as np
import pytest

import autograd_core as ag

from .helpers import evaluate_derivation


def test_derivation_prints_definitions_then_derivatives():
    x = ag.variable(1.0)
    assert str(ag.derive(ag.exp(x**2 + 3 * x), x)).splitlines() == [
        "u = x**2 + 3*x",
        "y = exp(u)",
        "",
        "dy/du = exp(u) = exp(x**2 + 3*x)",
        "du/dx = 2*x + 3",
        "dy/dx = dy/du * du/dx = exp(x**2 + 3*x) * (2*x + 3)",
    ]


UNARY_FUNCTIONS = [
    *(np.sin, np.cos, np.tanh, np.arctan, np.negative, np.square, abs, ag.sigmoid, ag.softplus),
    *(ag.relu, lambda u: np.exp(-u * u), lambda u: np.log(1 + u**2), lambda u: u**3 / 7),
    *(lambda u: (u * u + 0.5) ** -1.5, lambda u: np.sqrt(2 + u * u), lambda u: 1 - 0.3 * u),
]


BINARY_FUNCTIONS = [
    *(np.add, np.subtract, np.multiply, np.maximum, np.logaddexp, lambda u, v: u / (v * v + 1)),
    lambda u, v: (1.5 + np.sin(u)) ** np.cos(v),
]


@pytest.mark.parametrize("shape", [(), (3,)])
@pytest.mark.parametrize("seed", range(60))
def test_derivation_matches_finite_differences_on_random_expressions(seed, shape):
    def evaluate_expression(*inputs):
        generator, values = np.random.default_rng(seed), list(inputs)
        for _ in range(3 + seed % 12):
            if generator.random() < 0.5:
                values.append(generator.choice(UNARY_FUNCTIONS)(values[-1]))
            else:
                values.append(
                    generator.choice(BINARY_FUNCTIONS)(
                        values[-1], values[generator.integers(len(values) - 1)]
                    )
                )
        return values[-1]

    point, other = np.random.default_rng(seed).uniform(-1.5, 1.5, (2, *shape))
    x, a = ag.variable(point), ag.variable(other)
    derivation = ag.derive(evaluate_expression(a, x), x)
    numeric = (
        evaluate_expression(other, point + 1e-6) - evaluate_expression(other, point - 1e-6)
    ) / 2e-6
    np.testing.assert_allclose(
        evaluate_derivation(derivation, x=point, a=other), numeric, 1e-5, 1e-7
    )


@pytest.mark.parametrize("is_freed", [False, True])
def test_derivation_handles_matrices_and_broadcasting(rng, is_freed):
    X, labels = rng.normal(size=(4, 2)), np.array([0, 1, 2, 0])
    W, b = ag.variable(rng.normal(size=(2, 3))), ag.variable(rng.normal(size=3))
    loss = ag.cross_entropy(ag.tanh(X @ W + b), labels) + (W**2).mean() + b[0] * b[1]
    loss.backward(retain_graph=not is_freed)
    for x in (W, b):
        actual = evaluate_derivation(
            ag.derive(loss, x), X=X, labels=labels, W=W.numpy(), b=b.numpy()
        )
        np.testing.assert_allclose(actual, x.grad, strict=True)
    assert "X.T @ " in ag.derive(loss, W).formula


def test_derivation_length_is_linear_with_shared_subexpressions():
    def measure_length(step_count):
        x = y = ag.variable(0.3)
        for _ in range(step_count):
            y = y * ag.cos(y) + y  # written out, this would triple at every step
        derivation = ag.derive(y, x)
        assert evaluate_derivation(derivation, x=0.3) == pytest.approx(
            ag.gradients(y, [x])[0].item()
        )
        return len(derivation.text)

    assert measure_length(400) < 2.2 * measure_length(200)


def test_derive_accepts_intermediate_result_as_x():
    inner = ag.sin(ag.variable(1.0))
    assert str(ag.derive(inner**2, inner)) == "y = inner**2\n\ndy/dinner = 2*inner"


def test_derive_rejects_invalid_arguments():
    x = ag.variable([1.0, 2.0])
    with pytest.raises(ValueError, match="scalar"):
        ag.derive(x[::-1], x)
    with pytest.raises(ValueError, match="requires a gradient"):
        ag.derive(x.sum(), ag.Tensor(1.0))


def test_derive_rejects_untracked_result():
    x = ag.variable(2.0)
    with ag.no_grad():
        y = x * x
    with pytest.raises(RuntimeError, match="no graph"):
        ag.derive(y, x)


def test_derive_rejects_variable_updated_during_computation():
    x = ag.variable(2.0)
    square = x * x
    with ag.no_grad():
        x += 1
    with pytest.raises(ValueError, match="x was updated"):
        ag.derive(square * x, x)


def test_derive_rejects_compiled_result_inside_graph():
    x = ag.variable(1.0)
    with pytest.raises(ag.CompileError, match="compiled and eager"):
        ag.derive(ag.compile(lambda a: a * a)(x) * 2, x)

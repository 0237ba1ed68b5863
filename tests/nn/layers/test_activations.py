"""Activation layers against their defining equations."""

import numpy as np
import pytest
from numpy import ones
from numpy.testing import assert_allclose

import autograd_core as ag
import nn
from nn import functional

X = np.array([-2.0, -1.0, 0.0, 1.0, 3.0, 0.5])


@pytest.mark.parametrize("name", "Sigmoid Tanh Softplus ELU GELU SiLU LeCunTanh".split())
def test_activations_do_not_overflow(name):
    x = ag.variable([-800, 0, 800])
    y = getattr(nn, name)()(x)
    y.sum().backward()
    assert np.isfinite([y.numpy(), x.grad]).all()


def test_softplus_derivatives_at_zero_are_exact():
    derivative = ag.grad(nn.Softplus())
    assert (derivative(0.0), ag.grad(derivative)(0.0)) == (0.5, 0.25)


@pytest.mark.parametrize(
    "layer, expected",
    [
        (nn.LeCunTanh(), 1.7159 * np.tanh(2 * X / 3)),
        (nn.Abs(), abs(X)),
        (nn.Square(), X**2),
        (nn.Sign(), [-1, -1, -1, 1, 1, 1]),
        (nn.Sign(0.5), [-1, -1, -1, 1, 1, -1]),
        (nn.Maxout(2), [-1, 1, 3]),
        (nn.Residual(nn.Square()), X + X**2),
        (nn.Residual(nn.Maxout(3), shortcut=lambda x: x[:2]), [-2, 2]),
        (lambda x: functional.normalize(x, axis=0), X / np.linalg.norm(X)),
    ],
)
def test_activations_match_their_equations(layer, expected):
    assert_allclose(layer(X), expected)
    assert layer(X.astype(np.float32)).dtype == np.float32
    ag.check_grad(layer, X + 0.1, order=2)


@pytest.mark.parametrize(
    "call, message",
    [
        (lambda: nn.PReLU(3)(ones((3, 1))), "3 channels"),
        (lambda: nn.Maxout(2)(ones((2, 3))), "groups of 2"),
        (lambda: nn.Softmax(dim=1), "axis="),
        (lambda: nn.ReLU(inplace=True), "omit it"),
        (lambda: nn.Tanh(3), "argument"),
    ],
)
def test_invalid_input_error_names_cause(call, message):
    with pytest.raises((ValueError, TypeError, AttributeError), match=f"(?s){message}"):
        call()

"""`check_grad` must detect each class of incorrect VJP."""

import numpy as np
import pytest

import autograd_core as ag
import nn

from ..transforms.objectives import X


def test_check_grad_reports_incorrect_element():
    incorrect_square = ag.define_op(lambda x: x**2, lambda g, x: g * 2 * x * [1, 1.001, 1])
    with pytest.raises(AssertionError, match=r"order 1 .* element \[1\]"):
        ag.check_grad(incorrect_square, X)


def test_check_grad_rejects_permuted_gradient():
    with pytest.raises(AssertionError):
        ag.check_grad(ag.define_op(lambda x: x[::-1], lambda g: g), X)


def test_check_grad_rejects_incorrect_second_derivative():
    stop_gradient = ag.define_op(lambda x: x, lambda g: 0 * g)
    square = ag.define_op(lambda x: x**2, lambda g, x: g * 2 * stop_gradient(x))
    ag.check_grad(square, X)
    with pytest.raises(AssertionError, match="order 2"):
        ag.check_grad(square, X, order=2)


def test_check_grad_rejects_nan_gradient():
    with pytest.raises(AssertionError, match="nan"):
        ag.check_grad(ag.define_op(lambda x: x, lambda g: g * np.nan), 1.0)


def test_check_grad_accepts_float32_layers_and_integer_labels():
    model = nn.MLP([3, 4, 2], nn.Tanh)
    ag.check_grad(lambda x, y: nn.functional.cross_entropy(model(x), y), X[None], np.array([1]))

"""`define_op`."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import autograd_core as ag

from .objectives import X


def test_custom_vjp_supports_higher_orders_and_compile():
    power = ag.define_op(lambda x, *, n=2: np.asarray(x) ** n, lambda g, x, n: g * n * x ** (n - 1))
    ag.check_grad(lambda x: power(x) + power(x, n=3), X, order=2)
    compiled = ag.compile(ag.grad(lambda x: np.sin(power(x, n=3)).sum()))
    for x in (X, X + 1):
        assert_allclose(compiled(x), np.cos(x**3) * 3 * x**2)


def test_custom_op_unbroadcasts_and_allows_operand_without_vjp():
    scaled = ag.define_op(
        lambda x, k, shift: x * k + shift, lambda g, k: g * k, lambda g, x: g * x, None
    )
    assert ag.grad(lambda k: scaled(X, k, 1).sum())(2.0) == pytest.approx(X.sum())


def test_elementwise_custom_op_propagates_selection_mask():
    root = ag.define_op(lambda x: np.sqrt(abs(x)), lambda g, out: g / (2 * out), elementwise=True)
    assert ag.grad(lambda x: np.where(x > 0, root(x), 0))(0.0) == 0


def test_custom_op_copies_its_result_and_static_arguments():
    buffer, weights = np.zeros(3), np.ones(3)
    op = ag.define_op(lambda x, w: np.exp(x * w, out=buffer), lambda g, out, w: g * out * w)
    x = ag.variable(X)
    y = op(x, weights).sum() + 0 * op(x * 2, weights).sum()
    weights[:] = 9
    y.backward()
    assert_allclose(x.grad, np.exp(X))


@pytest.mark.parametrize(
    "forward, vjp, message",
    [
        (lambda x: x, lambda g, y: g, "'y'.*x, out"),
        (lambda x: x, lambda g: g[:2], r"custom.*\(2,\).*\(3,\)"),
        (lambda x: x, lambda g: None, "None"),
        (lambda x: x.__imul__(2), lambda g: g, "read-only"),
        (lambda x: x * 2, lambda g: g.__imul__(2), "read-only"),
        (lambda *xs: xs[0], lambda g: g, "name its parameters"),
    ],
)
def test_invalid_custom_op_raises_descriptive_error(forward, vjp, message):
    with pytest.raises((TypeError, ValueError), match=message):
        ag.define_op(forward, vjp, name="custom")(ag.variable(X)).backward(np.ones(3))

"""`grad`, `vjp`, `jvp`, `hvp`, `jacobian` and `hessian`."""

import inspect

import numpy as np
import pytest
import scipy.optimize
from numpy.testing import assert_allclose

import autograd_core as ag
import nn
import optim
from autograd_core.utils import pytree

from .objectives import X, compute_rosenbrock


def test_grad_preserves_pytree_structure():
    function = lambda p, k, scale: (p["w"] ** 2).sum() * p["more"][0] * k * scale
    actual = ag.grad(function, (0, 1))({"w": X, "more": (2, [X])}, 1.0, scale=3)
    assert pytree.map_leaves(type, actual) == (
        {"w": np.ndarray, "more": (np.float64, [np.ndarray])},
        np.float64,
    )
    assert_allclose(actual[0]["w"], 12 * X)
    assert actual[0]["more"][1][0].tolist() == [0, 0, 0]


def test_nested_grad_has_no_perturbation_confusion():
    g = lambda x: ag.grad(lambda y: x * y**2)(x)
    assert (g(3.0), ag.grad(g)(3.0)) == (18, 12)
    assert ag.grad(lambda x: x * ag.grad(lambda y: x + y)(1.0))(1.0) == 1


def test_grad_changes_no_grad_attribute_and_frees_no_outer_graph():
    w = ag.variable(2.0)
    hidden = w * w
    derivative = ag.grad(lambda x: hidden * x**2)(3.0)
    assert derivative.requires_grad and w.grad is None and hidden.grad is None
    derivative.backward()
    assert w.grad == 24


def test_differentiated_function_may_overwrite_its_argument():
    def overwrite_and_sum(x):
        x[0] = x[1] ** 2
        x *= 2
        return x.sum()

    x = X.copy()
    assert_allclose(ag.grad(overwrite_and_sum)(x), [0, 2 - 4.8, 2])
    assert_allclose(x, X)


def test_grad_works_under_no_grad_and_on_constant_function():
    with ag.no_grad():
        assert ag.grad(ag.grad(np.sin))(0.5) == -np.sin(0.5)
    assert ag.value_and_grad(lambda x: 5)(1.0) == (5, 0)


@pytest.mark.parametrize(
    "function, message",
    [(np.sin, r"shape \(3,\)"), (lambda x: (x[0], x[1]), "tuple"), (lambda x: None, "None")],
)
def test_grad_rejects_non_scalar_result(function, message):
    with pytest.raises((TypeError, ValueError), match=message):
        ag.grad(function)(X)


def test_rosenbrock_derivatives_match_scipy():
    assert_allclose(ag.grad(compute_rosenbrock)(X), scipy.optimize.rosen_der(X))
    assert_allclose(ag.hessian(compute_rosenbrock)(X), scipy.optimize.rosen_hess(X))
    assert_allclose(
        ag.hvp(compute_rosenbrock, X, [1, 2, 3]),
        scipy.optimize.rosen_hess_prod(X, np.array([1, 2, 3])),
    )


@pytest.mark.parametrize("method", ["BFGS", "L-BFGS-B"])
def test_value_and_grad_drives_scipy_minimize(method):
    actual = scipy.optimize.minimize(
        ag.value_and_grad(compute_rosenbrock), np.zeros(4), jac=True, method=method
    )
    assert_allclose(actual.x, 1, atol=1e-4)


@pytest.mark.parametrize("row_count", [0, 2, 200])
def test_jacobian_is_correct_by_rows_and_by_columns(row_count, rng):
    a = rng.normal(size=(row_count, 2, 3))
    actual = ag.jacobian(lambda x, s: {"y": np.sin(a @ x) * s, "z": s * s}, (0, 1))(X, 2.0)
    assert_allclose(actual["y"][0], 2 * np.cos(a @ X)[..., None] * a)
    assert_allclose(actual["y"][1], np.sin(a @ X))
    assert (actual["z"][0].tolist(), actual["z"][1]) == ([0, 0, 0], 4)
    assert type(actual["y"][0]) is np.ndarray


def test_hessian_accepts_dict_argument():
    actual = ag.hessian(lambda p: p["a"] ** 2 * p["b"].sum())({"a": 3.0, "b": X})
    assert_allclose([actual["a"]["b"], actual["b"]["a"]], 6)
    assert actual["b"]["b"].shape == (3, 3)


def test_vjp_pullback_is_reusable():
    value, pullback = ag.vjp(lambda x, k: {"a": x * k, "b": k}, X, 2.0)
    for scale in (1, 2):
        dx, dk = pullback({"b": scale, "a": [scale, 0, 0]})
        assert (dx.tolist(), dk) == ([2 * scale, 0, 0], 1.3 * scale)
    assert type(value["a"]) is type(dx) is np.ndarray
    with pytest.raises(ValueError, match=r"shape \(2,\).*\(3,\)"):
        pullback({"a": [1, 2], "b": 0})


def test_vjp_of_many_outputs_runs_one_backward_pass():
    calls = []
    counted_double = ag.define_op(lambda x: 2 * x, lambda g: calls.append(1) or 2 * g)

    def compute_outputs(x):
        shared = counted_double(x)
        return [shared, shared, x, np.ones(2), *[shared * k for k in range(5)]]

    value, pullback = ag.vjp(compute_outputs, np.ones(2))
    (gradient,) = pullback([np.ones(2)] * len(value))
    assert (gradient.tolist(), len(calls)) == ([25, 25], 1)


def test_transforms_nest_in_any_order():
    apply_jvp = lambda f: lambda x: ag.jvp(f, (x,), (1.0,))[1]
    apply_vjp = lambda f: lambda x: ag.vjp(f, x)[1](1.0)[0]
    transforms = [apply_jvp, apply_vjp, ag.grad, ag.jacobian]
    for a in transforms:
        for b in transforms:
            for c in transforms:
                actual = a(b(c(lambda x: x**5)))(2.0)
                assert actual == 240 and type(actual) is np.float64
    assert ag.grad(lambda v: ag.jvp(np.sin, (0.0,), (v * v,))[1])(3.0) == 6


@pytest.mark.parametrize("wrap", [lambda step: step, ag.compile], ids=["eager", "compiled"])
def test_loss_with_input_gradient_trains(wrap):
    """A network learns u' = -u with u(0) = 1 from the equation alone."""
    net, times = nn.MLP([1, 16, 1], nn.Tanh), np.linspace(0, 1, 16)[:, None]
    optimizer = optim.Adam(net.parameters(), lr=0.02)

    @wrap
    def run_step():
        optimizer.zero_grad()
        derivative = ag.grad(lambda t: net(t).sum())(times)
        (((derivative + net(times)) ** 2).mean() + (net([0.0])[0] - 1) ** 2).backward()
        optimizer.step()

    for _ in range(400):
        run_step()
    assert_allclose(net(times).data, np.exp(-times), atol=0.02)


@pytest.mark.parametrize(
    "transform", [ag.grad, ag.value_and_grad, ag.jacobian, ag.hessian, ag.recompute, ag.no_grad()]
)
def test_transform_preserves_signature_name_and_docstring(transform):
    def compute_loss(x: float, y: float = 2.0, *, scale: float = 1.0):
        """The docstring."""
        return x * x * y * scale

    transformed = transform(compute_loss)
    assert inspect.signature(transformed) == inspect.signature(compute_loss)
    assert (transformed.__name__, transformed.__doc__) == ("compute_loss", "The docstring.")
    assert transformed(3.0, y=4.0, scale=0.5) == transformed(3.0)

"""`HessianFree`, against an explicitly constructed Gauss-Newton matrix."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import autograd_core as ag
import nn
import optim
from nn import functional

from .helpers import (
    assert_same_parameters,
    make_batches,
)


def test_step_solves_damped_gauss_newton_system(rng):
    x, y = rng.normal(size=(12, 2)), rng.integers(3, size=12)

    def compute_logits(w):
        return np.tanh(x @ w[:8].reshape(2, 4)) @ w[8:].reshape(4, 3)

    def compute_probabilities(w):
        return np.exp(compute_logits(w)) / np.exp(compute_logits(w)).sum(axis=1, keepdims=True)

    def compute_objective(w):
        return -np.log(compute_probabilities(w)[np.arange(12), y]).mean() + 1e-4 * w @ w

    expected, damping, factors, lengths = 2 * rng.normal(size=20), 1e-3, set(), set()
    w = ag.variable(expected)
    optimizer = optim.HessianFree([w], damping=damping, max_iterations=200, tolerance=1e-12)
    for _ in range(12):
        J = np.stack(
            [compute_logits(expected + 1e-20j * e).imag * 1e20 for e in np.eye(20)], axis=-1
        )
        p = compute_probabilities(expected)
        H = p[:, :, None] * np.eye(3) - p[:, :, None] * p[:, None]
        g = np.einsum("nc,nci->i", p - np.eye(3)[y], J) / 12 + 2e-4 * expected
        A = np.einsum("nci,ncd,ndj->ij", J, H, J) / 12 + (2e-4 + damping) * np.eye(20)
        d = np.linalg.solve(A, -g)
        ratio = (compute_objective(expected + d) - compute_objective(expected)) / (
            g @ d + d @ A @ d / 2
        )
        factor, length = 3 / 2 if ratio < 1 / 4 else 2 / 3 if ratio > 3 / 4 else 1, 1.0
        while (
            compute_objective(expected + length * d)
            > compute_objective(expected) + 0.01 * length * g @ d
        ):
            length /= 2
        expected, damping = expected + length * d, damping * factor
        factors.add(factor), lengths.add(length)

        optimizer.step(
            lambda: compute_logits(w),
            lambda z: functional.cross_entropy(z, y),
            lambda: 1e-4 * w @ w,
        )
        assert_allclose(w.grad, g, atol=1e-7)
        assert_allclose(w.data, expected, atol=1e-6)
        assert optimizer.damping == pytest.approx(damping)
    assert len(factors) == 3 and len(lengths) > 1  # so every branch was taken


def test_warm_start_continues_previous_solve(rng):
    x, y = rng.normal(size=(30, 6)) * np.logspace(0, 1, 6), rng.normal(size=30)
    w = ag.variable(np.zeros(6))
    optimizer = optim.HessianFree([w], lr=0.0, damping=0.0, max_iterations=2)
    errors = []
    for _ in range(15):  # at lr=0 the problem stays the same
        optimizer.step(lambda: x @ w, lambda z: functional.mse_loss(z, y))
        actual = optimizer.state_dict()["HessianFree.0.direction"]
        errors.append(np.linalg.norm(actual - np.linalg.lstsq(x, y)[0]))
    assert errors[-1] < errors[0] / 2


def test_compiled_step_matches_eager_with_dropout_and_batch_norm():
    def train_model(compile):
        ag.seed(0)
        layers = nn.Linear(7, 5), nn.BatchNorm1d(5), nn.Tanh(), nn.Dropout(0.2), nn.Linear(5, 4)
        model = nn.Sequential(*layers).astype(np.float64)
        model[0].bias.requires_grad = False
        optimizer = optim.HessianFree(model.parameters(), damping=0.01, max_iterations=3)
        kwargs = {"penalty": nn.L2(0.01), "compile": compile, "progress": False}
        optim.fit(
            model, nn.CrossEntropyLoss(), optimizer, make_batches([20] * 4), epochs=1, **kwargs
        )
        return model, optimizer.damping, ag.random.random()

    (eager, *expected), (compiled, *actual) = train_model(False), train_model(True)
    assert actual == pytest.approx(expected)
    assert_same_parameters(eager, compiled, 1e-8)
    assert eager.state_dict()["1.num_batches_tracked"] == 4
    assert_allclose(eager[1].running_var.data, compiled[1].running_var.data)


def test_hessian_free_converges_on_ill_conditioned_problem(rng):
    x = rng.normal(size=(50, 4)) * [1, 10, 100, 1000]
    y = x @ [[1.0], [0.1], [0.01], [0.001]]
    losses = []
    for optimizer_class, lr in [(optim.HessianFree, 1.0), (optim.SGD, 5e-7)]:
        model = nn.Linear(4, 1).astype(np.float64)
        optimizer, kwargs = (
            optimizer_class(model.parameters(), lr),
            {"batch_size": None, "progress": False},
        )
        losses.append(optim.fit(model, nn.MSELoss(), optimizer, (x, y), epochs=60, **kwargs))
    assert losses[0]["loss"][-1] < 1e-15 and losses[1]["loss"][-1] > 0.1
    assert all(np.diff(losses[0]["loss"]) <= 0)


@pytest.mark.parametrize("shape", [(), (2, 3)])
def test_single_parameter_may_have_any_shape(shape):
    w = ag.variable(np.full(shape, 3.0))
    optimizer = optim.HessianFree([w])
    for _ in range(20):
        optimizer.step(lambda: w * w, lambda z: ((z - 2) ** 2).sum())
    assert_allclose(w.data, 2**0.5)


def test_step_without_arguments_shows_usage():
    with pytest.raises(TypeError, match=r"lambda: model\(x\)"):
        optim.HessianFree([ag.variable(1.0)]).step()

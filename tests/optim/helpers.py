"""Models, data and training steps that the tests of `optim` share."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import autograd_core as ag
import nn
import optim
from nn import functional

eager_and_compiled = pytest.mark.parametrize(
    "wrap", [lambda step: step, ag.compile], ids=["eager", "compiled"]
)


X = np.random.default_rng(0).normal(size=(50, 3)).astype(np.float32)


Y = (X[:, 0] > 0).astype(np.int64) + (X[:, 1] > 0)


def make_model_and_optimizer(lr=0.05, dropout=0.0, optimizer_class=optim.Adam):
    ag.seed(0)
    model = nn.MLP([3, 8, 3], dropout=dropout)
    return model, optimizer_class(model.parameters(), lr=lr)


def run_fit(model, optimizer, data=(X, Y), loss=functional.cross_entropy, **kwargs):
    return optim.fit(model, loss, optimizer, data, **{"progress": False, **kwargs})


def make_network(dtype=np.float64):
    ag.seed(1)
    return nn.MLP([7, 40, 4], nn.Tanh).astype(dtype)


def make_step(model, optimizer, loss=functional.cross_entropy, penalty=None):
    def step(x, y):
        optimizer.zero_grad()
        total = loss(model(x), y)
        total = total + penalty(model) if penalty else total
        total.backward()
        optimizer.step()
        return total

    return step


def make_batches(sizes, feature_count=7, class_count=4):
    rng = np.random.default_rng(1)
    return [
        (rng.normal(size=(size, feature_count)), rng.integers(class_count, size=size))
        for size in sizes
    ]


def assert_same_parameters(a, b, tolerance):
    for p, q in zip(a.parameters(), b.parameters(), strict=True):
        assert_allclose(p.data, q.data, rtol=tolerance, atol=tolerance)
        assert (p.grad is None) == (q.grad is None)
        if p.grad is not None:
            assert_allclose(p.grad, q.grad, rtol=tolerance, atol=tolerance)


def assert_matches_torch_model(model, torch_model):
    for key, value in torch_model.state_dict().items():
        assert_allclose(model.state_dict()[key], value, rtol=1e-8, atol=1e-12)

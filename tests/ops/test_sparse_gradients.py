"""Loops that read or write a few elements at a time create few dense arrays."""

import numpy as np
import pytest

import autograd_core as ag
from autograd_core.arrays import primitives


def count_calls(monkeypatch, owner, name):
    calls, function = [], getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *args: calls.append(name) or function(*args))
    return calls


@pytest.mark.parametrize(
    "read",
    [
        lambda a, i: a.T[i],
        lambda a, i: a.T[-i, ::-2],
        lambda a, i: a.ravel()[-i],
        lambda a, i: a.reshape(60, -1)[i, 1:],
        lambda a, i: a.reshape(4, 30, 10).transpose(2, 0, 1)[:2, ..., i],
        lambda a, i: a.T.reshape(60, 2, -1)[i].T,
    ],
)
def test_reads_through_data_movement_stay_sparse(read, monkeypatch):
    def compute_loss(a):
        return sum(np.sum(np.sin(read(a, i) * (i + 1))) for i in range(20))

    a = np.random.default_rng(0).normal(size=(30, 40))
    positions, expected = np.arange(a.size).reshape(a.shape), np.zeros(a.size)
    for i in range(20):
        expected[read(positions, i)] += np.cos(read(a, i) * (i + 1)) * (i + 1)
    calls = count_calls(monkeypatch, primitives, "scatter_add_arrays")
    np.testing.assert_allclose(ag.grad(compute_loss)(a).ravel(), expected)
    assert len(calls) <= 2


def test_held_transpose_gets_its_gradient():
    transposed = ag.variable(np.ones((30, 40))).T
    transposed[1].sum().backward()
    assert transposed.grad.sum() == 30


def test_element_writes_under_hvp_reuse_arrays(monkeypatch):
    def compute_loss(x):
        y = np.zeros_like(x)
        for i in range(1, len(x)):
            y[i] = np.sin(y[i - 1] + x[i])
        return np.sum(y * y)

    x, v = np.random.default_rng(0).normal(size=(2, 100))
    gradient = ag.grad(compute_loss)
    expected = (gradient(x + 1e-6 * v) - gradient(x - 1e-6 * v)) / 2e-6
    puts = count_calls(monkeypatch, primitives, "put")
    scatters = count_calls(monkeypatch, primitives, "scatter_add_arrays")
    np.testing.assert_allclose(ag.hvp(compute_loss, x, v), expected, atol=1e-6)
    assert len(puts) + len(scatters) <= 10

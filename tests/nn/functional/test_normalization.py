"""Normalization functions."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import autograd_core as ag
from nn import functional

ORDERS = [np.inf, -np.inf, 0, -1, 0.5, 1, 2, 3, 200]


@pytest.mark.parametrize("wrap", [lambda f: f, ag.compile], ids=["eager", "compiled"])
@pytest.mark.parametrize("p", ORDERS)
def test_normalize_matches_numpy_at_any_scale(p, wrap):
    x = np.array([[3.0, -4.0], [0.5, 0.25]])
    expected = x / np.linalg.norm(x, p, axis=1, keepdims=True)
    normalize = wrap(lambda x: functional.normalize(x, p))
    for scale in (1, 1e-9, 1e19) if p else (1,):
        assert_allclose(normalize((x * scale).astype(np.float32)).numpy(), expected, rtol=1e-5)


@pytest.mark.parametrize("p", ORDERS)
def test_normalize_gradient_matches_finite_differences(p):
    x, factors = np.array([[3.0, -4.0, 1.0]]), np.array([1.0, 2.0, -0.5])
    project = lambda x: (x / np.linalg.norm(x, p, axis=1) * factors).sum()
    expected = [(project(x + step) - project(x - step)) / 2e-6 for step in 1e-6 * np.eye(3)]
    gradient = ag.grad(lambda x: (functional.normalize(x, p) * factors).sum())
    assert_allclose(gradient(x)[0], expected, atol=1e-7)
    assert_allclose(gradient(np.zeros((1, 3)))[0], factors / 1e-12)

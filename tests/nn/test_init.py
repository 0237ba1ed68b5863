"""Weight initializers."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import autograd_core as ag
import nn
from nn import init


def test_seed_makes_initialization_reproducible():
    def draw_weights(seed):
        ag.seed(seed)
        return nn.Linear(3, 3).weight.tolist()

    assert draw_weights(1) == draw_weights(1) != draw_weights(2)


@pytest.mark.parametrize(
    "initializer, variance",
    [
        (init.lecun_normal, 1 / 180),
        (init.xavier_uniform, 2 / 540),
        (lambda w: init.xavier_normal(w, gain=2), 8 / 540),
        (init.kaiming_uniform, 2 / 180),
        (lambda w: init.kaiming_normal(w, 0.5, "fan_out"), 2 / 1.25 / 360),
        (lambda w: init.uniform(w, -3, 3), 3),
        (lambda w: init.normal(w.data, std=2), 4),
    ],
)
def test_initializers_have_expected_variance(initializer, variance):
    weight = nn.Conv2d(20, 40, 3).weight
    initializer(weight)
    assert (weight.data**2).mean() == pytest.approx(variance, rel=0.06)
    assert weight.dtype == np.float32 and weight.requires_grad


def test_orthogonal_sparse_and_identity_have_expected_structure(rng):
    for shape in [(3, 5), (5, 3), (2, 2, 3)]:
        matrix = init.orthogonal(ag.zeros(shape), gain=2).data.reshape(shape[0], -1)
        assert_allclose(np.linalg.svd(matrix, compute_uv=False), 2)
    is_nonzero = init.sparse(ag.zeros((30, 100))).data != 0
    assert set(is_nonzero.sum(1)) == {15} and len({tuple(row) for row in is_nonzero}) == 30
    assert init.sparse(ag.zeros((2, 3))).data.all()
    layer, x = nn.Conv2d(2, 2, 3, padding=1, dtype=np.float64), rng.normal(size=(1, 2, 4, 4))
    init.identity(layer.weight)
    init.constant(layer.bias, 1)
    assert_allclose(layer(x).numpy(), x + 1)
    assert init.identity(ag.zeros((2, 3))).tolist() == np.eye(2, 3).tolist()


@pytest.mark.parametrize(
    "call, message",
    [
        (lambda: nn.init.xavier_uniform(nn.Linear(2, 2).bias), r"shape \(2,\)"),
        (lambda: nn.init.xavier_uniform_, "use init.xavier_uniform"),
    ],
)
def test_invalid_input_error_names_cause(call, message):
    with pytest.raises((ValueError, TypeError, AttributeError), match=f"(?s){message}"):
        call()

"""Penalties on weights and activations."""

import numpy as np
import pytest

import autograd_core as ag
import nn


def test_penalties_include_weights_and_exclude_biases():
    layer = nn.Linear(2, 1)
    layer.weight.assign([[3, -4]])
    assert (nn.L1(0.5)(layer).item(), nn.L2(0.5)(layer).item()) == (3.5, 12.5)
    assert nn.L2(1)([ag.variable([1.0, 2.0])]).item() == 5


def test_penalties_match_their_equations():
    weights = [ag.variable([3.0, -4.0])]
    assert nn.ElasticNet(0.5, 2)(weights).item() == 0.5 * (2 * 25 + 7)
    model = nn.Sequential(nn.Conv1d(1, 2, 2), nn.LayerNorm((2, 3)), nn.PReLU(), nn.GRU(3, 2))
    penalized = model[0].weight, model[3].weight_ih_l0, model[3].weight_hh_l0
    assert nn.L2(1)(model).item() == pytest.approx(sum((w.data**2).sum() for w in penalized))

    h = np.array([[0.1, 0.9], [0.3, 0.5]])
    assert nn.SparseActivation(2)(h).item() == pytest.approx(2 * (0.2 + 0.7))
    divergence = 0.2 * np.log(0.2 / 0.7) + 0.8 * np.log(0.8 / 0.3)
    model, penalty = nn.Sequential(nn.Probe(), nn.Square()), nn.SparseActivation(1, target=0.2)
    model(h)
    assert penalty(model).item() == pytest.approx(divergence)
    with pytest.raises(ValueError, match="Probe"):
        penalty(model)

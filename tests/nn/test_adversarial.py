"""Adversarial attacks."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import nn


def test_attacks_follow_gradient_and_leave_model_unchanged(rng):
    model = nn.Sequential(nn.Linear(4, 2), nn.BatchNorm1d(2), nn.Dropout().eval())
    x, y, before = rng.random((6, 4)), np.arange(6) % 2, model.state_dict()
    class_one_direction = np.sign(model[0].weight.data[1] - model[0].weight.data[0])
    expected = x + 0.25 * np.outer(1 - 2 * y, class_one_direction)
    assert_allclose(nn.adversarial.fgsm(model, x, y, 0.25), expected)
    assert_allclose(
        nn.adversarial.fgsm(model, x, y, 0.25, targeted=True), 2 * x - expected, atol=1e-7
    )
    attack = nn.adversarial.pgd(model, x, y, 0.25, clip=(0, 1), random_start=True)
    assert type(attack) is np.ndarray
    assert_allclose(attack, expected.clip(0, 1))
    assert [layer.training for layer in model] == [True, True, False]
    assert all(parameter.grad is None for parameter in model.parameters())
    np.testing.assert_equal(model.state_dict(), before)


def test_attack_rejects_input_outside_clip_range():
    with pytest.raises(ValueError, match="not within"):
        nn.adversarial.fgsm(nn.ReLU(), [[9, 0]], [0], 0.1, clip=(0, 1))

"""Synthetic 2-D data sets."""

import numpy as np
import pytest
from numpy.testing import assert_equal

import nn
import optim
from nn import datasets


@pytest.mark.parametrize("name", ["quadrants", "ring", "three_modes", "moons", "spirals", "blobs"])
def test_synthetic_datasets_are_balanced_2d_points(name):
    x, y = getattr(datasets, name)(101)
    assert (x.shape, x.dtype, y.shape, y.dtype) == ((101, 2), np.float32, (101,), np.int64)
    assert np.ptp(np.bincount(y)) == 1 and len(np.unique(x)) == 202


def test_synthetic_labels_match_their_definitions():
    x, y = datasets.quadrants()
    assert_equal(y, x[:, 0] * x[:, 1] > 0)
    x, y = datasets.ring()
    assert_equal(y, abs(np.hypot(*x.T) - 1.5) <= 0.5)
    x, y = datasets.three_modes()
    centers = np.array([[0, 1.5], [-(0.75 * 3**0.5), -0.75], [0.75 * 3**0.5, -0.75]])
    assert_equal(y, np.linalg.norm(x[:, None] - centers, axis=2).min(axis=1) <= 0.6)


def test_feature_maps_make_datasets_linearly_separable():
    def compute_linear_accuracy(x, y):
        model = nn.Linear(x.shape[1], 2)
        optimizer = optim.HessianFree(model.parameters(), damping=1e-3)
        kwargs = {"epochs": 12, "batch_size": None, "progress": False}
        optim.fit(model, nn.CrossEntropyLoss(), optimizer, (x, y), **kwargs)
        return nn.accuracy(model(x), y)

    polynomial, polar = nn.data.features.polynomial, nn.data.features.polar
    for (x, y), feature_map in [
        (datasets.quadrants(), polynomial),
        (datasets.ring(), lambda x: polynomial(polar(x))),
    ]:
        assert (
            compute_linear_accuracy(x, y) < 0.7 < 0.97 < compute_linear_accuracy(feature_map(x), y)
        )

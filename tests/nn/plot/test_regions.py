"""`nn.plot.decision_regions`."""

import numpy as np
import pytest

import autograd_core as ag
import nn


@pytest.mark.parametrize(
    "model, labels",
    [
        (lambda p: np.stack([-p[:, 0], p[:, 0]], 1), [0, 1]),
        (lambda p: p[:, :1], [-1, 1]),
        (lambda p: ag.sigmoid(p[:, 0]), ["cat", "dog"]),
        (lambda p: np.where(p[:, 0] > 0, 7, 3), [3, 7]),
    ],
)
def test_decision_regions_match_colors_of_points(model, labels):
    ax = nn.plot.decision_regions(model, [[-1, 0], [1, 1]], labels, resolution=10)
    regions = ax.images[0].get_array()
    for half, points in zip((regions[:, :5], regions[:, 5:]), ax.collections, strict=True):
        assert (half == points.get_facecolor()).all()


def test_decision_regions_leave_model_unchanged(rng):
    model = nn.Sequential(nn.BatchNorm1d(2), nn.Linear(2, 3))
    nn.plot.decision_regions(model, rng.normal(size=(9, 2)), np.arange(9) % 3, resolution=20)
    assert model.training and not model[0].running_mean.any()
    with pytest.raises(ValueError, match=r"\(9, 3\)"):
        nn.plot.decision_regions(model, np.ones((9, 3)), np.arange(9))

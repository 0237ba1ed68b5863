"""Feature maps."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import nn
import optim
from nn import data
from nn.data import features

AGES = np.array([10, 15, 20, 25, 29, 40, 50, 60], float)


SPEEDS = np.array([6, 9, 11, 12, 13, 11, 10, 9], float)


def test_polynomial_matches_scikit_learn(rng):
    from sklearn.preprocessing import PolynomialFeatures

    x = rng.normal(size=(5, 3))
    assert_allclose(features.polynomial(x, 4, bias=True), PolynomialFeatures(4).fit_transform(x))
    assert features.polynomial(np.uint8([200]), 3).tolist() == [[200, 200**2, 200**3]]


def compute_fit_errors(degree, rows):
    """Fit a polynomial to the points in `rows`, and return the squared error at every point."""
    x = features.polynomial(data.Standardizer(AGES)(AGES), degree)
    model = nn.Linear(degree, 1).astype(np.float64)
    optimizer = optim.HessianFree(model.parameters(), damping=0, tolerance=1e-12)
    kwargs = {"epochs": 2, "batch_size": None, "progress": False}
    optim.fit(model, nn.MSELoss(), optimizer, (x[rows], SPEEDS[rows, None]), **kwargs)
    return (model(x).numpy()[:, 0] - SPEEDS) ** 2


def test_cross_validation_of_polynomial_fit_selects_cubic():
    errors = [compute_fit_errors(degree, np.arange(8)).sum() for degree in (1, 2, 3, 7)]
    assert errors == pytest.approx([31.666, 6.3643, 0.6356, 0], rel=1e-4, abs=1e-8)
    leave_one_out_errors = {
        degree: sum(compute_fit_errors(degree, np.arange(8) != i)[i] for i in range(8))
        for degree in range(1, 7)
    }
    assert min(leave_one_out_errors, key=leave_one_out_errors.get) == 3


def test_polar_returns_radius_and_angle():
    assert_allclose(features.polar([[0, 2], [-3, 0]]), [[2, np.pi / 2], [3, np.pi]], rtol=1e-6)


def test_color_histogram_counts_each_channel():
    image = np.uint8([[[0, 127], [128, 255]], [[255, 255], [255, 0]]])
    assert features.color_histogram(image, 2).tolist() == [0.5, 0.5, 0.25, 0.75]
    photos = np.moveaxis(image, 0, -1)[None] / 255
    assert features.color_histogram(photos, 2, channel_axis=-1).tolist() == [[0.5, 0.5, 0.25, 0.75]]


def test_hog_has_nine_orientations_per_cell(rng):
    assert features.hog(rng.random((240, 320))).shape == (10_800,)
    assert features.hog(rng.random((240, 320, 3)), channel_axis=-1).shape == (10_800,)
    ramp = np.tile(np.arange(16, dtype=np.uint8)[::-1], (16, 1))
    horizontal, vertical = features.hog([ramp, ramp.T]).reshape(2, 4, 9)
    assert set(horizontal.argmax(axis=1)) == {0} and set(vertical.argmax(axis=1)) == {4}


@pytest.mark.parametrize(
    "call, message",
    [
        (lambda: features.polynomial(np.ones((1, 784)), 5), "limit"),
        (lambda: features.polar(np.ones((4, 3))), "plane"),
        (lambda: features.color_histogram(np.full((3, 8, 8), 9.0)), "limits="),
        (lambda: features.color_histogram(np.ones((8, 8, 3))), "channel_axis"),
        (lambda: features.hog(np.ones((32, 32, 3))), "channel_axis"),
    ],
)
def test_invalid_input_error_names_cause(call, message):
    with pytest.raises(ValueError, match=message):
        call()

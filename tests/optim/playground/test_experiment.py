"""`Experiment`, without widgets."""

import numpy as np
import pytest
from matplotlib.figure import Figure

import autograd_core as ag
from optim.playground import Experiment
from optim.playground.experiment import (
    ACTIVATIONS,
    DATASETS,
    FEATURES,
    OPTIMIZERS,
    PENALTIES,
)

CHOICES = {"data": DATASETS, "activation": ACTIVATIONS, "penalty": PENALTIES, "rule": OPTIMIZERS}


@pytest.mark.parametrize(("name", "choice"), [(n, c) for n in CHOICES for c in CHOICES[n]])
def test_experiment_learns_with_every_choice(name, choice):
    losses = Experiment(features=list(FEATURES), **{name: choice}).train(60).history["loss"]
    assert losses[-1] < losses[0]


def test_experiment_is_invariant_to_units_and_label_type(rng):
    x = rng.normal(size=(80, 2))
    y = (x[:, 0] > 0).astype(int)
    histories = []
    for points, labels in (x, y), ((1e9 + x * [1, 1e4]).tolist(), np.array(["no", "yes"])[y]):
        ag.seed(0)
        experiment = Experiment(points, labels).train(100)
        histories.append(experiment.history["loss"])
        assert np.mean(experiment.predict(points) == labels) > 0.9
    np.testing.assert_allclose(*histories, rtol=1e-3)


def test_legend_lists_every_label():
    experiment = Experiment([[0, 0], [0, 1], [1, 0], [1, 1]], ["_a", "_a", "b", "b"])
    legend = experiment.plot(Figure()).axes[0].get_legend()
    assert [text.get_text() for text in legend.get_texts()] == ["_a", "b"]


def test_experiment_accepts_minimum_points_and_single_example_class():
    experiment = Experiment([[0, 0], [0, 1], [1, 0], [1, 1]], ["a", "a", "a", "b"]).train(20)
    assert np.isfinite(experiment.history["validation_loss"]).all()

"""Validation of the arguments of `fit`."""

import numpy as np
import pytest
from numpy.testing import assert_equal

import nn
from optim import stop

from ..helpers import (
    X,
    Y,
    make_model_and_optimizer,
    run_fit,
)


def replace_element(array, index, value):
    array = array.astype(float)
    array[index] = value
    return array


@pytest.mark.parametrize(
    "kwargs, message",
    [
        ({"data": (X, Y[1:])}, "unequal lengths: x has 50 examples, and y has 49"),
        ({"data": (replace_element(X, (41, 2), np.nan), Y)}, r"data: x has NaN at \[41, 2\]"),
        ({"data": (X, replace_element(Y, 3, np.inf))}, r"y has infinity at \[3\]"),
        ({"data": (X, replace_element(Y, 49, 3)), "shuffle": False}, "label 3"),
        ({"data": (X, replace_element(Y, 49, -1)), "shuffle": False, "compile": True}, "label -1"),
        ({"data": (X, replace_element(Y, 49, 0.5))}, "label 0.5"),
        ({"data": (X[:0], Y[:0])}, "empty"),
        ({"data": ([], [])}, "empty"),
        ({"data": []}, "empty"),
        ({"data": (X[:, :2], Y)}, r"(?s)\(10, 2\).*Linear\(3, 8\), layer 0"),
        ({"data": (X, ["a"] * 50)}, "y must be numbers"),
        ({"data": ([[1, 2], [3]], [0, 1])}, "pad_sequences"),
        ({"data": X}, r"must be \(x, y\)"),
        ({"data": [(X, Y), (replace_element(X, 0, np.nan), Y)]}, "batch 2: x has NaN"),
        ({"data": iter([(X, Y)])}, "iterator"),
        ({"validation": (X, replace_element(Y, 0, 7))}, "(?s)label 7.*validation data"),
        ({"validation": (X[1:], Y)}, "validation: unequal"),
        ({"epochs": None}, "stopping condition"),
        ({"epochs": 2.5}, "epochs"),
        ({"batch_size": 0}, "batch_size"),
        ({"stop": stop.no_improvement(2)}, "validation="),
        ({"metrics": ["accuracy"]}, "nn.accuracy"),
        ({"loss": nn.CrossEntropyLoss}, r"nn.MSELoss\(\)"),
        ({"loss": nn.CrossEntropyLoss(reduction="none")}, r"scalar tensor.*\(10,\)"),
        ({"compile": "yes"}, "auto"),
    ],
)
def test_fit_rejects_invalid_argument_and_changes_nothing(kwargs, message):
    model, optimizer = make_model_and_optimizer()
    before = model.state_dict(), optimizer.state_dict()
    with pytest.raises((ValueError, TypeError), match=message):
        run_fit(model, optimizer, **{"epochs": 2, "batch_size": 10, **kwargs})
    assert_equal((model.state_dict(), optimizer.state_dict()), before)
    assert model.training


def test_fit_rejects_optimizer_of_another_model():
    with pytest.raises(ValueError, match="none of this model's parameters"):
        run_fit(make_model_and_optimizer()[0], make_model_and_optimizer()[1], epochs=1)

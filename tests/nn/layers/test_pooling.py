"""Pooling layers."""

import pytest
from numpy import ones

import nn


def test_fractional_pooling_is_random_only_in_training(rng):
    layer, x = nn.FractionalMaxPool2d(2, output_ratio=0.7), rng.normal(size=(2, 3, 10, 9))
    assert layer(x).shape == (2, 3, 7, 6) and layer(x).tolist() != layer(x).tolist()
    assert layer.eval()(x).tolist() == layer(x).tolist()


@pytest.mark.parametrize(
    "call, message",
    [
        (lambda: nn.MaxPool2d(3)(ones((1, 1, 2, 2))), r"too small.*MaxPool2d\(3\)"),
        (lambda: nn.FractionalMaxPool2d(2, 4)(ones((1, 1, 4, 4))), "output size"),
    ],
)
def test_invalid_input_error_names_cause(call, message):
    with pytest.raises((ValueError, TypeError, AttributeError), match=f"(?s){message}"):
        call()

"""Argument validation of `Flatten` and `Unflatten`."""

import pytest
from numpy import ones

import nn


@pytest.mark.parametrize(
    "call, message",
    [
        (lambda: nn.Flatten()(ones(3)), "Flatten"),
        (lambda: nn.Unflatten(1, (2, 2))(ones((1, 5))), "Unflatten"),
    ],
)
def test_invalid_input_error_names_cause(call, message):
    with pytest.raises((ValueError, TypeError, AttributeError), match=f"(?s){message}"):
        call()

"""Argument validation of convolutional layers."""

import pytest
from numpy import ones

import nn


@pytest.mark.parametrize(
    "call, message",
    [
        (lambda: nn.Conv2d(1, 2, 3)(ones((5, 8, 8))), "as one example.*5 channels.*Conv2d"),
        (lambda: nn.Conv2d(1, 2, 3)(ones((5, 64))), "batch, channels, height, width"),
        (lambda: nn.Conv2d(3, 2, 3, groups=2), "Conv2d.*2 groups"),
        (lambda: nn.Conv2d(3, 2, (3, 3, 3)), "Conv2d: kernel_size"),
    ],
)
def test_invalid_input_error_names_cause(call, message):
    with pytest.raises((ValueError, TypeError, AttributeError), match=f"(?s){message}"):
        call()

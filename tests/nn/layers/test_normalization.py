"""Normalization layers."""

import pytest
from numpy import ones
from numpy.testing import assert_equal

import nn


def test_batch_norm_rejects_single_example_and_keeps_statistics():
    layer = nn.BatchNorm1d(4)
    before = layer.state_dict()
    with pytest.raises(ValueError, match=r"\(1, 4\).*eval\(\)"):
        layer(ones((1, 4)))
    assert_equal(layer.state_dict(), before)
    assert layer.eval()(ones((1, 4))).shape == (1, 4)


@pytest.mark.parametrize(
    "call, message",
    [
        (lambda: nn.BatchNorm2d(3)(ones((2, 4, 2, 2))), "3 channels.*BatchNorm2d"),
        (lambda: nn.LayerNorm(1)(ones((2, 4))), r"\(2, 4\) does not end in \(1,\)"),
        (lambda: nn.GroupNorm(1, 1)(ones((2, 4))), "4 channels"),
    ],
)
def test_invalid_input_error_names_cause(call, message):
    with pytest.raises((ValueError, TypeError, AttributeError), match=f"(?s){message}"):
        call()

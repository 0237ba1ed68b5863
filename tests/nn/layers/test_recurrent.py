"""Recurrent layers."""

import numpy as np
import pytest
from numpy import ones
from numpy.testing import assert_array_equal

import nn


def test_zero_length_sequence_keeps_initial_state(rng):
    initial_state = rng.normal(size=(1, 2, 3))
    y, final_state = nn.GRU(1, 3, dtype=np.float64)(
        np.ones((4, 2, 1)), initial_state, lengths=[0, 4]
    )
    assert not y.numpy()[:, 0].any()
    assert_array_equal(final_state.numpy()[0], [initial_state[0, 0], y.numpy()[-1, 1]])


@pytest.mark.parametrize(
    "call, message",
    [
        (lambda: nn.LSTM(3, 4)(ones((5, 2, 2))), r"\(steps, batch, 3\).*LSTM\(3, 4\)"),
        (lambda: nn.LSTM(3, 4)(ones((5, 2, 3)), ones((2, 2, 4))), r"pair \(h, c\)"),
        (lambda: nn.GRU(3, 4)(ones((5, 2, 3)), ones((2, 4))), r"must have shape \(1, 2, 4\)"),
        (lambda: nn.GRU(3, 4)(ones((5, 2, 3)), lengths=[6, 1]), "from 0 to 5"),
        (lambda: nn.GRU(3, 4)(ones((5, 2, 3)), lengths=[5]), "batch size is 2"),
        (lambda: nn.RNN(3, 4)(ones((0, 2, 3))), "empty"),
        (lambda: nn.RNN(3, 4, nonlinearity="elu"), "'tanh' or 'relu'"),
    ],
)
def test_invalid_input_error_names_cause(call, message):
    with pytest.raises((ValueError, TypeError, AttributeError), match=f"(?s){message}"):
        call()

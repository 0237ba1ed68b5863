"""`Sequential`, `Residual` and `MLP`."""

import pytest
from numpy import ones

import nn


@pytest.mark.parametrize(
    "call, message",
    [
        (
            lambda: nn.MLP([3, 4, 2])(ones((5, 2))),
            r"\(5, 2\).*length 3.*In Linear\(3, 4\), layer 0",
        ),
        (lambda: nn.Sequential(nn.ReLU(), nn.Residual(nn.Linear(2, 2)))(ones(3)), r"layer 1\.0$"),
        (lambda: nn.Residual(nn.Linear(3, 1))(ones((5, 3))), r"\(5, 1\).*\(5, 3\).*shortcut"),
    ],
)
def test_invalid_input_error_names_cause(call, message):
    with pytest.raises((ValueError, TypeError, AttributeError), match=f"(?s){message}"):
        call()


@pytest.mark.parametrize(
    "call, message",
    [
        (lambda: nn.Sequential(nn.ReLU), r"ReLU\(\)"),
        (lambda: nn.MLP([3]), "width"),
    ],
)
def test_invalid_constructor_argument_is_named(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()

"""autograd_core.exercises."""

import numpy as np
import pytest

import autograd_core as ag
from autograd_core.exercises import check, expect


@pytest.mark.parametrize(
    ("answer", "expected_verdict"),
    [
        (ag.variable([1.0, 2.0]), "Correct"),
        ([1, 2.1], "should not be"),
        ([1, np.nan], "should not be"),
        (1, "should have shape (2,)"),
        (None, "`return` missing"),
        (..., "Not solved"),
    ],
)
def test_check_prints_verdict(answer, expected_verdict, capsys):
    with check(answer):
        expect(answer, [1, 2])
    assert expected_verdict in capsys.readouterr().out


def test_check_propagates_other_exceptions():
    with pytest.raises(ZeroDivisionError), check(1):
        1 / 0

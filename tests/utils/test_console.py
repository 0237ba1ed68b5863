"""Printing to a standard output that is not Unicode."""

import io
from contextlib import redirect_stdout

import pytest

import autograd_core as ag
from autograd_core.exercises import check
from autograd_core.utils.console import make_printable


def capture_output(function, encoding):
    with io.TextIOWrapper(io.BytesIO(), encoding, write_through=True) as stream:
        with redirect_stdout(stream):
            function()
        return stream.buffer.getvalue().decode(encoding).strip()


@pytest.mark.parametrize(
    "encoding, expected",
    [("utf-8", "∂θ² é"), ("cp1252", r"partial \u03b8² é"), ("ascii", r"partial \u03b8^2 \xe9")],
)
def test_make_printable_replaces_only_unencodable_characters(encoding, expected):
    assert capture_output(lambda: print(make_printable("∂θ² é")), encoding) == expected


@pytest.mark.parametrize(
    "encoding, expected", [("utf-8", "∂y/∂u = x"), ("cp1252", "partial y/partial u = x")]
)
def test_derivation_prints_in_any_encoding(encoding, expected):
    x = ag.variable(2.0)
    u = ag.sin(x)
    derivation = ag.derive(u * x, x)
    assert expected in capture_output(lambda: print(derivation), encoding).splitlines()


@pytest.mark.parametrize(
    "answer, expected",
    [(1, "[v] Correct."), (2, r"[x] Not right yet: \u03b8 != 1"), (..., "[ ] Not solved yet.")],
)
def test_verdict_prints_in_cp1252(answer, expected):
    def check_answer():
        with check(answer):
            if answer != 1:
                raise AssertionError("θ ≠ 1")

    assert capture_output(check_answer, "cp1252").startswith(expected)

"""`print` in a compiled function prints what the eager function would, on every call."""

import builtins
import io
import sys

import numpy as np
import pytest

import autograd_core as ag

from .guard_assertions import X, assert_rejected


def test_print_matches_eager_on_every_call(capsys):
    weights, builtin_print = ag.variable(np.ones(3), name="w"), builtins.print

    def run_step(x):
        print("start", weights)
        weights.grad = None
        loss = (weights * x).sum() / 3
        loss.backward()
        print(loss, loss.item(), [x, x.sum()], sep="|")
        scaled = x * 2
        message = f"{loss:8.3f} {scaled} {x[1]!r} {weights.grad}"
        scaled[0] = 7
        weights.data -= weights.grad
        print(message, end=";", file=sys.stderr, flush=True)
        print("end", weights.data)

    outputs = []
    for function in (run_step, compiled := ag.compile(run_step)):
        weights.assign(1.0)
        for offset in range(3):
            function(X + offset)
        outputs.append(capsys.readouterr())
    assert outputs[0] == outputs[1] and compiled.traces == 1
    assert builtins.print is builtin_print


def test_print_before_exception_is_not_lost(capsys):
    def function(x):
        print(x.sum())
        raise KeyError("rate")

    with pytest.raises(KeyError):
        ag.compile(function)(X)
    assert capsys.readouterr().out == "3.0\n"


def test_rejects_print_that_cannot_be_replayed(capsys):
    assert_rejected(lambda x: print(x, file=io.StringIO()), X, match="prints to a file")  # here
    assert_rejected(lambda x: print(str(x)[:5]), X, match="cut or edited")  # here
    assert_rejected(lambda x: print("%.1f" % x[0]), X, match="number")  # noqa: UP031  # here
    assert capsys.readouterr().out == ""

import numpy as np
import pytest

from autograd_core.compiler.pipeline import compile_graph

from ..backends.reference_backend import ReferenceBackend
from ..graphs import list_opcodes, trace_graph


def negate_elements(x):
    x[...] = -x


def negate_reversed(x):
    x[...] = -x[::-1]


def negate_before_last_read(x):
    previous = x.copy()
    x[...] = -x
    return np.exp(previous)


def negate_before_call(x):
    x[...] = -x
    return np.argsort(x)


@pytest.mark.parametrize(
    ("function", "expected", "commit_index"),
    [
        (negate_elements, ["negative"], 0),
        (negate_reversed, ["negative", "copy"], 0),
        (negate_before_last_read, ["negative", "exp", "copy"], 0),
        (negate_before_call, ["negative", "call_numpy", "copy"], 2),
    ],
)
def test_update_is_in_place_only_if_safe(function, expected, commit_index):
    schedule = compile_graph(trace_graph(function, np.ones(4)), ReferenceBackend()).schedule
    assert list_opcodes(kernel.root for kernel in schedule.kernels) == expected
    assert schedule.commit_index == commit_index

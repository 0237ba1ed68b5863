import numpy as np
import pytest

import autograd_core as ag
from autograd_core.compiler.backends.report import format_report, summarize_kernels
from autograd_core.compiler.pipeline import compile_graph

from ..graphs import trace_graph
from .reference_backend import ReferenceBackend


def sum_inverse(x):
    return np.linalg.inv(np.tanh(x @ x) * 2).sum()


def test_diagram_names_each_kernel_and_numpy_call(rng):
    compiled = ag.compile(sum_inverse)
    with pytest.raises(RuntimeError, match="until it has been called"):
        compiled.draw()
    compiled(rng.normal(size=(5, 5)))
    svg = compiled.draw().render().decode()
    for text in ["1. product", "2. tanh, multiply", "3. inv", "4. sum", "Pink: a NumPy call"]:
        assert text in svg


def test_report_describes_any_backend(rng):
    executable = compile_graph(
        trace_graph(sum_inverse, rng.normal(size=(5, 5))), ReferenceBackend()
    )
    assert format_report(executable) == "3 native steps, and NumPy calls to inv"
    assert summarize_kernels(executable) == [
        ("product", ["product"], "float64[5, 5]", False, ()),
        ("loop", ["tanh", "multiply"], "float64[5, 5]", False, (0,)),
        ("NumPy", ["inv"], "float64[5, 5]", False, (1,)),
        ("loop", ["sum"], "float64[1, 1]", False, (2,)),
    ]

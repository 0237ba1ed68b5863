import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import autograd_core as ag
from autograd_core.compiler.backends.cpu import CpuBackend, jit
from autograd_core.compiler.ir import format_graph
from autograd_core.compiler.pipeline import compile_graph, list_optimization_passes, lower_graph

from .assertions import CPU_TARGETS
from .graphs import list_opcodes, trace_graph

# A function, the shapes of its arguments, and the operations that it traces to.
PROGRAMS = {
    "matmul": (lambda a, b: a @ b.T, [(24, 40), (52, 40)], ["dot_general"]),
    "long matmul": (lambda a: a.T @ a, [(4099, 32)], ["dot_general"]),
    "convolution": (ag.conv, [(2, 3, 12, 12), (20, 3, 3, 3)], ["dot_general"]),
    "long sum": (np.sum, [(200_000,)], ["reduce"]),
    "tan": (np.tan, [(1000,)], ["tan"]),
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_traced_ir_is_the_same_for_every_cpu(name, monkeypatch):
    function, shapes, expected_opcodes = PROGRAMS[name]
    arrays = [np.ones(shape, "f4") for shape in shapes]
    traced, optimized = set(), set()
    for target in CPU_TARGETS.values():
        monkeypatch.setattr(jit, "detect_host_target", lambda target=target: target)
        compiled = ag.compile(function)
        compiled(*arrays)
        traced.add(compiled.format_ir())
        optimized.add(compiled.format_ir(optimized=True))
    graph = trace_graph(function, *arrays)
    assert traced == {format_graph(graph)}
    assert list_opcodes(graph.values) == expected_opcodes
    assert traced.isdisjoint(optimized)
    assert len(optimized) == (3 if "dot_general" in expected_opcodes else 1)


def test_tracing_and_another_backend_do_not_import_llvmlite():
    source = """
import sys
import numpy as np
import autograd_core as ag
import autograd_core.compiler.frontend.specialization
from autograd_core.compiler.pipeline import compile_graph
from tests.compiler.backends.reference_backend import ReferenceBackend
from tests.compiler.graphs import trace_graph

x = np.ones((2, 2, 30, 30))
graph = trace_graph(ag.grad(lambda x: np.tan(ag.conv(x @ x, x[..., :3, :3])).sum()), x)
compile_graph(graph, ReferenceBackend()).run([x])
assert not [name for name in sys.modules if "llvmlite" in name or "backends.cpu" in name]
"""
    subprocess.run([sys.executable, "-c", source], check=True, cwd=Path(__file__).parents[2])


def test_graph_compiles_for_several_targets_and_is_not_modified(rng):
    x = rng.normal(size=(9, 9))
    graph = trace_graph(lambda x: np.maximum(x @ x.T + x, 0), x)
    text = format_graph(graph)
    for target in CPU_TARGETS.values():
        (actual,) = compile_graph(graph, CpuBackend(target)).run([x])
        np.testing.assert_allclose(actual, np.maximum(x @ x.T + x, 0))
    assert format_graph(graph) == text


def test_pass_that_changes_nothing_returns_its_graph():
    backend = CpuBackend()
    graph = lower_graph(trace_graph(np.exp, np.ones(3)), backend)
    assert lower_graph(graph, backend) is graph
    for run_pass in list_optimization_passes(backend):
        assert run_pass(graph) is graph


def test_inspection_requires_a_call():
    compiled = ag.compile(np.exp)
    for inspect_function in compiled.format_ir, compiled.get_executable:
        with pytest.raises(RuntimeError, match="until it has been called"):
            inspect_function()

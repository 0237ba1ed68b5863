import numpy as np

from autograd_core.compiler.ir.opcodes import RESULT
from autograd_core.compiler.passes.dead_code import eliminate_dead_code

from ..graphs import list_opcodes, trace_graph


def test_dead_values_and_calls_are_removed_but_inputs_remain():
    graph = trace_graph(lambda x, y: [np.argsort(np.sin(y)), np.exp(x)][1], np.ones(3), np.ones(3))
    graph = eliminate_dead_code(graph)
    assert graph.values == (*graph.inputs, *graph.outputs)
    assert eliminate_dead_code(graph) is graph


def test_unused_results_of_a_live_call_remain():
    graph = eliminate_dead_code(trace_graph(lambda x: np.linalg.slogdet(x)[0], np.eye(3)))
    assert [value.opcode for value in graph.values].count(RESULT) == 2


def test_check_of_a_dead_gather_remains():
    graph = trace_graph(lambda x, indices: [x[indices], x][1], np.ones(3), np.arange(2))
    opcodes = list_opcodes(eliminate_dead_code(graph).values)
    assert "reduce" in opcodes and "gather" not in opcodes

import numpy as np

from autograd_core.compiler.ir import Value, format_graph, verify_graph
from autograd_core.compiler.ir.graph import rewrite_graph
from autograd_core.compiler.ir.opcodes import UFUNC_OPCODES

from ..graphs import list_opcodes, trace_graph


def test_rewrite_rebuilds_only_the_users_of_a_replaced_value():
    graph = trace_graph(lambda x: (np.exp(np.sin(x)), np.tanh(x)), np.ones(3))
    text, sine = format_graph(graph), graph.values[1]
    cosine = Value(UFUNC_OPCODES["cos"], sine.operands, sine.shape, sine.dtype)
    rewritten = rewrite_graph(graph, {sine: cosine})
    verify_graph(rewritten)
    assert list_opcodes(rewritten.values) == ["cos", "exp", "tanh"]
    assert rewritten.outputs[0].operands == (cosine,)
    assert rewritten.outputs[1] is graph.outputs[1]
    assert format_graph(graph) == text


def test_rewrite_without_replacements_returns_the_graph():
    graph = trace_graph(np.exp, np.ones(3))
    assert rewrite_graph(graph, {}) is graph


def test_use_counts_include_roots():
    graph = trace_graph(lambda x: (x, x + x), np.ones(3))
    assert graph.count_uses() == {graph.inputs[0]: 3, graph.outputs[1]: 1}

import numpy as np

from autograd_core.compiler.ir import Builder, format_graph, verify_graph
from autograd_core.compiler.ir.opcodes import MULTIPLY, UFUNC_OPCODES
from autograd_core.compiler.passes.graph_splitting import split_graph
from autograd_core.compiler.passes.layout_propagation import propagate_layouts

from ..graphs import list_opcodes


def test_residuals_become_inputs_of_the_second_graph():
    builder, dtype = Builder(), np.dtype("f8")
    x = builder.emit_input((3,), dtype)
    residual = builder.emit_elementwise(UFUNC_OPCODES["exp"], [x], dtype)
    result = builder.emit_elementwise(UFUNC_OPCODES["sin"], [residual], dtype)
    cotangent = builder.emit_input((3,), dtype)
    gradient = builder.emit_elementwise(MULTIPLY, [cotangent, residual], dtype)
    graph = propagate_layouts(builder.build_graph([x, cotangent], [result, gradient]))
    text = format_graph(graph)

    first, second = split_graph(graph, output_count=1, check_count=0)
    verify_graph(first)
    verify_graph(second)
    assert list_opcodes(first.outputs) == ["sin", "exp"]
    assert list_opcodes(second.values) == ["multiply"]
    assert second.outputs[0].operands == (cotangent, second.inputs[1])
    assert format_graph(graph) == text

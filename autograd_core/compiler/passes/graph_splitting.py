"""Splitting of a graph into two that run at different times, as a forward and a backward pass."""

from __future__ import annotations

from ..ir import Graph, Value
from ..ir.attributes import Input
from ..ir.graph import rewrite_graph
from ..ir.opcodes import CONSTANT, EMPTY, INPUT
from .dead_code import eliminate_dead_code


def split_graph(graph: Graph, output_count: int, check_count: int) -> tuple[Graph, Graph]:
    """Split a lowered graph without updates at the position of its last input in `graph.values`.

    Args:
        graph: The graph to split.
        output_count: The number of leading outputs that belong to the first graph.
        check_count: The number of leading checks that belong to the first graph.

    Returns:
        The two graphs. The first returns its outputs, and then the residuals: its buffers that the
        second reads. The second takes the first's inputs, the residuals, and the last input.
    """
    *inputs, late_input = graph.inputs
    boundary = graph.values.index(late_input)
    early_values = graph.values[:boundary]
    late = eliminate_dead_code(
        Graph(
            graph.values, graph.inputs, graph.outputs[output_count:], {}, graph.checks[check_count:]
        )
    )
    residuals = _find_residuals(late, set(early_values))

    outputs = (*graph.outputs[:output_count], *residuals)
    first = Graph(early_values, tuple(inputs), outputs, {}, graph.checks[:check_count], True)

    second_inputs = (*inputs, *residuals, late_input)
    second = Graph(late.values, second_inputs, late.outputs, {}, late.checks, True)
    replacements = {
        value: Value(INPUT, (), value.shape, value.dtype, Input()) for value in residuals
    }
    return eliminate_dead_code(first), eliminate_dead_code(rewrite_graph(second, replacements))


def _find_residuals(graph: Graph, early_values: set[Value]) -> list[Value]:
    """Return the computed buffers among `early_values` that a root or a later value reads."""
    operands = [x for value in graph.values if value not in early_values for x in value.operands]
    buffers = dict.fromkeys(value.base for value in graph.roots + operands)
    return [x for x in buffers if x in early_values and x.opcode not in (INPUT, CONSTANT, EMPTY)]

"""Dead code elimination."""

from __future__ import annotations

from dataclasses import replace
from itertools import chain
from operator import attrgetter

from ..ir import Graph
from ..ir.opcodes import RESULT


def eliminate_dead_code(graph: Graph) -> Graph:
    """Remove the values that no root depends on. Inputs and all results of a live call remain."""
    live = {*graph.roots, *graph.inputs}
    # These iterators are lazy, so each value is tested after all of its users have been added.
    live_values = filter(live.__contains__, reversed(graph.values))
    live.update(chain.from_iterable(map(attrgetter("operands"), live_values)))
    if len(live) == len(graph.values):
        return graph
    values = [
        value
        for value in graph.values
        if value in live or (value.opcode is RESULT and value.operands[0] in live)
    ]
    return graph if len(values) == len(graph.values) else replace(graph, values=tuple(values))

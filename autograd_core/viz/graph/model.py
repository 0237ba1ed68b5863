"""The display graph. Each vertex is a `DisplayNode`: one graph node, or several collapsed ones."""

from __future__ import annotations

from collections import Counter, deque
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from ...core.graph import CONSTANT, Node
from ...ops.elementwise import identity
from ..scope_sources import ModuleInfo
from ..variable_names import NodeNames

MAX_DISTINGUISHED_OPERANDS = 3  # an op with more, such as `stack`, has one edge for each source


class DisplayEdge(NamedTuple):
    source: DisplayNode
    consumer: Node
    operand_index: int
    edge_count: int = 1  # of the computation graph's edges that it represents

    @property
    def operand(self) -> Node:
        return self.consumer.parents[self.operand_index]


class CollapsedScope(NamedTuple):
    """One call of a module or a loss, or one entry into a user's name scope."""

    name: str
    module: ModuleInfo | None
    parameters: Sequence[Node]  # those that its ops read
    parameter_count: int  # in elements; for a module, also those that are unused or frozen
    has_hidden_constants: bool


@dataclass(eq=False, slots=True)
class DisplayNode:
    nodes: list[Node]  # in topological order; the label shows the last
    name: str | None = None
    inputs: list[DisplayEdge] = field(default_factory=list)
    scope: CollapsedScope | None = None
    repeat_count: int = 1  # of the loop steps that it represents
    first_step: DisplayNode | None = None  # set if it represents several steps
    loop_key: Hashable = None  # equal for the display nodes of one loop
    is_remainder: bool = False  # it represents all the nodes that were truncated

    @property
    def node(self) -> Node:
        return self.nodes[-1]

    @property
    def has_parameters(self) -> bool:
        return self.scope is not None and self.scope.parameter_count > 0


def is_literal(node: Node, names: NodeNames) -> bool:
    """An unnamed scalar constant appears in its consumer's formula, and has no display node."""
    return node.op is CONSTANT and not node.value.shape and node not in names


def build_display_graph(nodes: Sequence[Node], names: NodeNames) -> list[DisplayNode]:
    """Return a display node for each node that is not a literal, in the same order."""
    graph: dict[Node, DisplayNode] = {}
    for node in nodes:
        if node is nodes[-1] or not is_literal(node, names):
            inputs = [
                DisplayEdge(graph[parent], node, index)
                for index, parent in enumerate(node.parents)
                if parent in graph
            ]
            graph[node] = DisplayNode([node], names.get(node), inputs)
    return list(graph.values())


def merge_display_nodes(
    graph: Sequence[DisplayNode],
    targets: Mapping[DisplayNode, DisplayNode],
    keep_self_edges: bool = False,
) -> list[DisplayNode]:
    """Return a new graph, with each key of `targets` merged into its value, which starts empty.

    A target takes the position of its last member. Edges from outside `graph` are dropped.
    """
    merged = {
        vertex: targets.get(vertex) or replace(vertex, nodes=[], inputs=[]) for vertex in graph
    }
    edges: dict[DisplayNode, dict[Hashable, DisplayEdge]] = {
        vertex: {} for vertex in merged.values()
    }
    for vertex, target in merged.items():
        target.nodes += vertex.nodes
        is_one_op = not (target.scope or target.is_remainder)
        is_ordered = is_one_op and len(target.node.parents) <= MAX_DISTINGUISHED_OPERANDS
        for source, consumer, operand_index, edge_count in vertex.inputs:
            if source in merged and (merged[source] is not target or keep_self_edges):
                key = (merged[source], operand_index if is_ordered else None)
                if key in edges[target]:
                    edge_count += edges[target][key].edge_count
                edges[target][key] = DisplayEdge(
                    merged[source], consumer, operand_index, edge_count
                )
    for target, inputs in edges.items():
        target.inputs = list(inputs.values())
    return list(dict.fromkeys(reversed(merged.values())))[::-1]


def sort_display_nodes(result: DisplayNode) -> list[DisplayNode]:
    """Return the display nodes that `result` depends on, topologically and left operands first."""
    order, visited = [], {result}
    stack = [(result, iter(result.inputs))]
    while stack:
        vertex, remaining_edges = stack[-1]
        for edge in remaining_edges:
            if edge.source not in visited:
                visited.add(edge.source)
                stack.append((edge.source, iter(edge.source.inputs)))
                break
        else:
            order.append(vertex)
            stack.pop()
    return order


def remove_copies(graph: list[DisplayNode]) -> list[DisplayNode]:
    """Merge a copy with its operand, in place. `gradients` appends one to each of its results."""
    use_counts = Counter([edge.source for vertex in graph for edge in vertex.inputs])
    for vertex in graph:
        source = vertex.inputs[0].source if vertex.node.op is identity and vertex.inputs else None
        if source and source.node.parents and not source.name and use_counts[source] == 1:
            vertex.nodes, vertex.inputs, source.nodes = (
                vertex.nodes + source.nodes,
                source.inputs,
                [],
            )
    return [vertex for vertex in graph if vertex.nodes]


def truncate_graph(
    graph: Sequence[DisplayNode], result: DisplayNode, max_count: int
) -> list[DisplayNode]:
    """Keep the `max_count` display nodes nearest to `result`, and merge all others into one."""
    retained, queue = {result}, deque([result])
    while queue:
        for edge in queue.popleft().inputs:
            if edge.source not in retained and len(retained) < max_count:
                retained.add(edge.source)
                queue.append(edge.source)
    remainder = DisplayNode([], is_remainder=True)
    targets = {vertex: remainder for vertex in graph if vertex not in retained}
    merged = merge_display_nodes(graph, targets, keep_self_edges=True)
    remainder.inputs = []
    return [remainder, *(vertex for vertex in merged if vertex is not remainder)]

"""`explain`: the steps of the forward and backward passes, computed for the player to show."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from ..arrays.device import to_host
from ..arrays.primitives import copy_array
from ..core.backward import make_no_graph_error
from ..core.context import no_grad
from ..core.graph import CONSTANT, ArraySpec, Node
from ..core.tensor import Tensor, check_gradient_shape, unwrap_tensor
from ..debug.host_copy import copy_graph_to_host
from ..debug.replay import (
    Edge,
    can_replay,
    get_root_node,
    is_elementwise,
    reconstruct_saved_values,
    reject_opaque_node,
    replay_backward_pass,
    sort_in_reading_order,
)
from ..transforms.rematerialization import RematerializedValues
from ..typing import Array, ArrayLike
from .diagram import Diagram
from .graph.dot import DotWriter, format_edge_class, format_node_class
from .graph.gradient_statistics import GradientTable, summarize_gradient
from .graph.labels import LabelFormatter
from .graph.layout import can_lay_out
from .graph.model import DisplayEdge, DisplayNode, build_display_graph
from .player import Card, Explanation, Row, Step, build_page, make_card
from .symbolic.expression import (
    NAME,
    Expression,
    broadcast_expression,
    make_name,
    make_node_expression,
)
from .symbolic.printers import escape_unprintable, format_pretty
from .symbolic.simplify import ONE, simplify_elementwise
from .symbolic.symbolic_array import materialize_gradient, trace_vjp, unbroadcast_expression
from .variable_names import NodeNames

MAX_NODE_COUNT = 200
MAX_LISTED_CONTRIBUTIONS = 3  # with more, all but the latest are shown as one partial sum


def explain_graph(tensor: Tensor, gradient: ArrayLike | None) -> Explanation:
    """Implement `ag.explain`, which documents the arguments."""
    root = get_root_node(tensor, "explain")
    if root.op is CONSTANT:
        raise make_no_graph_error()
    host_nodes = copy_graph_to_host(sort_in_reading_order(root, MAX_NODE_COUNT, "explain"))
    nodes = list(host_nodes.values())
    _check_replayable(nodes)
    names = NodeNames(host_nodes)
    names.make_unique()
    graph = build_display_graph(nodes, names)
    if not can_lay_out(graph):
        raise ValueError("this graph has too many long edges to lay out: explain a part of it")
    gradients = replay_backward_pass(nodes, _make_seed(tensor, gradient), lambda _: True, np.array)
    with no_grad(), np.errstate(all="ignore"):
        summaries = GradientTable({key: summarize_gradient(g) for key, g in gradients.items()})
        labels = LabelFormatter(graph, names, summaries)
        steps = _StepBuilder(graph, labels, gradients).build_steps()
    return Explanation(build_page(Diagram(DotWriter(graph, labels, "LR").write_source()), steps))


def _check_replayable(nodes: Sequence[Node]) -> None:
    for node in nodes:
        reject_opaque_node(node)
    if not all(map(can_replay, nodes)):
        raise RuntimeError(
            "backward() has freed values of this graph that explain needs. Call explain "
            "first, or backward(retain_graph=True)"
        )


def _make_seed(tensor: Tensor, gradient: ArrayLike | None) -> Array:
    if gradient is not None:
        seed = check_gradient_shape("explain", to_host(unwrap_tensor(gradient)), tensor)
        return copy_array(seed, tensor.dtype)
    if tensor.size != 1:
        raise ValueError(
            f"explain needs a scalar, but the result has shape {tensor.shape}. Reduce it with "
            ".sum() or .mean(), or pass a gradient of that shape as gradient="
        )
    return np.ones(tensor.shape, tensor.dtype)


class _StepBuilder:
    """Builds one step for each op of the forward pass, and for each edge of the backward pass."""

    def __init__(
        self,
        graph: list[DisplayNode],
        labels: LabelFormatter,
        gradients: Mapping[Node | Edge, np.ndarray],
    ) -> None:
        self.graph, self.labels, self.gradients = graph, labels, gradients
        self.indices = {vertex: index for index, vertex in enumerate(graph)}
        self.names = {
            vertex: escape_unprintable(name) for vertex, name in labels.display_names.items()
        }
        self.gradient_name = labels.names.choose_unused("g")
        self.saved_values = {vertex.node: _load_saved_values(vertex.node) for vertex in graph}
        self.values = _collect_values(self.saved_values)
        self.backward_edges = [
            (vertex, edge)
            for vertex in reversed(graph)
            for edge in vertex.inputs
            if (edge.consumer, edge.operand_index) in gradients
        ]
        self.contribution_counts = Counter(edge.source for _, edge in self.backward_edges)

    def build_steps(self) -> list[Step]:
        return [*self._build_forward_pass(), *self._build_backward_pass(), self._build_summary()]

    def _build_forward_pass(self) -> Iterator[Step]:
        leaves = [vertex for vertex in self.graph if not vertex.node.parents]
        yield Step(
            phase="forward",
            title="The inputs. Each step computes one value from earlier ones.",
            rows=[[self._make_value_card("input", vertex) for vertex in leaves]],
            computed_nodes=self._list_node_classes(*leaves),
        )
        for vertex in self.graph:
            if vertex.node.parents:
                operands = self.labels.make_operand_expressions(vertex)
                formula = format_pretty(make_node_expression(vertex.node, operands))
                sources = dict.fromkeys(edge.source for edge in vertex.inputs)
                cards = [self._make_value_card("operand", source) for source in sources]
                result = make_card("result", formula, self.values[vertex.node], "value")
                yield Step(
                    phase="forward",
                    title=f"{self.names[vertex]} = {formula}",
                    rows=[[*cards, "→", result]],
                    computed_nodes=self._list_node_classes(vertex),
                    highlighted_nodes=self._list_node_classes(vertex),
                    highlighted_edges=self._list_edge_classes(vertex, *vertex.inputs),
                )

    def _build_backward_pass(self) -> Iterator[Step]:
        result = self.graph[-1]
        yield Step(
            phase="backward",
            title=f"The backward pass starts at {self.names[result]}, with its own gradient.",
            rows=[[self._make_gradient_card(result)]],
            completed_nodes=self._list_node_classes(result),
            highlighted_nodes=self._list_node_classes(result),
        )
        received: dict[DisplayNode, list[tuple[DisplayNode, np.ndarray]]] = defaultdict(list)
        for vertex, edge in self.backward_edges:
            source = edge.source
            received[source].append((vertex, self.gradients[edge.consumer, edge.operand_index]))
            is_complete = len(received[source]) == self.contribution_counts[source]
            yield Step(
                phase="backward",
                title=f"{self.names[vertex]} contributes to the gradient of {self.names[source]}.",
                rows=[
                    self._make_vjp_row(vertex, edge),
                    self._make_sum_row(source, received[source]),
                ],
                completed_nodes=self._list_node_classes(source) if is_complete else [],
                propagated_edges=self._list_edge_classes(vertex, edge),
                highlighted_nodes=self._list_node_classes(vertex, source),
                highlighted_edges=self._list_edge_classes(vertex, edge),
            )

    def _build_summary(self) -> Step:
        leaves = [vertex for vertex in self.graph if not vertex.node.parents]
        variables = [vertex for vertex in leaves if vertex.node in self.gradients]
        return Step(
            phase="done",
            title="Every edge has carried one contribution, and every variable has its gradient.",
            rows=[[self._make_gradient_card(vertex) for vertex in variables]],
            highlighted_nodes=self._list_node_classes(*variables),
        )

    def _make_vjp_row(self, vertex: DisplayNode, edge: DisplayEdge) -> Row:
        """Return upstream gradient × local derivative = contribution, or else the VJP's formula."""
        node, index = vertex.node, edge.operand_index
        shape, g, contribution = node.value.shape, self.gradients[node], self.gradients[node, index]
        vjp = self._trace_edge(vertex, edge, make_name(self.gradient_name, shape))
        formula = _format_simplified(unbroadcast_expression(vjp, contribution.shape))
        definition = f"{self.gradient_name} = {self._format_gradient_name(vertex)}"
        upstream = make_card("upstream gradient", definition, g)
        if not is_elementwise(node):
            candidates = dict.fromkeys([*(operand.source for operand in vertex.inputs), vertex])
            used = [x for x in candidates if _contains_name(vjp, self.names[x])]
            cards = [self._make_value_card("saved value", x) for x in used]
            role = "contribution = upstream × local Jacobian"
            return [upstream, *cards, "→", make_card(role, formula, contribution)]

        local_values = node.op.vjps[index](np.ones(shape, g.dtype), self.saved_values[node])
        local_values = materialize_gradient(local_values)
        local_formula = self._trace_edge(vertex, edge, broadcast_expression(ONE, shape))
        local_name = f"∂{self.names[vertex]}/∂{self.names[edge.source]}"
        definition = f"{local_name} = {_format_simplified(local_formula)}"
        local_derivative = make_card("local derivative", definition, local_values, "value")
        role = "contribution"
        if contribution.shape != shape:
            role += ", summed over the broadcast axes"
        elif np.isnan(g * local_values).sum() > np.isnan(contribution).sum():
            role += ", 0 where a selection discarded the element"
        return [upstream, "×", local_derivative, "=", make_card(role, formula, contribution)]

    def _make_sum_row(
        self, vertex: DisplayNode, received: Sequence[tuple[DisplayNode, np.ndarray]]
    ) -> Row:
        """Return the sum of the contributions to `vertex` so far. Each comes with its consumer."""
        name, gradient_name = self.names[vertex], self._format_gradient_name(vertex)
        if self.contribution_counts[vertex] == 1:
            return [f"It is the only contribution for {name}, so it is {gradient_name}."]
        row: list[Card | str] = []
        pending_count = self.contribution_counts[vertex] - len(received)
        if len(received) > MAX_LISTED_CONTRIBUTIONS:
            earlier, received = received[:-1], received[-1:]
            partial_sum = np.asarray(sum(contribution for _, contribution in earlier))
            row += [make_card(f"{len(earlier)} earlier", "", partial_sum), "+"]
        for consumer, contribution in received:
            row += [make_card(f"from {self.names[consumer]}", "", contribution), "+"]
        if pending_count:
            return [*row, f"{pending_count} pending, before {gradient_name} is known"]
        return [*row[:-1], "=", make_card(f"sum: {gradient_name}", "", self.gradients[vertex.node])]

    def _trace_edge(self, vertex: DisplayNode, edge: DisplayEdge, g: Expression) -> Expression:
        operands = self.labels.make_operand_expressions(vertex)
        out = make_name(self.names[vertex], vertex.node.value.shape)
        return trace_vjp(vertex.node, edge.operand_index, g, operands, out)

    def _format_gradient_name(self, vertex: DisplayNode) -> str:
        return f"∂{self.names[self.graph[-1]]}/∂{self.names[vertex]}"

    def _make_value_card(self, role: str, vertex: DisplayNode) -> Card:
        return make_card(role, self.names[vertex], self.values[vertex.node], "value")

    def _make_gradient_card(self, vertex: DisplayNode) -> Card:
        return make_card(
            "gradient", self._format_gradient_name(vertex), self.gradients[vertex.node]
        )

    def _list_node_classes(self, *vertices: DisplayNode) -> list[str]:
        return [format_node_class(self.indices[vertex]) for vertex in vertices]

    def _list_edge_classes(self, vertex: DisplayNode, *edges: DisplayEdge) -> list[str]:
        return [format_edge_class(self.indices[vertex], edge.operand_index) for edge in edges]


def _load_saved_values(node: Node) -> Sequence[Any]:
    if isinstance(node.saved, RematerializedValues):
        return node.get_saved_values()
    return reconstruct_saved_values(node)


def _collect_values(saved_values: Mapping[Node, Sequence[Any]]) -> dict[Node, Array | ArraySpec]:
    """Return each node's value. A large one is known only if it was saved for some VJP."""
    values = {node: node.value for node in saved_values}
    for node, saved in saved_values.items():
        for source, value in [*zip(node.parents, saved, strict=False), (node, saved[-1])]:
            if type(values.get(source)) is ArraySpec and isinstance(value, np.ndarray):
                values[source] = value
    return values


def _format_simplified(expression: Expression) -> str:
    return format_pretty(simplify_elementwise(expression))


def _contains_name(expression: Expression, name: str) -> bool:
    if expression.head == NAME:
        return escape_unprintable(expression.payload) == name
    return any(_contains_name(arg, name) for arg in expression.args)

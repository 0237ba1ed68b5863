"""`draw`: a graph as a diagram, collapsed until it is legible."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from ..core.graph import CONSTANT, Node
from ..core.tensor import Tensor
from ..debug.host_copy import copy_graph_to_host
from ..debug.replay import get_root_node, sort_in_reading_order
from .diagram import Diagram
from .graph.collapse_loops import collapse_loops
from .graph.collapse_scopes import ScopeTree
from .graph.dot import DotWriter
from .graph.gradient_statistics import GradientTable
from .graph.labels import LabelFormatter
from .graph.layout import can_lay_out
from .graph.model import DisplayNode, build_display_graph, remove_copies, truncate_graph
from .variable_names import NodeNames

MAX_NODE_COUNT = 200_000
# In display nodes.
SCOPE_COLLAPSE_THRESHOLD = 12
LOOP_COLLAPSE_THRESHOLD = 50
MAX_OUTER_DEPTH = 8  # each depth takes a pass over the graph, and a recursion can nest deeply


def draw_graph(tensor: Tensor, depth: int | None, fold: bool | None, direction: str) -> Diagram:
    """Implement `ag.draw`, which documents the arguments."""
    if depth is not None and (not isinstance(depth, int) or depth < 0):
        raise ValueError(f"depth must be a non-negative integer or None, not {depth!r}")
    if direction not in ("LR", "TB"):
        raise ValueError(
            f"direction must be 'LR' (left to right) or 'TB' (top to bottom), not {direction!r}"
        )
    root = get_root_node(tensor, "draw")
    host_nodes = copy_graph_to_host(sort_in_reading_order(root, MAX_NODE_COUNT, "draw"))
    nodes, names = list(host_nodes.values()), NodeNames(host_nodes)
    graph = _collapse_graph(remove_copies(build_display_graph(nodes, names)), names, depth, fold)
    if fold is False and not can_lay_out(graph):
        raise ValueError(
            f"this graph of {len(nodes):,} nodes is too large to draw in full: omit fold=False"
        )
    graph = _truncate_to_fit(graph, nodes[-1])
    gradients = GradientTable.from_graph(nodes)
    writer = DotWriter(graph, LabelFormatter(graph, names, gradients), direction)
    return Diagram(writer.write_source(_make_caption(graph, len(nodes), gradients)))


def _collapse_graph(
    graph: list[DisplayNode], names: NodeNames, depth: int | None, fold: bool | None
) -> list[DisplayNode]:
    """Return the most detailed candidate that is small, or else the smallest."""
    candidates = []
    for candidate in _generate_scope_levels(graph, ScopeTree(graph, names), depth, fold):
        if fold or (fold is None and len(candidate) > LOOP_COLLAPSE_THRESHOLD):
            candidate = collapse_loops(candidate)
        if len(candidate) <= LOOP_COLLAPSE_THRESHOLD:
            return candidate
        candidates.append(candidate)
    return min(candidates, key=len)


def _generate_scope_levels(
    graph: list[DisplayNode], scopes: ScopeTree, depth: int | None, fold: bool | None
) -> Iterator[list[DisplayNode]]:
    """Yield the graph with its scopes collapsed, at each depth to try, from the greatest."""
    if depth is not None:
        yield scopes.collapse_at_depth(depth)
    elif fold is False:
        yield graph
    elif not fold and len(expanded := scopes.collapse_functions()) <= SCOPE_COLLAPSE_THRESHOLD:
        yield expanded
    else:  # depth 0 is never tried: a whole model in one box shows nothing
        yield scopes.collapse_at_depth(max(scopes.max_depth, 1))
        for outer_depth in range(min(scopes.max_depth - 1, MAX_OUTER_DEPTH), 0, -1):
            yield scopes.collapse_at_depth(outer_depth)


def _truncate_to_fit(graph: list[DisplayNode], root: Node) -> list[DisplayNode]:
    result = next(vertex for vertex in graph if root in vertex.nodes)
    truncated, max_count = graph, LOOP_COLLAPSE_THRESHOLD
    while not can_lay_out(truncated):
        truncated, max_count = truncate_graph(graph, result, max_count), max_count // 2
    return truncated


def _make_caption(
    graph: Sequence[DisplayNode], node_count: int, gradients: GradientTable
) -> list[str]:
    """Return lines that say what was collapsed, and why a gradient is missing."""
    lines = []
    scopes = [vertex.scope for vertex in graph if vertex.scope]
    has_loops = any(vertex.first_step for vertex in graph)
    categories = {
        "modules": any(scope.module for scope in scopes),
        "losses and name scopes": any(not scope.module for scope in scopes),
        "repeated steps": has_loops,
        "all but the nodes nearest the result": any(vertex.is_remainder for vertex in graph),
    }
    if collapsed := "; ".join(name for name, is_present in categories.items() if is_present):
        lines.append(f"{node_count:,} nodes in {len(graph):,} boxes. Collapsed: {collapsed}.")
    if gradients and any(scope.parameters for scope in scopes):
        lines[-1] += " A module shows the gradient of its parameters."
    if has_loops:
        lines.append("A repeated box shows its last step.")
    tracked = [
        vertex for vertex in graph if vertex.node.op is not CONSTANT and not vertex.is_remainder
    ]
    if tracked and not gradients:
        lines.append("Gradients: not computed")
    elif any(v.node in gradients and gradients.get_node_magnitude(v) is None for v in tracked):
        lines.append("White: a large gradient, which backward() frees unless retain_graph=True.")
    return lines

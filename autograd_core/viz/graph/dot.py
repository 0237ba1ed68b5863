"""Writing a display graph in DOT, the input language of Graphviz."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

import graphviz

from ...core.graph import CONSTANT
from ..number_format import format_number
from . import colors
from .labels import LabelFormatter, format_table, format_text
from .layout import compute_ranks, find_row_breaks
from .model import DisplayEdge, DisplayNode

# These fonts have equal metrics, so that text fits its box on a machine that has any one of them.
FONT_FAMILY = "Arial,Liberation Sans,Helvetica,sans-serif"
FONT_ATTRIBUTES = {"fontname": FONT_FAMILY, "fontsize": "11", "fontcolor": colors.SECONDARY_TEXT}
GRAPH_ATTRIBUTES = FONT_ATTRIBUTES | {
    "bgcolor": colors.BACKGROUND,
    "pad": "0.2",
    "newrank": "true",
    "nodesep": "0.25",
    "ranksep": "0.4",
    "nslimit": "20",
    "mclimit": "0.5",
}
NODE_ATTRIBUTES = FONT_ATTRIBUTES | {
    "shape": "box",
    "margin": "0.09,0.05",
    "width": "0",
    "height": "0",
}
EDGE_ATTRIBUTES = FONT_ATTRIBUTES | {"arrowsize": "0.7", "penwidth": "1.2"}
LEGEND_SWATCH_COUNT = 7


def format_node_class(node_index: int) -> str:
    """Return the SVG class of a display node, which is also its DOT identifier."""
    return f"n{node_index}"


def format_edge_class(node_index: int, operand_index: int) -> str:
    """Return the SVG class of an input edge of a display node."""
    return f"e{node_index}_{operand_index}"


class DotWriter:
    """Writes one display graph, once."""

    def __init__(
        self, graph: Sequence[DisplayNode], labels: LabelFormatter, direction: str
    ) -> None:
        self.graph, self.labels, self.gradients = graph, labels, labels.gradients
        self.indices = {vertex: index for index, vertex in enumerate(graph)}
        self.ranks = compute_ranks(graph)
        self.scale = colors.ColorScale(map(self.gradients.get_node_magnitude, graph))
        self.row_breaks = find_row_breaks(graph) if direction == "LR" else set()
        self.dot = graphviz.Digraph(
            graph_attr=GRAPH_ATTRIBUTES | {"rankdir": direction},
            node_attr=NODE_ATTRIBUTES,
            edge_attr=EDGE_ATTRIBUTES,
        )

    def write_source(self, caption: Sequence[str] | None = None) -> str:
        """Return the DOT text. Unless `caption` is None, its lines follow a color legend."""
        loops = defaultdict(list)
        for vertex in self.graph:
            loops[vertex.loop_key if vertex.inputs else None].append(vertex)
        for vertex in loops.pop(None, []):
            self._add_node(self.dot, vertex)
        clusters = [cluster for loop in loops.values() for cluster in _group_by_repeat_count(loop)]
        for index, (repeat_count, members) in enumerate(clusters):
            self._add_loop_cluster(f"cluster{index}", repeat_count, members)
        for vertex in self.graph:
            is_numbered = self.labels.has_numbered_inputs(vertex)
            for edge in vertex.inputs:
                self._add_edge(edge, vertex, is_numbered)
        if caption is not None:
            self._add_caption(caption)
        return self.dot.source

    def _add_loop_cluster(self, name: str, repeat_count: int, members: list[DisplayNode]) -> None:
        with self.dot.subgraph(name=name) as cluster:
            title = format_text(f"repeated {repeat_count:,} times", colors.LOOP, 14)
            cluster.attr(label=f"<<B>{title}</B>>", labelloc="t", labeljust="l", margin="12")
            cluster.attr(
                style="rounded,filled", color=colors.LOOP_BORDER, fillcolor=colors.LOOP_FILL
            )
            for vertex in members:
                self._add_node(cluster, vertex)

    def _add_node(self, dot: graphviz.Digraph, vertex: DisplayNode) -> None:
        node_class = format_node_class(self.indices[vertex])
        attributes = {
            "class": node_class,
            "style": "rounded,filled",
            "color": colors.SECONDARY_TEXT,
            "fillcolor": self.scale.get_fill_color(self.gradients.get_node_magnitude(vertex)),
        }
        if vertex.is_remainder:
            attributes.update(style="rounded,filled,dashed", margin="0.2")
        elif vertex.has_parameters:
            attributes.update(color=colors.VARIABLE_BORDER, penwidth="2")
        elif vertex.node.op is CONSTANT:
            attributes.update(style="filled", color=colors.LINE, fillcolor=colors.CONSTANT_FILL)
        elif not vertex.node.parents:
            attributes.update(style="filled", color=colors.VARIABLE_BORDER, penwidth="2")
        dot.node(node_class, self.labels.format_label(vertex), tooltip=" ", **attributes)

    def _add_edge(self, edge: DisplayEdge, target: DisplayNode, is_numbered: bool) -> None:
        source = edge.source
        source_index, target_index = self.indices[source], self.indices[target]
        magnitude = self.gradients.get_edge_magnitude(edge, target)
        attributes = self.scale.get_stroke_attributes(magnitude)
        attributes["class"] = format_edge_class(target_index, edge.operand_index)
        edges_per_step = edge.edge_count // target.repeat_count
        if source_index >= target_index:  # a back edge
            attributes.update(style="dashed", constraint="false", color=colors.LOOP)
            if self.ranks[source] - self.ranks[target] > 1:
                attributes.update(tailport="n", headport="n")
            if target.loop_key:
                attributes.update(label=" next step ", fontcolor=colors.LOOP)
        elif (source, target) in self.row_breaks:
            attributes.update(constraint="false", tailport="s", headport="n")
        elif edges_per_step >= 2 and not (source.is_remainder or target.scope):
            attributes.update(label=f" ×{edges_per_step:,} ")
        elif is_numbered:
            attributes.update(headlabel=str(edge.operand_index + 1), labeldistance="1.7")
        self.dot.edge(
            format_node_class(source_index), format_node_class(target_index), **attributes
        )

    def _add_caption(self, lines: Sequence[str]) -> None:
        rows = [f"<TD>{format_text(line, colors.SECONDARY_TEXT, 11)}</TD>" for line in lines]
        if legend := self._format_legend():
            rows.insert(0, f'<TD ALIGN="CENTER">{legend}</TD>')
        spacer = '<TD HEIGHT="10"></TD>'
        self.dot.attr(label=f"<{format_table([spacer, *rows])}>" if rows else "")

    def _format_legend(self) -> str:
        cells = []
        if self.scale.limits:
            low, high = self.scale.limits
            cells.append(_format_text_cell(format_number(low, 2)))
            for index in range(LEGEND_SWATCH_COUNT):
                fraction = index / (LEGEND_SWATCH_COUNT - 1)
                magnitude = low ** (1 - fraction) * high**fraction
                cells.append(_format_swatch(self.scale.get_fill_color(magnitude)))
            cells.append(_format_text_cell(format_number(high, 2)))
        for is_used, color, text in [
            (self.scale.has_zero, colors.ZERO_FILL, "zero"),
            (self.scale.has_non_finite, colors.NON_FINITE_FILL, "NaN or ∞"),
        ]:
            if is_used:
                cells += [_format_text_cell("  "), _format_swatch(color), _format_text_cell(text)]
        if not cells:
            return ""
        return format_table([_format_text_cell("gradient magnitude:") + "".join(cells)], padding=0)


def _format_text_cell(text: str) -> str:
    return f"<TD>{format_text(f' {text} ', colors.SECONDARY_TEXT, 11)}</TD>"


def _format_swatch(color: str) -> str:
    return f'<TD BGCOLOR="{color}" WIDTH="14"></TD>'


def _group_by_repeat_count(loop: list[DisplayNode]) -> Iterator[tuple[int, list[DisplayNode]]]:
    """Separate nested loops. Counts may differ by one: a first or last step can lack an op."""
    while loop:
        [(count, _)] = Counter(vertex.repeat_count for vertex in loop).most_common(1)
        yield count, [vertex for vertex in loop if abs(vertex.repeat_count - count) <= 1]
        loop = [vertex for vertex in loop if abs(vertex.repeat_count - count) > 1]

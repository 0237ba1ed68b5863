"""A compiled function's kernels as a diagram: one box for each, with the ops that it fuses."""

from __future__ import annotations

from collections.abc import Sequence
from textwrap import wrap
from typing import TYPE_CHECKING, NamedTuple

import graphviz

from .diagram import Diagram
from .graph import colors

if TYPE_CHECKING:
    from ..compiler.backends.report import KernelSummary

MAX_KERNEL_COUNT = 150
CAPTION_WIDTH, LABEL_WIDTH = 90, 36  # in characters
FONT_ATTRIBUTES = {"fontname": "Helvetica,Arial,sans-serif", "fontsize": "10"}


class _KernelStyle(NamedTuple):
    fill_color: str
    legend: str


KERNEL_STYLES = {
    "product": _KernelStyle("#fdd68a", "Orange: a matrix product."),
    "loop": _KernelStyle("#d9e8f6", "Blue: one fused loop."),
    "table": _KernelStyle("#ddd3f5", "Purple: a table of scalar ops."),
    "subprogram": _KernelStyle("#cfe9d2", "Green: the kernels of a repeated fused function."),
    "copy": _KernelStyle("#f0f2f5", "Grey: a copy."),
    "NumPy": _KernelStyle("#f3a6e3", "Pink: a NumPy call."),
}


def draw_kernels(kernels: Sequence[KernelSummary]) -> Diagram:
    """Draw up to `MAX_KERNEL_COUNT` kernels, with an edge for each data dependency."""
    visible_kernels = kernels[:MAX_KERNEL_COUNT]
    caption = _make_caption(visible_kernels, len(kernels))
    dot = graphviz.Digraph(graph_attr=FONT_ATTRIBUTES, node_attr=FONT_ATTRIBUTES)
    dot.graph_attr.update(bgcolor=colors.BACKGROUND, fontcolor=colors.SECONDARY_TEXT)
    dot.graph_attr.update(pad="0.2", ranksep="0.25")
    dot.node_attr.update(shape="box", style="rounded,filled", fontcolor=colors.TEXT)
    dot.edge_attr.update(color=colors.LINE, arrowsize="0.6")
    dot.attr(label=_join_lines(["", *wrap(caption, CAPTION_WIDTH)]))
    for index, kernel in enumerate(visible_kernels):
        title = f"{index + 1}. {', '.join(kernel.op_names)}"
        attributes = {"fillcolor": KERNEL_STYLES[kernel.category].fill_color, "color": colors.LINE}
        if kernel.is_parallel:
            attributes.update(color=colors.TEXT, penwidth="2")
        dot.node(
            str(index), _join_lines([*wrap(title, LABEL_WIDTH), kernel.result_types]), **attributes
        )
        dot.edges([(str(dependency), str(index)) for dependency in kernel.dependencies])
    return Diagram(dot.source)


def _join_lines(lines: Sequence[str]) -> str:
    """An empty line can crash Graphviz, so it is replaced by a space."""
    return graphviz.nohtml("\\n".join(graphviz.escape(line or " ") for line in lines))


def _make_caption(kernels: Sequence[KernelSummary], total_count: int) -> str:
    prefix = f"The first {len(kernels)} of {total_count:,}" if len(kernels) < total_count else "The"
    sentences = [f"{prefix} kernels, numbered in execution order."]
    categories = {kernel.category for kernel in kernels}
    sentences += [style.legend for name, style in KERNEL_STYLES.items() if name in categories]
    if any(kernel.is_parallel for kernel in kernels):
        sentences.append("Thick border: it runs in parallel.")
    return " ".join(sentences)

"""Estimates of Graphviz's layout: its cost, and where to wrap a long diagram into rows."""

from __future__ import annotations

import math
from collections.abc import Sequence
from itertools import accumulate

from ...utils.arithmetic import ceil_divide
from .model import DisplayNode

# Above either limit, Graphviz is slow and the result is illegible.
MAX_DISPLAY_NODES = 300
MAX_TOTAL_EDGE_LENGTH = 2500  # in ranks

MAX_UNWRAPPED_RANKS = 8
RANKS_PER_ROW = 6
ASPECT_RATIO = 1.5  # ranks in a row, divided by rows


def compute_ranks(graph: Sequence[DisplayNode]) -> dict[DisplayNode, int]:
    """Return the length of the longest path to each display node, ignoring back edges."""
    ranks: dict[DisplayNode, int] = {}
    for vertex in graph:
        ranks[vertex] = max((ranks.get(edge.source, -1) + 1 for edge in vertex.inputs), default=0)
    return ranks


def can_lay_out(graph: Sequence[DisplayNode]) -> bool:
    """Return whether the graph is small enough for Graphviz."""
    return len(graph) <= MAX_DISPLAY_NODES and _sum_edge_lengths(graph) <= MAX_TOTAL_EDGE_LENGTH


def _sum_edge_lengths(graph: Sequence[DisplayNode]) -> int:
    """Graphviz's running time grows steeply with the number of ranks that the edges cross."""
    ranks = compute_ranks(graph)
    first_uses: dict[DisplayNode, int] = {}
    for vertex in graph:
        for source, *_ in vertex.inputs:
            first_uses[source] = min(first_uses.get(source, ranks[vertex]), ranks[vertex])
    ranks |= {vertex: rank - 1 for vertex, rank in first_uses.items() if not vertex.inputs}
    return sum(
        abs(ranks[vertex] - ranks[edge.source]) for vertex in graph for edge in vertex.inputs
    )


def find_row_breaks(graph: Sequence[DisplayNode]) -> set[tuple[DisplayNode, DisplayNode]]:
    """Return the (source, target) edges at which to wrap a long diagram to fit a slide."""
    ranks = compute_ranks(graph)
    rank_count = max(ranks.values()) + 1
    if rank_count <= MAX_UNWRAPPED_RANKS or any(vertex.loop_key for vertex in graph):
        return set()
    max_row_count = round(math.sqrt(rank_count / ASPECT_RATIO))
    row_count = min(ceil_divide(rank_count, RANKS_PER_ROW), max_row_count)
    row_length = ceil_divide(rank_count, row_count)
    breaks, row_start = set(), 0
    for source, target in _find_bridges(graph):
        if ranks[target] - row_start >= row_length and rank_count - ranks[target] > 2:
            breaks.add((source, target))
            row_start = ranks[target]
    return breaks


def _find_bridges(graph: Sequence[DisplayNode]) -> list[tuple[DisplayNode, DisplayNode]]:
    """Return the edges that alone connect all the ops before them to all the ops after them."""
    ops = [vertex for vertex in graph if vertex.inputs]
    indices = {vertex: index for index, vertex in enumerate(ops)}
    deltas = [0] * (len(ops) + 1)  # of the number of edges that cross from each op to the next
    for index, vertex in enumerate(ops):
        for source, *_ in vertex.inputs:
            # A leaf takes the index of its first consumer.
            start, end = sorted([indices.setdefault(source, index), index])
            deltas[start] += 1
            deltas[end] -= 1
    return [
        (source, target)
        for source, target, crossing_count in zip(ops, ops[1:], accumulate(deltas), strict=False)
        if crossing_count == 1 and any(edge.source is source for edge in target.inputs)
    ]

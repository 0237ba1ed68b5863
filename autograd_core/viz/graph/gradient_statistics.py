"""The gradients that a diagram shows."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ...arrays.device import to_host
from ...core.graph import ArraySpec, Node, snapshot_value
from ...debug.replay import Edge, can_replay, replay_backward_pass
from ...typing import Array
from .model import DisplayEdge, DisplayNode

MAX_PROBED_NODES = 2000  # in a larger graph, an edge has the color of its operand's gradient


class GradientSummary(NamedTuple):
    snapshot: Any  # the values, or the `ArraySpec` of a large gradient
    magnitude: float | None  # the largest absolute value, or None if the values were freed


def summarize_gradient(gradient: Array | ArraySpec) -> GradientSummary:
    if isinstance(gradient, ArraySpec):
        return GradientSummary(gradient, None)
    return GradientSummary(snapshot_value(gradient), float(np.max(np.abs(gradient), initial=0)))


class GradientTable(dict[Node | Edge, GradientSummary]):
    """The gradient of each node that has one, and the contribution of each edge if it is known."""

    @classmethod
    def from_graph(cls, nodes: Sequence[Node]) -> GradientTable:
        """Collect the gradients of a graph, which has none before `backward()`.

        A node stores the gradient of the latest pass, which may be another graph's, and does not
        store a large one. So this graph's pass is replayed if possible.
        """
        seed = nodes[-1].grad
        if seed is None:
            return cls()
        has_unit_seed = type(seed) is not ArraySpec and seed.size == 1 and seed == 1
        if has_unit_seed and all(map(can_replay, nodes)):
            is_small = len(nodes) <= MAX_PROBED_NODES
            return cls(replay_backward_pass(nodes, seed, lambda _: is_small, summarize_gradient))
        visited_nodes = [node for node in nodes if node.grad is not None]
        return cls({node: summarize_gradient(_get_stored_gradient(node)) for node in visited_nodes})

    def get_node_magnitude(self, vertex: DisplayNode) -> float | None:
        """Return the magnitude for a display node: that of its parameters, if it has any."""
        nodes = (vertex.scope and vertex.scope.parameters) or [vertex.node]
        magnitudes = [self._get_magnitude(node) for node in nodes]
        known = [magnitude for magnitude in magnitudes if magnitude is not None]
        return float(np.max(known)) if known and not vertex.is_remainder else None

    def get_edge_magnitude(self, edge: DisplayEdge, target: DisplayNode) -> float | None:
        """If a scope reads an input repeatedly, one contribution is only a part of the gradient."""
        key = edge.consumer, edge.operand_index
        is_partial = target.scope is not None and edge.edge_count > target.repeat_count
        return self._get_magnitude(key if key in self and not is_partial else edge.operand)

    def _get_magnitude(self, key: Node | Edge) -> float | None:
        return self[key].magnitude if key in self else None


def _get_stored_gradient(node: Node) -> Array | ArraySpec:
    """A large gradient is stored only in the node's tensor, if that still exists."""
    tensor = node.owner and node.owner()
    if type(node.grad) is ArraySpec and tensor is not None and tensor.grad is not None:
        return to_host(tensor.grad)
    return node.grad

"""Backward passes that return their gradients, and change no `.grad`."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from ..arrays.conversion import move_like
from ..arrays.device import is_device_array, unwrap_device_array, wrap_device_array
from ..core.backward import make_no_graph_error, make_unit_seed
from ..core.context import context, enable_grad
from ..core.gradients import MaskedGradient
from ..core.graph import CONSTANT, RELEASED, VARIABLE, Node, sort_nodes
from ..core.tensor import Tensor, wrap_array
from ..dispatch import dispatch_backward_pass
from ..fast_paths.scalar import backpropagate_fast
from ..typing import Array

_HOST_ARRAY_TYPES: tuple[type[Any], ...] = (np.ndarray, np.generic)


def gradients(y: Tensor, xs: Sequence[Tensor], create_graph: bool = False) -> list[Tensor]:
    """Return dy/dx for each x, from the graph that computed `y`, which stays usable.

    Args:
        y: A tracked tensor with one element.
        xs: Tensors that require a gradient. One that `y` does not depend on gets zeros.
        create_graph: Whether the results are tracked, so that they can be differentiated in turn.

    Raises:
        ValueError: If `y` is not a scalar, or an x does not require a gradient.
        RuntimeError: If `y` is not tracked, or `backward()` has freed its graph.
    """
    xs = [xs] if isinstance(xs, Tensor) else list(xs)
    seed = make_unit_seed(y, "gradients()")
    if not all(isinstance(x, Tensor) and x.requires_grad for x in xs):
        raise ValueError("gradients(y, xs): every x must be a tensor that requires a gradient")
    if y.node is None:
        raise make_no_graph_error()
    order = sort_nodes(y.node)
    node_groups = _find_nodes_of(xs, order)
    totals: dict[Node, Any] = {node: None for nodes in node_groups for node in nodes}
    seed, active_nodes = prepare_seed(y, seed, create_graph), find_active_nodes(order, totals)
    collect_gradients(order, seed, totals, active_nodes, bool(create_graph))
    return [
        _sum_gradients(x, [totals[node] for node in nodes if totals[node] is not None])
        for x, nodes in zip(xs, node_groups, strict=True)
    ]


def _find_nodes_of(tensors: Sequence[Tensor], order: Sequence[Node]) -> list[list[Any]]:
    """A leaf has one node for each value that it has had."""
    leaf_nodes: dict[int, list[Node]] = {id(tensor): [] for tensor in tensors}
    for node in order:
        if node.op is VARIABLE and node.owner and id(node.owner()) in leaf_nodes:
            leaf_nodes[id(node.owner())].append(node)
    return [leaf_nodes[id(tensor)] or [tensor.node] for tensor in tensors]


def _sum_gradients(x: Tensor, parts: Sequence[Array]) -> Tensor:
    moved = [_move_to_device_of(x, part) for part in parts or [np.zeros(x.shape, x.dtype)]]
    with enable_grad():
        total = sum(moved[1:], moved[0])
        return total.copy() if isinstance(total, Tensor) else wrap_array(total)


def _move_to_device_of(tensor: Tensor, value: Array) -> Any:
    return value.to(tensor.device) if isinstance(value, Tensor) else move_like(value, tensor._value)


def prepare_seed(y: Tensor, seed: Array | MaskedGradient, create_graph: bool) -> Any:
    """Return the gradient of `y` as a pass takes it: a tensor if it is recorded, else an array."""
    if type(seed) is np.float64 and type(y._value) is np.float64 and not create_graph:
        return seed  # both are on the host
    value: Any = seed if isinstance(seed, MaskedGradient) else _move_to_device_of(y, seed)
    if isinstance(value, Tensor):
        return value if create_graph else wrap_device_array(value._value)
    return wrap_array(value) if create_graph else wrap_device_array(value)


def find_active_nodes(order: Sequence[Node], sources: Iterable[Node]) -> set[Node]:
    """Return the nodes on a path from `sources` to the result. A pass needs no others."""
    active_nodes = set(sources)
    for node in order:
        if not active_nodes.isdisjoint(node.parents):
            active_nodes.add(node)
    return active_nodes


def collect_gradients(
    order: Sequence[Node],
    seed: Any,
    totals: dict[Node, Any],
    active_nodes: set[Node] | None,
    create_graph: bool,
    should_release: bool = False,
) -> None:
    """Add the gradient of each node that is a key of `totals` to its value, which may be None.

    With `should_release`, each node's saved values are freed as soon as the pass has used them.
    """
    if active_nodes is not None and order[-1] not in active_nodes:
        return
    if create_graph:
        node_gradients = dispatch_backward_pass(order, seed, active_nodes, get_saved_tensors)
    else:
        node_gradients = backpropagate_fast(order, seed, active_nodes)
    was_enabled, context.grad_enabled = context.grad_enabled, create_graph
    previous_node = None
    try:
        for node, gradient in node_gradients:
            if node in totals:
                totals[node] = gradient if totals[node] is None else totals[node] + gradient
            del gradient  # with no other reference, the pass can reuse the array
            if should_release:
                if previous_node is not None and previous_node.parents:
                    previous_node.saved = RELEASED
                previous_node = node
    finally:
        context.grad_enabled = was_enabled


def get_saved_tensors(node: Node) -> list[Any]:
    """Return a node's saved arrays as tensors, each attached to the node that computed it."""
    saved = list(node.get_saved_values())
    for index, source in [*enumerate(node.parents), (-1, node)]:
        value = saved[index]
        source_node = None if source.op is CONSTANT else source
        if isinstance(value, _HOST_ARRAY_TYPES):
            saved[index] = wrap_array(value, source_node)
        elif is_device_array(value):
            saved[index] = wrap_array(unwrap_device_array(value), source_node)
    return saved

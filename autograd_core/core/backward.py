"""The backward pass: the chain rule, applied from the result to the leaves.

A node's gradient is the sum of one contribution from each of its consumers. In reverse topological
order, every consumer is visited before its operands. So each node is visited once, and each edge
carries one contribution: O(nodes + edges).
"""

from __future__ import annotations

from collections.abc import Callable, Container, Sequence
from typing import Any

import numpy as np

from ..arrays.conversion import copy_like, move_like
from ..arrays.device import unwrap_device_array
from ..typing import Array, Shape
from ..utils.threads import create_fork_safe_lock
from .context import NodeGradients
from .gradients import SparseGradient, apply_masked_vjp, match_shape_and_dtype
from .graph import CONSTANT, Node, snapshot_value, sort_nodes
from .tensor import Tensor

SavedValueGetter = Callable[[Node], Sequence[Any]]
_accumulation_lock = create_fork_safe_lock()


def backpropagate(
    order: Sequence[Node],
    seed: Array,
    active_nodes: Container[Node] | None = None,
    get_saved_values: SavedValueGetter = Node.get_saved_values,
) -> NodeGradients:
    """Yield each node with its gradient, given `seed`, the gradient of the last node in `order`.

    Only `active_nodes` get gradients, by default all. If `get_saved_values` returns tensors, the
    VJPs record a graph of the gradient, which can be differentiated in turn.
    """
    pending_gradients = {order[-1]: seed}
    for node in reversed(order):
        gradient, mask = pending_gradients.pop(node, None), None
        if gradient is None:  # a constant, or an inactive node
            continue
        if isinstance(gradient, SparseGradient):
            gradient, mask = gradient.materialize(needs_mask=bool(node.parents))
        yield node, gradient
        if node.parents:
            saved = get_saved_values(node)
            propagate_to_parents(node, gradient, mask, saved, pending_gradients, active_nodes)


def propagate_to_parents(
    node: Node,
    gradient: Array,
    mask: Array | None,
    saved: Sequence[Any],
    pending_gradients: dict[Node, Any],
    active_nodes: Container[Node] | None,
) -> None:
    """The chain rule: apply each operand's VJP to `gradient`, and add the result to its total."""
    for index, parent in enumerate(node.parents):
        if parent.op is CONSTANT or (active_nodes is not None and parent not in active_nodes):
            continue
        if mask is None:
            contribution = node.op.vjps[index](gradient, saved)
        else:
            contribution = apply_masked_vjp(node.op, index, gradient, mask, saved)
        operand = parent.value
        if contribution.shape != operand.shape or contribution.dtype is not operand.dtype:
            contribution = match_shape_and_dtype(contribution, operand)
        if parent in pending_gradients:
            contribution = pending_gradients[parent] + contribution
        pending_gradients[parent] = contribution


def backward(
    root: Node,
    seed: Array,
    retain_graph: bool,
    run_pass: Callable[[Sequence[Node], Array], NodeGradients] = backpropagate,
) -> None:
    """Fill in `.grad` of every live tensor that `root` depends on, and free the saved values."""
    order = sort_nodes(root)
    results: list[tuple[Tensor, Node, Array]] = []
    for node, gradient in run_pass(order, seed):
        node.grad = snapshot_value(unwrap_device_array(gradient))
        tensor = node.owner and node.owner()
        if tensor is not None:
            results.append((tensor, node, gradient))
        del gradient  # with no other reference, the pass can reuse the array
    store_gradients(results)  # only now, so that a pass that raises changes no leaf
    if not retain_graph:
        for node in order:
            node.release_saved_values()


def store_gradients(results: list[tuple[Tensor, Node, Array]]) -> None:
    """A leaf accumulates over passes. Any other tensor's gradient belongs to one pass."""
    with _accumulation_lock:
        while results:  # each gradient is freed once it has been copied
            tensor, node, gradient = results.pop()
            if tensor._grad is not None and not node.parents:
                gradient = _add_gradients(tensor._grad, gradient)
            tensor._grad = copy_like(gradient, tensor._value)


def _add_gradients(total: Array, gradient: Array) -> Array:
    total = unwrap_device_array(total)
    return total + move_like(gradient, total)


_ONES: dict[type, Any] = {np.float64: np.float64(1), np.float32: np.float32(1)}


def make_unit_seed(result: Tensor, caller: str) -> Any:
    """Return the gradient of a scalar `result` with respect to itself: 1, in its shape."""
    if (one := _ONES.get(type(result._value))) is not None:
        return one
    if result.size != 1:
        raise make_not_scalar_error(caller, result.shape)
    return np.ones(result.shape, result.dtype)[()]


def make_no_graph_error() -> RuntimeError:
    return RuntimeError(
        "this tensor has no graph: it depends on no tensor that requires a gradient, or it was "
        "computed under no_grad(). Create the inputs with ag.variable(...)"
    )


def make_not_scalar_error(caller: str, shape: Shape) -> ValueError:
    return ValueError(
        f"{caller} needs a scalar, but the result has shape {shape}. Reduce it with .sum() or "
        ".mean(), or pass a gradient of that shape to backward(gradient=...)"
    )

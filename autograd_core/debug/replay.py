"""Read-only inspection of a graph: its nodes, their saved values, and a replayed backward pass."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np

from ..arrays.tracing import tracing_state
from ..core.backward import backpropagate
from ..core.context import no_grad
from ..core.graph import (
    CONSTANT,
    NOTHING_SAVED,
    ArraySpec,
    Node,
    Released,
    make_node,
    snapshot_value,
)
from ..core.op import ElementwiseOp, Op
from ..core.tensor import Tensor
from ..transforms.custom_ops import CustomOp
from ..transforms.rematerialization import RematerializedValues
from ..typing import Array

T = TypeVar("T")
Edge = tuple[Node, int]  # a consumer, and the index of one of its operands

_EDGE_PROBE = Op("edge_probe", lambda x: x, lambda g: g)
_EDGE_PROBE.is_data_movement = True  # so that it propagates the mask of a selection


def get_root_node(tensor: Tensor, caller: str) -> Node:
    """Return the node of `tensor`, or a new constant node if it is not tracked.

    Raises:
        TypeError: If `tensor` is not a tensor.
        CompileError: If this thread is tracing.
        ValueError: If `tensor` is the result of a compiled function.
    """
    if not isinstance(tensor, Tensor):
        raise TypeError(f"{caller} takes a Tensor, such as a loss, not a {type(tensor).__name__}")
    if tracing_state.trace is not None:
        raise tracing_state.trace.make_unsupported_error(
            f"{caller} is called here", "Call it on the result of the eager function"
        )
    if tensor.node is None:
        node = make_node(CONSTANT, (), NOTHING_SAVED, snapshot_value(tensor.numpy()))
        node.name = tensor.name
        return node
    if tensor.node.op.is_opaque:
        raise ValueError(
            f"a compiled function records no graph: pass {caller} the result of the eager "
            "function, `step.function(...)`"
        )
    return tensor.node


def reject_opaque_node(node: Node) -> None:
    """If the computation of `node` was not recorded, raise the error that `backward()` would."""
    if node.op.is_opaque:
        node.op.vjps[0](None, ())


def sort_in_reading_order(root: Node, max_node_count: int, caller: str) -> list[Node]:
    """Sort topologically, with left operands first. Raise ValueError above `max_node_count`."""
    order, visited = [], {root}
    stack = [(root, iter(root.parents))]
    while stack:
        node, remaining_parents = stack[-1]
        for parent in remaining_parents:
            if parent not in visited:
                visited.add(parent)
                stack.append((parent, iter(parent.parents)))
                break
        else:
            order.append(node)
            stack.pop()
        if len(visited) > max_node_count:
            raise ValueError(
                f"{caller} takes a graph of up to {max_node_count:,} nodes, and this one has more. "
                "Use a tensor nearer the inputs, a smaller batch or fewer steps"
            )
    return order


def get_static_arguments(node: Node) -> Sequence[Any] | None:
    """Return an op's axes, index and so on, or None if `backward()` has freed them."""
    count, saved = node.op.static_argument_count, node.saved
    if not count:
        return ()
    if isinstance(saved, RematerializedValues):
        return saved.get_static_arguments()
    if isinstance(saved, Released):
        return saved or None
    return node.get_saved_values()[-1 - count : -1]


def reconstruct_saved_values(node: Node) -> list[Any]:
    """Return `[*arguments, out]`, from snapshots if the node does not store them.

    A large array that is not stored is represented by its `ArraySpec`.
    """
    if type(node.saved) is list and node.parents:
        return node.saved
    operands = [parent.value for parent in node.parents]
    for index, parent in enumerate(node.parents):
        if parent.op is CONSTANT and not parent.value.shape and isinstance(node.op, ElementwiseOp):
            operands[index] = parent.value.item()  # a Python number does not promote the dtype
    static_arguments = get_static_arguments(node) or [None] * node.op.static_argument_count
    return [*operands, *static_arguments, node.value]


def is_elementwise(node: Node) -> bool:
    """Return whether the VJP is a product with a local derivative, as for any op on scalars."""
    is_scalar = not any(source.value.shape for source in (node, *node.parents))
    return is_scalar or isinstance(node.op, ElementwiseOp)


def can_replay(node: Node) -> bool:
    """Return whether the values that the node's VJPs read are stored or can be reconstructed."""
    if node.op.is_opaque:
        return False
    if not isinstance(node.saved, Released):
        return True
    is_small = not any(type(source.value) is ArraySpec for source in (node, *node.parents))
    return is_small and get_static_arguments(node) is not None and _has_valid_snapshots(node)


def _has_valid_snapshots(node: Node) -> bool:
    """A parent's snapshot differs from the operand if its `.data` was written in between."""
    if isinstance(node.op, CustomOp):  # it may have side effects, so it must not run again
        return True
    with np.errstate(all="ignore"):
        out = node.op.forward(*reconstruct_saved_values(node)[:-1])
        return (out == node.value).all() or np.allclose(out, node.value, rtol=1e-4, equal_nan=True)


def replay_backward_pass(
    order: Sequence[Node],
    seed: Array,
    is_probed: Callable[[Node], bool],
    convert_gradient: Callable[[Array], T],
) -> dict[Node | Edge, T]:
    """Run the backward pass on a copy of a graph, and collect the gradients.

    An identity node is inserted into each probed edge, so its gradient is the edge's contribution.

    Args:
        order: The nodes to visit, in topological order.
        seed: The gradient of the last node.
        is_probed: Whether to collect the contributions that a node receives.
        convert_gradient: Copies or summarizes a gradient, whose memory the pass may then reuse.

    Returns:
        The converted gradient of each node, and contribution of each probed edge.
    """
    copies: dict[Node, Node] = {}
    originals: dict[Node, Node | Edge] = {}
    for node in order:
        parents = [copies.get(parent, parent) for parent in node.parents]
        for index in reversed(range(len(parents))):  # the pass then visits them from the left
            parent = node.parents[index]
            if parent in copies and parent.op is not CONSTANT and is_probed(parent):
                parents[index] = make_node(_EDGE_PROBE, (copies[parent],), [], parent.value)
                originals[parents[index]] = (node, index)
        saved = reconstruct_saved_values(node) if isinstance(node.saved, Released) else node.saved
        copies[node] = make_node(node.op, tuple(parents), saved, node.value)
        originals[copies[node]] = node
    with no_grad(), np.errstate(all="ignore"):
        gradients = backpropagate(list(originals), seed, active_nodes=originals)
        return {originals[copy]: convert_gradient(gradient) for copy, gradient in gradients}

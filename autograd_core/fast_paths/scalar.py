"""Operators on two float64 scalars, and the backward pass through them.

A network written neuron by neuron has millions of such nodes, and no array work to hide Python's
overhead behind.
"""

from __future__ import annotations

from collections.abc import Callable, Container, Sequence
from operator import attrgetter
from typing import Any

from numpy import float64

from ..core.backward import propagate_to_parents
from ..core.context import NodeGradients, context
from ..core.forward import make_constant_node
from ..core.gradients import SparseGradient, match_shape_and_dtype
from ..core.graph import CONSTANT, Node
from ..core.op import Op
from ..core.tensor import Tensor, wrap_array
from ..dispatch import dispatch_backward_pass
from ..typing import Array
from .forward import apply_fast


class _SavedInParents:
    """The operands and the result are the nodes' own snapshots, so nothing else is stored."""

    def load_values(self, node: Node) -> Sequence[Any]:
        return node.parents[0].value, node.parents[1].value, node.value


SAVED_IN_PARENTS = _SavedInParents()


class ScalarBinaryNode(Node):
    """Holds its parents without a tuple, which would double the garbage collector's work."""

    __slots__ = ("left", "right")

    left: Node
    right: Node
    parents = property(attrgetter("left", "right"))


def make_binary_operator(op: Op) -> Callable[[Tensor, object], Tensor]:
    """Return a method such as `__mul__`."""
    forward = op.forward

    def apply_operator(self: Tensor, other: object) -> Tensor:
        if isinstance(other, Tensor):
            if type(self._value) is not float64:
                return apply_fast(op, (self, other))
            x, y, left, right = self._value, other._value, self._node, other._node
            state = context.__dict__
            if (
                type(y) is float64
                and (left or right)
                and state["grad_enabled"]
                and not state["interceptors"]
            ):
                left = left or make_constant_node(x, self)
                right = right or make_constant_node(y, other)
                if x is left.value and y is right.value:
                    node = ScalarBinaryNode()
                    node.op, node.left, node.right = op, left, right
                    node.saved, node.value, node.scope = (
                        SAVED_IN_PARENTS,
                        forward(x, y),
                        state["scope"],
                    )
                    node.grad = node.name = node.owner = None
                    return wrap_array(node.value, node)
        elif getattr(other, "__array_ufunc__", True) is None:  # NumPy's way to opt out of ufuncs
            return NotImplemented
        return apply_fast(op, (self, other))

    return apply_operator


def backpropagate_fast(
    order: Sequence[Node], seed: Array, active_nodes: Container[Node] | None = None
) -> NodeGradients:
    """Yield each node with its gradient, as `backpropagate` does."""
    if context.interceptors:
        return dispatch_backward_pass(order, seed, active_nodes)
    return _visit_nodes(order, seed, active_nodes)


def _visit_nodes(
    order: Sequence[Any], seed: Array, active_nodes: Container[Node] | None
) -> NodeGradients:
    pending: dict[Node, Any] = {order[-1]: seed}
    for node in reversed(order):
        gradient, mask = pending.pop(node, None), None
        if gradient is None:
            continue
        if type(gradient) is not float64 and isinstance(gradient, SparseGradient):
            # `A.T[i]` in a loop would otherwise create a dense gradient for each transpose.
            is_unobserved = node.op.is_data_movement and node.owner and node.owner() is None
            if is_unobserved and (moved := gradient.move_to_operand(node)) is not None:
                yield node, gradient  # only its shape and dtype are of use
                parent = node.parents[0]
                if active_nodes is None or parent in active_nodes:
                    pending[parent] = pending[parent] + moved if parent in pending else moved
                continue
            gradient, mask = gradient.materialize(bool(node.parents))
        yield node, gradient

        saved = node.saved
        if saved is SAVED_IN_PARENTS and type(gradient) is float64 and mask is None:
            left, right, vjps = node.left, node.right, node.op.vjps
            saved = left.value, right.value, node.value
            if left.op is not CONSTANT and (active_nodes is None or left in active_nodes):
                contribution = vjps[0](gradient, saved)
                pending[left] = pending[left] + contribution if left in pending else contribution
            if right.op is not CONSTANT and (active_nodes is None or right in active_nodes):
                contribution = vjps[1](gradient, saved)
                pending[right] = pending[right] + contribution if right in pending else contribution
        elif parents := node.parents:
            saved = saved if type(saved) is list else saved.load_values(node)
            if mask is not None:
                propagate_to_parents(node, gradient, mask, saved, pending, active_nodes)
                continue
            index = 0  # `propagate_to_parents`, inlined
            for parent in parents:
                if parent.op is not CONSTANT and (active_nodes is None or parent in active_nodes):
                    part, operand = node.op.vjps[index](gradient, saved), parent.value
                    if part.shape != operand.shape or part.dtype is not operand.dtype:
                        part = match_shape_and_dtype(part, operand)
                    pending[parent] = pending[parent] + part if parent in pending else part
                    del part  # with no other reference, the pass can reuse the array
                index += 1  # noqa: SIM113  (cheaper than enumerate)

"""The computation graph.

Every op on a tracked tensor creates a `Node` that points to its operands' nodes. Nothing points
forward, so a graph has no reference cycles, and it is freed when its last result is dropped.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, Protocol

import numpy as np

from ..typing import DType, Shape
from .op import Op

MAX_SNAPSHOT_SIZE = 64  # a node keeps a value and a gradient of up to this many elements

VARIABLE = Op("variable", lambda: None)  # a leaf that requires a gradient
CONSTANT = Op("constant", lambda: None)  # a leaf that does not
NOTHING_SAVED: list[Any] = []  # the saved values of every leaf


class Node:
    """One value in a graph, and the op that computed it. `make_node` creates one."""

    __slots__ = ("grad", "name", "op", "owner", "parents", "saved", "scope", "value")

    op: Op
    parents: tuple[Node, ...]  # one for each operand
    saved: list[Any] | SavedValueLoader  # `[*arguments, out]`, for the VJPs
    value: Any  # a snapshot of the result: see `snapshot_value`
    grad: Any  # a snapshot of its gradient in the latest backward pass, or None
    owner: Callable[[], Any] | None  # a weak reference to the tensor whose `.grad` to fill in
    name: str | None  # for diagrams
    scope: Scope | None  # for diagrams

    def get_saved_values(self) -> Sequence[Any]:
        """Return the op's arguments and result. Those that no VJP reads are only snapshots."""
        return self.saved if isinstance(self.saved, list) else self.saved.load_values(self)

    def release_saved_values(self) -> None:
        """Free the saved arrays. A small op keeps its static arguments, for diagrams."""
        count, saved = self.op.static_argument_count, self.saved
        if count and isinstance(saved, list) and _is_small(self):
            self.saved = Released(saved[-1 - count : -1])
        elif self.parents:
            self.saved = RELEASED

    def __repr__(self) -> str:
        return f"<node {self.op.name} {self.value.shape}>"


def make_node(
    op: Op,
    parents: tuple[Node, ...],
    saved: list[Any] | SavedValueLoader,
    value: object,
    scope: Scope | None = None,
) -> Node:
    node = Node()
    node.op = op
    node.parents = parents
    node.saved = saved
    node.value = value
    node.scope = scope
    node.grad = node.name = node.owner = None
    return node


def sort_nodes(root: Node, stop_at: frozenset[Node] = frozenset()) -> list[Node]:
    """Return the nodes that `root` depends on in topological order: parents first, `root` last.

    The depth-first search has its own stack, so a graph can be of any depth. It does not continue
    past the nodes in `stop_at`.
    """
    order = [*stop_at]
    if root in stop_at:
        order.remove(root)
    visited = set(order)
    stack: list[Any] = [root]
    while stack:
        node = stack.pop()
        if node is None:  # a marker: all parents of the node below it are now in `order`
            order.append(stack.pop())
        elif node not in visited:
            visited.add(node)
            if parents := node.parents:
                stack.append(node)
                stack.append(None)
                stack += parents
            else:
                order.append(node)
    return order


class ArraySpec:
    """The shape and dtype of an array that is too large to keep."""

    __slots__ = ("dtype", "shape")

    shape: Shape
    dtype: DType


def snapshot_value(array: Any) -> Any:
    """Return what a node keeps of an array: all of a small one, the spec of a large one."""
    if type(array) is np.float64:
        return array
    if array.size <= MAX_SNAPSHOT_SIZE:
        return array if array.base is None else array.copy()  # a view would keep its base alive
    spec = ArraySpec()
    spec.shape, spec.dtype = array.shape, array.dtype
    return spec


def _is_small(node: Node) -> bool:
    """If an operand or the result is large, a static argument such as a mask may be too."""
    return ArraySpec not in [type(source.value) for source in (node, *node.parents)]


class SavedValueLoader(Protocol):
    """What a node holds in place of its saved values when it does not store them."""

    def load_values(self, node: Node) -> Sequence[Any]: ...


class Released(tuple[Any, ...]):
    """Marks a node whose saved values a backward pass has freed. It may hold static arguments."""

    __slots__ = ()

    def load_values(self, node: Node) -> Sequence[Any]:
        raise RuntimeError(
            f"an earlier backward() has freed the saved values of this graph's {node.op.name} "
            "node. To differentiate a graph twice, call backward(retain_graph=True) the first time"
        )


RELEASED = Released()


class Scope:
    """One entry into a `name_scope`. Two calls of a module have two scopes."""

    __slots__ = ("name", "parent", "source")

    name: str
    parent: Scope | None
    source: Callable[[], object] | None  # a weak reference to the object that was called

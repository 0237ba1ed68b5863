"""Every access of a compiled call to the private fields of `Tensor`.

The getters also accept the captured tensors of tensor_state.py, which have the same fields.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from enum import Enum, auto
from operator import attrgetter
from typing import Any
from weakref import ref

import numpy as np

from ...core.graph import VARIABLE, Node, Released, make_node, snapshot_value
from ...core.tensor import Tensor
from ...utils.refcounts import UNIQUE_REFCOUNT, get_refcount, is_shared
from ...views.tracking import ViewLink, find_root, get_link, invalidate_views
from .guards.codegen import GuardCodeBuilder
from .tensor_state import BOUNDARY_RELEASED, COMPILED_BOUNDARY

_VALUE, _GRADIENT, _NODE, _IS_EXPORTED = "_value", "_grad", "_node", "_is_data_exported"
_WRITABLE_ORIGINS = ("user", "op", "array")

# These run in C, so a call that reads many tensors pays for no Python frame.
get_array: Callable[[object], Any] = attrgetter(_VALUE)
get_gradient_array: Callable[[object], Any] = attrgetter(_GRADIENT)
get_node: Callable[[object], Node | None] = attrgetter(_NODE)
get_origin: Callable[[object], Any] = attrgetter("_origin")
_get_aliases: Callable[[object], object] = attrgetter("_aliases")


class History(Enum):
    """How a tensor is attached to the autodiff graph."""

    UNTRACKED = auto()
    LEAF = auto()
    LIVE = auto()
    RELEASED = auto()  # a backward pass has freed its saved values


# Reading a member from its class is slow before Python 3.12.
_UNTRACKED, _LEAF, _RELEASED = History.UNTRACKED, History.LEAF, History.RELEASED


def get_history(node: Node | None) -> History:
    """Return the history of the tensor whose node is `node`."""
    if node is None:
        return History.UNTRACKED
    if node.op is VARIABLE:
        return History.LEAF
    return History.RELEASED if isinstance(node.saved, Released) else History.LIVE


def set_history(tensor: Tensor, history: History, parents: tuple[Node, ...]) -> None:
    """Attach a node in place of the graph that was never built. It rejects a backward pass."""
    if history is _UNTRACKED:
        tensor._node = None
    elif history is _LEAF:
        tensor._unlink_from_root()  # a leaf owns its elements
        tensor._attach_leaf_node()
    else:
        value = snapshot_value(tensor._value.copy() if tensor._is_data_exported else tensor._value)
        saved = BOUNDARY_RELEASED if history is _RELEASED else [None]
        tensor._node = make_node(COMPILED_BOUNDARY, parents, saved, value)


def list_parent_nodes(tensors: Iterable[Tensor]) -> tuple[Node, ...]:
    """Return the nodes that a result may depend on, or a new variable if no tensor is tracked."""
    nodes = tuple(filter(None, map(get_node, tensors)))
    return nodes or (make_node(VARIABLE, (), [], np.float64(0)),)


def prepare_for_update(tensor: Tensor) -> bool:
    """Make the array of `tensor` writable in place, and return whether the user holds it too."""
    if tensor._aliases and get_link(tensor) is None:
        invalidate_views(tensor)  # so that they follow a new history too
    _ = tensor.data  # copy-on-write; a view gets a part of its root's array
    return is_shared(tensor, _VALUE)


def has_view(tensors: Iterable[Tensor]) -> bool:
    """Return whether one of `tensors` is a view."""
    return ViewLink in map(type, map(_get_aliases, tensors))


def is_plainly_writable(tensors: Iterable[Tensor]) -> bool:
    """Return whether none of `tensors` is an element or the result of `detach()`."""
    return all(map(_WRITABLE_ORIGINS.__contains__, map(get_origin, tensors)))


def is_data_exported(tensor: object) -> bool:
    """Return whether the array of `tensor` is the one that `.data` has returned."""
    return bool(getattr(tensor, _IS_EXPORTED))


def set_origin(tensor: Tensor, origin: Any) -> None:
    """Set how `tensor` was made, which decides whether it can be written to."""
    tensor._origin = origin


def mark_detached(tensor: Tensor, source: Tensor) -> None:
    """Make `tensor` reject writes, as the result of `source.detach()` does."""
    root = find_root(source)
    tensor._origin = root._origin if isinstance(root._origin, ref) else ref(root)


def get_gradient_buffer(tensor: Tensor) -> np.ndarray:
    """Return an array to write a gradient to. One that the user holds is never overwritten."""
    if tensor.grad is None:
        return np.empty(tensor.shape, tensor.dtype)
    return tensor._grad if get_refcount(tensor._grad) == UNIQUE_REFCOUNT else tensor._grad.copy()


def set_gradient_arrays(tensors: Sequence[Tensor], arrays: Sequence[np.ndarray]) -> None:
    """Make each of `arrays` the gradient of its tensor, without a copy."""
    for tensor, array in zip(tensors, arrays, strict=True):
        tensor._grad = array


def make_state_reader(
    tensors: Sequence[Tensor],
    expected_nodes: Sequence[object],
    updated_indices: Sequence[int],
    gradient_indices: Sequence[int],
) -> Callable[[], Any]:
    """Generate the function that the fast path calls for the arrays of `tensors`.

    It is one expression, since a loop would cost as much as a small training step.

    Args:
        tensors: The tensors whose arrays are inputs.
        expected_nodes: Their nodes after the last full check. The caller updates this list.
        updated_indices: The indices of the tensors that the executable updates in place.
        gradient_indices: The indices of the tensors whose gradients are inputs too.

    Returns:
        A function that returns the arrays and then the gradients. It returns False if a node has
        changed, or if anything else refers to an array that would be overwritten.
    """
    code = GuardCodeBuilder()
    names = list(map(code.bind_object, tensors))
    nodes_name, refcount_name = code.bind_object(expected_nodes), code.bind_object(get_refcount)
    arrays = [f"{name}.{_VALUE}" for name in names]
    gradients = [f"{names[index]}.{_GRADIENT}" for index in gradient_indices]
    overwritten = [arrays[index] for index in updated_indices] + gradients
    return code.build_conjunction(
        [
            *[f"{name}.{_NODE} is {nodes_name}[{index}]" for index, name in enumerate(names)],
            *[f"{names[index]}.{_IS_EXPORTED}" for index in updated_indices],
            *[f"{refcount_name}({array}) == {UNIQUE_REFCOUNT}" for array in overwritten],
            f"[{', '.join(arrays + gradients)}]",
        ]
    )

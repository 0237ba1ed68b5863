"""`core.backward.backward`, with its calls for each node inlined."""

from __future__ import annotations

from typing import Any

from numpy import float64, ndarray

from ..arrays.device import unwrap_device_array
from ..core.backward import backward, store_gradients
from ..core.context import context
from ..core.graph import RELEASED, ArraySpec, Node, snapshot_value, sort_nodes
from ..dispatch import dispatch_backward_pass
from ..typing import Array
from .scalar import SAVED_IN_PARENTS, backpropagate_fast


def backward_fast(root: Node, seed: Array, retain_graph: bool) -> None:
    """Fill in `.grad` of every live tensor that `root` depends on, and free the saved values."""
    if context.interceptors:
        backward(root, seed, retain_graph, dispatch_backward_pass)
        return
    order = sort_nodes(root)
    results: list[Any] = []
    for node, gradient in backpropagate_fast(order, seed):
        if type(gradient) is float64:
            node.grad = gradient
        elif type(gradient) is not ndarray:
            node.grad = snapshot_value(unwrap_device_array(gradient))
        elif type(node.value) is ArraySpec:  # the gradient has the same shape and dtype
            node.grad = node.value
        else:
            node.grad = gradient if gradient.base is None else gradient.copy()
        if node.owner and (tensor := node.owner()) is not None:
            results.append((tensor, node, gradient))
        del gradient
    store_gradients(results)
    if not retain_graph:
        for node in order:
            if node.saved is SAVED_IN_PARENTS:
                node.saved = RELEASED
            elif node.op.static_argument_count and type(node.value) is not ArraySpec:
                node.release_saved_values()
            elif node.parents:
                node.saved = RELEASED

"""A copy of a graph with its arrays on the host, so that NumPy code can inspect any graph."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TypeVar

from ..arrays.device import devices_by_type, is_device_array, to_host
from ..core.graph import Node, Released, SavedValueLoader, make_node
from ..core.op import Op
from ..dispatch import transfer_op
from ..transforms.rematerialization import RematerializedValues
from ..utils.pytree import map_leaves

T = TypeVar("T")

# Replaces `transfer_op`, whose VJP would move a gradient back to the device.
_HOST_TRANSFER = Op("to", lambda x, source, device: x, lambda g: g)
_HOST_TRANSFER.is_data_movement = True


def copy_graph_to_host(nodes: Sequence[Node]) -> dict[Node, Node]:
    """Map each node to an equivalent one that holds only host arrays. No node is modified.

    Args:
        nodes: A whole graph, in topological order.

    Returns:
        A dict in the order of `nodes`. If the graph holds no device array, nothing is copied, and
        each node maps to itself.
    """
    if not _has_device_arrays(nodes):
        return dict(zip(nodes, nodes, strict=True))
    copies: dict[Node, Node] = {}
    for node in nodes:
        copy = copies[node] = make_node(
            _HOST_TRANSFER if node.op is transfer_op else node.op,
            tuple(copies[parent] for parent in node.parents),
            _download_saved_values(node),
            _download_arrays(node.value),
            node.scope,
        )
        copy.grad, copy.name, copy.owner = _download_arrays(node.grad), node.name, node.owner
    return copies


def _has_device_arrays(nodes: Sequence[Node]) -> bool:
    """Collect types before looking up devices, so that the scan makes no call for each node."""
    values: list[object] = []
    for node in nodes:
        if node.op is transfer_op:
            return True
        values += (node.value, node.grad)
        saved = node.saved
        if type(saved) is RematerializedValues:
            _, arguments = saved.replay.steps[saved.step_index]
            values += arguments
        elif type(saved) is list or type(saved) is Released:
            values += saved
    values += [item for value in values if type(value) is tuple for item in value]  # of an index
    return not all(devices_by_type[cls].is_host for cls in set(map(type, values)))


def _download_saved_values(node: Node) -> list[object] | SavedValueLoader:
    saved = node.saved
    if type(saved) is Released:
        return Released(_download_arrays(list(saved)))
    if isinstance(saved, list | RematerializedValues):
        return _download_arrays(list(node.get_saved_values()))
    return saved  # a loader that stores no array


def _download_arrays(tree: T) -> T:
    def download_leaf(leaf: object) -> object:
        if not is_device_array(leaf):
            return leaf
        array = to_host(leaf)
        return array if array.ndim else array[()]

    return map_leaves(download_leaf, tree)

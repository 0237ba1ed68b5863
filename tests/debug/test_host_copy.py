import numpy as np
import pytest

import autograd_core as ag
from autograd_core.arrays.device import is_device_array
from autograd_core.core.graph import Node
from autograd_core.debug.host_copy import copy_graph_to_host
from autograd_core.utils.pytree import list_leaves

from ..devices.conftest import cupy  # noqa: F401  (an autouse fixture)


def test_host_graph_is_not_copied():
    nodes = ag.topological_order(ag.sin(ag.variable([1.0, 2.0]))[[0, 0]].sum())
    assert copy_graph_to_host(nodes) == {node: node for node in nodes}


@pytest.mark.parametrize("size", [2, 100])  # the nodes of large arrays have no snapshots
@pytest.mark.parametrize(
    "function",
    [ag.sin, ag.recompute(ag.sin), lambda x: x[ag.Tensor(np.arange(len(x)), device="cuda")]],
    ids=["saved", "recomputed", "static_argument"],
)
def test_copy_has_no_device_arrays(function, size):
    y = function(ag.variable(np.ones(size), device="cuda"))
    copies = copy_graph_to_host(ag.topological_order(y))
    assert copies[y.node].parents == tuple(copies[parent] for parent in y.node.parents)
    for node, copy in copies.items():
        assert copy is not node
        assert not any(map(is_device_array, list_leaves([copy.value, copy.get_saved_values()])))


@pytest.mark.parametrize("after_backward", [False, True])
def test_diagrams_never_write_to_live_nodes(after_backward, monkeypatch):
    x = ag.variable([1.0, 2.0], device="cuda")
    y = (ag.sin(x) * x).to("cpu").sum()
    if after_backward:
        y.backward()
    live_nodes = set(ag.topological_order(y))

    def set_attribute(node, name, value):
        assert node not in live_nodes
        object.__setattr__(node, name, value)

    monkeypatch.setattr(Node, "__setattr__", set_attribute, raising=False)
    assert "sin(x)" in ag.draw(y).source
    assert "cos(x)" in ag.explain(y).html
    assert "cos(x)" in ag.derive(y, x).formula

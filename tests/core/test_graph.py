"""Nodes: their order, their snapshots, and when their saved values are freed."""

import gc

import numpy as np
import pytest

import autograd_core as ag

from .measurement import measure_peak_bytes


def test_graph_has_no_reference_cycles():
    gc.collect()
    gc.disable()
    try:
        x = ag.variable(np.ones(100))
        y = np.exp(x * 2)
        y[0] = x[1] * x[2]
        y.sum().backward()
        del x, y
        assert gc.collect() == 0
    finally:
        gc.enable()


def test_topological_order_lists_parents_first():
    x = ag.variable(2.0)
    y = (x * x + x) / 3
    order = ag.topological_order(y)
    assert order[-1] is y.node
    assert sorted(node.op.name for node in order) == [
        "add",
        "constant",
        "divide",
        "multiply",
        "variable",
    ]
    assert all(order.index(p) < order.index(node) for node in order for p in node.parents)


def test_second_backward_pass_error_names_retain_graph():
    x = ag.variable(2.0)
    shared = x * x
    (shared + 1).backward()
    with pytest.raises(RuntimeError, match="retain_graph=True"):
        (shared * 2).backward()
    assert x.grad == 4


def test_retained_loss_references_no_large_array():
    w = ag.variable(np.ones(100_000))

    def run_training():
        losses = []
        for _ in range(50):
            hidden = np.tanh(w * np.ones(100_000))
            loss = (hidden * hidden)[:3].sum() + hidden.mean()
            loss.backward()
            losses.append(loss)

    assert measure_peak_bytes(run_training) < 15 * w.data.nbytes


def test_node_snapshots_ignore_later_updates():
    x = ag.variable([1.0, 2.0])
    y = (x * x).sum()
    y.backward()
    x.data -= 1
    (x * 5).sum().backward()
    leaf = ag.topological_order(y)[0]
    assert (leaf.value.tolist(), leaf.grad.tolist()) == ([1, 2], [2, 4])

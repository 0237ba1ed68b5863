import numpy as np

import autograd_core as ag
import nn
from nn import functional

from ..helpers import (
    EXAMPLES,
    count_nodes,
    list_texts,
    parse_nodes,
)


def test_long_loop_collapses_into_one_step():
    w, u, h, loss = ag.variable(0.5), ag.variable(0.1), 0.0, 0
    for x in np.linspace(0, 1, 5000):
        h = ag.tanh(w * h + u * x)
        loss = loss + h**2
    loss.backward()
    diagram = ag.draw(loss)
    assert "repeated 5,000 times" in list_texts(diagram) and count_nodes(diagram) == 8
    assert list_texts(diagram).count(" next step ") == 2
    assert parse_nodes(diagram)["w"].lines[-1] == f"{w.grad:.5g}"


def test_lstm_gates_are_not_merged():
    diagram = EXAMPLES["draw_lstm"]()
    gates = {title[:5] for title in parse_nodes(diagram)}
    assert {"f = s", "i = s", "o = s", "g = t"} < gates and "repeated 20 times" in list_texts(
        diagram
    )


def test_nested_loops_collapse_separately():
    weights = [ag.variable(float(n)) for n in range(10)]
    outputs = [ag.tanh(sum(w * x for w in weights)) for x in range(30)]
    diagram = ag.draw(ag.stack(outputs).sum())
    assert {"repeated 300 times", "repeated 30 times"} < set(list_texts(diagram))
    assert count_nodes(diagram) == 6


def test_loss_stays_one_node_in_loop_with_modules():
    model, loss = nn.MLP([2, 4, 4, 3]), 0
    for _ in range(20):
        loss = loss + functional.cross_entropy(model(np.ones((2, 2))), [0, 1], label_smoothing=0.1)
    loss.backward()
    titles = list(parse_nodes(ag.draw(loss)))
    assert sum("cross_entropy" in title for title in titles) == 1 and len(titles) < 12

import numpy as np
import pytest

import autograd_core as ag
from autograd_core.viz.graph import colors
from nn import functional

from ..helpers import list_edge_colors, parse_nodes


def test_gradients_belong_to_drawn_graph():
    x = ag.variable(1.0)
    first, second, third = 2 * x, 5 * x, 7 * x
    first.backward()
    second.backward()
    assert parse_nodes(ag.draw(first))["x"].lines[-1] == "2"
    assert "grad" not in parse_nodes(ag.draw(third))["x"].lines
    assert x.grad == 7


def test_large_tensor_shows_shape_and_magnitude():
    w = ag.variable(np.ones((30, 40)))
    y = ((w * 2) * 3).sum()
    y.backward(retain_graph=True)
    assert parse_nodes(ag.draw(y))["v1 = w × 2"].lines == ["shape", "30×40", "max |grad|", "3"]
    y.backward()
    freed = parse_nodes(ag.draw(y))
    assert freed["v1 = w × 2"] == (["shape", "30×40"], colors.BACKGROUND)
    assert "max |grad|" in freed["w"][0]


def test_overwritten_result_shows_stored_gradients():
    x = ag.variable([1.3])
    rounded = 2 * x
    rounded.data = np.round(rounded.numpy())  # a straight-through estimator
    y = (rounded**2).sum()
    y.backward()
    assert x.grad == 12 and parse_nodes(ag.draw(y))["x"].lines[-1] == "12"
    with pytest.raises(RuntimeError, match="retain_graph"):
        ag.explain(y)


def test_edge_into_loss_has_color_of_total_gradient():
    x = ag.variable([0.3])
    loss = functional.binary_cross_entropy_with_logits(x, [1.0])  # its second term contributes 0
    loss.backward()
    reference = ag.variable(0.3) * float(x.grad[0])
    reference.backward()
    assert list_edge_colors(ag.draw(loss))[0] == list_edge_colors(ag.draw(reference))[0]

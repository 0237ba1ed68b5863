import json

import numpy as np
import pytest

import autograd_core as ag
from autograd_core.utils.pytree import list_leaves
from autograd_core.viz.diagram import Diagram

from ..ops.samples import SAMPLES, make_inputs
from .helpers import (
    list_cards,
    parse_steps,
)


def get_final_gradients(player):
    return {
        card["formula"]: json.loads(card["exact"]) for card in list_cards(parse_steps(player)[-1])
    }


def test_backward_step_shows_chain_rule_and_sum():
    x = ag.variable(1.0)
    y = ag.exp(x**2 + 3 * x)
    edge_steps = [step for step in parse_steps(ag.explain(y)) if step.get("propagated_edges")]
    assert len(edge_steps) == 5 and x.grad is None and y.grad is None
    assert [
        (card["formula"] or card["role"], card["grid"][0][0]) for card in list_cards(edge_steps[-1])
    ] == [
        ("g = ∂y/∂v1", "54.598"),
        ("∂v1/∂x = 2 × x", "2"),
        ("2 × g × x", "109.2"),
        ("from v2", "163.79"),
        ("from v1", "109.2"),
        ("sum: ∂y/∂x", "272.99"),
    ]
    y.backward()  # the graph was not freed


@pytest.mark.parametrize("sample", SAMPLES, ids=lambda f: f"line {f.__code__.co_firstlineno}")
def test_explain_matches_backward_for_every_op(sample, monkeypatch):
    monkeypatch.setattr("autograd_core.viz.explain.MAX_NODE_COUNT", 2000)
    monkeypatch.setattr("autograd_core.viz.explain.can_lay_out", lambda graph: True)
    monkeypatch.setattr(Diagram, "render", lambda *_: b"<svg/>")
    xs = [ag.variable(x, f"x{index}") for index, x in enumerate(make_inputs(sample))]
    tracked = [y for y in list_leaves(sample(*xs)) if getattr(y, "requires_grad", False)]
    loss = sum((np.sin(y).sum() for y in tracked), xs[0].sum())
    is_small = all(np.prod(node.value.shape) <= 64 for node in ag.topological_order(loss))
    loss.backward(retain_graph=not is_small)
    actual = get_final_gradients(ag.explain(loss))
    for x in xs:
        if x.grad is not None and x.size:
            np.testing.assert_allclose(actual[f"∂loss/∂{x.name}"], x.grad, 1e-9, 1e-12)


def test_explain_shows_formulas_of_matmul_and_custom_op():
    W, x = ag.variable(np.ones((2, 3))), ag.variable(np.ones((3, 2)))
    cube = ag.define_op(lambda x: x**3, lambda g, x: g * 3 * x**2, name="cube")
    formulas = {
        card["formula"]
        for step in parse_steps(ag.explain(cube(W @ x).sum()))
        for card in list_cards(step)
    }
    assert {"g @ x.T", "W.T @ g", "3 × g × v1²"} < formulas


def test_explain_handles_discarded_elements_under_recompute():
    x = ag.variable([0.0, 4.0])
    with np.errstate(all="ignore"):
        y = ag.recompute(lambda x: np.where(x > 1, x * np.log(x), 0))(x).sum()
    assert get_final_gradients(ag.explain(y))["∂y/∂x"] == [0, pytest.approx(2.38629, 1e-5)]


def test_explain_uses_gradient_argument():
    x = ag.variable([1.0, 2.0])
    y = x * x
    assert get_final_gradients(ag.explain(y, [1, 10])) == {"∂y/∂x": [2, 40]}


def test_explain_rejects_invalid_arguments(tmp_path):
    x = y = ag.variable(np.ones(100))
    with pytest.raises(ValueError, match="scalar"):
        ag.explain(x * 2)
    loss = (x * x).sum()
    with pytest.raises(ValueError, match=r"\.html"):
        ag.explain(loss).save(tmp_path / "player.svg")
    loss.backward()
    with pytest.raises(RuntimeError, match="retain_graph=True"):
        ag.explain(loss)
    for _ in range(300):
        y = y + x
    with pytest.raises(ValueError, match="up to 200 nodes"):
        ag.explain(y.sum())


def test_explain_rejects_compiled_result_inside_graph():
    x = ag.variable(1.0)
    with pytest.raises(ag.CompileError, match="compiled and eager"):
        ag.explain(ag.compile(lambda a: a * a)(x) * 2)


def test_explain_recomputes_large_values():
    x = ag.variable(np.zeros(100))
    y = ag.recompute(lambda x: ag.sin(ag.cos(x)))(x).sum()
    cards = [card for step in parse_steps(ag.explain(y)) for card in list_cards(step)]
    local_derivative = next(card for card in cards if card["role"] == "local derivative")
    assert local_derivative["grid"][0][0] == "0.54"  # cos(cos(0))

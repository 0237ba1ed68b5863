import numpy as np
import pytest

import autograd_core as ag

from .helpers import (
    EXAMPLES,
    list_texts,
    parse_nodes,
)


def test_draw_shows_gradients_only_after_backward():
    x = ag.variable(1.0)
    y = ag.exp(x**2 + 3 * x)
    before = ag.draw(y)
    assert parse_nodes(before)["y = exp(v3)"].lines == ["value", "54.598"]
    assert "Gradients: not computed" in list_texts(before)
    y.backward()
    assert parse_nodes(ag.draw(y))["x"].lines == ["value", "1", "grad", "272.99"]


def test_draw_shows_one_edge_per_use():
    x = ag.variable(3.0)
    assert ag.draw(x * x).source.count("->") == 2


def test_draw_shows_second_derivative():
    assert parse_nodes(EXAMPLES["draw_second_derivative"]())["x"].lines[-1] == "1474.2"  # 27 e⁴


def build_random_graph(rng, count):
    values = [ag.variable(0.5), ag.variable(0.25)]
    for _ in range(count):
        other = values[rng.integers(len(values))]
        values.append(
            [np.add, np.subtract, np.maximum, np.minimum][rng.integers(4)](values[-1], other)
        )
    return values[-1]


@pytest.mark.parametrize("count", [250, 3000])
def test_draw_truncates_irregular_graph(rng, count):
    y = build_random_graph(rng, count)
    texts = list_texts(ag.draw(y))
    assert any("earlier nodes" in text for text in texts)
    assert any("nearest the result" in text for text in texts)
    with pytest.raises(ValueError, match="too large to draw in full"):
        ag.draw(y, fold=False)


def test_draw_handles_untracked_empty_and_multiline_named_tensors():
    assert parse_nodes(ag.draw(ag.Tensor(2)))["data1"].lines == ["value", "2"]
    assert "empty" in list_texts(ag.draw(ag.variable(np.zeros((0, 2))).sum()))
    assert "a\\nb" in list_texts(ag.draw(ag.variable(1.0, "a\nb")))


def test_draw_rejects_invalid_arguments(tmp_path, monkeypatch):
    x = ag.variable(1.0)
    with pytest.raises(ValueError, match=r"\.svg"):
        ag.draw(x).save(tmp_path / "graph.jpeg")
    assert not list(tmp_path.iterdir())
    with pytest.raises(TypeError, match="not a float"):
        ag.draw(1.0)
    with pytest.raises(ValueError, match="depth"):
        ag.draw(x, depth=-1)
    with pytest.raises(ValueError, match="compiled"):
        ag.draw(ag.compile(lambda: x * 2)())
    monkeypatch.setattr("autograd_core.viz.draw.MAX_NODE_COUNT", 3)
    with pytest.raises(ValueError, match="up to 3 nodes"):
        ag.draw(x * 2 * 3)

import pytest

import autograd_core as ag

from ..helpers import NAMES_WITH_MARKUP, list_texts, parse_nodes


def test_formula_keeps_operand_order():
    a, b = ag.variable(1.0), ag.variable(2.0)
    difference = b - a
    assert {"difference = b − a", "v1 = 3 / difference"} < parse_nodes(
        ag.draw(3 / difference)
    ).keys()


def test_edges_are_numbered_if_formula_is_too_long():
    a_very_long_name, another_long_name = ag.variable(1.0), ag.variable(5.0)
    texts = list_texts(ag.draw(another_long_name - a_very_long_name))
    assert "v1 = subtract" in texts and "2" in texts


@pytest.mark.parametrize("name", NAMES_WITH_MARKUP)
def test_label_escapes_names(name):
    texts = list_texts(ag.draw(ag.variable(1.0, name) + 1))
    assert name in texts and f"v1 = {name} + 1" in texts


def test_operand_from_older_loop_step_shows_its_age():
    a, b = ag.variable(0.5), ag.variable(0.1)
    for _ in range(100):
        a, b = b, ag.tanh(a * 0.9 + b)
    titles = [title.partition(" = ")[2] for title in parse_nodes(ag.draw(a + b))]
    assert {"a + b", "b[t−2] × 0.9"} < set(titles)

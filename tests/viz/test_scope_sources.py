from functools import cache

import numpy as np

import autograd_core as ag
import nn

from .helpers import (
    parse_nodes,
)


class Scale:
    """Implements `ScopeSource` without deriving from `nn.Module`."""

    def __init__(self):
        self.factor = ag.variable([2.0, 3.0])

    def __call__(self, x):
        with ag.name_scope("Scale", self):
            return self.factor * x + 1

    def named_parameters(self):
        return [("factor", self.factor)]

    def named_modules(self):
        return [("", self)]

    def _describe_module_(self):
        return "Scale(2)"

    def _is_library_module_(self):
        return True


def test_any_class_can_be_scope_source():
    scale, x = Scale(), ag.variable(1.0)
    y = scale(x)
    assert "scale.factor" in parse_nodes(ag.draw(y))
    nodes = parse_nodes(ag.draw(y, fold=True))
    assert nodes.keys() == {"x", "y = Scale(2)"}
    assert nodes["y = Scale(2)"].lines[0] == "scale · 2 parameters"


def test_source_without_protocol_is_drawn_by_scope_name():
    x = ag.variable(1.0)
    with ag.name_scope("block", source=ag.relu):
        y = ag.sin(x * 2)
    assert parse_nodes(ag.draw(y, depth=0)).keys() == {"x", "y = block(x)"}


def test_model_needs_no_variable_in_calling_code():
    get_model = cache(lambda: nn.MLP([2, 3, 1]))
    y = get_model()(np.ones((1, 2)))
    assert "0.weight" in parse_nodes(ag.draw(y))
    assert parse_nodes(ag.draw(y, depth=1))["Linear(2, 3)"].lines[0] == "layer 0 · 9 parameters"

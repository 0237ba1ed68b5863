from contextlib import ExitStack

import numpy as np
import pytest

import autograd_core as ag
import nn
from nn import functional

from ..helpers import (
    EXAMPLES,
    count_nodes,
    list_texts,
    parse_nodes,
)


def test_each_layer_collapses_into_one_node():
    diagram = EXAMPLES["draw_cnn"]()
    assert {"BatchNorm2d(8)", "Linear(400, 10)", "loss = cross_entropy"} < parse_nodes(
        diagram
    ).keys()
    assert count_nodes(diagram) == 12
    assert any("in 12 boxes. Collapsed: modules" in text for text in list_texts(diagram))


@pytest.mark.parametrize("width", [2, 32])  # a wide layer is one op, and a narrow one many
@pytest.mark.parametrize("cls", [nn.LSTM, nn.GRU])
def test_recurrent_and_normalization_layers_collapse_completely(cls, width):
    recurrent, norm = cls(3, width), nn.LayerNorm(width)
    loss = norm(2 * recurrent(np.ones((9, 8, 3)))[0]).sum()
    titles = [title.split("(")[0] for title in parse_nodes(ag.draw(loss, fold=True))]
    assert sorted(titles) == sorted(["data", cls.__name__, "2 × …", "LayerNorm", "loss = sum"])


def test_depth_selects_modules():
    model = nn.Sequential(nn.MLP([2, 3, 4]), nn.Tanh(), nn.MLP([4, 5, 1]))
    loss = model(np.ones((1, 2))).sum()
    assert [count_nodes(ag.draw(loss, depth=depth)) for depth in (0, 1, 2)] == [3, 5, 9]
    assert count_nodes(ag.draw(loss, fold=False)) == len(ag.topological_order(loss))


def test_each_call_is_one_node_and_penalized_weight_stays_visible():
    layer = nn.Linear(2, 2)
    loss = layer(layer(np.ones((1, 2))).tanh()).sum() + (layer.weight**2).sum()
    texts = list_texts(ag.draw(loss, depth=0))
    assert texts.count("Linear(2, 2)") == 2 and "tanh" in texts and "layer.weight" in texts


LABELS, PROBABILITIES = [0, 1], np.full((2, 3), 1 / 3).tolist()


LOSS_CASES = [
    ("cross_entropy", (2, 3), LABELS, {"weight": [1, 2, 3]}),
    ("cross_entropy", (2, 3), LABELS, {"ignore_index": 1, "label_smoothing": 0.1}),
    ("cross_entropy", (100, 3), LABELS * 50, {"label_smoothing": 0.1}),
    ("cross_entropy", (2, 3, 2), [LABELS, LABELS], {}),
    ("cross_entropy", (3,), 1, {}),
    ("cross_entropy", (2, 3), PROBABILITIES, {}),
    ("nll_loss", (2, 3), LABELS, {}),
    ("hinge_loss", (2, 3), LABELS, {}),
    ("huber_loss", (2, 3), PROBABILITIES, {}),
    ("binary_cross_entropy", (2, 3), PROBABILITIES, {}),
    ("binary_cross_entropy", (2, 3), PROBABILITIES, {"weight": [1, 2, 3]}),
    ("binary_cross_entropy_with_logits", (2, 3), PROBABILITIES, {}),
    ("binary_cross_entropy_with_logits", (2, 3), PROBABILITIES, {"pos_weight": [1, 2, 3]}),
    ("kl_div", (2, 3), PROBABILITIES, {}),
]


@pytest.mark.parametrize("reduction", ["mean", "sum", "none"])
@pytest.mark.parametrize("name, shape, target, kwargs", LOSS_CASES)
def test_loss_collapses_into_one_node(name, shape, target, kwargs, reduction):
    x = ag.variable(np.full(shape, 0.3, np.float32))
    loss = getattr(functional, name)(x, target, reduction=reduction, **kwargs)
    assert parse_nodes(ag.draw(loss)).keys() == {"x", f"loss = {name}(x, …)"}
    loss.backward(np.ones(loss.shape))
    assert parse_nodes(ag.draw(loss)).keys() == {"x", f"loss = {name}(x, …)"}
    assert count_nodes(ag.draw(loss, fold=False)) > 4


def test_ops_around_loss_stay_visible():
    x = ag.variable(np.ones((3, 2)))
    loss = functional.cross_entropy(x.T, LABELS, [1, 2, 3], reduction="sum") / 7
    titles = {"x", "v1 = x.T", "v2 = cross_entropy(v1, …)", "loss = v2 / 7"}
    assert parse_nodes(ag.draw(loss)).keys() == titles
    losses = functional.cross_entropy(x.T, LABELS, reduction="none")
    assert "losses = cross_entropy(v1, …)" in parse_nodes(ag.draw(losses.sum()))


def test_short_loss_stays_expanded_in_small_graph():
    x = ag.variable([1.0, 2.0])
    loss = functional.mse_loss(x, [0.0, 0.0])
    assert "loss = mean(v2)" in parse_nodes(ag.draw(loss))
    assert parse_nodes(ag.draw(loss, fold=True)).keys() == {"x", "loss = mse_loss(x, …)"}


def test_loss_with_tracked_target_collapses():
    x, target = ag.variable([1.0, 2.0]), ag.variable([0.0, 0.0])
    loss = nn.HuberLoss()(x, target)
    assert parse_nodes(ag.draw(loss)).keys() == {"x", "target", "loss = huber_loss(x, target)"}


def test_depth_counts_nesting_of_name_scopes():
    x = ag.variable(0.5)
    with ag.name_scope("outer"):
        with ag.name_scope("first"):
            h = ag.sin(x * 2)
        with ag.name_scope("second"):
            y = ag.cos(h)
    assert parse_nodes(ag.draw(y, depth=0)).keys() == {"x", "y = outer(x)"}
    assert parse_nodes(ag.draw(y, depth=1)).keys() == {"x", "h = first(x)", "y = second(h)"}
    assert count_nodes(ag.draw(y, fold=False)) == 4


def test_name_scope_hides_parameters_of_its_modules():
    first, second = nn.Linear(2, 3), nn.Linear(3, 1)
    with ag.name_scope("encoder"):
        y = second(first(np.ones((1, 2))))
    nodes = parse_nodes(ag.draw(y, depth=0))
    assert nodes.keys() == {"data", "y = encoder"}
    assert nodes["y = encoder"].lines[0] == "13 parameters"


def test_scope_with_two_results_has_no_back_edge():
    x = ag.variable(0.5)
    with ag.name_scope("pair"):
        a, b = ag.sin(x), ag.cos(x)
    diagram = ag.draw(ag.exp(a) + b, depth=0)
    assert "dashed" not in diagram.source
    assert {"b = pair(x)", "v1 = exp(a)"} < parse_nodes(diagram).keys()


def test_deeply_nested_scopes_collapse():
    y = ag.variable(0.5)
    with ExitStack() as stack:
        for _ in range(2000):
            stack.enter_context(ag.name_scope("level"))
            y = ag.sin(y)
    assert count_nodes(ag.draw(y)) <= 50


def test_residual_addition_is_inside_its_block():
    model = nn.Sequential(*(nn.Residual(nn.LayerNorm(2), nn.Linear(2, 2)) for _ in range(2)))
    texts = list_texts(ag.draw(model(np.ones((1, 2))).sum(), depth=1))
    assert texts.count("Residual") == 2 and "add" not in texts


def test_tied_layer_has_its_own_label():
    model = nn.Sequential({"embed": nn.Embedding(5, 2), "head": nn.Linear(2, 5, bias=False)})
    model["head"].weight = model["embed"].weight
    nodes = parse_nodes(ag.draw(model([1, 2]).sum(), depth=1))
    assert nodes.keys() == {"Embedding(5, 2)", "Linear(2, 5, bias=False)", "sum"}
    assert nodes["Linear(2, 5, bias=False)"].lines[1] == "tied to embed.weight"


def test_parameterless_layer_collapses_unless_it_is_one_op():
    model = nn.Sequential(nn.Linear(2, 2), nn.ReLU(), nn.Dropout(0.2))
    titles = parse_nodes(ag.draw(model(np.ones((1, 2))), depth=1)).keys()
    assert titles == {"data", "Linear(2, 2)", "relu", "Dropout(p=0.2)"}


def test_freed_module_collapses_with_its_parameters():
    y = nn.Linear(2, 3)(np.ones((1, 2)))
    assert parse_nodes(ag.draw(y, depth=0)).keys() == {"data", "y = Linear"}


def test_user_model_without_submodules_stays_expanded():
    class Model(nn.Module):
        def __init__(self):
            self.w = nn.Parameter(2.0)

        def forward(self, x):
            return ag.tanh(self.w * x)

    model = Model()
    y = model(1.0)
    assert "model.w" in parse_nodes(ag.draw(y, fold=True))
    assert parse_nodes(ag.draw(y, depth=0)).keys() == {"y = Model"}

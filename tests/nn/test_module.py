"""`Module`: traversal, state dicts, copying and name scopes."""

import copy
import pickle

import numpy as np
import pytest
from numpy import ones
from numpy.testing import assert_allclose, assert_array_equal, assert_equal

import autograd_core as ag
import nn
import optim

from .cases import EXTRA_LAYERS, PYTORCH_LAYERS, draw_input, flatten_outputs


class Branches(nn.Module):
    def __init__(self):
        shared = nn.Linear(2, 2, bias=False)
        self.stack = [shared, shared]
        self.heads = {"a": (nn.Linear(2, 1),)}
        self.scale = nn.Parameter(1.0)

    def forward(self, x):
        return self.heads["a"][0](self.stack[1](self.stack[0](x))) * self.scale


def test_parameters_are_found_in_containers_and_updated_once():
    model = Branches()
    names = [name for name, _ in model.named_parameters()]
    assert names == ["scale", "stack.0.weight", "heads.a.0.weight", "heads.a.0.bias"]
    before = model.stack[0].weight.numpy()
    model([1, 2]).sum().backward()
    optim.SGD(model.parameters() * 2, lr=0.5).step()
    assert_allclose(model.stack[0].weight.data, before - 0.5 * model.stack[0].weight.grad)


@pytest.mark.parametrize(
    "call, message",
    [
        (lambda: optim.SGD([]), "empty"),
        (lambda: optim.SGD(nn.Linear(1, 1)), r"model.parameters\(\)"),
        (lambda: optim.SGD([ag.variable(1.0) * 2]), "leaf"),
        (lambda: optim.Adam([ag.variable(1.0)], lr=-1), "lr"),
    ],
)
def test_optimizer_rejects_invalid_parameters(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()


def test_state_dict_is_a_copy_and_loads_atomically():
    model = nn.MLP([2, 3, 1])
    state = model.state_dict()
    assert list(state) == ["0.weight", "0.bias", "2.weight", "2.bias"]
    model[0].weight.data += 1
    with pytest.raises(ValueError, match=r"2\.bias"):
        model.load_state_dict({**state, "2.bias": np.zeros(5)})
    assert_array_equal(model[0].weight.data, state["0.weight"] + 1)
    model.load_state_dict(state)
    assert_array_equal(model[0].weight.data, state["0.weight"])


@pytest.mark.parametrize("count", [0.5, np.inf, "many", [1, 2]])
def test_load_state_dict_with_invalid_buffer_changes_nothing(count):
    layer = nn.BatchNorm1d(2)
    before = layer.state_dict()
    with pytest.raises(ValueError, match="num_batches_tracked"):
        layer.load_state_dict({**before, "weight": [5, 5], "num_batches_tracked": count})
    assert_equal(layer.state_dict(), before)


def test_partial_state_dict_loads_only_without_strict():
    body, model = nn.MLP([2, 3]), nn.MLP([2, 3, 4])
    expected = model.state_dict() | body.state_dict()
    with pytest.raises(ValueError, match="missing_keys"):
        model.load_state_dict(body.state_dict())
    with pytest.raises(ValueError, match="missing_keys"):
        model.load_state_dict({"weight": ones((3, 2))}, strict=False)
    model.load_state_dict(body.state_dict() | {"head.bias": ones(2)}, strict=False)
    assert_equal(model.state_dict(), expected)


@pytest.mark.parametrize("make_module, shape", PYTORCH_LAYERS + EXTRA_LAYERS)
def test_copied_layers_and_converted_inputs_match_in_float32(make_module, shape, rng):
    layer, x = make_module(nn).eval(), abs(draw_input(shape, rng)).round()
    expected = flatten_outputs(layer(x.astype(np.float32)))[0].numpy()
    assert expected.dtype == np.float32
    for layer_copy, data in [
        (copy.deepcopy(layer), x.astype(np.uint8)),
        (pickle.loads(pickle.dumps(layer)), x.tolist()),
        (layer, np.asfortranarray(x[::-1])[::-1]),
    ]:
        assert_allclose(
            flatten_outputs(layer_copy(data))[0].numpy(), expected, rtol=1e-5, atol=1e-6
        )


def test_pytorch_names_raise_errors_with_hints():
    with pytest.raises(AttributeError, match="plain list"):
        nn.ModuleList([])
    with pytest.raises(AttributeError, match=r"optim\.schedules"):
        optim.lr_scheduler.StepLR()
    with pytest.raises(AttributeError, match="astype"):
        nn.ReLU().double()
    with pytest.raises(TypeError, match=r"nn\.Tanh"):
        nn.MLP([2, 3, 2], "tanh")


def test_pytorch_keyword_hints_apply_only_to_builtin_constructors():
    class Inheriting(nn.Softmax):
        pass

    class Custom(nn.Softmax):
        def __init__(self, dim):
            super().__init__(axis=dim)

    assert Custom(dim=0).axis == 0
    with pytest.raises(TypeError, match="use axis="):
        Inheriting(dim=0)


def test_call_opens_name_scope_with_module_as_source():
    model, x = nn.Sequential(nn.ReLU()), ag.variable([1.0])
    scope = model(x).node.scope
    assert (scope.name, scope.source()) == ("ReLU", model[0])
    assert (scope.parent.name, scope.parent.source()) == ("Sequential", model)
    with pytest.raises(ValueError, match="Linear"):
        nn.Linear(2, 2)(x)
    assert scope.parent.parent is None and (x * 2).node.scope is None

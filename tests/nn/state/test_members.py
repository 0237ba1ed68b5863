"""What a module holds is trained and saved, or raises."""

import copy
import logging

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_equal

import autograd_core as ag
import nn
import optim

from .holders import NAMED_HOLDERS, UNNAMED_HOLDERS, Holder

X = np.array([[1.0, 2.0], [3.0, 5.0]], np.float32)


class Scale(nn.Module):
    def __init__(self):
        self.scale = ag.variable(1.0)

    def forward(self, x):
        self.last_input, self.inputs = x, [x]
        self.last_output = self.scale * x
        return self.last_output


@pytest.mark.parametrize("is_compiled", [False, True])
@pytest.mark.parametrize("name", NAMED_HOLDERS)
def test_indirectly_held_layer_is_trained_and_saved(name, is_compiled):
    make_model, path = NAMED_HOLDERS[name]
    model = make_model(layer := nn.Linear(2, 1))
    expected = layer.weight.numpy() - X.sum(0)
    optimizer = optim.SGD(model.parameters(), lr=1.0)

    def run_step(x):
        model.zero_grad()
        model(x).sum().backward()
        optimizer.step()

    if not is_compiled and name in ("compile", "nested", "sequential"):
        with pytest.raises(ag.CompileError, match="Compile the whole step"):
            run_step(X)
        return
    (ag.compile(run_step) if is_compiled else run_step)(X)
    assert list(model.state_dict()) == [f"{path}.weight", f"{path}.bias"]
    assert_allclose(model.state_dict()[f"{path}.weight"], expected, rtol=1e-6)
    model.eval()
    assert not layer.training


@pytest.mark.parametrize("name", UNNAMED_HOLDERS)
def test_layer_without_path_raises_until_it_is_an_attribute(name):
    model = UNNAMED_HOLDERS[name](layer := nn.Linear(2, 1))
    for method in (model.parameters, model.state_dict):
        with pytest.raises(TypeError, match=r"neither trained nor saved\. Assign"):
            method()
    model.layer = layer
    assert list(model.state_dict()) == ["layer.weight", "layer.bias"]


def test_parameter_in_class_body_raises():
    class Shared(nn.Module):
        weight = nn.Parameter(1.0)

    with pytest.raises(TypeError, match=r"Shared\.weight.*__init__"):
        Shared().parameters()


def test_other_references_add_no_keys():
    model = Holder(nn.Linear(2, 1))
    model.fast, model.call = ag.compile(model.body), model.forward
    model.body.callback, model.body.closure = model.forward, lambda x: model(x)
    model.optimizer, model.logger = optim.SGD(nn.Linear(1, 1).parameters(), 1), logging.getLogger()
    assert list(model.state_dict()) == ["body.weight", "body.bias"]
    assert list(model.body.state_dict()) == ["weight", "bias"]


def test_variable_is_a_parameter_and_activations_are_not():
    model = Scale()
    for x in (ag.variable(X), X, ag.variable(X)):
        model(x).sum().backward()
        model.forward(x)
        assert list(model.state_dict()) == ["scale"]
    assert [p.grad for p in model.parameters()] == [33]


def test_frozen_variable_is_still_saved():
    model = Scale()
    model.scale.requires_grad = False
    assert list(copy.deepcopy(model).state_dict()) == ["scale"]


def test_variable_in_container_or_expression_raises():
    with pytest.raises(TypeError, match=r"body\.0 .*nn\.Parameter"):
        Holder([ag.variable(1.0)]).parameters()
    with pytest.raises(TypeError, match=r"whole expression in nn\.Parameter"):
        Holder(ag.variable(X) * 0.1)


@pytest.mark.parametrize("make_value", [lambda p: p * 0.5, ag.Tensor.detach, ag.Tensor.numpy])
def test_replacing_parameter_with_value_raises(make_value):
    for model, name in [(nn.Linear(2, 1), "weight"), (Scale(), "scale")]:
        parameter = getattr(model, name)
        with pytest.raises(TypeError, match=r"assign.*nn\.Parameter.*functional_call"):
            setattr(model, name, make_value(parameter))
        assert getattr(model, name) is parameter


def test_parameter_can_be_updated_replaced_and_removed():
    layer = nn.Linear(2, 1)
    layer.weight, layer.bias = nn.Parameter([[2.0, 4.0]]), None
    with ag.no_grad():
        layer.weight *= 0.5
    assert_equal(layer.state_dict(), {"weight": [[1, 2]]})


def test_reassigned_buffer_is_still_saved():
    layer = nn.BatchNorm1d(2)
    layer.running_mean = layer.running_mean + 1
    assert_equal(layer.state_dict()["running_mean"], [1, 1])
    with pytest.raises(TypeError, match="detach"):
        layer.running_mean = layer.weight * 2


def test_colliding_paths_raise():
    with pytest.raises(ValueError, match=r"path 'body\.1'"):
        Holder({1: nn.Parameter(1.0), "1": nn.Parameter(2.0)}).state_dict()


def test_wrapped_module_without_state_prints_as_a_function_does():
    assert repr(nn.Sequential(ag.recompute(nn.Tanh()))) == repr(nn.Sequential(np.tanh))

"""`load_state_dict`: unmatched keys, tied tensors and gradients."""

import numpy as np
import pytest
from numpy.testing import assert_equal

import autograd_core as ag
import nn
from autograd_core.errors import GradientLossError


def make_tied_model():
    return nn.Sequential(*[nn.Linear(1, 1, bias=False)] * 2)


def test_different_values_for_tied_tensor_raise():
    model = make_tied_model()
    before = model.state_dict()
    with pytest.raises(ValueError, match=r"0\.weight and 1\.weight are one tied"):
        model.load_state_dict({"0.weight": [[1.0]], "1.weight": [[2.0]]})
    assert_equal(model.state_dict(), before)
    model.load_state_dict({"0.weight": [[np.nan]], "1.weight": [[np.nan]]})


@pytest.mark.parametrize("key", ["0.weight", "1.weight"])
def test_tied_tensor_needs_one_key(key):
    model = make_tied_model()
    assert model.load_state_dict({key: [[3.0]]}) == ([], [])
    assert model[0].weight.item() == 3


def test_misspelt_key_is_reported():
    with pytest.warns(UserWarning, match="'wieght' may be a misspelling of 'weight'"):
        result = nn.Linear(1, 1).load_state_dict({"wieght": [[1]], "bias": [0]}, strict=False)
    assert (result.missing_keys, result.unexpected_keys) == (["weight"], ["wieght"])


@pytest.mark.parametrize("strict", [True, False])
def test_common_prefix_is_named(strict):
    model = nn.MLP([2, 3, 1])
    state = {f"module.{key}": value for key, value in model.state_dict().items()}
    with pytest.raises(ValueError, match=r"extra prefix 'module\.'"):
        model.load_state_dict(state, strict)
    with pytest.raises(ValueError, match=r"lack the prefix 'body\.'"):
        nn.Sequential({"body": model}).load_state_dict(model.state_dict(), strict)


@pytest.mark.parametrize("cls", [nn.Parameter, nn.Buffer])
def test_constructor_raises_only_if_a_transform_would_lose_a_gradient(cls):
    gradient = ag.grad(lambda x: (cls(x * 2) * x).sum())
    for function in (gradient, ag.compile(gradient)):
        with pytest.raises(GradientLossError, match="functional_call"):
            function(np.ones(2))
    weight = ag.variable(3.0)
    assert ag.grad(lambda x: cls(x.detach()) * cls(weight * 1) * x)(2.0) == 6

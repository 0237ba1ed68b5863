"""A transform computes what the plain function computes, and loses no gradient."""

import copy
import math
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import autograd_core as ag
import nn
from autograd_core.errors import GradientLossError

X = np.array([2.0, 3.0])


@pytest.fixture(params=["eager", "compiled"])
def grad(request):
    return ag.grad if request.param == "eager" else lambda function: ag.compile(ag.grad(function))


def test_deepcopy_keeps_gradient(grad):
    assert grad(lambda p: copy.deepcopy(p)["w"] ** 2)({"w": np.array(3.0)})["w"] == 6


def test_assigning_argument_raises(grad):
    target = ag.variable(X)
    with pytest.raises(GradientLossError, match="functional_call"):
        grad(lambda x: target.assign(x * 2).sum())(X)


def test_loading_argument_into_module_raises(grad):
    model = nn.Linear(2, 1)

    def compute_loss(state):
        model.load_state_dict(state)
        return model(X).sum()

    with pytest.raises(GradientLossError, match="functional_call"):
        grad(compute_loss)(model.state_dict())


def test_bypassed_parameters_raise(grad):
    model = nn.Linear(2, 1)
    with pytest.raises(GradientLossError, match="functional_call"):
        grad(lambda parameters: model(X).sum())(model.parameters())


def test_swallowed_error_is_raised_again(grad):
    def compute_loss(x):
        try:
            return -math.log(x[0])
        except Exception:
            return 1e10

    with pytest.raises(GradientLossError):
        grad(compute_loss)(X)


@pytest.mark.parametrize("is_number", [np.isscalar, lambda x: isinstance(x, float)])
def test_type_test_answers_as_in_plain_call(grad, is_number):
    assert grad(lambda x: x[0] ** 2 if is_number(x[0]) else 3 * x[0])(X).tolist() == [4, 0]


def test_hashing_element_raises(grad):
    with pytest.raises(TypeError, match="set element"):
        grad(lambda x: len({x[0], x[0]}) * x[0])(X)


def test_pandas_operand_matches_pandas_or_raises():
    pandas = pytest.importorskip("pandas")
    series, frame = pandas.Series([1.0, 2.0]), pandas.DataFrame(np.ones((3, 2)))
    assert ag.grad(lambda x: (series * x).mean())(X).tolist() == [0.5, 1]
    assert ag.grad(lambda x: (x @ frame.T @ frame).sum())(X).tolist() == [6, 6]
    with pytest.raises(TypeError, match="ddof=1"):
        ag.grad(lambda x: (series * x).cumsum().std())(X)


def test_threads_accumulate_into_one_leaf():
    x = ag.variable(np.zeros(100_000))
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: x.sum().backward(), range(1200)))
    assert (x.grad == 1200).all()


def test_transforms_can_be_pickled():
    assert pickle.loads(pickle.dumps(ag.grad(ag.recompute(np.sum))))(X).tolist() == [1, 1]

"""Eager kernels accept the arguments of their NumPy functions, and return the same results."""

import pickle
from itertools import permutations

import numpy as np
import pytest

import autograd_core as ag
from nn import functional


@pytest.mark.parametrize("numbers", [*permutations([0.1, np.float64(0.1), np.array(0.1)])])
@pytest.mark.parametrize("step", [1, 2])
def test_accelerated_result_dtype_does_not_depend_on_earlier_calls(numbers, step):
    multiply = ag.accelerated(np.multiply, lambda *arguments: True)
    x = np.arange(20, dtype=np.float32)[::step]
    for number in numbers * 2:
        np.testing.assert_array_equal(multiply(x, number), x * number, strict=True)


def test_accelerated_does_not_warn_while_tracing():
    exp = ag.accelerated(np.exp, lambda x: True)
    with np.errstate(all="raise"):
        assert exp(np.array([0.0, 1000.0])).tolist() == [1, np.inf]


@pytest.mark.parametrize("make_array", [np.array, ag.Tensor, ag.variable])
def test_large_layer_norm_accepts_array_for_eps(make_array, rng):
    x = rng.normal(size=(64, 64))
    centered, variance = x - x.mean(1, keepdims=True), x.var(1, keepdims=True)
    y = functional.layer_norm(x, 64, eps=(eps := make_array(0.5)))
    np.testing.assert_allclose(y.numpy(), centered / np.sqrt(variance + 0.5))
    if make_array is ag.variable:
        (y * y).sum().backward()
        np.testing.assert_allclose(eps.grad, -((centered / (variance + 0.5)) ** 2).sum())


@pytest.mark.parametrize("size", [10, 5000])
@pytest.mark.parametrize("slope", [0.25, np.float64(0.25), np.array(0.25, np.float32)])
def test_leaky_relu_accepts_traced_slope(slope, size, rng):
    x = rng.normal(size=size).astype(np.float32)
    hosted = ag.compile(lambda x, slope: functional.leaky_relu(x, ag.host(lambda: 0.25)))
    for leaky_relu in functional.leaky_relu, ag.compile(functional.leaky_relu), hosted:
        np.testing.assert_array_equal(
            leaky_relu(x, slope).numpy(), np.maximum(x, x / 4), strict=True
        )


def test_linear_gradient_with_bias_of_higher_rank_than_input(rng):
    x, weight, bias = (rng.normal(size=shape) for shape in [(16, 5), (3, 5), (2, 16, 3)])
    actual = ag.grad(lambda x: ag.linear(x, weight, bias).sum())(x)
    np.testing.assert_allclose(actual, np.tile(2 * weight.sum(0), (16, 1)))


def test_accelerated_follows_python_values():
    config, weights = {"scale": 2.0}, np.ones(3)
    scale = ag.accelerated(lambda x: x * config["scale"] * weights, lambda x: True)
    compiled, x = ag.compile(scale), np.arange(3.0)
    for value in [2.0, 3.0, 2.0, *range(12)]:
        config["scale"], weights[1] = value, -value
        for _ in range(2):
            np.testing.assert_array_equal(scale(x), x * value * weights)
        if value in (2, 3):
            np.testing.assert_array_equal(compiled(x), x * value * weights)


def test_accelerated_follows_captured_tensor_iterator_and_draws():
    tensor, counter, x = ag.Tensor(np.ones(3)), iter(range(9)), np.ones(3)
    add_tensor = ag.accelerated(lambda x: x + tensor.numpy(), lambda x: True)
    add_count = ag.accelerated(lambda x: x + next(counter), lambda x: True)
    add_noise = ag.accelerated(lambda x: x + np.random.rand(), lambda x: True)
    for value in range(3):
        tensor.assign(np.full(3, value))
        assert add_tensor(x)[0] == add_count(x)[0] == 1 + value
    assert len({add_noise(x)[0] for _ in range(3)}) == 3


def test_accelerated_function_can_be_pickled():
    exp = ag.accelerated(np.exp, callable)
    exp(np.zeros(2))
    assert pickle.loads(pickle.dumps(exp))(np.zeros(2)).tolist() == [1, 1]

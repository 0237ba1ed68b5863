"""Comparison of convolution and pooling with PyTorch."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import autograd_core as ag


def draw_window_arguments(rng, axis_count):
    def draw_sizes(low, high):
        return tuple(rng.integers(low, high + 1, axis_count).tolist())

    return draw_sizes(1, 3), {
        "stride": draw_sizes(1, 3),
        "padding": draw_sizes(0, 2),
        "dilation": draw_sizes(1, 2),
    }


def assert_matches_pytorch(function, torch_function, *arrays):
    """Compare the result, and the gradient of every operand."""
    torch = pytest.importorskip("torch")
    variables = [ag.variable(array) for array in arrays]
    torch_variables = [torch.tensor(array, requires_grad=True) for array in arrays]
    result, expected = function(*variables), torch_function(*torch_variables)
    assert result.shape == expected.shape
    assert_allclose(result.numpy(), expected.detach().numpy(), rtol=1e-10, atol=1e-10)
    g = np.random.default_rng(0).normal(size=result.shape)
    result.backward(g)
    expected.backward(torch.tensor(g))
    for variable, torch_variable in zip(variables, torch_variables, strict=True):
        assert_allclose(variable.grad, torch_variable.grad.numpy(), rtol=1e-10, atol=1e-10)

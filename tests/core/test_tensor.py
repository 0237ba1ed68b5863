"""Constructing a tensor: copying, dtypes and unsupported data."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import autograd_core as ag


def test_constructor_and_numpy_method_copy_values():
    source = np.ones(3)
    t = ag.variable(source)
    source[0] = 5
    t.numpy()[1] = 5
    assert t.tolist() == [1, 1, 1]


def test_integers_that_require_gradient_become_float64():
    assert ag.variable(3).dtype == ag.variable([[1, 2]]).dtype == np.float64
    assert ag.grad(lambda x: x**-1)(2) == -0.25


@pytest.mark.parametrize("dtype", [np.float16, np.int32])
def test_only_float32_and_float64_are_differentiable(dtype):
    with pytest.raises(TypeError, match="float32 and float64"):
        ag.Tensor([1], requires_grad=True, dtype=dtype)


@pytest.mark.parametrize("data", [1j, np.array([None]), "1.0", np.ma.masked_array([1.0], [True])])
def test_tensor_rejects_non_real_and_masked_data(data):
    with pytest.raises(TypeError, match=r"real numbers|masked"):
        ag.Tensor(data)
    with pytest.raises(TypeError, match=r"real numbers|masked"):
        ag.variable([1.0]) * data


def test_gradient_is_independent_of_layout_and_byte_order():
    expected = np.arange(6.0).reshape(2, 3)
    for variant in (
        np.asfortranarray(expected),
        expected.astype(">f8"),
        expected[:, ::-1].copy()[:, ::-1],
        expected.tolist(),
    ):
        x = ag.variable(variant)
        (x * variant).sum().backward()
        assert_allclose(x.grad, expected)

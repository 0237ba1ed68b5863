"""Views at a computed index, persistent views of parameters, and shuffling."""

import random

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import autograd_core as ag
import optim

MATRIX = np.array([[1.0, 2.0], [3.0, 4.0]])


def clear_element(a):
    a = a.copy()
    a[np.argmax(a[:, 0])][1] = 0
    return (a**2).sum()


def halve_row(a):
    a = a.copy()
    row = a[np.argmax(a[:, 0])]
    row /= 2
    row[0] += 1
    return (a**2).sum()


def increment_row(a):
    a = a.copy()
    a[np.argmin(a[:, 1])] += a[1]
    return (a**2).sum()


def read_row_after_write(a):
    a = a.copy()
    row = a[np.argmax(a[:, 0])]
    tail = row[1:]
    a *= a
    row[0] = 5
    return (row**2).sum() + tail.sum() + a.sum()


@pytest.mark.parametrize(
    "function", [clear_element, halve_row, increment_row, read_row_after_write]
)
def test_write_through_computed_index_reaches_base(function):
    ag.check_grad(function, MATRIX)
    differentiated = ag.value_and_grad(function)
    compiled, compiled_gradient = ag.compile(function), ag.compile(differentiated)
    for matrix in MATRIX, MATRIX[::-1].copy():
        value, gradient = differentiated(matrix)
        assert value == function(matrix) == compiled(matrix) == compiled_gradient(matrix)[0]
        assert_allclose(compiled_gradient(matrix)[1], gradient)


def test_counting_with_tensor_indices_matches_numpy():
    labels, counts = ag.Tensor([0, 1, 1]), ag.zeros((2, 2))
    for row, column in zip(labels, labels, strict=True):
        counts[row][column] += 1
    assert counts.tolist() == [[1, 0], [0, 2]]


def test_view_of_parameter_can_be_reused_after_each_step():
    parameter = ag.variable([1.0, 2.0, 3.0])
    view, optimizer = parameter[:2], optim.SGD([parameter], lr=0.25)
    for _ in range(2):
        optimizer.zero_grad()
        (view**2).sum().backward()
        optimizer.step()
    assert parameter.tolist() == [0.25, 0.5, 3.0]
    assert view.grad.tolist() == [1.0, 2.0]


def test_own_shuffle_permutes_rows_as_for_an_array():
    array = np.arange(20.0).reshape(10, 2)
    tensor = ag.Tensor(array)
    for data in array, tensor:
        ag.seed(0)
        ag.random.shuffle(data)
    assert_array_equal(tensor.numpy(), array)


@pytest.mark.filterwarnings("ignore:you are shuffling")
@pytest.mark.parametrize("generator", [np.random.default_rng(0), random.Random(0)])
def test_foreign_shuffle_raises_before_losing_rows(generator):
    array = np.arange(20.0).reshape(10, 2)
    tensor = ag.Tensor(array)
    with pytest.raises(TypeError, match=r"ag\.random\.shuffle"):
        generator.shuffle(tensor)
    assert_array_equal(tensor.numpy(), array)


def test_iterating_series_result_with_default_index_is_differentiable():
    series = pytest.importorskip("pandas").Series([1.0, 2.0])
    assert ag.grad(lambda w: sum((w * series - series) ** 2))(2.0) == 10

"""Writes through views, and the values that are not views."""

import numpy as np
import pytest

import autograd_core as ag


@pytest.fixture(params=["eager", "compiled"])
def prepare(request):
    return ag.compile if request.param == "compiled" else lambda function: function


def test_write_to_view_changes_base(prepare):
    def write_rows(x):
        t = x * 1
        for row in t:
            row *= 0
        row = t[0]
        row[:] = 1
        t[0][1] = 5
        t[1].data[:] = 7
        return t

    assert prepare(write_rows)(ag.ones((2, 2))).tolist() == [[1, 5], [7, 7]]


def test_view_sees_later_write(prepare):
    def sum_diagonal(x):
        matrix = np.outer(x, x)
        diagonal = np.diag(matrix)
        matrix *= 2
        return diagonal.sum()

    value, gradient = prepare(ag.value_and_grad(sum_diagonal))(np.array([1.0, 2.0]))
    assert (value, gradient.tolist()) == (10, [4, 8])


@pytest.mark.parametrize(
    "statement", ["d *= 0", "d.data[0] = 0", "d.data *= 0", "d.data[:1].fill(0)", "d[:1] = 0"]
)
def test_write_to_detached_tensor_names_cause(statement):
    weights = ag.variable([1.0, 2.0])
    detached = weights.detach()
    with pytest.raises(TypeError, match="detach"):
        exec(statement, {"d": detached})
    assert (detached.data * 2).tolist() == [2, 4]


@pytest.mark.parametrize("transform", [lambda function: function, ag.recompute])
def test_element_writes_through_view_do_not_copy_root(transform):
    def write_elements(x):
        t = x * 1
        flat = t.reshape(-1)
        flat[0] = 0
        address = t._value.ctypes.data
        for index in range(1, 20):
            flat[index] = flat[index - 1] + 1
            assert t._value.ctypes.data == address
        return t

    assert transform(write_elements)(ag.variable(np.ones((20, 20))))[0, 19] == 19

"""The forward pass: saved values, result dtypes and error messages."""

import weakref

import numpy as np
import pytest

import autograd_core as ag


def test_node_saves_only_values_that_its_vjps_read():
    x = ag.variable(np.ones(100))
    hidden = x * 2
    array = weakref.ref(hidden._value)
    y = (hidden + 1).sum()
    del hidden
    assert array() is None
    y.backward()
    assert (x.grad == 2).all()


@pytest.mark.parametrize("name", ["add", "multiply", "matmul"])
def test_shape_mismatch_error_names_op_and_shapes(name):
    with pytest.raises(ValueError, match=rf"{name} of shapes \(2, 3\) and \(4, 5\)"):
        getattr(np, name)(ag.variable(np.ones((2, 3))), np.ones((4, 5)))


@pytest.mark.parametrize("number", [2, 2.0, np.float64(2), np.int64(2), np.float32(2), True])
def test_scalar_operands_do_not_promote_float32(number):
    for t in (ag.variable(np.ones(3, np.float32)), ag.variable(np.float32(1))):
        results = [
            t * number,
            number * t,
            t**number,
            number / t,
            np.maximum(number, t),
            np.where(t > 0, t, number),
        ]
        assert all(
            isinstance(y, ag.Tensor) and y.requires_grad and y.dtype == np.float32 for y in results
        )


def test_array_operands_promote_as_in_numpy():
    assert (np.eye(2) @ ag.variable(np.ones(2, np.float32))).dtype == np.float64
    assert (ag.Tensor([1, 2]) * 2).dtype == np.int64

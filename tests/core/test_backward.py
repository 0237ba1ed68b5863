"""The backward pass: its complexity, accumulation, and its errors."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import autograd_core as ag
from autograd_core.core.op import Op

from .measurement import measure_peak_bytes


def apply_failing_op(x):
    def raise_error(g):
        raise ArithmeticError("injected failure")

    return Op("failing", lambda x: x * 1, raise_error)(x)


def test_backward_handles_chain_of_one_million_nodes():
    x = ag.variable(1.0)
    y = x
    for _ in range(1_000_000):
        y = y + x
    y.backward()
    assert x.grad == 1_000_001
    del y  # and freeing it does not overflow the stack


def test_backward_calls_one_vjp_per_edge():
    calls = []
    double = Op("double", lambda x, y: x + y, *[lambda g: calls.append(1) or g] * 2)
    x = y = ag.variable(1.0)
    for _ in range(50):
        y = double(y, y)
    y.backward()
    assert x.grad == 2.0**50
    assert len(calls) == 100


def test_element_reads_share_one_dense_gradient(monkeypatch):
    allocations, zeros = [], np.zeros
    monkeypatch.setattr(np, "zeros", lambda *args: allocations.append(1) or zeros(*args))
    x = ag.variable(np.arange(3000.0))
    sum(x[i] ** 2 for i in range(3000)).backward()
    assert_array_equal(x.grad, 2 * x.data)
    assert len(allocations) == 1


def test_gradients_of_overlapping_slices_use_bounded_memory():
    x = ag.variable(np.ones(20_000))
    y = sum((x[i:] * 2).sum() for i in range(200))
    assert measure_peak_bytes(y.backward) < 10 * x.data.nbytes
    assert x.grad[-1] == 400


def test_only_leaf_gradients_accumulate_across_passes():
    x = ag.variable(2.0)
    intermediate = 3 * x
    y = intermediate**2
    y.backward(retain_graph=True)
    assert (x.grad, intermediate.grad) == (36, 12)
    y.backward(retain_graph=True)
    assert (x.grad, intermediate.grad) == (72, 12)


@pytest.mark.parametrize("shape", [(), (3,), (100,)])
def test_each_gradient_owns_its_memory(shape):
    a, b, g = ag.variable(np.ones(shape)), ag.variable(np.ones(shape)), np.ones(shape)
    total = a + b
    total.backward(g)
    a.grad *= 10
    total.grad *= 5
    assert (a.grad == 10).all() and (total.grad == 5).all()
    assert (b.grad == 1).all() and (g == 1).all()
    assert all(type(t.grad) is np.ndarray and t.grad.shape == shape for t in (a, b, total))


def test_gradient_has_dtype_of_its_tensor():
    x = ag.variable(np.ones((1, 3), np.float32))
    (x * np.ones((4, 3))).sum().backward()
    assert x.grad.dtype == np.float32
    assert_array_equal(x.grad, [[4, 4, 4]])


def test_failed_backward_pass_changes_no_leaf():
    a, b, c = ag.variable(1.0), ag.variable(1.0), ag.variable(1.0)
    a.grad = 7
    with pytest.raises(ArithmeticError):
        (a * 2 + apply_failing_op(b) + c * 2).backward()
    assert (a.grad, b.grad, c.grad) == (7, None, None)


def test_backward_requires_scalar_or_matching_gradient():
    x = ag.variable([1.0, 2.0])
    with pytest.raises(ValueError, match=r"backward.*\(2,\)"):
        (x * 2).backward()
    with pytest.raises(ValueError, match=r"\(3,\).*\(2,\)"):
        (x * 2).backward(np.ones(3))
    with pytest.raises(RuntimeError, match="no graph"):
        ag.Tensor(1.0).backward()
    assert x.grad is None

"""Copy-on-write: a gradient is taken at the values that the forward pass saw."""

import numpy as np
import pytest

import autograd_core as ag

# Below and above MAX_SNAPSHOT_SIZE.
small_and_large = pytest.mark.parametrize("size", [2, 100])


@small_and_large
def test_gradient_ignores_later_write_to_array_operand(size):
    w, a = ag.variable(np.ones(size)), np.full(size, 2.0)
    loss = np.sum(w * a)
    a[:] = 9
    loss.backward()
    assert (w.grad == 2).all()


@small_and_large
def test_gradient_ignores_later_write_to_result(size):
    x = ag.variable(np.zeros(size))
    y = np.exp(x)
    y.data[...] = 5
    y.backward(np.ones(size))
    assert (x.grad == 1).all()


@small_and_large
@pytest.mark.parametrize(
    "export", [lambda x: x.data, lambda x: x.data[::-1], lambda x: memoryview(x.data)]
)
def test_gradient_ignores_write_through_exported_data(size, export):
    x = ag.variable(np.full(size, 3.0))
    exported = export(x)
    view, alias = x.reshape(-1, 2), x.detach()
    loss = (x * x).sum() + (view * view).sum()
    exported[0] = 100.0
    loss.backward()
    assert (x.grad == 12).all() and (alias.data == 3).all()
    assert x.data.max() == 100


@small_and_large
def test_gradient_ignores_leaf_update_before_backward(size):
    x = ag.variable(np.full(size, 3.0))
    loss = (x * x).sum()
    with ag.no_grad():
        x -= 1
    x.data *= 5
    x.assign(x.data + 1)
    loss.backward()
    assert (x.grad == 6).all() and (x.data == 11).all()


@small_and_large
def test_gradient_ignores_later_write_to_index_and_mask(size):
    x, index, mask = ag.variable(np.ones(size)), np.array([1]), np.arange(size) == 0
    loss = x[index].sum() + 10 * np.where(mask, x, 0).sum() + 100 * x[mask].sum()
    index[0], mask[:] = 0, False
    loss.backward()
    assert x.grad[:2].tolist() == [110, 1]


@small_and_large
def test_exported_data_reflects_later_updates(size):
    x = ag.variable(np.zeros(size))
    exported = x.data
    x.assign(1)
    with ag.no_grad():
        x += 1
        x[0] = 5
    assert exported[:2].tolist() == [5, 2]


def test_write_to_scalar_data_affects_only_later_ops():
    x = ag.variable(3.0)
    y = x * x
    x.data -= 1
    (y + x * x).backward()
    assert (x.grad, x.item()) == (10, 2)


def test_reading_data_creates_no_leaf_node():
    x = ag.variable(3.0)
    y = x * x
    assert x.data == 3
    assert len(ag.topological_order(y + x)) == 3

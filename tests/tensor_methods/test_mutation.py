"""Item assignment and in-place operators."""

import numpy as np
import pytest

import autograd_core as ag

# Below and above MAX_SNAPSHOT_SIZE.
small_and_large = pytest.mark.parametrize("size", [2, 100])


@small_and_large
def test_assignment_changes_only_its_target(size):
    x = ag.variable(np.ones(size))
    t = x * 2
    earlier, alias = t.flatten(), t
    t[0] = x[1] * 7
    t[1] += x[0]
    t *= 2
    (alias.sum() + earlier.sum()).backward()
    assert t.data[:2].tolist() == [14, 6] and (earlier.data == 2).all()
    assert x.grad[:2].tolist() == [4, 20]


def test_in_place_operator_rebinds_scalar_result():
    total = first = ag.variable(1.0) * 2
    total += 1
    assert (first.item(), total.item()) == (2, 3)


def test_tracked_leaf_rejects_in_place_write():
    x = ag.variable([1.0, 2.0])
    with pytest.raises(RuntimeError, match=r"no_grad\(\).*\.data"):
        x += 1
    with pytest.raises(RuntimeError, match="no_grad"):
        x[0] = 1
    assert x.tolist() == [1, 2]


def test_write_cannot_change_shape_or_dtype():
    t = ag.Tensor([1, 2])
    with pytest.raises(TypeError, match="float64"):
        t += 0.5
    with pytest.raises(TypeError, match="gradient"):
        t[0] = ag.variable(1.5)
    with pytest.raises(ValueError, match=r"\(3,\).*\(2,\)"):
        t.data = [1, 2, 3]
    assert t.tolist() == [1, 2]

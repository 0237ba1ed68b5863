"""Conversion, printing and copying. No implicit conversion may lose a gradient."""

import copy
import math
import pickle

import numpy as np
import pytest

import autograd_core as ag


def _add_into_array(x):
    total = np.zeros(3)
    total += x


@pytest.mark.parametrize(
    "make_copy", [copy.copy, copy.deepcopy, lambda t: pickle.loads(pickle.dumps(t))]
)
def test_copy_of_leaf_is_independent(make_copy):
    x = ag.variable([1.0, 2.0], "x")
    x.grad = [5, 5]
    clone = make_copy(x)
    clone.sum().backward()
    clone.data[0] = 9
    assert (clone.name, clone.grad.tolist()) == ("x", [6, 6])
    assert (x.tolist(), x.grad.tolist()) == ([1, 2], [5, 5])


@pytest.mark.parametrize(
    "convert",
    [
        np.asarray,
        np.array,
        ag.Tensor,
        np.fft.fft,
        _add_into_array,
        lambda x: float(x[0]),
        lambda x: math.exp(x[0]),
        lambda x: np.array([x[0], x[1]]),
        lambda x: np.sum([x[0], x[1]]),
        lambda x: np.copyto(np.zeros(3), x),
        lambda x: np.exp(x, out=np.zeros(3)),
        lambda x: np.add.at(np.zeros(3), [0, 1, 1], x),
        lambda x: np.zeros(3).__setitem__(slice(None), x),
        lambda x: pickle.dumps(x * 2),
    ],
)
def test_implicit_conversion_of_tracked_tensor_raises_with_remedy(convert):
    with pytest.raises(TypeError, match=r"t\.item\(\), t\.numpy\(\) or t\.detach\(\).*ag\.stack"):
        convert(ag.variable([1.0, 2.0, 3.0]))


def test_assigning_tracked_element_to_ndarray_raises():
    out = np.zeros(3)
    with pytest.raises((TypeError, ValueError)) as raised:
        out[0] = ag.variable([1.0, 2.0])[0]
    assert "ag.stack" in f"{raised.value} {raised.value.__cause__}"


def test_tracked_tensor_can_be_formatted_and_compared():
    y = ag.variable(1.5, "x") * 2
    assert (f"{y:.2f}", repr(y)) == ("3.00", "Tensor(3., op=multiply)")
    assert "%.1f" % y == "3.0" and math.floor(y) == 3  # noqa: UP031
    assert y > 2 and y == 3 and y != None  # noqa: E711
    assert np.allclose(y, 3) and np.shape(y) == ()


def test_conversion_succeeds_after_backward_and_under_no_grad():
    x = ag.variable(2.0)
    y = x * x
    y.backward()
    assert np.array([y, y]).tolist() == [4, 4] and math.sqrt(y) == 2
    with ag.no_grad():
        assert float(x) == 2

"""NumPy's functions and methods on tensors."""

import numpy as np
import pytest

import autograd_core as ag


def test_unregistered_function_cannot_write_to_tensor():
    t = ag.zeros(3)
    with pytest.raises((ValueError, TypeError), match="read-only"):
        np.nan_to_num(t, copy=False)


def test_pytorch_names_raise_with_numpy_equivalent():
    t = ag.zeros((2, 2))
    with pytest.raises(TypeError, match="axis="):
        t.sum(dim=0)
    with pytest.raises(TypeError, match="axis="):
        ag.softmax(t, dim=0)
    with pytest.raises(AttributeError, match="reshape"):
        t.view(-1)
    with pytest.raises(AttributeError, match="assign"):
        t.zero_()

"""Activation functions at extreme inputs."""

import numpy as np
import pytest

import autograd_core as ag


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_saturating_activations_stay_finite(dtype):
    x = np.array([-800, 0, 800], dtype)
    for function, derivatives in [
        (ag.sigmoid, [0, 0.25, 0]),
        (np.tanh, [0, 1, 0]),
        (ag.softplus, [0, 0.5, 1]),
    ]:
        assert np.isfinite(function(x)).all()
        assert ag.jvp(function, (x,), (np.ones(3),))[1].tolist() == derivatives
    assert ag.grad(ag.grad(ag.softplus))(0.0) == 0.25

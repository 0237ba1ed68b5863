"""Gradient clipping."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import autograd_core as ag
import optim


def test_clip_grad_norm_handles_gradients_whose_squares_overflow():
    w = ag.variable(np.zeros(2, np.float32))
    w.grad = [3e30, 4e30]
    assert optim.clip_grad_norm(w, 1.0) == pytest.approx(5e30)
    assert_allclose(w.grad, [0.6, 0.8], rtol=1e-6)
    assert optim.clip_grad_norm([w], 0.4, norm_type=np.inf) == pytest.approx(0.8)
    assert_allclose(w.grad, [0.3, 0.4], rtol=1e-5)

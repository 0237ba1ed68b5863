"""Accuracy of least squares."""

import numpy as np
from numpy import linalg as la
from numpy.testing import assert_allclose

import autograd_core as ag


def test_lstsq_is_as_accurate_as_numpy():
    years = np.linspace(2000, 2020, 100, dtype=np.float32)
    a, b = np.stack([years, years * 0 + 1], 1), 2 * years - 4000
    assert la.lstsq(a, ag.variable(b))[0].tolist() == la.lstsq(a, b)[0].tolist()
    assert_allclose(
        ag.grad(lambda b: la.lstsq(a, b)[0][0])(b), la.pinv(a.astype(float))[0], atol=1e-8
    )

"""Decompositions where the factors have no derivative."""

import numpy as np
import pytest
from numpy import linalg as la

import autograd_core as ag


@pytest.mark.parametrize(
    "function, message",
    [
        (lambda a: la.eigh(a[:2])[1], "repeated eigenvalues"),
        (lambda a: la.svd(a, full_matrices=False)[0], "repeated singular values"),
        (lambda a: la.svd(a * [1, 2])[0], "reduced"),
        (lambda a: la.qr(a, "complete")[0], "reduced"),
        (lambda a: ag.grad(la.det)(a[:2] * 0 + [[0.1, 0.3], [0.7, 2.1]]), "singular"),
    ],
)
def test_undefined_derivative_raises(function, message):
    with pytest.raises(ValueError, match=message):
        function(ag.variable(np.eye(4, 2))).sum().backward()

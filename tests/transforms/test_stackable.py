"""Lists of scalars as the arguments of a differentiated function."""

import numpy as np
from numpy.testing import assert_allclose

import autograd_core as ag

from .objectives import X


def test_list_argument_is_accepted_by_numpy_functions():
    assert_allclose(
        ag.grad(lambda x: np.sum(np.sin(x)) + np.dot(x[1:], x[:2]))([0.0, 0, 1]),
        [1, 2, np.cos(1)],
    )
    assert_allclose(ag.grad(np.linalg.det)([[1, 2], [3, 4]]), [[4, -3], [-2, 1]])
    assert_allclose(
        ag.grad(lambda x: (ag.array([[x[0], 1], [x[1], x[0]]]) @ [x[1], 1]).sum())(X[:2]),
        [-0.2, -2.1],
    )

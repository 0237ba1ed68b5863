"""`flatten` and its inverse."""

import numpy as np

import autograd_core as ag


def test_flatten_round_trips_and_is_differentiable():
    tree = {"w": np.ones((2, 2), np.float32), "rest": [1, 2.5]}
    vector, unflatten = ag.flatten(tree)
    assert vector.tolist() == [1, 1, 1, 1, 1, 2.5]
    assert unflatten(vector / 2)["w"].dtype == np.float32 and unflatten(vector / 2)["rest"] == [
        0.5,
        1.25,
    ]
    assert ag.grad(lambda v: unflatten(v)["rest"][1] ** 2)(vector).tolist() == [0, 0, 0, 0, 0, 5]
    assert ag.grad(lambda tree: (ag.flatten(tree)[0] ** 2).sum())(tree)["rest"] == [2, 5]

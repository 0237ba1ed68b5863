"""Parametrization, objectives and assertions for the tests that run over all samples."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import autograd_core as ag
from autograd_core.utils import pytree

from .samples import SAMPLES, SAMPLES_BY_NAME

parametrize_samples = pytest.mark.parametrize("sample", SAMPLES, ids=list(SAMPLES_BY_NAME))


def list_arrays(tree):
    leaves = pytree.list_leaves(tree)
    return [x.numpy() if isinstance(x, ag.Tensor) else np.asarray(x) for x in leaves]


def assert_trees_close(actual, expected, tolerance):
    for a, b in zip(list_arrays(actual), list_arrays(expected), strict=True):
        assert (a.shape, a.dtype) == (b.shape, b.dtype)
        assert_allclose(a * 1.0, b * 1.0, rtol=tolerance, atol=tolerance)


def make_scalar_objective(sample):
    """Reduce a sample's outputs nonlinearly, so that second derivatives pass through each VJP."""

    def compute_objective(args):
        outputs = [y for y in pytree.list_leaves(sample(*args)) if np.result_type(y).kind == "f"]
        weights = [np.cos(np.arange(np.size(y))).reshape(np.shape(y)) for y in outputs]
        return sum(np.sum(w * y * (1 + y / 8)) for w, y in zip(weights, outputs, strict=True))

    return compute_objective

"""Every op sample computes the same values and gradients on the GPU as on the CPU."""

import numpy as np
import pytest

import autograd_core as ag
from autograd_core.utils import pytree

from ..ops.helpers import assert_trees_close, make_scalar_objective, parametrize_samples
from ..ops.samples import make_inputs

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")


def compute_results(sample, args, device):
    """Return the value, a gradient by `backward`, and the gradient of a gradient."""
    variables = [ag.variable(x, device=device) for x in args]
    value, total = sample(*variables), make_scalar_objective(sample)(variables)
    if not getattr(total, "requires_grad", False):
        return value, variables
    first = ag.gradients(total, variables, create_graph=True)
    gradient_objective = sum(np.sin(g).sum() for g in first)
    second = ag.gradients(gradient_objective, variables) if gradient_objective.requires_grad else []
    total.backward()
    grads = [ag.Tensor(x.grad) for x in variables if x.grad is not None]
    return value, variables, first, second, grads


@parametrize_samples
@pytest.mark.parametrize("dtype, tolerance", [(np.float64, 1e-8), (np.float32, 5e-3)])
def test_values_and_first_two_derivatives_match_cpu(sample, dtype, tolerance, cupy):
    args = [x.astype(dtype) for x in make_inputs(sample)]
    expected, actual = compute_results(sample, args, "cpu"), compute_results(sample, args, "cuda")
    assert_trees_close(actual, expected, tolerance)
    for leaf in pytree.list_leaves(actual):
        if isinstance(leaf, ag.Tensor):
            assert leaf.device == "cuda" and isinstance(leaf.data, cupy.ndarray)

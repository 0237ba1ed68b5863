"""Every op records the same graph and computes the same bits on both routes."""

import numpy as np
import pytest

import autograd_core as ag
from autograd_core.utils import pytree

from ..ops.samples import SAMPLES, make_inputs
from .routes import assert_routes_match, describe_graph, describe_results

# NumPy is retiring a few of the calls that the samples make.
pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("sample_index", range(len(SAMPLES)))
def test_sample_is_bitwise_equal_on_both_routes(sample_index, dtype):
    sample = SAMPLES[sample_index]
    arguments = [x.astype(dtype) for x in make_inputs(sample)]

    def run_program():
        variables = [ag.variable(x, f"x{index}") for index, x in enumerate(arguments)]
        with ag.name_scope("sample"):
            results = sample(*variables)
        tracked = [y for y in pytree.list_leaves(results) if getattr(y, "requires_grad", False)]
        loss = sum(np.sum(y * y) for y in [*variables, *tracked] or [ag.variable(1.0)])
        forward_description = describe_results(results)
        loss.backward()
        gradients = describe_results([x.grad for x in variables])
        return forward_description, gradients, describe_graph(loss)

    assert_routes_match(run_program)

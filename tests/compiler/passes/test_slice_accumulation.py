import numpy as np

import autograd_core as ag

from ..assertions import assert_compiled_matches_eager, list_root_opcodes


def test_stencil_gradient_is_one_pass(rng):
    gradient = ag.grad(lambda x: ((x[2:] - x[:-2]) ** 2 * np.sin(x[1:-1])).sum())
    compiled = assert_compiled_matches_eager(gradient, rng.normal(size=50_000))
    assert sum(np.prod(kernel.loop_shape) > 4 for kernel in compiled.get_executable().kernels) == 1


def test_terms_that_cover_the_result_need_no_zeros(rng):
    gradient = ag.grad(lambda x: (x[:, ::2] * x[:, 1::2]).sum())
    compiled = assert_compiled_matches_eager(gradient, rng.normal(size=(5, 8)))
    assert list_root_opcodes(compiled) == ["write", "write"]

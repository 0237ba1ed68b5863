"""Programs with views, copies and writes give NumPy's values and finite differences' gradients."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import autograd_core as ag

from ..devices.conftest import cupy  # noqa: F401
from .random_programs import Program

STEP_SIZE = 1e-6


def make_direction(program):
    return np.random.default_rng(1).normal(size=program.shape)


def differentiate_numerically(function, program):
    offset = STEP_SIZE * make_direction(program)
    return (function(program.values + offset) - function(program.values - offset)) / (2 * STEP_SIZE)


def assert_matches_numpy(program, value, gradient):
    assert_allclose(value, program.evaluate(), atol=1e-10, err_msg=repr(program))
    expected = differentiate_numerically(program.evaluate, program)
    actual = np.vdot(gradient, make_direction(program))
    assert_allclose(actual, expected, atol=1e-5, rtol=1e-5, err_msg=repr(program))


def make_tensor(program, **kwargs):
    if program.layout == "F":
        return (ag.Tensor(program.values.T, **kwargs) * 1).T
    return ag.Tensor(program.values, **kwargs) * 1


def check_eager(seed, **kwargs):
    program = Program(seed, is_eager=True)
    actual = program.run_steps(make_tensor(program, requires_grad=seed % 2 == 0, **kwargs))
    for tensor, array in zip(actual, program.run_steps(program.make_argument()), strict=True):
        assert_allclose(tensor.numpy(), array, atol=1e-12, err_msg=repr(program))


def check_gradient(seed):
    program = Program(seed)
    assert_matches_numpy(program, *ag.value_and_grad(program)(program.make_argument()))


def check_recompute(seed):
    program = Program(seed)
    function = ag.value_and_grad(ag.recompute(program))
    assert_matches_numpy(program, *function(program.make_argument()))


def check_hvp(seed):
    program = Program(seed)
    actual = ag.hvp(program, program.make_argument(), make_direction(program))
    expected = differentiate_numerically(
        lambda values: ag.grad(program)(program.make_argument(values)), program
    )
    assert_allclose(actual, expected, atol=1e-5, rtol=1e-5, err_msg=repr(program))


def check_compiled(seed):
    pytest.importorskip("llvmlite")
    program = Program(seed)
    program.layout = "C"
    compiled = ag.compile(ag.value_and_grad(program))
    compiled(program.make_argument(program.values[::-1]))
    assert_matches_numpy(program, *compiled(program.make_argument()))


def check_gpu(seed):
    """CuPy has its own rules for the memory order of a result, so these programs do not reshape."""
    program = Program(
        seed, is_eager=True, excluded=["reshape(", "ravel", "data", "assign", "no_grad", "held"]
    )
    program.layout = "C"
    x = ag.variable(program.values, device="cuda")
    y = program(x * 1)
    y.backward()
    assert_matches_numpy(program, y.item(), x.grad.get())


@pytest.mark.parametrize(
    "check, program_count",
    [
        (check_eager, 150),
        (check_gradient, 150),
        (check_recompute, 40),
        (check_hvp, 30),
        (check_compiled, 8),
        (check_gpu, 30),
    ],
)
def test_random_programs_match_numpy(check, program_count):
    for seed in range(program_count):
        check(seed)

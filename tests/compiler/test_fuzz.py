"""Seeded random programs, compiled and eager, with every buffer between two guard pages.

FUZZ_ROUNDS=100 in the environment makes a longer run.
"""

import os

import numpy as np
import pytest

import autograd_core as ag

from .assertions import assert_compiled_matches_eager
from .random_programs import (
    choose_item,
    draw_array,
    draw_shape,
    make_pure_program,
    make_updating_program,
)

pytestmark = pytest.mark.usefixtures("_each_cpu_target", "_low_thresholds")
SEEDS = range(6 * int(os.environ.get("FUZZ_ROUNDS", 1)))


def make_strided_input(rng, x, guard_pages):
    """Return a copy of `x` that may be read-only, transposed or reversed in memory."""
    x = guard_pages(x)
    layout_index = rng.integers(6)
    x.flags.writeable = layout_index != 0
    if layout_index == 1:
        return guard_pages(x.T).T
    return np.flip(guard_pages(np.flip(x))) if layout_index == 2 and x.ndim else x


@pytest.mark.parametrize("seed", SEEDS)
def test_array_programs_match_eager(seed, guard_pages):
    rng = np.random.default_rng([seed, 1])
    arrays = [
        make_strided_input(rng, draw_array(rng, draw_shape(rng)), guard_pages) for _ in range(3)
    ]
    program = make_pure_program(seed)
    compiled = assert_compiled_matches_eager(program, *arrays, arrays[0], numpy_calls=None)
    for kernel in compiled.get_executable().kernels:
        if kernel.root.opcode.is_call:  # only the clipping of integers has no lowering
            assert kernel.root.attributes.function is np.clip
            assert kernel.results[0].dtype.kind in "iu"


@pytest.mark.parametrize("seed", SEEDS)
def test_inplace_programs_match_eager(seed, guard_pages):
    rng = np.random.default_rng([seed, 1])
    run_program = make_updating_program(seed)
    shapes = [draw_shape(rng), (), ()]
    eager_inputs = [draw_array(rng, shape, ["f4", "f8"]) for shape in [*shapes, shapes[0]]]
    compiled_inputs, compiled = [guard_pages(x) for x in eager_inputs], ag.compile(run_program)
    for _ in range(2):
        with np.errstate(all="ignore"):
            pairs = zip(
                [compiled(*compiled_inputs), *compiled_inputs],
                [run_program(*eager_inputs), *eager_inputs],
                strict=True,
            )
        for actual, expected in pairs:
            np.testing.assert_allclose(actual, expected, rtol=1e-5)


def convolve_directly(x, weight, stride, padding, dilation, groups):
    """Convolve tap by tap, without the library's sliding windows."""
    x = np.pad(x, [(0, 0), (0, 0), *padding])
    total = 0
    for tap in np.ndindex(weight.shape[2:]):
        ends = x.shape[2:] - np.multiply(dilation, np.subtract(weight.shape[2:], tap) - 1)
        part = x[(..., *map(slice, np.multiply(tap, dilation), ends, stride))]
        part = part.reshape(len(x), groups, 1, -1, *part.shape[2:])
        factors = weight[(..., *tap)].reshape(groups, -1, weight.shape[1], *[1] * len(tap))
        total = total + (part * factors).sum(3)
    return total.reshape(len(x), len(weight), *total.shape[3:])


@pytest.mark.parametrize("seed", SEEDS)
def test_convolutions_match_direct_sum(seed, guard_pages):
    rng = np.random.default_rng(seed)
    axes, groups, dtype = (
        choose_item(rng, [1, 2, 2, 2, 3]),
        choose_item(rng, [1, 1, 2, 5]),
        choose_item(rng, ["f4", "f8"]),
    )
    size, stride, dilation = rng.integers(1, [[5], [4], [3]], (3, axes)).tolist()
    padding = rng.integers(0, 3, (axes, 2)).tolist()
    lengths = [
        d * (k - 1) + rng.integers(1, 24 // axes) for d, k in zip(dilation, size, strict=True)
    ]
    inputs, outputs = (
        choose_item(rng, [1, 1, 2, 3, 8, 17, 35][: 7 if groups == 1 else 5]) for _ in "io"
    )
    x = rng.integers(-2, 3, (choose_item(rng, [1, 2, 5]), *lengths, groups * inputs)).astype(dtype)
    weight = rng.integers(-2, 3, (groups * outputs, inputs, *size)).astype(dtype)
    is_channels_last = rng.integers(2)

    def make_forward_and_backward(convolve):
        def apply_convolution(x, weight):
            x = np.moveaxis(x, -1, 1) if is_channels_last else x
            return convolve(
                x, weight, stride=stride, padding=padding, dilation=dilation, groups=groups
            )

        def run_both_passes(x, weight):
            y, vjp = ag.vjp(apply_convolution, x, weight)
            return y, *vjp(np.clip(y, -1, 2))

        return run_both_passes

    args = guard_pages(x if is_channels_last else np.moveaxis(x, -1, 1)), guard_pages(weight)
    actual = assert_compiled_matches_eager(make_forward_and_backward(ag.conv), *args)(*args)
    for result, expected in zip(
        actual, make_forward_and_backward(convolve_directly)(*args), strict=True
    ):
        assert np.array_equal(result, expected)


@pytest.mark.parametrize("seed", SEEDS[: len(SEEDS) // 3])
def test_scalar_graphs_match_eager(seed, guard_pages):
    def run_program(scalars, array):
        rng, pool = np.random.default_rng(seed), list(scalars)
        for _ in range(150):
            x, y, z = (choose_item(rng, pool) for _ in range(3))
            operations = [
                lambda x, y, z: np.tanh(x * y + z),
                lambda x, y, z: np.where(x > y, z, -x),
                lambda x, y, z: ag.relu(x) - 0.5 * y,
                lambda x, y, z: x.astype("f4").astype("f8") / (1 + y * y),
                lambda x, y, z: np.sin(array * x).mean() + array[1],
            ]
            pool.append(choose_item(rng, operations[:4] * 5 + operations[4:])(x, y, z))
        return sum(pool[::7] + pool[:6])

    scalars = list(np.random.default_rng(seed).normal(size=6))
    array = guard_pages(np.arange(3.0))
    assert_compiled_matches_eager(ag.value_and_grad(run_program), scalars, array, tolerance=1e-6)

    def take_gradient_step(variables):
        run_program(variables, ag.Tensor(array)).backward()
        for variable in variables:
            variable.data -= 1e-4 * variable.grad

    compiled_inputs, eager_inputs = ([ag.variable(x) for x in scalars] for _ in range(2))
    compiled = ag.compile(take_gradient_step)
    for _ in range(3):
        compiled(compiled_inputs), take_gradient_step(eager_inputs)
    for actual, expected in zip(compiled_inputs, eager_inputs, strict=True):
        assert np.allclose(
            [actual.item(), actual.grad], [expected.item(), expected.grad], 1e-4, 1e-6
        )

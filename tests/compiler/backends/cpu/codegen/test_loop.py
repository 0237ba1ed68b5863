import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose

import autograd_core as ag

from ....assertions import assert_compiled_matches_eager


@pytest.mark.usefixtures("_each_cpu_target")
@pytest.mark.parametrize("shape", [(), (1,), (37,), (5, 1, 3), (3, 18, 33)])
def test_reductions_match_numpy_for_each_axis_subset(shape, rng):
    axis_subsets = [
        axes for n in range(len(shape) + 1) for axes in itertools.combinations(range(len(shape)), n)
    ]

    def reduce_axes(x):
        reduced = [f(x.T, axes) for axes in axis_subsets for f in (np.sum, np.max)]
        return [*reduced, np.any(x > 1), np.argmax(x), np.min(x > -9, keepdims=True), x.var()]

    assert_compiled_matches_eager(reduce_axes, rng.normal(size=shape).astype("f4"))


@pytest.mark.usefixtures("_each_cpu_target")
def test_gathers_and_scatters_match_numpy(rng):
    def apply_indices(x, i, j):
        indices = [
            i,
            (i, j),
            (slice(None), j),
            (i, slice(1, None), j),
            (..., j),
            (0, None, j),
            (i[:, None], ..., j),
            (1, slice(None), j),
            (slice(None, None, -2), -1),
            ([True, False, True, False], 2),
            i[0],
        ]
        results = [x[index] for index in indices]
        for index, part in zip(indices, results[:], strict=True):
            y = x.copy()
            y[index] = part * np.arange(part.size).reshape(part.shape)
            results += [y, ag.grad(lambda x, index=index: (x[index] ** 2).sum())(x)]
        return results

    assert_compiled_matches_eager(
        apply_indices, rng.normal(size=(4, 5, 19)), np.array([3, -1, 0]), np.array([4, 4, 1], "i4")
    )


def test_long_float32_sum_is_accurate():
    assert_compiled_matches_eager(
        lambda x: (x.sum(), x.mean()), np.full(3_000_000, 0.1, "f4"), tolerance=1e-6
    )


@pytest.mark.parametrize("shape", [(1_000_000, 2, 2), (2, 1_000_000, 2), (2, 2, 1_000_000)])
def test_long_float32_sum_is_accurate_for_each_axis_subset(shape):
    axis_subsets = [axes for n in (1, 2, 3) for axes in itertools.combinations(range(3), n)]
    x = np.full(shape, 0.1, np.float32)
    sums = ag.compile(lambda x: [x.sum(axes) for axes in axis_subsets])(x)
    for actual, axes in zip(sums, axis_subsets, strict=True):
        assert_allclose(actual, x.sum(axes, np.float64), rtol=1e-6)


def test_long_float32_bias_gradient_is_accurate():
    x = np.full((4_000_000, 2), 0.1, np.float32)
    compute_gradient = ag.compile(ag.grad(lambda bias, x: ((x + bias) ** 2).mean()))
    assert_allclose(compute_gradient(np.zeros(2, np.float32), x), 0.1, rtol=1e-6)


def test_elementwise_chain_and_reduction_are_one_kernel():
    compiled = ag.compile(lambda x: np.tanh(x * 2 + 1).sum())
    compiled(np.ones(100))
    assert compiled.report().startswith("1 native step")


def test_views_alias_their_base_as_in_numpy():
    def write_through_views(x):
        y = x * 1
        column, before = y.T[1], y.copy()
        y[0] = 7
        column *= 2
        y[1:] += y[:-1]
        y[y > 20] = -1
        return (
            y,
            column,
            before,
            y.T.reshape(-1),
            np.concatenate([y, before], axis=1),
            np.stack([y, y]),
        )

    assert_compiled_matches_eager(write_through_views, np.arange(12.0).reshape(4, 3))


@pytest.mark.usefixtures("_each_cpu_target")
@pytest.mark.parametrize("dtype", ["f4", "f8", "u1", "?"])
def test_stride_two_loads_and_stores_match_numpy(dtype, rng):
    def swap_pairs(x):
        y = x.copy()
        y[:, :-1:2], y[:, 1::2] = x[:, 1::2], x[:, :-1:2]
        y[:, ::2] += x[:, ::2]
        return y

    for length in (3, 14, 32, 71):
        assert_compiled_matches_eager(swap_pairs, rng.integers(0, 3, (2, length)).astype(dtype))

import numpy as np
import pytest
from numpy.testing import assert_allclose

import autograd_core as ag

from ....assertions import assert_compiled_matches_eager


@pytest.mark.usefixtures("_each_cpu_target")
@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize(
    "m, k, n",
    [
        (1, 9, 7),
        (7, 9, 1),
        (5, 1, 3),
        (2, 2, 2),
        (13, 7, 5),
        (33, 19, 70),
        (29, 301, 131),
        (0, 3, 2),
        (2, 0, 3),
    ],
)
def test_matmul_matches_numpy_for_each_layout(m, k, n, dtype, rng):
    a, b = rng.normal(size=(m, k)).astype(dtype), rng.normal(size=(k, n)).astype(dtype)
    assert_compiled_matches_eager(
        lambda a, b, a_transposed, b_transposed: (
            a @ b,
            a_transposed.T @ b,
            a @ b_transposed.T,
            a_transposed.T @ b_transposed.T,
            a[::-1] @ b[::-1, ::-2],
        ),
        *(a, b, a.T.copy(), b.T.copy()),
    )


@pytest.mark.usefixtures("_each_cpu_target")
def test_batched_matmul_matches_numpy(rng):
    shapes = [(4,), (4, 4), (3, 4, 4), (2, 1, 4, 4), (3, 1, 4)]
    arrays = [rng.normal(size=shape) for shape in shapes]
    assert_compiled_matches_eager(
        lambda xs: (
            [a @ b for a in xs for b in xs[:-1]]
            + [xs[2][:, :2] @ xs[2][..., :1], xs[2].mT[:, :1] @ xs[2]]
        ),
        arrays,
    )


@pytest.mark.parametrize(
    ("row_count", "input_size", "output_size"),
    [(4_000_000, 2, 2), (1_000_003, 4, 8), (70_000, 40, 33), (30_000, 2, 3)],
)
def test_long_float32_weight_gradient_is_accurate(row_count, input_size, output_size):
    x = np.full((row_count, input_size), 0.1, np.float32)
    weight = np.ones((input_size, output_size), np.float32)
    actual = ag.compile(ag.grad(lambda weight, x: (x @ weight).mean()))(weight, x)
    assert_allclose(actual, 0.1 / output_size, rtol=1e-5)


@pytest.mark.usefixtures("_each_cpu_target")
@pytest.mark.parametrize("shape", [(3, 30_000, 2), (700, 101, 3), (40, 45, 41, 2)])
def test_blocked_sum_over_several_axes_includes_each_term_once(shape, rng):
    def contract_leading_axes(x):
        axes = list(range(x.ndim - 1))
        return np.tensordot(x[1:, 1:], x[:-1, :-1], (axes, axes))

    x = rng.integers(-3, 4, shape).astype(np.float32)  # so that every partial sum is exact
    assert np.array_equal(ag.compile(contract_leading_axes)(x), contract_leading_axes(x))

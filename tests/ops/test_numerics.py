"""Gradients of long sums, at kinks, and of degenerate matrices are right, or raise."""

import numpy as np
import pytest

import autograd_core as ag
from autograd_core.ops.nn.linear import linear

TERM_COUNT = 300_000
SWAP = np.array([[0.0, 1.0], [1.0, 0.0]])


@pytest.fixture(params=["eager", "compiled"])
def prepare(request):
    return ag.compile if request.param == "compiled" else lambda function: function


@pytest.mark.parametrize(
    "function",
    [
        lambda b, x: x + b,
        lambda b, x: x + b[None],
        lambda b, x: x.reshape(100, -1, 2) + b,
        lambda b, x: linear(x, np.eye(2, dtype=np.float32), b),
        lambda b, x: b[(x > 2).astype(np.intp) + np.arange(2)],
        lambda b, x: np.cumsum(np.concatenate([b[None], x]), 0),
        lambda b, x: x @ b / 2,
        lambda b, x: linear(x, np.stack([b, b])) / 2,
    ],
)
def test_long_float32_sum_is_accurate(function, prepare):
    x = np.ones((TERM_COUNT, 2), np.float32)
    gradient = prepare(ag.grad(lambda b, x: np.mean(function(b, x))))(np.ones(2, np.float32), x)
    assert gradient.dtype == np.float32
    np.testing.assert_allclose(gradient, 0.5, rtol=1e-5)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize(
    ("dtype", "scale"), [("f", 1e19), ("f", 1e-30), ("f", 1e-22), ("d", 1e200), ("d", 1e-200)]
)
def test_norm_gradient_survives_overflow_and_underflow(dtype, scale, prepare):
    x = np.array([3 * scale, 4 * scale], dtype)
    np.testing.assert_allclose(prepare(ag.grad(np.linalg.norm))(x), [0.6, 0.8], rtol=1e-6)


@pytest.mark.parametrize(
    ("function", "expected"),
    [
        (lambda x: np.linalg.norm(x) ** 2, 2 * np.eye(2)),
        (lambda x: np.cos(np.linalg.norm(abs(x))), -np.eye(2)),
        (lambda x: np.sum(abs(x) * abs(x)), 2 * np.eye(2)),
        (lambda x: abs(x[0] * 2) * abs(x[0] * 2), np.diag([8, 0])),
        (lambda x: np.sum(abs(x) ** 3), np.zeros((2, 2))),
        (lambda x: np.sum(abs(x)), np.zeros((2, 2))),
        (lambda x: np.sum(np.where(abs(x) < 1, x**2 / 2, abs(x) - 0.5)), np.eye(2)),
        (lambda x: np.exp(-((np.hypot(x[0], x[1]) / 2) ** 2)), -np.eye(2) / 2),
        (lambda x: np.std(x) ** 2, np.eye(2) - 0.5),
        (lambda x: np.nanstd(x) ** 2, np.eye(2) - 0.5),
        (lambda x: np.sum(np.linalg.norm(x[:, None] - [0, 1], axis=0) ** 2), 4 * np.eye(2)),
    ],
)
def test_smooth_function_of_kink_has_exact_hessian(function, expected, prepare):
    np.testing.assert_allclose(prepare(ag.hessian(function))(np.zeros(2)), expected, atol=1e-12)


def test_product_of_different_kinks_has_no_hessian():
    with pytest.raises(ValueError, match="kink"):
        ag.hessian(lambda x: abs(x[0]) * abs(x[1]))(np.zeros(2))


def test_higher_derivative_through_kink_raises():
    second_derivative = ag.grad(ag.grad(lambda x: abs(x) ** 4))
    with pytest.raises(ValueError, match="kink"):
        ag.grad(ag.grad(second_derivative))(0.0)


@pytest.mark.parametrize("decompose", [np.linalg.eigvalsh, np.linalg.svdvals])
def test_second_derivative_of_repeated_values_raises(decompose):
    with pytest.raises(ValueError, match="repeated"):
        ag.grad(ag.grad(lambda t: np.sum((decompose(np.eye(2) + t * SWAP) - 1) ** 2)))(0.0)


def test_simple_eigenvalue_has_second_derivative_beside_repeated_ones():
    ag.check_grad(lambda a: np.linalg.eigvalsh(a)[-1] ** 2, np.diag([1.0, 1.0, 3.0]), order=2)


def test_repeated_eigenvectors_raise_where_their_gradient_is_zero():
    def sum_logarithm(a):
        w, v = np.linalg.eigh(a)
        return np.sum(v * np.log(w) @ v.T)

    with pytest.raises(ValueError, match="repeated eigenvalues"):
        ag.grad(sum_logarithm)(np.eye(2))


def test_eigenvalues_split_by_rounding_count_as_repeated():
    for gap in np.finfo(float).eps * np.array([1, 30, 1000]):
        with pytest.raises(ValueError, match="repeated eigenvalues"):
            ag.grad(lambda a: np.linalg.eigh(a)[1].sum())(np.diag([1, 1 + gap]))


def test_rank_deficient_qr_raises():
    with pytest.raises(ValueError, match="rank-deficient"):
        ag.grad(lambda a: np.matmul(*np.linalg.qr(a)).sum())(np.outer([1.0, 2, 3], [1, 2]))


def test_matrix_square_root_with_double_eigenvalue_raises():
    def sum_square_root(a):
        w, v = np.linalg.eigh(a)
        return np.sum(v * np.sqrt(w) @ v.T)

    for q in np.linalg.qr(np.random.default_rng(0).normal(size=(1000, 8, 8))).Q:
        with pytest.raises(ValueError, match="repeated eigenvalues"):
            ag.grad(sum_square_root)(q * [1, 2, 3, 4, 5, 6, 7, 7] @ q.T)

"""Gradients at kinks, singularities and untaken branches, where autodiff often goes wrong."""

import numpy as np
import pytest
from numpy import linalg as la
from numpy.testing import assert_allclose
from scipy import special

import autograd_core as ag

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")  # from NumPy's forward pass


def assign_duplicate_index(v):
    z = ag.zeros(3)
    z[[1, 1]] = v
    return z


def overwrite_invalid_logs(x):
    y = np.log(x)
    y[x <= 0] = 0
    return y


GRADIENT_CASES = [
    (lambda x: x[[2, 0, 2]] * [1, 10, 100], [1, 2, 3], [10, 0, 101]),
    (assign_duplicate_index, [4, 7], [0, 1]),
    (lambda y: np.einsum("k,k->", [1, 2, 3], y), [5], [6]),
    (lambda a: np.einsum("kk,k->", a, [5, 7]), [[1, 2], [3, 4]], [[5, 0], [0, 7]]),
    (lambda v: np.einsum("kk,k->", [[1, 2], [3, 4]], v), [5, 7], [1, 4]),
    (lambda a: np.where([[1, 0, 1], [1, 0, 0]], a, np.ones((2, 3))), [1, 2, 3], [2, 0, 1]),
    (lambda t: np.max(np.stack([t, t, t - 1])), 2, 1),
    (lambda b: np.array([0, 3]) ** b, 2, 9.887510598),
    (lambda x: x ** np.array([0, 1, 2]), [0, 0, 0], [0, 1, 0]),
    (np.prod, [5, 0, 4], [0, 20, 0]),
    (np.prod, [0, 0, 4], [0, 0, 0]),
    (np.cumprod, [3, 0, 5, 2], [1, 48, 0, 0]),
    (lambda x: la.norm(x) ** 2, [0, 0], [0, 0]),
    (lambda x: la.norm(x, 3) + np.hypot(*x), [0, 0], [0, 0]),
    (np.std, [7, 7], [0, 0]),
    (np.std, [0.1, 0.1, 0.1], [0, 0, 0]),
    (lambda x: ag.relu(x) + abs(x), [0], [0]),
    (np.max, [1, np.nan], [0, 1]),
    (lambda w: np.array([200, 100], np.uint8) ** w, 0.5, 120.9812211),
    (np.max, [1, 3, 3], [0, 0.5, 0.5]),
    (lambda x: np.maximum(x, 1), [0, 1, 2], [0, 0.5, 1]),
    (lambda x: np.sqrt(np.maximum(x, 0)), [-1, 4], [0, 0.25]),
    (lambda x: np.sqrt(ag.relu(x)), [-1, 4], [0, 0.25]),
    (lambda x: 1 / x, 0, -np.inf),
    (lambda x: x**0.5, -4, np.nan),
    (np.sinc, [0, 1], [0, -1]),
    (lambda x: np.logaddexp(x, [-np.inf, 0, 800]), [-np.inf, 800, 800], [0.5, 1, 0.5]),
    (lambda y: special.xlogy([0, 2], y), [0, 4], [0, 0.5]),
    (la.det, [[1, 2], [2, 4]], [[4, -2], [-2, 1]]),
    (lambda a: la.eigvalsh(a) ** 2, np.eye(2), 2 * np.eye(2)),
    (lambda a: la.norm(a, "nuc"), np.eye(2), np.eye(2)),
    (lambda a: la.eigh(a)[1][0, 2] * 1, np.diag([0, 0, 1]), np.eye(3, k=-2)),
    (np.nanmean, [1, np.nan, 3], [0.5, 0, 0.5]),
    (np.nanstd, [1, np.nan, 3], [-0.5, 0, 0.5]),
    (np.median, [np.inf, 1, 2], [0, 0, 1]),
    # Untaken branches
    (lambda x: np.where(x > 1, x * np.log(x), 0), [0, 4], [0, 2.386294361]),
    (lambda x: np.where(x > 0, np.sqrt(x), 0), -1, 0),
    (
        lambda x: np.where(x < 0, 0, np.where(x > 1, np.log(x - 1), np.sqrt(x))),
        [-1, 0.25, 3],
        [0, 1, 0.5],
    ),
    (lambda x: np.log(x)[x > 0], [0, 2], [0, 0.5]),
    (lambda x: np.where(x[1:] > 0, np.sqrt(x).reshape(1, -1).T[1:, 0], 0), [0, 0, 4], [0, 0, 0.25]),
    (lambda x: np.where([[True, False]] * 3, 1 / x, 0), [2, 0], [-0.75, 0]),
    (lambda x: np.select([x > 0], [np.log(x)]), [0, 2], [0, 0.5]),
    (lambda x: np.nansum(np.sqrt(x)), [-1, 4], [0, 0.25]),
    (overwrite_invalid_logs, [0, 2], [0, 0.5]),
    (lambda x: (lambda y: np.where(x > 0, y, 0).sum() + y[1:])(np.log(x)), [0, 2], [0, 1]),
    (lambda x: np.where([0, 1], np.log(np.append(x, np.ones(99)))[:2], 0), [0, 2], [0, 0.5]),
    (lambda w: np.nanmedian(w * np.array([1, np.nan, 2])), 1, 1.5),
    (lambda w: np.fmax(w * np.array([1, np.nan, 2]), 0), 1, 3),
    (lambda x: np.triu(1 / (x[:, None] - x), 1), [0, 1], [-1, 1]),
    (lambda w: ag.logsumexp(ag.logsumexp(w + np.array([[-np.inf] * 2, [0, 1]]), 1)), 0, 1),
    # Singularities in a taken branch must propagate
    (lambda x: np.where(x >= 0, np.sqrt(x), 0), [0, -1], [np.inf, 0]),
    (lambda x: np.where(x >= 0, np.sqrt(x), 0) * 0, [0.0], [np.nan]),
]


@pytest.mark.parametrize("function, x, expected", GRADIENT_CASES, ids=range(len(GRADIENT_CASES)))
def test_gradient_matches_expected_value(function, x, expected):
    tensor = ag.variable(x)
    function(tensor).sum().backward()
    assert_allclose(tensor.grad, expected, atol=1e-12)


@pytest.mark.parametrize("transform", [lambda f: f, ag.compile], ids=["eager", "compiled"])
def test_untaken_branch_is_masked_at_every_order(transform):
    differentiate_sum = lambda f: ag.grad(lambda x: f(x).sum())
    function = lambda x: np.where(x > 1, x * np.log(x), x**2)
    x = np.array([-1.0, 0.0, 4.0])
    assert_allclose(transform(differentiate_sum(differentiate_sum(function)))(x), [2, 2, 0.25])
    assert_allclose(
        transform(differentiate_sum(differentiate_sum(differentiate_sum(function))))(x),
        [0, 0, -1 / 16],
    )
    assert_allclose(
        transform(lambda x: ag.jvp(function, (x,), (np.ones(3),))[1])(x), [-2, 0, 2.386294361]
    )


def test_hessian_is_correct_where_gradient_is_zero():
    assert ag.hessian(lambda x: np.where(x > 0, np.log(x), 0) ** 2)(1.0) == 2


def test_power_has_finite_derivatives_at_zero():
    function, actual = lambda x: x**3 + x**0, []
    for _ in range(4):
        function = ag.grad(function)
        actual.append(function(0.0))
    assert actual == [0, 0, 6, 0]
    assert ag.grad(lambda y: ag.grad(lambda x: x**y)(2.0))(0.0) == 0.5


def test_products_and_sinc_have_higher_derivatives_at_zero():
    assert_allclose(
        ag.hessian(np.prod)(np.array([0.0, 0.0, 4.0])), [[0, 4, 0], [4, 0, 0], [0, 0, 0]]
    )
    ag.check_grad(np.cumprod, np.array([3.0, 0.0, 5.0, 0.0, 2.0]), order=3)
    assert ag.grad(ag.grad(np.sinc))(0.0) == pytest.approx(-(np.pi**2) / 3)


@pytest.mark.parametrize("row_count", [4, 40])
def test_jacobian_confines_nan_to_its_row(row_count):
    actual = ag.jacobian(lambda p: np.sqrt(p * np.arange(row_count)))(1.0)
    assert_allclose(actual[1:], np.sqrt(np.arange(1, row_count)) / 2)

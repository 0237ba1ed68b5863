"""A NaN or an infinity in a discarded element reaches no gradient."""

import numpy as np
import pytest

import autograd_core as ag
import nn
from autograd_core.ops.nn.convolution import conv
from autograd_core.ops.nn.linear import linear
from autograd_core.ops.nn.losses import pick

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

MATRIX = np.array([[1.0, 2.0, 4.0], [3.0, 7.0, 5.0]])


def overwrite_row(y):
    y = y.copy()
    y[1] = 0
    return y


def overwrite_elements(y):
    y = y.copy().reshape(2, -1)
    for column in range(y.shape[1]):
        y[1, column] = y[0, column]
    return y


def copy_and_slice(y):
    result = np.zeros_like(y)
    result[:] = y
    return result[0]


# Each discards row 1.
SELECTIONS = {
    "integer": lambda y: y[0],
    "slice": lambda y: y[:1],
    "integer_array": lambda y: y[np.array([0, 0])],
    "boolean": lambda y: y[np.array([True, False])],
    "where": lambda y: np.where(np.array([True, False]), y.T, 0),
    "overwrite_row": overwrite_row,
    "overwrite_elements": overwrite_elements,
    "copy_and_slice": copy_and_slice,
}
ROW_FUNCTIONS = {
    "elementwise": lambda x, w: np.log(x * w),
    "matvec": lambda x, w: x @ w,
    "matmul": lambda x, w: np.tanh(x @ np.outer(w, w) / 50),
    "einsum": lambda x, w: np.einsum("ij,j->i", x, w),
    "linear": lambda x, w: linear(x, np.stack([w, w * w]), w[:2]),
    "softmax": lambda x, w: ag.softmax(x * w),
    "log_softmax": lambda x, w: ag.log_softmax(x * w),
    "logsumexp": lambda x, w: ag.logsumexp(x * w, 1),
    "mean": lambda x, w: np.mean(x * w, 1),
    "max": lambda x, w: np.max(x * w, 1),
    "std": lambda x, w: np.std(x * w, 1, keepdims=True),
    "prod": lambda x, w: np.prod(x * w, 1),
    "norm": lambda x, w: np.linalg.norm(x * w, axis=1),
    "cumsum": lambda x, w: np.cumsum(x * w, 0),
    "cumprod": lambda x, w: np.cumprod(x * w, 0),
    "sort": lambda x, w: np.sort(x * w, 1),
    "median": lambda x, w: np.median(x * w, 1),
    "diff": lambda x, w: np.diff(x * w),
    "conv": lambda x, w: conv(x[:, None], w[None, None, :2], w[2:]),
    "solve": lambda x, w: np.linalg.solve(x[:, None] * w + 9 * np.eye(3), w),
    "pick": lambda x, w: pick(x * w, np.array([2, 0])),
}


def assert_row_is_discarded(function, select, transform):
    def compute_loss(w, x):
        return np.sum(select(function(x, w)) ** 2)

    w, with_nan = np.array([0.5, 0.3, 0.2]), MATRIX * [[1], [np.nan]]
    ag.check_grad(lambda w: compute_loss(w, MATRIX), w)
    derivative = transform(compute_loss)
    np.testing.assert_allclose(derivative(w, with_nan), derivative(w, MATRIX), equal_nan=False)


TRANSFORMS = {
    "eager": ag.grad,
    "second_order": lambda f: ag.grad(lambda w, x: np.sum(ag.grad(f)(w, x) ** 2)),
    "compiled": lambda f: ag.compile(ag.grad(f)),
}


@pytest.mark.parametrize("transform", TRANSFORMS)
@pytest.mark.parametrize("selection", SELECTIONS)
def test_every_selection_discards_nan(selection, transform):
    assert_row_is_discarded(ROW_FUNCTIONS["matmul"], SELECTIONS[selection], TRANSFORMS[transform])


@pytest.mark.parametrize("transform", TRANSFORMS)
@pytest.mark.parametrize("function", ROW_FUNCTIONS)
def test_discarded_row_passes_through_row_wise_op(function, transform):
    assert_row_is_discarded(ROW_FUNCTIONS[function], SELECTIONS["slice"], TRANSFORMS[transform])


@pytest.mark.parametrize("prepare", [lambda f: f, ag.compile], ids=["eager", "compiled"])
def test_pairwise_distances_ignore_the_diagonal(prepare):
    def compute_energy(x):
        return np.sum(1 / np.sqrt((x[:, None] - x) ** 2)[np.triu_indices(2, 1)])

    np.testing.assert_allclose(prepare(ag.grad(compute_energy))(np.array([0.0, 1.0])), [1, -1])


@pytest.mark.parametrize("prepare", [lambda f: f, ag.compile], ids=["eager", "compiled"])
def test_unused_softmax_row_may_be_fully_masked(prepare):
    mask = np.array([[0, 0], [-np.inf, -np.inf]])
    gradient = prepare(ag.grad(lambda s: ag.softmax(s + mask)[0, 0]))(np.zeros((2, 2)))
    np.testing.assert_allclose(gradient, [[0.25, -0.25], [0, 0]])


def test_pick_discards_other_classes():
    gradient = ag.grad(lambda p: pick(np.log(p), np.array([1])).sum())(np.array([[0.0, 0.5]]))
    np.testing.assert_array_equal(gradient, [[0, 2]])


@pytest.mark.parametrize("prepare", [lambda f: f, ag.compile], ids=["eager", "compiled"])
def test_ignored_label_discards_its_row(prepare):
    def compute_loss(w, x):
        return nn.functional.cross_entropy(x * w, np.array([1, -100]), ignore_index=-100)

    gradient = prepare(ag.grad(compute_loss))
    expected = gradient(np.ones(3), MATRIX)
    np.testing.assert_allclose(gradient(np.ones(3), MATRIX * [[1], [np.nan]]), expected)


def test_kept_singularity_is_not_hidden():
    assert np.isnan(ag.grad(lambda x: np.sqrt(x)[0] ** 2)(np.zeros(2))[0])

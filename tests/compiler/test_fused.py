"""A fused formula must be indistinguishable from the unfused one, except for its single node."""

from collections import namedtuple
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose

import autograd_core as ag
import nn
from autograd_core.compiler.fused import FUSED_SIZES, _specializations

pytest.importorskip("llvmlite")


def compute_formula(x, unused, weight, bias, *, power):
    hidden = np.tanh(x @ weight)
    return (hidden if bias is None else hidden + bias) ** power * x, hidden.mean(0).detach()


fused_formula = ag.fused(compute_formula)


@pytest.fixture
def arrays(rng):
    return (
        rng.normal(size=(300, 4)),
        rng.normal(size=2),
        rng.normal(size=(4, 4)),
        rng.normal(size=4),
    )


@pytest.mark.parametrize("tracked", ["1111", "0010", "1001", "0100"])
def test_fused_values_and_accumulated_gradients_match_unfused(arrays, tracked):
    def differentiate(function):
        tensors = [ag.Tensor(x, flag == "1") for x, flag in zip(arrays, tracked, strict=True)]
        y, means = function(*tensors, power=2)
        for scale in (1, 3) if y.requires_grad else ():
            y.backward(arrays[0] * scale, retain_graph=True)
        return y, [y.numpy(), means.numpy(), *[0 if x.grad is None else x.grad for x in tensors]]

    (y, actual), (_, expected) = differentiate(fused_formula), differentiate(compute_formula)
    assert y.node.op.name == "compute_formula"
    for a, b in zip(actual, expected, strict=True):
        assert_allclose(a, b, atol=1e-10)


@pytest.mark.parametrize("wrap", [lambda f: f, ag.recompute])
def test_fused_has_correct_higher_derivatives(arrays, wrap):
    x = ag.Tensor(arrays[0])
    ag.check_grad(
        wrap(lambda w: fused_formula(x, None, w, w[0], power=3)[0].mean()), arrays[2], order=3
    )


def test_fused_gradient_ignores_later_writes(arrays):
    x, weight = ag.Tensor(arrays[0]), ag.variable(arrays[2])
    (expected,) = ag.gradients(compute_formula(x, None, weight, None, power=2)[0].sum(), [weight])
    exported = x.data, weight.data
    y = fused_formula(x, None, weight, None, power=2)[0]
    loss = y.sum()
    for array in (*exported, y.data):
        array[...] = 0
    loss.backward()
    assert_allclose(weight.grad, expected)


def test_fused_returns_scalar_and_checks_indices(arrays):
    def sum_rows(x, rows):
        return np.exp(x[rows]).sum()

    x, rows = ag.variable(arrays[0]), ag.Tensor([5, 5, -1])
    actual, expected = (ag.gradients(f(x, rows) * 2, [x]) for f in (ag.fused(sum_rows), sum_rows))
    assert_allclose(actual[0], expected[0])
    with pytest.raises(IndexError, match="300"):
        ag.fused(sum_rows)(x, ag.Tensor([0, 0, 300]))


def test_fused_rejects_captured_tensor_and_random_draw(arrays):
    x, outside = ag.variable(arrays[0]), ag.variable(2.0)
    with pytest.raises(ag.CompileError, match="from outside"):
        ag.fused(lambda x: x * outside)(x)
    with pytest.raises(ag.CompileError, match="random"):
        ag.fused(lambda x: x * ag.random.random())(x)


def test_fused_runs_in_several_threads(rng):
    lstm = nn.LSTM(3, 16)
    compute_gradient = ag.grad(lambda x: lstm(x)[0].sum())
    xs = rng.normal(size=(8, 3, 5, 3))
    with ThreadPoolExecutor(4) as pool:
        actual = list(pool.map(ag.no_grad()(compute_gradient), xs))
    with ag.no_grad():
        assert_allclose(actual, list(map(compute_gradient, xs)), rtol=1e-6)


def test_lstm_has_correct_second_derivatives(rng):
    lstm = nn.LSTM(2, 16, dtype=np.float64)
    ag.check_grad(lambda x: lstm(x, lengths=[3])[0].sum(), rng.normal(size=(4, 1, 2)), order=2)


def apply_long_chain(x):
    """Enough ops for `compile` to reuse."""
    for _ in range(60):
        x = np.sin(x) * 1.05
    return x


def increment_and_scale(x, count):
    count += 1
    return apply_long_chain(x) * count


def call_with_counter(f, x):
    count = ag.zeros(4)
    return f(x, count) + f(x, count) + count


def call_with_changing_options(f, x):
    options = Options()
    first = f(x, options=options)
    options.scale = 3.0
    return first + f(x, options=options)


class Options:
    scale = 2.0


Pair = namedtuple("Pair", "y mean")
USE_CASES = {
    "a tuple of one": (lambda x: (apply_long_chain(x),), lambda f, x: f(x)[0]),
    "a named tuple": (lambda x: Pair(apply_long_chain(x), x.detach().mean()), lambda f, x: f(x).y),
    "a dict": (lambda x: {"y": apply_long_chain(x)}, lambda f, x: f(x)["y"]),
    "a result of None": (lambda x: (apply_long_chain(x), None), lambda f, x: f(x)[0]),
    "two tracked results": (lambda x: (apply_long_chain(x), x * 2), lambda f, x: sum(f(x))),
    "a write to an operand": (increment_and_scale, call_with_counter),
    "equal static arguments": (
        lambda x, *, zero: apply_long_chain(x) * np.copysign(1, zero),
        lambda f, x: f(x, zero=0.0) + 3 * f(x, zero=-0.0),
    ),
    "a mutable static argument": (
        lambda x, *, options: apply_long_chain(x) * options.scale,
        call_with_changing_options,
    ),
    "an unhashable argument": (
        lambda x, *, s: apply_long_chain(x) * s[0][0],
        lambda f, x: f(x, s=({0: 2},)),
    ),
    "a traced static argument": (
        lambda x, *, s: apply_long_chain(x) * s,
        lambda f, x: f(x, s=ag.host(lambda: 1.5)),
    ),
}


@pytest.mark.parametrize("transform", [lambda f: f, ag.compile], ids=["eager", "compiled"])
@pytest.mark.parametrize("name", USE_CASES)
def test_fused_matches_unfused_for_any_function(arrays, name, transform):
    function, use = USE_CASES[name]

    def make_objective(f):
        return ag.value_and_grad(lambda x: use(f, use(f, x)).sum())

    actual, expected = (
        transform(make_objective(ag.fused(function)))(arrays[0]),
        make_objective(function)(arrays[0]),
    )
    for a, b in zip(actual, expected, strict=True):
        assert_allclose(a, b, atol=1e-9)


@pytest.mark.parametrize("inner", [np.sin, np.sort], ids=["native", "with a NumPy call"])
def test_vjp_of_eager_fused_call_can_be_compiled(rng, inner):
    x, y, *seeds = rng.normal(size=(5, 40, 40))
    function = ag.fused(lambda x, y: (inner(x * y) * x, y.detach()))
    _, compute_vjp = ag.vjp(lambda pair: function(*pair)[0], (x, y))
    compiled = ag.compile(compute_vjp)
    for seed in seeds:
        assert_allclose(compiled(seed), compute_vjp(seed), atol=1e-12)
    assert compiled.traces == 1


SIZES = [FUSED_SIZES.start - 1, FUSED_SIZES.start]


@pytest.mark.parametrize("size", SIZES)
def test_fused_follows_python_values(size):
    options = Options()
    scale = ag.fused(lambda x: x * options.scale)
    for value in [2.0, 3.0, 2.0, *range(12)]:
        options.scale, x = value, ag.variable(np.ones(size))
        y = scale(x)
        options.scale = None  # the gradient is taken at the value that the forward pass saw
        y.sum().backward()
        assert y[0].item() == x.grad[0] == value


def test_fused_follows_python_values_of_static_function():
    options, x = Options(), ag.Tensor(np.ones(FUSED_SIZES.start))
    apply_function = ag.fused(lambda x, *, function: function(x))

    def scale(x):
        return x * options.scale

    for options.scale in 2.0, 3.0:
        assert apply_function(x, function=scale)[0].item() == options.scale


def test_recorded_gradient_rejects_changed_python_value():
    options, x = Options(), ag.variable(np.ones(FUSED_SIZES.start))
    y = ag.fused(lambda x: x**options.scale)(x).sum()
    options.scale = 3.0
    with pytest.raises(ag.CompileError, match="changed since the forward pass"):
        ag.gradients(y, [x], create_graph=True)


def test_library_formulas_have_no_guards():
    nn.LSTM(3, 16)(np.ones((3, 5, 3), "f4"))
    nn.LayerNorm(64)(np.ones((64, 64), "f4"))
    for specialization in _specializations.list_entries()[:2]:
        assert specialization.program is not None and specialization.check_guards is None


DISCARDED_NANS = {  # the function before the fused one, and the fused one
    "inside": (lambda x: x, lambda x: np.sqrt(x) * 2),
    "before": (np.sqrt, lambda x: x * 2),
    "before a nonlinear function": (np.sqrt, np.tanh),
    "inside a long function": (lambda x: x, lambda x: apply_long_chain(np.sqrt(x))),
}


@pytest.mark.parametrize("transform", [lambda f: f, ag.compile], ids=["eager", "compiled"])
@pytest.mark.parametrize("name", DISCARDED_NANS)
def test_discarded_nan_does_not_reach_fused_gradient(name, transform):
    prepare_operand, function = DISCARDED_NANS[name]
    x = np.resize([-1.0, 0.0, 0.5, 2.0], FUSED_SIZES.start)

    def make_gradient(f):
        return ag.grad(
            lambda x: sum(np.where(x > 0, f(prepare_operand(x * k)), 0).sum() for k in (1, 2))
        )

    with np.errstate(all="ignore"):
        actual, expected = (
            transform(make_gradient(ag.fused(function)))(x),
            make_gradient(function)(x),
        )
    assert np.isfinite(actual).all()
    assert_allclose(actual, expected, atol=1e-12)


@pytest.mark.parametrize("size", SIZES)
def test_discarded_nan_does_not_reach_fused_second_derivative(size):
    multiply_by_log = ag.fused(lambda x, y: np.log(x) * y)
    x = np.resize([0.0, 0.5, 2.0], size)

    def differentiate_twice(f):
        return ag.hvp(lambda x: np.where(x > 0, f(x, x), 0).sum(), x, np.ones(size))

    with np.errstate(all="ignore"):
        actual, expected = map(differentiate_twice, (multiply_by_log, multiply_by_log.__wrapped__))
    assert_allclose(actual, expected)
    assert_allclose(actual[1:3], [2, 0.5])


@pytest.mark.parametrize("size", SIZES)
def test_mask_does_not_hide_singularity_before_fused_function(size):
    x = np.resize([0.0, 1.0, 4.0], size)
    with np.errstate(all="ignore"):
        gradient = ag.grad(lambda x: np.where(x < 2, ag.fused(np.square)(np.sqrt(x)), 0).sum())(x)
    assert_allclose(gradient[:3], [np.nan, 1, 0])

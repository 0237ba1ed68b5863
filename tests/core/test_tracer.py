"""Tracer levels, exercised by the forward-mode tracer of dual_numbers.py."""

import operator
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext

import numpy as np
import pytest
from numpy.testing import assert_allclose

import autograd_core as ag
from autograd_core.core.context import Interceptor, intercept_ops
from autograd_core.core.tracer import enter_trace_level, find_top_tracer
from autograd_core.ops import elementwise

from .dual_numbers import Dual, compute_tangent

X, W = np.array([0.3, -1.2, 0.7]), np.array([2.0, 0.5, -1.5])


def test_trace_levels_nest_and_are_restored_after_exception():
    with enter_trace_level() as outer_level:
        with pytest.raises(KeyError), enter_trace_level() as inner_level:
            raise KeyError
        with enter_trace_level() as sibling_level:
            assert ag.Tensor._trace_level < outer_level < inner_level == sibling_level


def test_trace_levels_are_thread_local():
    def get_new_level():
        with enter_trace_level() as level:
            return level

    with enter_trace_level() as level, ThreadPoolExecutor(1) as executor:
        assert executor.submit(get_new_level).result() == level


def test_find_top_tracer_returns_first_of_highest_level():
    tensor, low, high, other_high = ag.Tensor(1.0), Dual(0, 0, 1), Dual(0, 0, 2), Dual(0, 0, 2)
    assert find_top_tracer([1.0, X]) is None
    assert find_top_tracer([X, tensor]) is tensor
    assert find_top_tracer([tensor, low, high, other_high, low]) is high


def test_nested_forward_mode_computes_higher_derivatives():
    def compute_first(x):
        return compute_tangent(lambda y: np.sin(y) * y, x)

    assert_allclose(compute_first(X), np.cos(X) * X + np.sin(X))
    assert_allclose(compute_tangent(compute_first, X), 2 * np.cos(X) - X * np.sin(X))


@pytest.mark.parametrize("add", [lambda x, y: x + y, lambda x, y: y + x])
def test_nested_forward_mode_has_no_perturbation_confusion(add):
    assert compute_tangent(lambda x: x * compute_tangent(lambda y: add(x, y), 1.0), 1.0) == 1


@pytest.mark.parametrize("multiply", [lambda x, y: x * y, lambda x, y: y * x])
def test_inner_derivative_depends_on_outer_variable(multiply):
    assert compute_tangent(lambda x: x * compute_tangent(lambda y: multiply(x, y), 2.0), 3.0) == 6


def test_reverse_mode_differentiates_forward_mode():
    gradient = ag.grad(lambda x: compute_tangent(lambda y: np.sin(y) * x, x).sum())(X)
    assert_allclose(gradient, np.cos(X) - X * np.sin(X))


PRODUCTS = {
    "operator": lambda a, b: (a * b).sum(),
    "matmul_operator": operator.matmul,
    "ufunc": lambda a, b: np.multiply(a, b).sum(),
    "op": lambda a, b: elementwise.multiply(a, b).sum(),
    "array_function": np.dot,
    "concatenate": lambda a, b: (np.concatenate([a, b]) * np.concatenate([b, a])).sum() * 0.5,
    "list_operand": lambda a, b: (a * [b]).sum(),
}


@pytest.mark.parametrize("is_generic", [False, True], ids=["fast", "generic"])
@pytest.mark.parametrize("is_tensor_first", [False, True], ids=["dual_first", "tensor_first"])
@pytest.mark.parametrize("compute_product", PRODUCTS.values(), ids=PRODUCTS)
def test_tracer_takes_precedence_over_tensor(compute_product, is_tensor_first, is_generic):
    w = ag.variable(W)

    def compute_objective(x):
        operands = (w, np.sin(x)) if is_tensor_first else (np.sin(x), w)
        result = compute_product(*operands)
        assert type(result) is Dual and type(result.primal) is ag.Tensor
        return result

    with intercept_ops(Interceptor()) if is_generic else nullcontext():
        derivative = compute_tangent(compute_objective, X)
    derivative.backward()
    assert derivative.item() == pytest.approx(np.cos(X) @ W)
    assert_allclose(w.grad, np.cos(X))


def test_tracer_takes_precedence_over_scalar_operators():
    w = ag.variable(3.0)
    derivative = compute_tangent(lambda x: w * x * w + (w - x) * (x + w), ag.variable(2.0))
    derivative.backward()
    assert (derivative.item(), w.grad) == (5, 6)


def test_tensor_defers_unregistered_function_to_tracer():
    class Constant(Dual):
        def __array_function__(self, function, types, args, kwargs):
            return function.__name__

    assert np.allclose(ag.Tensor(X), Constant(X, X, 1)) == "allclose"


@pytest.mark.parametrize(
    "convert",
    [ag.Tensor, lambda dual: ag.grad(np.sin)(dual), lambda dual: ag.zeros(()).assign(dual)],
)
def test_tensor_cannot_hold_tracer_of_higher_level(convert):
    with pytest.raises(TypeError):
        compute_tangent(convert, 1.0)


@pytest.mark.parametrize("write", [operator.iadd, lambda t, x: operator.setitem(t, ..., x)])
def test_writing_tracer_into_tensor_raises_type_error(write):
    with pytest.raises(TypeError):
        compute_tangent(lambda x: write(ag.zeros(3), x), X)

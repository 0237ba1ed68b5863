"""Every sample's value, first and second derivatives, float32 results, and compiled results.

Together they show that one VJP serves arrays, tensors and traced arrays.
"""

import pkgutil
from functools import partial
from importlib import import_module

import numpy as np
import pytest
from numpy.testing import assert_allclose

import autograd_core as ag
from autograd_core import ops
from autograd_core.core.context import Interceptor, intercept_ops
from autograd_core.core.op import Op
from autograd_core.ops import kinks
from autograd_core.ops.registry import IMPLEMENTATIONS

from .helpers import assert_trees_close, list_arrays, make_scalar_objective, parametrize_samples
from .samples import DATA_DEPENDENT_SAMPLES, SAMPLES, make_inputs

# NumPy has deprecated a few of the calls that the samples make.
pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")


def compute_central_difference(function, args, directions, step=1e-6):
    """Estimate the derivative of `function` in one direction through all the inputs."""
    upper, lower = (
        list_arrays(
            function([np.asarray(x + h * d) for x, d in zip(args, directions, strict=True)])
        )
        for h in (step, -step)
    )
    return [(a - b) / (2 * step) for a, b in zip(upper, lower, strict=True)]


@parametrize_samples
def test_value_matches_numpy(sample):
    args = make_inputs(sample)
    variables = [ag.variable(x) for x in args]
    assert_trees_close(sample(*variables), sample(*args), 1e-11)
    assert_trees_close(variables, args, 0)


@parametrize_samples
def test_gradient_matches_finite_differences(sample, rng):
    args, function = make_inputs(sample), make_scalar_objective(sample)
    gradient = ag.grad(function)(args)
    assert [g.shape for g in gradient] == [x.shape for x in args]
    for index in range(len(args)):
        directions = [rng.normal(size=x.shape) * (k == index) for k, x in enumerate(args)]
        (expected,) = compute_central_difference(function, args, directions)
        assert np.sum(gradient[index] * directions[index]) == pytest.approx(
            expected, rel=1e-5, abs=1e-6
        )


@parametrize_samples
def test_hvp_and_jvp_are_consistent_with_gradient(sample, rng):
    args, function = make_inputs(sample), make_scalar_objective(sample)
    directions = [rng.normal(size=x.shape) for x in args]
    expected = compute_central_difference(ag.grad(function), args, directions)
    scale = max(abs(x).max(initial=1) for x in expected)
    for actual, reference in zip(ag.hvp(function, args, directions), expected, strict=True):
        assert_allclose(actual, reference, rtol=0, atol=1e-5 * scale)
    directional_derivative = sum(
        np.sum(g * d) for g, d in zip(ag.grad(function)(args), directions, strict=True)
    )
    assert ag.jvp(function, (args,), (directions,))[1] == pytest.approx(
        directional_derivative, rel=1e-9, abs=1e-11
    )


@parametrize_samples
def test_float32_preserves_dtype_and_accuracy(sample):
    float32_args = [x.astype(np.float32) for x in make_inputs(sample)]
    actual = list_arrays(sample(*map(ag.variable, float32_args)))
    assert [y.dtype for y in actual] == [y.dtype for y in list_arrays(sample(*float32_args))]
    float64_gradient = ag.grad(make_scalar_objective(sample))(
        [x.astype(float) for x in float32_args]
    )
    scale = max(abs(x).max(initial=1) for x in float64_gradient)
    for g, reference in zip(
        ag.grad(make_scalar_objective(sample))(float32_args), float64_gradient, strict=True
    ):
        assert g.dtype == np.float32
        assert_allclose(g, reference, rtol=0, atol=2e-3 * scale)


@parametrize_samples
def test_compiled_matches_eager(sample):
    def compute_value_and_gradient(args):
        return sample(*args), ag.grad(make_scalar_objective(sample))(args)

    compiled = ag.compile(compute_value_and_gradient)
    if sample in DATA_DEPENDENT_SAMPLES.values():
        with pytest.raises(ag.CompileError, match=r"samples\.py"):
            compiled(make_inputs(sample))
        return
    for seed in (0, 1):  # the second call runs on values that the trace never saw
        expected = compute_value_and_gradient(make_inputs(sample, seed))
        assert_trees_close(compiled(make_inputs(sample, seed)), expected, 1e-9)
    assert compiled.traces == 1


def list_declared_ops():
    """Return every op that is a variable of a module in `ops`, or that implements a function."""
    modules = pkgutil.walk_packages(ops.__path__, f"{ops.__name__}.")
    values = [value for module in modules for value in vars(import_module(module.name)).values()]
    declared_ops = {value for value in values if isinstance(value, Op)}
    return declared_ops | {
        op for op in IMPLEMENTATIONS.values() if isinstance(op, Op) and any(op.vjps)
    }


def collect_executed_ops(sample):
    """Return the ops of the sample's forward pass and of its gradient."""
    executed_ops, objective = set(), make_scalar_objective(sample)
    variables = [ag.variable(x) for x in make_inputs(sample)]
    interceptor = Interceptor()
    interceptor.after_op = lambda op, arguments, result: executed_ops.add(op)
    with intercept_ops(interceptor):
        objective(variables)
    y = objective(variables)  # again, because an interceptor disables in-place assignment
    if getattr(y, "requires_grad", False):
        for root in (y, *ag.gradients(y, variables, create_graph=True)):
            executed_ops.update(node.op for node in ag.topological_order(root))
    return executed_ops


def test_every_op_and_function_has_a_sample(monkeypatch):
    declared_ops, uncalled_functions = list_declared_ops(), set()

    def record_call(function, implementation, /, *args, **kwargs):
        uncalled_functions.discard(function)
        return implementation(*args, **kwargs)

    for function, implementation in IMPLEMENTATIONS.items():
        # All ufuncs share the implementations of their methods, so a few samples cover those.
        is_ufunc_method = isinstance(getattr(function, "__self__", None), np.ufunc)
        if not isinstance(implementation, Op) and not is_ufunc_method:
            uncalled_functions.add(function)
            monkeypatch.setitem(
                IMPLEMENTATIONS, function, partial(record_call, function, implementation)
            )

    executed_ops = set().union(*map(collect_executed_ops, SAMPLES))
    executed_ops |= {kinks.derivative_guard_op, kinks.kink_term_op}  # see test_numerics.py
    assert declared_ops - executed_ops == set()  # by identity, since ops may share a name
    assert uncalled_functions == set()


def test_public_functions_are_declared_pure():
    exports = [getattr(ag, name) for name in ag.__all__]
    functions = [x for x in exports if getattr(x, "__module__", "").startswith(ops.__name__)]
    assert {ag.relu, ag.softmax, ag.conv, ag.cross_entropy, ag.zeros} <= set(functions)
    assert [function for function in functions if not getattr(function, "is_pure", False)] == []

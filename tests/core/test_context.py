"""Per-thread state: gradient modes, name scopes and interceptors."""

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import autograd_core as ag
from autograd_core.core.context import Interceptor, context, intercept_ops
from autograd_core.core.graph import MAX_SNAPSHOT_SIZE


def test_grad_mode_is_restored_after_exception():
    x = ag.variable(1.0)
    with pytest.raises(KeyError), ag.no_grad():
        assert not (x * x).requires_grad
        with ag.enable_grad():
            assert (x * x).requires_grad
        raise KeyError
    assert (x * x).requires_grad


def test_no_grad_decorates_recursive_function():
    @ag.no_grad()
    def compute_power(x, n):
        return x if n == 1 else x * compute_power(x, n - 1)

    x = ag.variable(2.0)
    assert not compute_power(x, 3).requires_grad and (x * x).requires_grad


def test_no_grad_is_thread_local():
    x, results = ag.variable(1.0), []
    with ag.no_grad():
        thread = threading.Thread(target=lambda: results.append((x * x).requires_grad))
        thread.start()
        thread.join()
    assert results == [True]


def list_scope_names(tensor):
    """Return the names of the scopes around the node of `tensor`, innermost first."""
    names, scope = [], tensor.node.scope
    while scope is not None:
        names.append(scope.name)
        scope = scope.parent
    return names


@pytest.mark.parametrize("shape", [(), (3,), (MAX_SNAPSHOT_SIZE + 1,)])
def test_name_scopes_nest_on_scalar_and_array_nodes(shape):
    x = ag.variable(np.ones(shape))
    with ag.name_scope("outer"):
        with ag.name_scope("inner"):
            inner = x * x
        outer = inner + x
    assert list_scope_names(inner) == ["inner", "outer"]
    assert inner.node.scope.parent is outer.node.scope
    assert list_scope_names(outer * x) == list_scope_names(x) == []


def test_name_scope_decorator_enters_new_scope_on_each_call():
    @ag.name_scope("power")
    def compute_power(x, exponent):
        return x * x if exponent == 2 else compute_power(x, exponent - 1)

    x = ag.variable(2.0)
    assert list_scope_names(compute_power(x, 4)) == ["power"] * 3
    assert compute_power(x, 2).node.scope is not compute_power(x, 2).node.scope
    assert compute_power.__name__ == "compute_power" and context.scope is None


def test_name_scope_is_restored_after_exception():
    with ag.name_scope("outer"):
        with pytest.raises(KeyError), ag.name_scope("inner"):
            raise KeyError
        assert list_scope_names(ag.variable(1.0) * 2) == ["outer"]
    assert context.scope is None


def test_name_scope_object_can_be_shared_between_threads():
    shared_scope, x = ag.name_scope("shared"), ag.variable(1.0)
    with ag.name_scope("main"), shared_scope, ThreadPoolExecutor(1) as executor:
        assert list_scope_names(executor.submit(lambda: x * x).result()) == []
        assert list_scope_names(executor.submit(shared_scope(lambda: x * x)).result()) == ["shared"]
        assert list_scope_names(x * x) == ["shared", "main"]


def test_name_scope_references_its_source_weakly():
    class Layer:
        pass

    layer = Layer()
    scope = ag.name_scope("layer", layer)
    with scope:
        y = ag.variable(1.0) * 2
    assert y.node.scope.source() is layer
    del layer
    assert y.node.scope.source() is None


class LoggingInterceptor(Interceptor):
    def __init__(self, label, events):
        self.label, self.events = label, events

    def after_op(self, op, arguments, result):
        self.events.append((self.label, op.name, result.item()))

    def wrap_backward_pass(self, order, seed, gradients):
        for node, gradient in gradients:
            self.events.append((self.label, node.op.name, float(gradient)))
            yield node, gradient


def test_nested_interceptors_observe_both_passes_outermost_first():
    x, events = ag.variable(3.0), []
    with intercept_ops(LoggingInterceptor("outer", events)):
        with intercept_ops(LoggingInterceptor("inner", events)):
            (x * x).backward()
        x + x
    x - x
    assert events == [
        ("outer", "multiply", 9),
        ("inner", "multiply", 9),
        ("outer", "multiply", 1),
        ("inner", "multiply", 1),
        ("outer", "variable", 6),
        ("inner", "variable", 6),
        ("outer", "add", 6),
    ]


@pytest.mark.parametrize(
    "function, op_name",
    [
        (lambda x: 2 * x, "multiply"),
        (lambda x: x.exp(), "exp"),
        (np.sin, "sin"),
        (np.sum, "sum"),
        (lambda x: x.detach() + 1, "add"),
        (ag.no_grad()(lambda x: x * x), "multiply"),
    ],
)
def test_interceptor_observes_every_entry_point_once(function, op_name):
    x, events = ag.variable([3.0]), []
    with intercept_ops(LoggingInterceptor("only", events)):
        y = function(x)
    assert events == [("only", op_name, y.item())]


def test_interceptor_can_replace_gradients():
    class Doubler(Interceptor):
        def wrap_backward_pass(self, order, seed, gradients):
            return ((node, 2 * gradient) for node, gradient in gradients)

    with intercept_ops(Doubler()):
        assert ag.grad(lambda x: x * x)(3.0) == 12


def test_interceptors_are_restored_after_exception():
    class FailingInterceptor(Interceptor):
        def after_op(self, op, arguments, result):
            raise KeyError

    with intercept_ops(outer := Interceptor()):
        with pytest.raises(KeyError), intercept_ops(FailingInterceptor()):
            ag.variable(1.0) * 2
        assert context.interceptors == (outer,)
    assert context.interceptors == ()


def test_interceptors_are_thread_local():
    events = []
    with intercept_ops(LoggingInterceptor("main", events)), ThreadPoolExecutor(1) as executor:
        assert executor.submit(ag.grad(lambda x: x * x), 3.0).result() == 6
    assert events == []


@pytest.mark.parametrize("name", [1, abs])
def test_name_scope_rejects_non_string_name(name):
    with pytest.raises(TypeError, match="needs a string"):
        ag.name_scope(name)

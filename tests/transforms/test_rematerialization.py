"""`recompute`."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import autograd_core as ag
import nn
from autograd_core.core.context import context
from autograd_core.transforms.rematerialization import RematerializedValues

from .objectives import X, compute_rosenbrock


def test_recompute_preserves_gradient_and_reduces_peak_memory():
    def apply_block(h):
        for _ in range(10):
            h = np.tanh(h * w)
        return h

    def measure_pass(block):
        w.grad, h = None, np.ones(20_000)
        tracemalloc.start()
        for _ in range(10):
            h = block(h)
        h.sum().backward()
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return w.grad, peak

    w = ag.variable(1.1)
    (expected, baseline_peak), (actual, recompute_peak) = (
        measure_pass(apply_block),
        measure_pass(ag.recompute(apply_block)),
    )
    assert actual == expected and recompute_peak < baseline_peak / 2.5


def test_recompute_ignores_random_state_and_later_updates():
    def compute_gradients(wrap):
        ag.seed(1)
        model = nn.MLP([3, 50, 50, 1], dropout=0.5)
        loss = wrap(model)(np.ones((4, 3))).sum()
        for p in model.parameters():
            p.data *= 0
        loss.backward(retain_graph=True)
        loss.backward()
        return ag.flatten([p.grad for p in model.parameters()])[0]

    assert_allclose(compute_gradients(ag.recompute), compute_gradients(lambda f: f))


def test_recompute_nests_and_supports_higher_orders():
    inner = ag.recompute(lambda x: (np.exp(x), x * x))
    ag.check_grad(
        ag.recompute(lambda x: np.multiply(*inner(np.sin(x))) * ag.grad(compute_rosenbrock)(x)),
        X,
        order=2,
    )


def apply_layers(x):
    return np.tanh(np.sin(x) * x) * x


def is_rematerialized(tensor):
    return type(tensor.node.saved) is RematerializedValues


@pytest.mark.parametrize(
    "wrap",
    [
        lambda f: ag.detect_anomaly()(ag.recompute(f)),
        lambda f: ag.recompute(ag.detect_anomaly()(f)),
    ],
    ids=["recompute_inside", "detect_anomaly_inside"],
)
def test_recompute_composes_with_detect_anomaly(wrap):
    x = ag.variable(X)
    y = wrap(apply_layers)(x)
    assert is_rematerialized(y)
    y.sum().backward()
    assert_array_equal(x.grad, ag.grad(lambda x: apply_layers(x).sum())(X))
    with pytest.raises(FloatingPointError, match=r"log gave nan at \[1\]"):
        wrap(np.log)(x)
    assert context.interceptors == ()


@pytest.mark.parametrize("size", [2, 100])
def test_detect_anomaly_locates_backward_anomaly_inside_recompute(size):
    x = ag.variable(np.arange(float(size)))
    with pytest.raises(FloatingPointError, match=r"sqrt gave inf at \[0\]"), ag.detect_anomaly():
        ag.recompute(lambda x: np.sqrt(x * 2) + 1)(x).sum().backward()


@pytest.mark.parametrize("is_inner_tracked", [False, True])
def test_grad_inside_recompute_is_differentiable(is_inner_tracked):
    def scale_by_gradient(x):
        return np.sin(x) * ag.grad(compute_rosenbrock)(x if is_inner_tracked else X)

    def compute_gradient(function):
        x = ag.variable(X)
        function(x).sum().backward()
        return x.grad

    assert is_rematerialized(ag.recompute(scale_by_gradient)(ag.variable(X)))
    assert_array_equal(
        compute_gradient(ag.recompute(scale_by_gradient)), compute_gradient(scale_by_gradient)
    )


def test_recompute_removes_its_interceptor_after_exception():
    with pytest.raises(ValueError, match="add of shapes"):
        ag.recompute(lambda x: x * 2 + np.ones(5))(ag.variable(X))
    assert context.interceptors == ()


def measure_retained_bytes(function):
    """Return the memory that the result of `function()` keeps allocated."""
    tracemalloc.start()
    try:
        _result = function()
        return tracemalloc.get_traced_memory()[0]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    "is_updated",
    [
        False,
        (True),
    ],
    ids=["initial_weights", "updated_weights"],
)
def test_recompute_retains_only_inputs_and_result(is_updated):
    weights = ag.variable(np.ones(20_000))
    if is_updated:
        weights.data -= 0.1

    @ag.recompute
    def apply_block(h):
        for _ in range(10):
            h = np.tanh(h * weights)
        return h

    x = ag.variable(np.ones(20_000))
    assert measure_retained_bytes(lambda: apply_block(x)) < 2 * weights.nbytes

"""A feature costs nothing to code that does not use it, measured by counting Python calls."""

import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import autograd_core as ag
from autograd_core.devices.cuda import runtime

from .core.measurement import count_python_calls
from .devices import fake_cupy
from .utils.subprocesses import run_python

TIMEOUT_SECONDS = 60


def run_gradient_step():
    weights, scale = ag.variable(np.ones((3, 2))), ag.variable(0.5)
    loss = np.tanh(np.ones((4, 3)) @ weights)[1:].sum() * (scale * scale + scale)
    loss.backward()
    weights.data -= 0.1 * weights.grad
    ag.grad(lambda x: (x * weights.detach()).sum())(np.ones(2))
    return loss.item()


def count_step_calls():
    run_gradient_step()  # fills the caches
    call_counts = count_python_calls(run_gradient_step)
    assert call_counts.total() > 50
    return call_counts


def test_gpu_use_adds_no_calls_to_cpu_step(monkeypatch):
    expected = count_step_calls()
    monkeypatch.setitem(sys.modules, "cupy", fake_cupy)
    runtime.load_cupy.cache_clear()
    try:
        assert ag.has_gpu()
        assert count_step_calls() == expected
        x = ag.variable([1.0, 2.0], device="cuda")
        (x * x).sum().backward()
        assert count_step_calls() == expected
    finally:
        runtime.load_cupy.cache_clear()


@pytest.mark.parametrize(
    "decorate",
    [ag.detect_anomaly(), ag.recompute, ag.name_scope("other"), ag.no_grad()],
    ids=["detect_anomaly", "recompute", "name_scope", "no_grad"],
)
def test_context_in_another_thread_adds_no_calls(decorate):
    has_entered, may_exit = threading.Event(), threading.Event()

    @decorate
    def wait_inside_context():
        ag.variable(1.0) * 2
        has_entered.set()
        assert may_exit.wait(TIMEOUT_SECONDS)

    expected = count_step_calls()
    with ThreadPoolExecutor(1) as executor:
        future = executor.submit(wait_inside_context)
        try:
            assert has_entered.wait(TIMEOUT_SECONDS)
            actual = count_step_calls()
        finally:
            may_exit.set()
        future.result()
    assert actual == expected
    assert count_step_calls() == expected


def test_import_loads_no_heavy_dependency():
    script = "import sys, autograd_core, nn, optim; print(*sys.modules)"
    packages = {name.partition(".")[0] for name in run_python("-c", script).split()}
    assert "numpy" in packages
    assert packages & {"llvmlite", "scipy", "graphviz", "pygraphviz", "cupy", "matplotlib"} == set()

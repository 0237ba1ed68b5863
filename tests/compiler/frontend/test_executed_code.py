"""All of the user's code is observed, whatever other hooks are installed."""

import cProfile
import functools
import gc
import sys
import threading
import time
from contextlib import contextmanager

import numpy as np
import pytest

import autograd_core as ag

from .guard_assertions import X, assert_rejected, assert_tracks_changes

scale = 2.0
scale_gradient = ag.define_op(lambda x: x + 0, lambda g: g * scale)


class Scaling:
    __array_ufunc__ = None

    def __rmul__(self, x):
        return x * scale


class Scale:
    def __array__(self, dtype=None, copy=None):
        return np.array(scale)


@pytest.mark.parametrize(
    "apply_scale",
    [
        scale_gradient,
        lambda x: x * Scaling(),
        lambda x: x * Scale(),
        ag.recompute(lambda x: x * scale),
    ],
)
def test_guards_global_read_by_user_code_called_from_engine(apply_scale, monkeypatch):
    x = ag.variable(1.0)

    @ag.compile
    def step():
        x.grad = None
        (3 * apply_scale(x + 1)).backward()

    for value in 2.0, 5.0:
        monkeypatch.setitem(globals(), "scale", value)
        step()
        assert x.grad == 3 * value


def test_observation_resumes_after_caught_error():
    @ag.compile
    def add_noise(x):
        try:
            x + x[:2]
        except ValueError as error:
            assert "shape" in str(error)
        return x * np.random.default_rng().random()

    before = sys.gettrace(), sys.getprofile(), ag.Tensor.__add__
    with pytest.raises(ag.CompileError, match="seeded here"):
        add_noise(ag.ones(3))
    assert (sys.gettrace(), sys.getprofile(), ag.Tensor.__add__) == before


def ignore_event(frame, event, argument):
    return ignore_event


@contextmanager
def attach_tools(uses_cprofile):
    """Occupy the trace hook and the profile hook, and check that they stay installed."""
    outer_tracer, profiler = sys.gettrace(), cProfile.Profile()
    sys.settrace(ignore_event)
    if uses_cprofile:
        profiler.enable()
    else:
        sys.setprofile(ignore_event)
    hooks = sys.gettrace(), sys.getprofile()
    try:
        yield
        assert (sys.gettrace(), sys.getprofile()) == hooks
    finally:
        profiler.disable()
        sys.setprofile(None)
        sys.settrace(outer_tracer)


@pytest.mark.parametrize("uses_cprofile", [False, True])
def test_checks_apply_under_debugger_and_profiler(uses_cprofile):
    rates = [1.0]
    with attach_tools(uses_cprofile):
        compiled = assert_tracks_changes(lambda x: x * rates[-1], lambda: rates.append(2.0))
        assert_rejected(lambda x: x * time.time(), X, match="time.time")  # here
        assert_rejected(lambda x: x * np.random.default_rng().random(), X, match="seeded")  # here
    assert compiled.traces == 2


@pytest.mark.parametrize("set_hook", [sys.settrace, sys.setprofile])
def test_guards_code_that_runs_after_tool_attaches(set_hook):
    rates, outer_tracer = [1.0], sys.gettrace()

    def apply_rate(x):
        return x * rates[-1]

    def function(x):
        set_hook(ignore_event)
        return apply_rate(x)

    try:
        assert_tracks_changes(function, lambda: rates.append(2.0))
    finally:
        sys.setprofile(None)
        sys.settrace(outer_tracer)


def test_trace_made_at_debugger_prompt_is_not_stale():
    rates, outer_tracer = [1.0], sys.gettrace()
    compiled = ag.compile(lambda x: x * rates[-1])
    sys.settrace(lambda frame, event, argument: compiled(X) is None or None)
    try:
        (lambda: None)()
    finally:
        sys.settrace(outer_tracer)
    rates.append(2.0)
    assert compiled.traces == 1 and compiled(X)[1] == 2


def test_guards_global_of_function_that_no_walk_finds(monkeypatch):
    hidden = functools.cmp_to_key(lambda a, b: (a - b) * scale)
    assert_tracks_changes(
        lambda x: x * max(1, 2, key=hidden), lambda: monkeypatch.setitem(globals(), "scale", -1)
    )


def test_garbage_collection_callback_is_not_blamed_on_traced_function():
    timestamps = []

    def record_time(phase, info):
        timestamps.append(time.time())

    def collect_and_double(x):
        cycles = [[] for _ in range(10_000)]  # enough allocations to start a collection
        return x * 2 + len(cycles) * 0

    waiting = threading.Event()
    other_thread = threading.Thread(target=waiting.wait)  # keeps the collector enabled
    other_thread.start()
    gc.callbacks.insert(0, record_time)
    try:
        assert ag.compile(collect_and_double)(np.ones(2)).tolist() == [2, 2]
    finally:
        gc.callbacks.remove(record_time)
        waiting.set()
        other_thread.join()
    assert timestamps


def test_calls_are_checked_after_first_import_of_pure_library(monkeypatch):
    def import_and_read_clock(x):
        import colorsys

        return x * colorsys.ONE_THIRD * time.time()

    monkeypatch.delitem(sys.modules, "colorsys", raising=False)
    with pytest.raises(ag.CompileError, match="time"):
        ag.compile(import_and_read_clock)(X)


def test_failed_import_of_pure_library_raises_in_traced_function():
    def double_without_module(x):
        try:
            import json.missing_module  # noqa: F401
        except ModuleNotFoundError:
            return x * 2
        return x

    assert ag.compile(double_without_module)(np.ones(2)).tolist() == [2, 2]

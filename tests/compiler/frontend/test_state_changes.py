"""A trace neither slows, reverts nor blames another thread."""

import gc
import random
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose

import autograd_core as ag
import nn
import optim

from .guard_assertions import X, assert_rejected

TIMEOUT_SECONDS = 30


@pytest.fixture
def interleave():
    """Return a function that makes a pause, during which another thread runs `action`."""
    with ThreadPoolExecutor(1) as executor:
        futures = []

        def make_pause(action):
            started, finished = threading.Event(), threading.Event()

            def run_action():
                assert started.wait(TIMEOUT_SECONDS)
                try:
                    action()
                finally:
                    finished.set()

            def pause():
                started.set()
                assert finished.wait(TIMEOUT_SECONDS)

            futures.append(executor.submit(run_action))
            return pause

        yield make_pause
        for future in futures:
            future.result()


def test_other_thread_makes_no_additional_calls(interleave):
    weights, measurements = ag.variable(np.ones(3)), []

    def count_calls():
        events = []
        gc.collect()
        sys.setprofile(lambda frame, event, argument: events.append(event))
        weights.grad = None
        (weights * X + 1).sum().backward()
        sys.setprofile(None)
        measurements.append((events.count("call"), events.count("c_call"), gc.isenabled()))

    count_calls(), count_calls()
    # A thread's first step also initializes its context.
    pause, methods = interleave(lambda: (count_calls(), count_calls())), dict(vars(ag.Tensor))
    ag.compile(lambda x: (print(end=""), pause(), x * weights)[-1])(X)
    assert measurements[3] == measurements[1] and measurements[3][-1]
    assert dict(vars(ag.Tensor)) == methods


def test_collector_runs_in_thread_started_during_trace():
    states = []

    def run_thread():
        thread = threading.Thread(target=lambda: states.append(gc.isenabled()))
        thread.start()
        thread.join()

    ag.compile(lambda: ag.host(run_thread))()
    assert states == [True] and gc.isenabled()


@pytest.mark.parametrize("is_rejected", [False, True])
def test_other_threads_appends_and_draws_are_kept(interleave, is_rejected):
    history, generator, states = [], np.random.default_rng(0), []

    def read_states():
        generators = generator, ag.random.generator
        return [x.bit_generator.state for x in generators], random.getstate()

    def append_and_draw():
        history.append(generator.normal() + np.random.rand() + random.random())
        ag.random.normal()
        states.append(read_states())

    pause = interleave(append_and_draw)

    def function(x):
        total = x * 1
        total += len(history) * (generator is not None)
        ag.random.normal()
        pause()
        return float(x[0]) if is_rejected else total  # here

    if is_rejected:
        assert_rejected(function, X, match="Python number")
    else:
        compiled = ag.compile(function)
        assert compiled(X)[0] == 0
    assert len(history) == 1 and read_states() == states[0]
    if not is_rejected:
        assert compiled(X)[0] == 1


def test_only_own_items_are_undone(interleave):
    history, counts = [], {"steps": 0}
    pause = interleave(lambda: (history.append("other"), counts.update(batches=1)))

    def function(x):
        history.append("own")  # here
        counts["steps"] += 1  # here
        pause()

    assert_rejected(function, X, match="changes")
    assert (history, counts) == (["other"], {"steps": 0, "batches": 1})


def test_own_changes_are_rejected_while_other_threads_exist(interleave, rng):
    pause, state, buffer = interleave(lambda: None), SimpleNamespace(count=0), np.zeros(1)

    def count_calls(x):
        state.count += 1  # here

    def write_buffer(x):
        buffer[0] = 1  # here

    assert_rejected(count_calls, X, match="changes `state")
    assert_rejected(write_buffer, X, match="changes `buffer")
    assert_rejected(lambda x: x * rng.normal(), X, match="draws from `rng")  # here
    assert_rejected(lambda x: x * np.random.rand(), X, match="draws from `np.random")  # here
    assert_rejected(lambda x: x * random.gauss(0, 1), X, match="draws from `random")  # here
    # Nothing shows which thread made this change, so each call runs the Python.
    compiled = ag.compile(lambda x: np.copyto(buffer, buffer + 1))
    compiled(X), compiled(X)
    pause()
    assert (state.count, buffer[0]) == (0, 2)


def test_threads_train_trace_and_draw_at_once():
    inputs = np.random.default_rng(0).normal(size=(8, 4)).astype(np.float32)
    finished = threading.Event()

    def make_models():
        ag.seed(1)
        return [nn.MLP([4, 5, 1]) for _ in range(3)]

    def train_model(model, is_compiled):
        optimizer = optim.Adam(model.parameters(), lr=0.01)

        def run_step(x):
            optimizer.zero_grad()
            loss = (model(x) ** 2).mean()
            loss.backward()
            optimizer.step()
            return loss

        step = ag.compile(run_step) if is_compiled else run_step
        losses = [step(inputs[: 5 + index % 3]).item() for index in range(12)]
        assert not is_compiled or step.traces <= 4
        return losses

    def draw_samples():
        samples = []
        while not finished.wait(0.001):
            samples.append((ag.random.random(), np.random.rand()))
        return samples

    expected = [train_model(model, False) for model in make_models()]
    models, switch_interval = make_models(), sys.getswitchinterval()
    ag.seed(2), np.random.seed(2)
    sys.setswitchinterval(1e-4)
    with ThreadPoolExecutor(4) as executor:
        try:
            draws = executor.submit(draw_samples)
            actual = list(executor.map(train_model, models, [True, False, True]))
        finally:
            finished.set()
            sys.setswitchinterval(switch_interval)
    assert_allclose(actual, expected, rtol=1e-3)
    generators = np.random.default_rng(2), np.random.RandomState(2)
    assert draws.result() == [tuple(x.random() for x in generators) for _ in draws.result()]

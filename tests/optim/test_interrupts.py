"""Ctrl-C during a step updates all parameters or none."""

import inspect
import signal
import sys
from concurrent.futures import ThreadPoolExecutor
from itertools import count

import numpy as np
import pytest
from numpy.testing import assert_equal

import autograd_core as ag
import optim


class Momentum(optim.Optimizer):
    slots = 1

    def direction(self, g, lr, step, velocity):
        velocity += g
        return lr * velocity


def make_optimizer(optimizer_class):
    weights = [ag.variable([1.0, 2.0]) for _ in range(3)]
    (weights[0] * weights[2]).sum().backward()  # one has no gradient, so its bucket is split
    if optimizer_class is optim.HessianFree:
        return optimizer_class(weights, max_iterations=1)
    groups = [{"params": weights[:2]}, {"params": weights[2:]}]
    return optimizer_class(groups, lr=optim.schedules.cosine(0.1, 9))


def make_native_optimizer(optimizer_class):
    """Return an optimizer with one bucket, whose next update is a single native call."""
    weights = [ag.variable(np.ones(100)) for _ in range(3)]
    sum(weight.sum() for weight in weights).backward()
    optimizer = optimizer_class(weights)
    optimizer.step()
    return optimizer


def get_state(optimizer):
    state = {key: value.tolist() for key, value in optimizer.state_dict().items()}
    return state, [parameter.tolist() for parameter in optimizer.parameters]


def take_step(optimizer):
    first, _, last = optimizer.parameters
    is_hessian_free = isinstance(optimizer, optim.HessianFree)
    optimizer.step(*(lambda: first * last, lambda x: (x**2).sum()) if is_hessian_free else ())


@pytest.mark.parametrize(
    "factory, optimizer_class, stride",
    [
        (make_optimizer, optim.Adam, 1),
        (make_optimizer, Momentum, 1),
        (make_optimizer, optim.HessianFree, 37),
        (make_native_optimizer, optim.Adam, 1),
    ],
)
def test_sigint_at_any_call_leaves_step_atomic(factory, optimizer_class, stride):
    optimizer = factory(optimizer_class)
    before = get_state(optimizer)
    take_step(optimizer)
    after = get_state(optimizer)
    for call_index in count(0, stride):
        optimizer, calls = factory(optimizer_class), count()

        def send_sigint(frame, event, argument, calls=calls, call_index=call_index):
            is_generator = frame.f_code.co_flags & inspect.CO_GENERATOR  # it may be finalizing
            if event == "call" and not is_generator and next(calls) == call_index:
                signal.raise_signal(signal.SIGINT)

        try:
            sys.setprofile(send_sigint)
            take_step(optimizer)
        except KeyboardInterrupt:
            assert get_state(optimizer) in (before, after)
        else:
            break
        finally:
            sys.setprofile(None)
    assert call_index > 10 and signal.getsignal(signal.SIGINT) is signal.default_int_handler


def test_step_runs_outside_main_thread():
    optimizer, expected = make_optimizer(optim.Adam), make_optimizer(optim.Adam)
    with ThreadPoolExecutor(1) as pool:
        pool.submit(optimizer.step).result()
    expected.step()
    assert_equal(get_state(optimizer), get_state(expected))
    assert not np.array_equal(optimizer.parameters[0].numpy(), [1, 2])

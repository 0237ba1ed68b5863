import time
from contextlib import suppress

import numpy as np
import pytest

import autograd_core as ag

SIZE = 1 << 16


def call_fused(function):
    fused = ag.fused(function)
    return lambda: fused(ag.Tensor(np.zeros(SIZE))).data[0]


def call_accelerated(function):
    accelerated = ag.accelerated(function, lambda x: True)
    return lambda: accelerated(np.zeros(SIZE))[0]


each_wrapper = pytest.mark.parametrize("wrap", [call_fused, call_accelerated])


@each_wrapper
def test_clock_is_read_on_every_call(wrap):
    def add_time(x):
        with suppress(Exception):
            return x + float(time.perf_counter_ns())
        return x + 0.0

    call = wrap(add_time)
    assert 0 < call() < call() < call()


@each_wrapper
def test_torch_draw_is_repeated_on_every_call(wrap):
    torch = pytest.importorskip("torch")
    torch.manual_seed(0)
    call = wrap(lambda x: x + float(torch.rand(1)))
    assert len({call() for _ in range(3)}) == 3


@each_wrapper
def test_pure_function_is_traced(wrap):
    call = wrap(lambda x: x + float(ag.is_compiling()))
    assert [call(), call()] == [1, 1]

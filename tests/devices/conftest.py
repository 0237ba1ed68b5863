"""These tests run on CuPy if a GPU is available, and otherwise on `fake_cupy`."""

import sys
from functools import cache

import pytest

from autograd_core.devices.cuda import deferred_checks, runtime

from . import fake_cupy


@cache
def load_real_cupy():
    try:
        import cupy
    except ImportError:
        return None
    return cupy if cupy.cuda.is_available() else None


@pytest.fixture(autouse=True)
def cupy(monkeypatch):
    """Install the `cupy` module, and reset the CUDA runtime before and after the test."""
    monkeypatch.setitem(sys.modules, "cupy", load_real_cupy() or fake_cupy)
    runtime.load_cupy.cache_clear()
    yield sys.modules["cupy"]
    runtime.load_cupy.cache_clear()
    deferred_checks.pending_checks.clear()


@pytest.fixture
def synchronizations(cupy):
    """The host-device synchronizations since the list was last cleared."""
    if cupy is not fake_cupy:
        pytest.skip("only fake_cupy records synchronizations")
    fake_cupy.synchronizations.clear()
    return fake_cupy.synchronizations

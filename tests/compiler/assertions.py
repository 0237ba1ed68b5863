"""Comparison of a compiled function with the eager one, and inspection of its kernels."""

import numpy as np
from numpy.testing import assert_allclose

import autograd_core as ag
from autograd_core.compiler.backends.cpu import CpuTarget
from autograd_core.compiler.backends.report import list_numpy_calls, summarize_kernels
from autograd_core.utils import pytree

CPU_TARGETS = {"sse": CpuTarget(16, 16), "avx": CpuTarget(32, 16), "avx512": CpuTarget(64, 32)}


def assert_arrays_match(actual_arrays, expected_arrays, tolerance=None):
    for actual, expected in zip(actual_arrays, expected_arrays, strict=True):
        signatures = [(type(x), x.shape, x.dtype) for x in (actual, expected)]
        assert signatures[0] == signatures[1], signatures
        max_error = tolerance or (1e-4 if actual.dtype == np.float32 else 1e-12)
        if actual.dtype.kind == "f":
            assert_allclose(actual, expected, rtol=max_error, atol=max_error)
        else:
            assert actual.tolist() == expected.tolist()


def assert_compiled_matches_eager(function, *args, numpy_calls=(), tolerance=None):
    """Return the compiled function, which must call exactly the NumPy functions `numpy_calls`.

    With `numpy_calls=None`, the caller checks them.
    """
    compiled = ag.compile(function)
    with np.errstate(all="ignore"):
        actual, expected = compiled(*args), function(*args)
    assert_arrays_match(pytree.list_leaves(actual), pytree.list_leaves(expected), tolerance)
    if numpy_calls is not None:
        assert set(list_numpy_calls(compiled.get_executable())) == set(numpy_calls)
    return compiled


def list_root_opcodes(compiled):
    """Return the opcode name of the last value of each kernel."""
    return [kernel.root.opcode.name for kernel in compiled.get_executable().kernels]


def list_op_names(compiled):
    """Return the names of all operations, as `Compiled.draw` shows them."""
    summaries = summarize_kernels(compiled.get_executable())
    return [name for summary in summaries for name in summary.op_names]

import gc
import weakref
from importlib.util import find_spec

import numpy as np
import pytest

import autograd_core as ag
from autograd_core.compiler.backends.cpu import jit

from .subprocesses import run_script

RUN_COMPILED = """
import numpy as np, autograd_core as ag
x = np.linspace(0, 1, 90_000).reshape(300, 300)
for function in np.exp, np.sin:
    assert np.allclose(ag.compile(lambda x: function(x @ x.T).sum(0))(x), function(x @ x.T).sum(0))
"""
RUN_NUMBA = """
import numba, numpy as np
assert np.allclose(numba.njit(lambda x: np.exp(x).sum())(np.zeros(5)), 5)
"""


def test_dropping_a_function_frees_all_its_code_and_buffers(monkeypatch):
    # With an empty cache, no live executable shares a kernel or a module with this one.
    monkeypatch.setattr(jit, "_kernel_cache", weakref.WeakValueDictionary())
    compiled = ag.compile(lambda x: np.tanh(np.log1p(x) @ np.floor(x) - 3.25).max(0))
    compiled(np.ones((300, 300)))
    executable = compiled.get_executable()
    kernels = list(executable.machine_code.values())
    assert len(jit._kernel_cache) == len(kernels) > 1
    references = list(map(weakref.ref, [executable.memory.arena, *[x.module for x in kernels]]))
    del compiled, executable, kernels
    gc.collect()
    assert [reference() for reference in references] == [None] * len(references)
    assert not jit._kernel_cache


def test_unrolled_steps_share_machine_code():
    def run_steps(state, weight):
        for _ in range(50):
            state = np.tanh(state @ weight)
        return state

    compiled = ag.compile(run_steps)
    compiled(np.ones((4, 8)), np.eye(8))
    assert len(compiled.get_executable().machine_code) == 2


@pytest.mark.skipif(not find_spec("numba"), reason="needs Numba")
@pytest.mark.parametrize(
    "sources", [(RUN_NUMBA, RUN_COMPILED), (RUN_COMPILED, RUN_NUMBA)], ids=["first", "second"]
)
def test_numba_works_in_the_same_process(sources):
    run_script(*sources, *sources)

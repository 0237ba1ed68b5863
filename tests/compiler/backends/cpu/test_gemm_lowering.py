import numpy as np
import pytest

import autograd_core as ag

from ...assertions import assert_compiled_matches_eager, list_op_names, list_root_opcodes


def test_weight_is_packed_once_for_all_steps(rng):
    def run_steps(state, weight):
        for _ in range(5):
            state = np.tanh(state @ weight.T)
        return state

    state, weight = rng.normal(size=(2, 32, 32))
    compiled = assert_compiled_matches_eager(run_steps, state, weight / 6)
    assert list_op_names(compiled).count("transpose") == 1


def test_sliding_windows_are_not_copied(rng):
    x, weight = rng.normal(size=(4, 8, 20, 20)), rng.normal(size=(16, 8, 5, 5))
    compiled = assert_compiled_matches_eager(ag.conv, x, weight)
    assert compiled.get_executable().memory.plan.arena_bytes < 2 * x.nbytes


@pytest.mark.parametrize("length", [4096, 4099])
def test_long_inner_dimension_is_split(length, rng):
    x = rng.normal(size=(length, 32))
    compiled = assert_compiled_matches_eager(lambda x: x.T @ x, x, tolerance=1e-10)
    assert list_root_opcodes(compiled)[:2] == ["cpu.gemm", "reduce"]

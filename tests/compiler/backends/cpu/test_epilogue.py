import numpy as np
import pytest

from ...assertions import assert_compiled_matches_eager, list_op_names, list_root_opcodes


@pytest.fixture
def layer_inputs(rng):
    return [rng.normal(size=shape) for shape in [(3, 9, 20), (20, 30), 30]]


def test_gemm_adds_the_bias(layer_inputs):
    compiled = assert_compiled_matches_eager(lambda x, w, b: x @ w + b, *layer_inputs)
    assert list_root_opcodes(compiled) == ["cpu.gemm"]


def test_gemm_applies_relu_after_the_bias(layer_inputs):
    compiled = assert_compiled_matches_eager(
        lambda x, w, b: np.maximum(x @ w + b, 0), *layer_inputs
    )
    assert list_op_names(compiled) == ["product", "add", "relu"]


def test_gemm_with_another_use_has_no_epilogue(layer_inputs):
    compiled = assert_compiled_matches_eager(lambda x, w, b: (x @ w + b, x @ w), *layer_inputs)
    assert list_root_opcodes(compiled) == ["cpu.gemm", "add"]


def test_addend_keeps_its_value_when_a_copy_of_it_is_overwritten(rng):
    def overwrite_copy(x):
        addend = np.exp(x)
        copy = addend.copy()
        copy[0] = 0
        return x @ x + addend, copy

    assert_compiled_matches_eager(overwrite_copy, rng.normal(size=(4, 4)))

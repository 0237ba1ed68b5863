import numpy as np
import pytest

from autograd_core.compiler.ir import Builder, opcodes
from autograd_core.compiler.ir.attributes import Combiner, Contraction, Reduction

FLOAT32 = np.dtype("f4")


def test_builder_merges_equal_operations_but_not_inputs_or_empty_arrays():
    builder = Builder()
    x, y = (builder.emit_input((3,), FLOAT32) for _ in range(2))
    first, second = (builder.emit_elementwise(opcodes.ADD, [x, y], FLOAT32) for _ in range(2))
    assert x is not y and first is second
    assert builder.emit_empty((3,), FLOAT32) is not builder.emit_empty((3,), FLOAT32)


def test_builder_skips_operations_without_effect():
    builder = Builder()
    x, ones = builder.emit_input((3,), FLOAT32), builder.emit_constant(np.ones(3, FLOAT32))
    assert builder.emit_elementwise(opcodes.MULTIPLY, [ones, x], FLOAT32) is x
    assert builder.emit_cast(x, FLOAT32) is builder.emit_reshape(x, (3,)) is x


def test_uniform_constant_is_one_element_and_keeps_the_sign_of_zero():
    builder = Builder()
    zeros = builder.emit_constant(np.zeros((4, 5)))
    assert (zeros.shape, zeros.base.shape) == ((4, 5), ())
    assert builder.emit_constant(-np.zeros((4, 5))).base is not zeros.base


@pytest.mark.parametrize(
    ("combiner", "dtype", "expected"),
    [(Combiner.SUM, "f4", "f8"), (Combiner.SUM, "i8", "i8"), (Combiner.MAX, "f4", "f4")],
)
def test_only_float32_sums_widen_their_accumulator(combiner, dtype, expected):
    assert Reduction.from_dtype(combiner, [0], np.dtype(dtype)).accumulator_dtype == expected


@pytest.mark.parametrize("rhs_shape", [(4,), (4, 5), (2, 1, 4, 5)])
@pytest.mark.parametrize("lhs_shape", [(4,), (3, 4), (6, 3, 4)])
def test_matmul_contraction_has_the_shape_of_matmul(lhs_shape, rhs_shape):
    contraction = Contraction.from_matmul(len(lhs_shape), len(rhs_shape))
    expected = (np.ones(lhs_shape) @ np.ones(rhs_shape)).shape
    assert contraction.infer_shape(lhs_shape, rhs_shape) == expected

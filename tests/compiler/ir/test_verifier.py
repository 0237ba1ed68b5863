import re
from dataclasses import replace

import numpy as np
import pytest

from autograd_core.compiler.ir import (
    Check,
    Graph,
    Layout,
    Value,
    VerificationError,
    opcodes as ops,
    verify_graph,
)
from autograd_core.compiler.ir.attributes import (
    Combiner,
    Constant,
    Contraction,
    Input,
    Reduction,
    ResultIndex,
    SliceSum,
    Update,
)
from autograd_core.compiler.ir.external_call import NumpyCall

F4, F8, I8 = map(np.dtype, ["f4", "f8", "i8"])
VECTOR, MATRIX, INDICES = INPUTS = tuple(
    Value(ops.INPUT, (), shape, dtype, Input())
    for shape, dtype in [((3,), F8), ((2, 3), F8), ((3,), I8)]
)
GRAPH = Graph(INPUTS, INPUTS, ())
ROW = Layout.from_shape((3,))
ROW_VIEW = Value(ops.VIEW, (MATRIX,), (3,), F8, ROW)
CALL = Value(
    ops.CALL_NUMPY, (), (), np.dtype(bool), NumpyCall((VECTOR.array_type,), np.sort, (), {})
)

INVALID_VALUES = {
    "%3: float64[3] = add(%0): has 1 operands, expected 2": (ops.ADD, (VECTOR,), (3,), F8),
    "copy(%?): operand 0 is used before it is defined": (ops.COPY, (ROW_VIEW,), (3,), F8),
    "attributes of type NoneType, expected Reduction": (ops.REDUCE, (VECTOR,), (1,), F8),
    "operand 1 is float64[2, 3], expected float64[3]": (ops.ADD, (VECTOR, MATRIX), (3,), F8),
    "operand 0 is float64[3], expected bool[3]": (ops.WHERE, (VECTOR,) * 3, (3,), F8),
    "exp is not defined for int64": (ops.UFUNC_OPCODES["exp"], (INDICES,), (3,), I8),
    "the result is float32[3], expected float64[3]": (ops.COPY, (VECTOR,), (3,), F4),
    "casts float64 to itself": (ops.CAST, (VECTOR,), (3,), F8),
    "has 4 bytes of data, expected 8": (ops.CONSTANT, (), (), F8, Constant(bytes(4))),
    "1 to 3 of an array of size 3": (ops.VIEW, (VECTOR,), (3,), F8, ROW._replace(offset=1)),
    "operand 1 is float64[3], expected int64[3]": (ops.GATHER, (MATRIX, VECTOR), (3,), F8, ROW),
    "operand 1 is int64[3], expected float64[3]": (
        ops.WRITE, (MATRIX, INDICES), (2, 3), F8, Update(ROW),
    ),
    "axes=(1,) are not increasing axes of shape (3,)": (
        ops.REDUCE, (VECTOR,), (3,), F8, Reduction(Combiner.SUM, (1,), F8),
    ),
    "accumulator_dtype=float32 cannot represent float64": (
        ops.REDUCE, (VECTOR,), (1,), F8, Reduction(Combiner.SUM, (0,), F4),
    ),
    "dimension 2 has length 3 in lhs and 2 in rhs": (
        ops.DOT_GENERAL, (MATRIX, MATRIX), (2, 3), F8, Contraction.from_matmul(2, 2),
    ),
    "has 0 regions for 1 operands": (ops.SLICE_SUM, (VECTOR,), (3,), F8, SliceSum(())),
    "exactly the operand of a result is a call": (ops.RESULT, (VECTOR,), (3,), F8, ResultIndex(0)),
}  # fmt: skip

INVALID_GRAPHS = {
    "is defined twice": {"values": (*INPUTS, VECTOR)},
    "must list each of the 3 input values once": {"inputs": INPUTS[:2]},
    "<view float64[3]> is not in graph.values": {"outputs": (ROW_VIEW,)},
    "input 3 is updated, but the graph has 3 inputs": {"updates": {3: VECTOR}},
    "the update of input 0 is int64[3], expected float64[3]": {"updates": {0: INDICES}},
    "check 0 is float64[3], not one bool": {"checks": (Check(VECTOR, VECTOR, print),)},
    "has results [], expected [0]": {"values": (*INPUTS, CALL)},
}


@pytest.mark.parametrize("message", INVALID_VALUES)
def test_verifier_rejects_invalid_value(message):
    with pytest.raises(VerificationError, match=re.escape(message)):
        verify_graph(replace(GRAPH, values=(*INPUTS, Value(*INVALID_VALUES[message]))))


@pytest.mark.parametrize("message", INVALID_GRAPHS)
def test_verifier_rejects_invalid_graph(message):
    with pytest.raises(VerificationError, match=re.escape(message)):
        verify_graph(replace(GRAPH, **INVALID_GRAPHS[message]))


def test_verifier_allows_nested_views_only_before_lowering():
    nested = Value(ops.VIEW, (ROW_VIEW,), (), F8, Layout((), ()))
    graph = replace(GRAPH, values=(*INPUTS, ROW_VIEW, nested))
    verify_graph(graph)
    with pytest.raises(VerificationError, match="view of a view"):
        verify_graph(replace(graph, is_lowered=True))

import numpy as np
import pytest

from autograd_core.compiler.ir import verify_graph
from autograd_core.compiler.ir.opcodes import UFUNC_OPCODES
from autograd_core.compiler.passes.numpy_fallback import get_ufunc, replace_unsupported_ops

from ..assertions import assert_compiled_matches_eager
from ..graphs import list_opcodes, trace_graph


def test_only_unsupported_ops_become_calls():
    graph = trace_graph(lambda x: np.exp(np.tan(x)) + np.tan(x[0]), np.ones(3))
    assert replace_unsupported_ops(graph, lambda opcode, dtype, size: True) is graph
    graph = replace_unsupported_ops(
        graph, lambda opcode, _, size: (opcode.name, size) != ("tan", 3)
    )
    verify_graph(graph)
    assert list_opcodes(graph.values) == ["call_numpy", "exp", "tan", "add"]


def test_every_ufunc_opcode_has_its_ufunc():
    for name, opcode in UFUNC_OPCODES.items():
        assert (get_ufunc(opcode).__name__, get_ufunc(opcode).nin) == (name, opcode.operand_count)


@pytest.mark.parametrize(("length", "numpy_calls"), [(16, []), (17, ["power", "tan"])])
def test_cpu_leaves_large_libm_ops_to_numpy(length, numpy_calls, rng):
    x = rng.uniform(size=(length, 16))
    assert_compiled_matches_eager(lambda x: np.tan(x.T) + x.T**2.5, x, numpy_calls=numpy_calls)

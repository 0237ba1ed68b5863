"""Replacement of operations by NumPy calls, for those that a backend has no kernel for."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from importlib import import_module

import numpy as np

from ...typing import DType
from ..ir import Graph, Opcode, Value, opcodes
from ..ir.attributes import ResultIndex
from ..ir.external_call import NumpyCall, Placeholder
from ..ir.graph import rewrite_graph

_UFUNC_OPCODES = frozenset(opcodes.UFUNC_OPCODES.values())


def replace_unsupported_ops(
    graph: Graph, supports_op: Callable[[Opcode, DType, int], bool]
) -> Graph:
    """Call the ufunc of each operation for which `supports_op(opcode, dtype, size)` is false."""
    values = [value for value in graph.values if value.opcode in _UFUNC_OPCODES]
    signatures = {(x.opcode, x.operands[0].dtype, x.size) for x in values}
    unsupported = {signature for signature in signatures if not supports_op(*signature)}
    if not unsupported:
        return graph
    functions = {
        x: get_ufunc(x.opcode)
        for x in values
        if (x.opcode, x.operands[0].dtype, x.size) in unsupported
    }
    return replace_with_numpy_calls(graph, functions)


def get_ufunc(opcode: Opcode) -> np.ufunc:
    """Return the NumPy or SciPy ufunc that equals `opcode`, one of `UFUNC_OPCODES`."""
    return getattr(np, opcode.name, None) or getattr(import_module("scipy.special"), opcode.name)


def replace_with_numpy_calls(
    graph: Graph, functions: Mapping[Value, Callable[..., object]]
) -> Graph:
    """Compute each key of `functions` by calling its function on the value's operands."""
    if not functions:
        return graph
    order, replacements = [], {}
    for value in graph.values:
        if value in functions:
            args = tuple(map(Placeholder, range(len(value.operands))))
            attributes = NumpyCall((value.array_type,), functions[value], args, {})
            call = Value(opcodes.CALL_NUMPY, value.operands, (), np.dtype(bool), attributes)
            order.append(call)
            replacements[value] = Value(
                opcodes.RESULT, (call,), value.shape, value.dtype, ResultIndex(0)
            )
        order.append(value)
    return rewrite_graph(graph, replacements, order)

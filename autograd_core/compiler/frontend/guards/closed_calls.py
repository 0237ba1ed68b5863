"""Calls into the engine that cannot call the user's code, and so need not be observed."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from types import CodeType, EllipsisType, NoneType
from typing import Any

import numpy as np

from ....core.graph import CONSTANT, VARIABLE
from ....core.op import Op
from ....core.tensor import Tensor
from ....fast_paths.forward import apply_fast
from ....ops import concatenation, elementwise, matmul, reductions, shape
from ....ops.gather import gather
from ....ops.nn import activations
from ....transforms.rematerialization import RematerializedValues
from ..traced_array import Traced

# Decides from the variables of a frame that has just been entered.
ClosedCallTest = Callable[[Mapping[str, Any]], bool]

_BUILT_IN_OPS = {CONSTANT, VARIABLE, gather} | {
    op
    for module in (activations, concatenation, elementwise, matmul, reductions, shape)
    for op in vars(module).values()
    if isinstance(op, Op)
}
_DATA_TYPES = frozenset(
    {Tensor, Traced, np.ndarray, np.float32, np.float64, np.int64, float, int, bool, str, slice}
    | {NoneType, EllipsisType, np.ufunc, type(np.sum), *map(type, map(np.dtype, "fdq?"))}
)
_BINARY_OPERATORS = "add radd sub rsub mul rmul truediv rtruediv pow rpow matmul".split()


def _are_data(values: Collection[Any]) -> bool:
    """Return whether `values` are arrays, numbers, built-in ops, and containers of those."""
    for value in values:
        if type(value) in _DATA_TYPES:
            continue
        if type(value) in (tuple, list, dict):
            if not _are_data(value.values() if type(value) is dict else value):
                return False
        elif not (isinstance(value, Op) and value in _BUILT_IN_OPS):
            return False
    return True


def _make_operand_test(code: CodeType) -> ClosedCallTest:
    left, right = code.co_varnames[:2]

    def has_data_operands(variables: Mapping[str, Any]) -> bool:
        return type(variables[left]) in _DATA_TYPES and type(variables[right]) in _DATA_TYPES

    return has_data_operands


def _has_data_arguments(variables: Mapping[str, Any]) -> bool:
    return _are_data([value for name, value in variables.items() if name != "types"])


def _has_built_in_graph(variables: Mapping[str, Any]) -> bool:
    tensor = next(iter(variables.values()))
    if not _has_data_arguments(variables) or tensor._node is None:
        return False
    nodes, visited = [tensor._node], set()
    for node in nodes:
        if node not in visited:
            if node.op not in _BUILT_IN_OPS or type(node.saved) is RematerializedValues:
                return False
            visited.add(node)
            nodes += node.parents
    return True


def _collect_tests() -> dict[int, ClosedCallTest]:
    operators = [getattr(Tensor, f"__{name}__").__code__ for name in _BINARY_OPERATORS]
    tests = {id(code): _make_operand_test(code) for code in operators if code.co_argcount == 2}
    for function in (apply_fast, Traced.__array_ufunc__, Traced.__array_function__):
        tests[id(function.__code__)] = _has_data_arguments
    tests[id(Tensor.backward.__code__)] = _has_built_in_graph
    return tests


CLOSED_CALL_TESTS = _collect_tests()  # by the `id` of the function's code

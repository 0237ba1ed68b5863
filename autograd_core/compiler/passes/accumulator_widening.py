"""Promotion to float64 of the long float32 sums that are sequential: cumsum and scatter-add.

The error of a sequential sum grows with its length, to several percent for millions of terms.
Reductions need no rewrite, since they have an accumulator dtype.
"""

from __future__ import annotations

from dataclasses import replace
from inspect import unwrap
from math import prod

import numpy as np

from ...typing import DType
from ..ir import Graph, Value
from ..ir.attributes import ArrayType, Update
from ..ir.external_call import NumpyCall
from ..ir.graph import rewrite_graph
from ..ir.opcodes import CALL_NUMPY, CAST, RESULT, SCATTER

MAX_FLOAT32_CUMSUM_LENGTH = 256
MAX_FLOAT32_SCATTER_INDICES = 1 << 14  # fewer rarely repeat often enough to justify the casts
FLOAT64 = np.dtype(np.float64)


def widen_sequential_sums(graph: Graph) -> Graph:
    """Compute each long float32 cumsum or scatter-add in float64, and round its result once."""
    expansions: dict[Value, list[Value]] = {}
    removed: set[Value] = set()
    for value in graph.values:
        if value.opcode is SCATTER and _is_long_scatter_add(value):
            expansions[value] = _widen_scatter(value)
        elif value.opcode is RESULT and _is_long_cumsum(value):
            expansions[value] = _widen_cumsum(value)
            removed.add(value.operands[0])
    if not expansions:
        return graph
    replacements = {old: _make_cast(new[-1], old.dtype) for old, new in expansions.items()}
    order = [
        x for old in graph.values if old not in removed for x in (*expansions.get(old, ()), old)
    ]
    return rewrite_graph(graph, replacements, order)


def _make_cast(value: Value, dtype: DType) -> Value:
    return Value(CAST, (value,), value.shape, dtype)


def _is_long_scatter_add(scatter: Value) -> bool:
    """A target larger than the update is excluded, since casting it would dominate the time."""
    target, values, indices = scatter.operands
    if scatter.dtype != np.float32 or not scatter.get_attributes(Update).accumulate:
        return False
    axes = zip(indices.shape, indices.layout.strides, strict=True)
    index_count = prod([length for length, stride in axes if stride])
    return index_count > MAX_FLOAT32_SCATTER_INDICES and values.size >= target.size


def _widen_scatter(scatter: Value) -> list[Value]:
    """Return the new values, which end with the float64 result."""
    target, values, indices = scatter.operands
    casts = _make_cast(target, FLOAT64), _make_cast(values, FLOAT64)
    return [*casts, Value(SCATTER, (*casts, indices), scatter.shape, FLOAT64, scatter.attributes)]


def _is_long_cumsum(result: Value) -> bool:
    (call,) = result.operands
    if call.opcode is not CALL_NUMPY or result.dtype != np.float32:
        return False
    attributes = call.get_attributes(NumpyCall)
    if unwrap(attributes.function) is not unwrap(np.cumsum) or attributes.kwargs:
        return False
    match attributes.args:
        case (_, int(axis)) if len(call.operands) == 1:
            return result.shape[axis] > MAX_FLOAT32_CUMSUM_LENGTH
    return False


def _widen_cumsum(result: Value) -> list[Value]:
    """Return the new values, which end with the float64 result."""
    (call,) = result.operands
    terms = _make_cast(call.operands[0], FLOAT64)
    result_types = (ArrayType(result.shape, FLOAT64),)
    attributes = replace(call.get_attributes(NumpyCall), result_types=result_types)
    wide_call = Value(CALL_NUMPY, (terms,), call.shape, call.dtype, attributes)
    return [terms, wide_call, Value(RESULT, (wide_call,), result.shape, FLOAT64, result.attributes)]

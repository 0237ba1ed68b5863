"""Fusion of a bias and a ReLU into a GEMM, which applies them while its tile is in registers."""

from __future__ import annotations

from ...ir import Graph, Layout, Value
from ...ir.graph import rewrite_graph
from ...ir.layout import compose_layouts
from ...ir.opcodes import ADD, MAXIMUM, VIEW
from .opcodes import GEMM, Gemm


def fuse_gemm_epilogues(graph: Graph) -> Graph:
    """Merge each GEMM with an `add` or a `maximum` with zero that is its only use."""
    gemms = {value: value for value in graph.values if value.opcode is GEMM}
    if not gemms:
        return graph
    use_counts = graph.count_uses()
    removed: set[Value] = set()
    order: list[Value] = []
    for value in graph.values:
        if value.opcode in (ADD, MAXIMUM) and value.shape:
            for term, other in value.operands[::-1], value.operands:
                base = term.base
                is_only_use = base in gemms and use_counts[term] == use_counts[base] == 1
                if not (is_only_use and term.size == base.size and term.layout.is_contiguous()):
                    continue
                if fused := _fuse_epilogue(gemms[base], value, other):
                    order += fused.operands[len(gemms[base].operands) :]  # a new addend
                    gemms[value] = fused
                    removed |= {base, term}
                    break
        order.append(value)
    if not removed:
        return graph
    return rewrite_graph(graph, gemms, [value for value in order if value not in removed])


def _fuse_epilogue(gemm: Value, consumer: Value, other: Value) -> Value | None:
    """Return a GEMM that equals `consumer`, whose operands are `gemm` and `other`, if any does."""
    operands, attributes = gemm.operands, gemm.get_attributes(Gemm)
    if attributes.has_relu_epilogue:
        return None
    if consumer.opcode is MAXIMUM:
        if not other.is_filled_with(0):
            return None
        attributes = attributes._replace(has_relu_epilogue=True)
    else:
        outer_shape = operands[0].shape[: attributes.batch_rank + attributes.row_rank]
        shape = (*outer_shape, attributes.column_count)
        layout = compose_layouts(Layout.from_shape(shape), other.layout)
        if len(operands) > 2 or layout is None or layout.strides[-1] != 1:
            return None
        operands = (*operands, Value(VIEW, (other.base,), shape, other.dtype, layout))
    return Value(GEMM, operands, consumer.shape, consumer.dtype, attributes)

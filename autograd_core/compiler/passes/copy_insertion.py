"""The copies that preserve value semantics when buffers are overwritten or returned."""

from __future__ import annotations

from dataclasses import replace

from ..ir import Graph, Layout, Value
from ..ir.graph import rewrite_graph
from ..ir.opcodes import CONSTANT, COPY, INPUT, VIEW

_BORROWED = (INPUT, CONSTANT, VIEW)  # their memory may be neither overwritten nor returned


def copy_aliased_outputs(graph: Graph) -> Graph:
    """Give each output and update of a lowered graph a C-contiguous buffer of its own."""
    owned: set[Value] = set()
    appended: list[Value] = []
    results = []
    for value in (*graph.outputs, *graph.updates.values()):
        is_whole_buffer = value.size == value.base.size and value.layout.is_contiguous()
        buffer = value.base if is_whole_buffer else value
        if buffer.opcode in _BORROWED or buffer in owned:
            buffer = _make_copy(buffer)
            value = buffer if buffer.shape == value.shape else _make_reshape(buffer, value)
            appended += dict.fromkeys([buffer, value])
        owned.add(buffer)
        results.append(value)
    if not appended:
        return graph
    output_count = len(graph.outputs)
    return replace(
        graph,
        values=(*graph.values, *appended),
        outputs=tuple(results[:output_count]),
        updates=dict(zip(graph.updates, results[output_count:], strict=True)),
    )


def copy_shared_write_targets(graph: Graph) -> Graph:
    """Copy the target of each write or scatter, unless nothing else uses that buffer."""
    writes = [value for value in graph.values if value.opcode.overwrites_target]
    if not writes:
        return graph
    use_counts = graph.count_uses()
    replacements = {}
    for write in writes:
        target, *others = write.operands
        if target.opcode in _BORROWED or use_counts[target] > 1:
            operands = _make_copy(target), *others
            replacements[write] = Value(
                write.opcode, operands, write.shape, write.dtype, write.attributes
            )
    if not replacements:
        return graph
    order: list[Value] = []
    for value in graph.values:
        order += (replacements[value].operands[0], value) if value in replacements else (value,)
    return rewrite_graph(graph, replacements, order)


def append_update_copies(graph: Graph) -> Graph:
    """Make each update a final copy of its buffer, so that inputs are overwritten last.

    Each copy reads through a view, which keeps its producer from being fused into it.
    `inplace_updates` removes the copies that prove unnecessary.
    """
    if not graph.updates:
        return graph
    views = [_make_reshape(value.base, value) for value in graph.updates.values()]
    copies = list(map(_make_copy, views))
    updates = dict(zip(graph.updates, copies, strict=True))
    return replace(graph, values=(*graph.values, *views, *copies), updates=updates)


def _make_copy(value: Value) -> Value:
    return Value(COPY, (value,), value.shape, value.dtype)


def _make_reshape(buffer: Value, like: Value) -> Value:
    """Return a view of all of `buffer`, with the shape of `like`."""
    return Value(VIEW, (buffer,), like.shape, like.dtype, Layout.from_shape(like.shape))

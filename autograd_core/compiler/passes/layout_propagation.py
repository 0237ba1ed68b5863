"""Lowering of a traced graph to one in which each result follows its operands' memory order.

As in NumPy, an op on a transposed array iterates in that array's memory order, and its result is a
transposed view in turn. So the channels of a convolution stay innermost through all later layers,
although the user's shapes are (batch, channels, ...).

The layout that a backend chooses for a contraction determines those of its consumers. So a backend
lowers contractions and reductions within this pass, by overriding methods of `LayoutBuilder`.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from math import prod

from ...typing import DType, Shape
from ..ir import Builder, Graph, Layout, Opcode, Value, opcodes
from ..ir.attributes import Contraction, Reduction, SliceSum, Update
from ..ir.builder import find_sole_factor
from ..ir.layout import compose_layouts, invert_permutation, sort_axes_by_stride
from ..ir.opcodes import EMPTY, INPUT, VIEW
from .slice_accumulation import accumulate_slices

MIN_LARGE_VALUE_COUNT = 50_000  # hashing the scalars of such a graph again costs more than it saves


class LayoutBuilder(Builder):
    """A builder that composes views, and iterates in memory order. It emits a lowered graph."""

    def __init__(self) -> None:
        super().__init__()
        self._priorities: dict[Value, int] = {}
        self._ranked_count = 0

    # ---- Methods for backends to override ----

    def prepare_loop_operand(self, operand: Value) -> Value:
        """Return `operand`, or a copy that a loop in C order reads faster."""
        return operand

    def emit_ordered_reduce(self, operand: Value, reduction: Reduction) -> Value:
        """Return the reduction of an operand whose axes are in memory order."""
        return super().emit_reduce(operand, reduction)

    def emit_slice_sum(
        self, terms: Sequence[Value], regions: Sequence[Layout], shape: Shape, dtype: DType
    ) -> Value:
        return accumulate_slices(self, terms, regions, shape, dtype)

    # ---- Views ----

    def emit_view(self, value: Value, layout: Layout) -> Value:
        if value.opcode is not VIEW:
            return super().emit_view(value, layout)
        composed = compose_layouts(layout, value.layout)
        if composed is None:
            return super().emit_view(self.emit_copy(value), layout)
        return super().emit_view(value.base, composed)

    def emit_broadcast(self, value: Value, shape: Shape) -> Value:
        if value.shape == shape:
            return value
        return super().emit_view(value.base, value.layout.broadcast_to(shape))

    def emit_transpose(self, value: Value, axes: Shape) -> Value:
        """Return `value` with its axes permuted."""
        if axes == tuple(range(len(axes))):
            return value
        return super().emit_view(value.base, value.layout.select_axes(axes))

    def materialize_view(self, value: Value) -> Value:
        """Return a copy of `value` if it is a view, and otherwise `value`."""
        return self.emit_copy(value) if value.opcode is VIEW else value

    def shrink_broadcast(self, value: Value, shape: Shape) -> Value:
        """Return `value` shrunk to `shape`, which has length 1 along broadcast axes, or is ()."""
        _, strides, offset = value.layout
        return super().emit_view(value.base, Layout(shape, strides if shape else (), offset))

    # ---- Loops ----

    def emit_cast(self, value: Value, dtype: DType) -> Value:
        if value.base.size < value.size:  # cast first, and broadcast afterwards
            return self.emit_view(self.emit_cast(value.base, dtype), value.layout)
        return super().emit_cast(value, dtype)

    def emit_elementwise(self, opcode: Opcode, operands: Sequence[Value], dtype: DType) -> Value:
        if opcode is opcodes.MULTIPLY and (factor := find_sole_factor(operands)):
            return factor
        shape = operands[0].shape
        if operands[0].size <= 1 or VIEW not in [operand.opcode for operand in operands]:
            return self._emit_loop(opcode, operands, dtype, operands)
        layouts = [operand.layout for operand in operands]
        varies = map(any, zip(*[layout.strides for layout in layouts], strict=True))
        varying_shape = tuple([n if flag else 1 for n, flag in zip(shape, varies, strict=True)])
        if varying_shape != shape:  # compute once along an axis on which all are broadcast
            varying_shape = varying_shape if prod(varying_shape) > 1 else ()
            operands = [self.shrink_broadcast(operand, varying_shape) for operand in operands]
            return self.emit_broadcast(self.emit_elementwise(opcode, operands, dtype), shape)
        leaders = [x for x in operands if x.opcode is not VIEW or not x.layout.is_broadcast()]
        layout = (
            min(leaders, key=self._get_priority).layout if leaders else Layout.from_shape(shape)
        )
        axes = sort_axes_by_stride(layout)
        operands = [self.prepare_loop_operand(self.emit_transpose(x, axes)) for x in operands]
        result = self._emit_loop(opcode, operands, dtype, leaders)
        return self.emit_transpose(result, invert_permutation(axes))

    def _emit_loop(
        self, opcode: Opcode, operands: Sequence[Value], dtype: DType, leaders: Sequence[Value]
    ) -> Value:
        result = self.emit_value(opcode, tuple(operands), operands[0].shape, dtype)
        if leaders:
            self._priorities[result] = min(map(self._get_priority, leaders))
        return result

    def _get_priority(self, value: Value) -> int:
        """Return the position of the value that determined the memory order of `value`.

        The lowest wins, so a gradient follows its activation, and an update follows its parameter.
        """
        base = value.base
        if base not in self._priorities:
            start, self._ranked_count = self._ranked_count, len(self.values)
            for position, new in enumerate(self.values[start:], start):
                if new not in self._priorities:
                    self._priorities[new] = -1 if new.opcode is INPUT else position
        return self._priorities[base]

    def emit_reduce(self, operand: Value, reduction: Reduction) -> Value:
        order = sort_axes_by_stride(operand.layout)
        operand = self.emit_transpose(operand, order)
        axes = tuple(sorted(map(order.index, reduction.axes)))
        result = self.emit_ordered_reduce(operand, reduction._replace(axes=axes))
        return self.emit_transpose(result, invert_permutation(order))

    def emit_gather(self, source: Value, indices: Value, layout: Layout) -> Value:
        return super().emit_gather(self.materialize_view(source), indices, layout)

    def _emit_partial_write(self, target: Value, values: Value, update: Update) -> Value:
        buffer, target_layout = self._choose_write_buffer(target, values)
        region = compose_layouts(update.region, target_layout)
        if region is None:
            buffer, target_layout, region = target, Layout.from_shape(target.shape), update.region
        axes = sort_axes_by_stride(region)
        update = Update(region.select_axes(axes), update.accumulate)
        result = super()._emit_partial_write(buffer, self.emit_transpose(values, axes), update)
        return self.emit_view(result, target_layout)

    def _choose_write_buffer(self, target: Value, values: Value) -> tuple[Value, Layout]:
        """Return the buffer to write to, and the layout of `target` within it."""
        is_uniform = target.opcode is EMPTY or target.base.size == 1 < target.size
        if is_uniform and len(values.shape) == len(target.shape):  # adopt the order of `values`
            axes = sort_axes_by_stride(values.layout)
            shape = target.layout.select_axes(axes).shape
            if target.opcode is EMPTY:
                buffer = self.emit_empty(shape, target.dtype)
            else:
                buffer = self.emit_transpose(target, axes)
            return buffer, Layout.from_shape(shape).select_axes(invert_permutation(axes))
        layout = target.layout
        is_permutation = layout.select_axes(sort_axes_by_stride(layout)).is_contiguous()
        if target.base.size == target.size and is_permutation:
            return target.base, layout
        return target, Layout.from_shape(target.shape)

    # ---- Lowering ----

    def lower_values(self, values: Sequence[Value]) -> dict[Value, Value]:
        """Emit the traced `values`, and return the replacement of each one that changed."""
        mapping: dict[Value, Value] = {}
        replaced, cache = mapping.keys(), self._cache
        is_large = len(values) >= MIN_LARGE_VALUE_COUNT
        for value in values:
            opcode, operands = value.opcode, value.operands
            is_unchanged = not mapping or replaced.isdisjoint(operands)
            if not is_unchanged:
                operands = tuple(map(mapping.get, operands, operands))
            if opcode is INPUT or opcode is EMPTY:
                lowered = self.append_value(value)
            elif opcode is not opcodes.CONSTANT and (value.shape or not opcode.is_elementwise):
                lowered = self._lower_operation(value, operands)
            elif is_unchanged and is_large:  # tracing has already merged equal scalars
                self.values.append(value)
                continue
            elif is_unchanged:  # a scalar has no layout to choose
                key: Hashable = (opcode, operands, value.shape, value.dtype, value.attributes)
                if key not in cache:
                    cache[key] = value
                    self.values.append(value)
                lowered = cache[key]
            else:
                lowered = self.emit_value(opcode, operands, value.shape, value.dtype)
            if lowered is not value:
                mapping[value] = lowered
        return mapping

    def _lower_operation(self, value: Value, operands: tuple[Value, ...]) -> Value:
        opcode, attributes, shape, dtype = value.opcode, value.attributes, value.shape, value.dtype
        if opcode is VIEW:
            return self.emit_view(operands[0], value.layout)
        if opcode is opcodes.COPY:
            return self.materialize_view(operands[0])
        if opcode is opcodes.CAST:
            return self.emit_cast(operands[0], dtype)
        if opcode.is_elementwise:
            return self.emit_elementwise(opcode, operands, dtype)
        if opcode is opcodes.REDUCE:
            return self.emit_reduce(operands[0], value.get_attributes(Reduction))
        if opcode is opcodes.DOT_GENERAL:
            return self.emit_dot_general(
                operands[0], operands[1], value.get_attributes(Contraction)
            )
        if opcode is opcodes.GATHER:
            return self.emit_gather(operands[0], operands[1], value.get_attributes(Layout))
        if opcode is opcodes.WRITE:
            return self.emit_write(operands[0], operands[1], value.get_attributes(Update))
        if opcode is opcodes.SLICE_SUM:
            regions = value.get_attributes(SliceSum).regions
            return self.emit_slice_sum(operands, regions, shape, dtype)
        if opcode is opcodes.CALL_SUBPROGRAM:
            operands = tuple(
                [x if x.layout.is_contiguous() else self.emit_copy(x) for x in operands]
            )
        return self.emit_value(opcode, operands, shape, dtype, attributes)


def propagate_layouts(
    graph: Graph, create_builder: Callable[[], LayoutBuilder] = LayoutBuilder
) -> Graph:
    """Choose the memory layout of every value of a traced graph.

    Args:
        graph: A graph that is not lowered.
        create_builder: Returns a `LayoutBuilder`, or a backend's subclass of it.

    Returns:
        A lowered graph. It has no `SLICE_SUM`, and may contain dead values.
    """
    builder = create_builder()
    mapping = builder.lower_values(graph.values)
    lowered = graph.replace_values(builder.values, mapping)
    updates = {
        index: value for index, value in lowered.updates.items() if value is not graph.inputs[index]
    }
    return replace(lowered, updates=updates, is_lowered=True)

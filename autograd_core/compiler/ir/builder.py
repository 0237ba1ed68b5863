"""Construction of graphs, with common subexpression elimination."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence

import numpy as np

from ...typing import DType, Shape
from . import opcodes
from .attributes import (
    Constant,
    Contraction,
    Input,
    Reduction,
    ResultIndex,
    SliceSum,
    Update,
)
from .external_call import Call
from .graph import Check, Graph
from .layout import Layout
from .opcodes import Opcode
from .value import Value, make_value


class Builder:
    """Records values in execution order. `opcodes` defines what each `emit_` method computes.

    A method returns an existing value if the operation was emitted before, or has no effect.

    >>> from autograd_core.compiler.ir import format_graph
    >>> builder = Builder()
    >>> x = builder.emit_input((3,), np.dtype("float32"))
    >>> y = builder.emit_elementwise(opcodes.ADD, [x, x], x.dtype)
    >>> print(format_graph(builder.build_graph([x], [y])))
    graph(%0: float32[3]):
      %1: float32[3] = add(%0, %0)
      return %1
    """

    def __init__(self) -> None:
        self.values: list[Value] = []
        self._cache: dict[Hashable, Value] = {}

    def __len__(self) -> int:
        return len(self.values)

    def build_graph(
        self,
        inputs: Sequence[Value],
        outputs: Sequence[Value],
        updates: Mapping[int, Value] | None = None,
        checks: Sequence[Check] = (),
    ) -> Graph:
        """Return the graph of all values so far. See `Graph` for the arguments."""
        return Graph(
            tuple(self.values), tuple(inputs), tuple(outputs), dict(updates or {}), tuple(checks)
        )

    def append_value(self, value: Value) -> Value:
        """Record and return `value`, which is distinct from all other values."""
        self.values.append(value)
        return value

    def emit_value(
        self,
        opcode: Opcode,
        operands: tuple[Value, ...],
        shape: Shape,
        dtype: DType,
        attributes: Hashable = None,
    ) -> Value:
        """Return the value with exactly these fields, without simplification."""
        key = (opcode, operands, shape, dtype, attributes)
        value = self._cache.get(key)
        if value is None:
            value = self._cache[key] = make_value(opcode, operands, shape, dtype, attributes)
            self.values.append(value)
        return value

    def emit_input(self, shape: Shape, dtype: DType, is_python_float: bool = False) -> Value:
        """Return a new input."""
        return self.append_value(Value(opcodes.INPUT, (), shape, dtype, Input(is_python_float)))

    def emit_empty(self, shape: Shape, dtype: DType) -> Value:
        """Return a new uninitialized array."""
        return self.append_value(Value(opcodes.EMPTY, (), shape, dtype))

    def emit_constant(self, array: np.ndarray) -> Value:
        """Return a snapshot of `array`. A uniform or broadcast array is stored without repeats."""
        shape, dtype = array.shape, np.dtype(array.dtype.type)  # in native byte order
        if shape:
            array = array[tuple([slice(None if stride else 1) for stride in array.strides])]
        array = array.astype(dtype, copy=False)
        if array.ndim and array.size and _is_uniform(array):
            array = np.array(array.flat[0])
        value = self.emit_value(opcodes.CONSTANT, (), array.shape, dtype, Constant(array.tobytes()))
        return self.emit_broadcast(value, shape) if shape else value

    def emit_view(self, value: Value, layout: Layout) -> Value:
        """Return the elements of `value` that `layout` selects."""
        if layout == Layout.from_shape(value.shape):
            return value
        return self.emit_value(opcodes.VIEW, (value,), layout.shape, value.dtype, layout)

    def emit_reshape(self, value: Value, shape: Shape) -> Value:
        """Return the elements of `value`, in C order, with another shape."""
        return value if value.shape == shape else self.emit_view(value, Layout.from_shape(shape))

    def emit_broadcast(self, value: Value, shape: Shape) -> Value:
        """Return `value` broadcast to `shape`."""
        if value.shape == shape:
            return value
        return self.emit_view(value, Layout.from_shape(value.shape).broadcast_to(shape))

    def emit_copy(self, value: Value) -> Value:
        """Return `value`, stored in C order."""
        return self.emit_value(opcodes.COPY, (value,), value.shape, value.dtype)

    def emit_cast(self, value: Value, dtype: DType) -> Value:
        """Return `value` converted to `dtype`."""
        if value.dtype == dtype:
            return value
        return self.emit_elementwise(opcodes.CAST, [value], dtype)

    def emit_elementwise(self, opcode: Opcode, operands: Sequence[Value], dtype: DType) -> Value:
        """Return the result, of `dtype`, of an elementwise operation on operands of equal shape."""
        if opcode is opcodes.MULTIPLY and (factor := find_sole_factor(operands)):
            return factor
        return self.emit_value(opcode, tuple(operands), operands[0].shape, dtype)

    def emit_reduce(self, operand: Value, reduction: Reduction) -> Value:
        """Return the reduction of a non-empty `operand`. The reduced axes remain, with length 1."""
        shape = infer_reduced_shape(operand.shape, reduction.axes)
        return self.emit_value(opcodes.REDUCE, (operand,), shape, operand.dtype, reduction)

    def emit_dot_general(self, lhs: Value, rhs: Value, contraction: Contraction) -> Value:
        """Return the contraction of two non-empty floating-point arrays of equal dtype."""
        shape = contraction.infer_shape(lhs.shape, rhs.shape)
        return self.emit_value(opcodes.DOT_GENERAL, (lhs, rhs), shape, lhs.dtype, contraction)

    def emit_gather(self, source: Value, indices: Value, layout: Layout) -> Value:
        """Return the elements of `source` at the flat `indices`, each offset by `layout`."""
        return self.emit_value(
            opcodes.GATHER, (source, indices), indices.shape, source.dtype, layout
        )

    def emit_write(self, target: Value, values: Value, update: Update) -> Value:
        """Return `target` with `values` stored in, or added to, `update.region`."""
        if update.region != Layout.from_shape(target.shape):
            return self._emit_partial_write(target, values, update)
        if update.accumulate:
            return self.emit_elementwise(opcodes.ADD, [target, values], target.dtype)
        return values

    def _emit_partial_write(self, target: Value, values: Value, update: Update) -> Value:
        return self.emit_value(opcodes.WRITE, (target, values), target.shape, target.dtype, update)

    def emit_scatter(self, target: Value, values: Value, indices: Value, update: Update) -> Value:
        """Return `target` updated at the flat `indices`, each offset by `update.region`."""
        operands = target, values, indices
        return self.emit_value(opcodes.SCATTER, operands, target.shape, target.dtype, update)

    def emit_slice_sum(
        self, terms: Sequence[Value], regions: Sequence[Layout], shape: Shape, dtype: DType
    ) -> Value:
        """Return an array of zeros, with each of `terms` added to its region."""
        attributes = SliceSum(tuple(regions))
        return self.emit_value(opcodes.SLICE_SUM, tuple(terms), shape, dtype, attributes)

    def emit_call(self, opcode: Opcode, operands: Sequence[Value], call: Call) -> list[Value]:
        """Record a call, and return its results."""
        value = self.append_value(Value(opcode, tuple(operands), (), np.dtype(bool), call))
        return [
            self.append_value(Value(opcodes.RESULT, (value,), shape, dtype, ResultIndex(index)))
            for index, (shape, dtype) in enumerate(call.result_types)
        ]


def find_sole_factor(factors: Sequence[Value]) -> Value | None:
    """Return one of two `factors` if the other is all ones, as the seed of a backward pass is."""
    lhs, rhs = factors
    if rhs.is_filled_with(1):
        return lhs
    return rhs if lhs.is_filled_with(1) else None


def infer_reduced_shape(shape: Shape, axes: Sequence[int]) -> Shape:
    """Return `shape` with length 1 along `axes`."""
    return tuple([1 if axis in axes else length for axis, length in enumerate(shape)])


def _is_uniform(array: np.ndarray) -> bool:
    bits = array.view(f"V{array.itemsize}" if array.itemsize > 8 else f"u{array.itemsize}")
    return bool((bits == bits.flat[0]).all())

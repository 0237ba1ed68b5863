"""The invariants of a graph. Native code trusts them, so tests verify the result of every pass."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator

import numpy as np

from . import opcodes
from .attributes import ArrayType, Constant, Contraction, Reduction, ResultIndex, SliceSum, Update
from .builder import infer_reduced_shape
from .external_call import Call
from .graph import Graph
from .layout import Layout
from .opcodes import Opcode
from .printer import assign_names, format_value
from .value import Value

Violations = Iterator[str]


class VerificationError(Exception):
    """A graph violates an invariant of the IR, which is a bug in the code that produced it."""


def verify_graph(graph: Graph) -> None:
    """Check the order, operands, attributes, shapes, dtypes and bounds of all values.

    Of a backend's own opcodes, only the operand count and the attribute class are checked.

    Raises:
        VerificationError: For the first violation. The message shows the offending value.
    """
    defined: set[Value] = set()
    for value in graph.values:
        if violation := next(_check_value(value, defined, graph.is_lowered), None):
            raise VerificationError(f"{format_value(value, assign_names(graph))}: {violation}")
        defined.add(value)
    for check_invariant in _check_interface, _check_call_results:
        if violation := next(check_invariant(graph), None):
            raise VerificationError(violation)


def _check_interface(graph: Graph) -> Violations:
    defined = set(graph.values)
    inputs = {value for value in graph.values if value.opcode is opcodes.INPUT}
    if inputs != set(graph.inputs) or len(inputs) != len(graph.inputs):
        yield (
            f"graph.inputs must list each of the {len(inputs)} input values once, "
            f"but is {list(graph.inputs)}"
        )
    for value in graph.roots:
        if value not in defined:
            yield f"the output, update or checked value {value!r} is not in graph.values"
    for index, value in graph.updates.items():
        if not 0 <= index < len(graph.inputs):
            yield f"input {index} is updated, but the graph has {len(graph.inputs)} inputs"
        yield from _check_type(
            f"the update of input {index}", value, graph.inputs[index].array_type
        )
    for index, check in enumerate(graph.checks):
        if check.failed.size != 1 or check.failed.dtype != bool:
            yield f"the condition of check {index} is {check.failed.array_type}, not one bool"


def _check_call_results(graph: Graph) -> Violations:
    positions = defaultdict(list)
    for value in graph.values:
        if value.opcode is opcodes.RESULT:
            positions[value.operands[0]].append(value.get_attributes(ResultIndex).position)
    for value in graph.values:
        if value.opcode.is_call:
            expected = list(range(len(value.get_attributes(Call).result_types)))
            if positions[value] != expected:
                line = format_value(value, assign_names(graph))
                yield f"{line}: has results {positions[value]}, expected {expected}"


def _check_value(value: Value, defined: Collection[Value], is_lowered: bool) -> Violations:
    opcode, operands = value.opcode, value.operands
    if value in defined:
        yield "is defined twice"
    for index, operand in enumerate(operands):
        if operand not in defined:
            yield f"operand {index} is used before it is defined"
        if operand.opcode.is_call != (opcode is opcodes.RESULT):
            yield f"operand {index} is {operand!r}, but exactly the operand of a result is a call"
    if opcode.operand_count not in (None, len(operands)):
        yield f"has {len(operands)} operands, expected {opcode.operand_count}"
    if not isinstance(value.attributes, opcode.attribute_type):
        actual, expected = type(value.attributes).__name__, opcode.attribute_type.__name__
        yield f"has attributes of type {actual}, expected {expected}"
    if is_lowered and opcode is opcodes.VIEW and operands[0].opcode is opcodes.VIEW:
        yield "is a view of a view in a lowered graph"
    if opcode.is_elementwise:
        yield from _check_elementwise(value)
    elif opcode in _OPCODE_CHECKS:
        yield from _OPCODE_CHECKS[opcode](value)


def _check_type(role: str, value: Value, expected: ArrayType) -> Violations:
    if value.array_type != expected:
        yield f"{role} is {value.array_type}, expected {expected}"


def _check_bounds(layout: Layout, size: int) -> Violations:
    if len(layout.strides) != len(layout.shape):
        yield f"has {len(layout.strides)} strides for shape {layout.shape}"
    if 0 not in layout.shape:
        spans = [(n - 1) * stride for n, stride in zip(layout.shape, layout.strides, strict=True)]
        lowest = layout.offset + sum(min(span, 0) for span in spans)
        highest = layout.offset + sum(max(span, 0) for span in spans)
        if lowest < 0 or highest >= size:
            yield f"accesses elements {lowest} to {highest} of an array of size {size}"


def _check_elementwise(value: Value) -> Violations:
    opcode, dtype = value.opcode, value.operands[-1].dtype
    for index, operand in enumerate(value.operands):
        operand_dtype = np.dtype(bool) if opcode is opcodes.WHERE and index == 0 else dtype
        yield from _check_type(f"operand {index}", operand, ArrayType(value.shape, operand_dtype))
    if opcode is not opcodes.COPY and not opcode.accepts_dtype(dtype):
        yield f"{opcode.name} is not defined for {dtype}"
    if opcode is not opcodes.CAST:
        result_dtype = np.dtype(bool) if opcode.returns_bool else dtype
        yield from _check_type("the result", value, ArrayType(value.shape, result_dtype))
    elif value.dtype == dtype:
        yield f"casts {dtype} to itself; use copy"


def _check_constant(value: Value) -> Violations:
    actual, expected = len(value.get_attributes(Constant).data), value.size * value.dtype.itemsize
    if actual != expected:
        yield f"has {actual} bytes of data, expected {expected}"


def _check_view(value: Value) -> Violations:
    source = value.base
    dtype = value.dtype if source.dtype.kind == "V" else source.dtype  # void is untyped storage
    yield from _check_type("the result", value, ArrayType(value.layout.shape, dtype))
    yield from _check_bounds(value.layout, source.size * source.dtype.itemsize // dtype.itemsize)


def _check_gather(value: Value) -> Violations:
    (source, indices), layout = value.operands, value.get_attributes(Layout)
    yield from _check_type("operand 1", indices, ArrayType(layout.shape, np.dtype(np.int64)))
    yield from _check_type("the result", value, ArrayType(layout.shape, source.dtype))
    yield from _check_bounds(layout, source.size)


def _check_update(value: Value) -> Violations:
    (target, values, *indices), region = value.operands, value.get_attributes(Update).region
    yield from _check_type("the result", value, target.array_type)
    yield from _check_type("operand 1", values, ArrayType(region.shape, target.dtype))
    for operand in indices:
        yield from _check_type("operand 2", operand, ArrayType(region.shape, np.dtype(np.int64)))
    yield from _check_bounds(region, target.size)


def _check_reduce(value: Value) -> Violations:
    (operand,), (_, axes, accumulator_dtype) = value.operands, value.get_attributes(Reduction)
    if list(axes) != [axis for axis in range(len(operand.shape)) if axis in axes]:
        yield f"axes={axes} are not increasing axes of shape {operand.shape}"
    shape = infer_reduced_shape(operand.shape, axes)
    if axes == (0,) and len(value.shape) < len(shape):  # the axis of partial results may be dropped
        shape = shape[1:]
    yield from _check_type("the result", value, ArrayType(shape, operand.dtype))
    if not np.can_cast(operand.dtype, accumulator_dtype):
        yield f"accumulator_dtype={accumulator_dtype} cannot represent {operand.dtype}"


def _check_dot_general(value: Value) -> Violations:
    (lhs, rhs), contraction = value.operands, value.get_attributes(Contraction)
    operand_lengths = []
    for operand, dimensions in (lhs, contraction.lhs_dimensions), (rhs, contraction.rhs_dimensions):
        if not len(set(dimensions)) == len(dimensions) == len(operand.shape):
            yield f"dimensions {dimensions} do not name each axis of shape {operand.shape} once"
        if operand.dtype != value.dtype:
            yield f"an operand has dtype {operand.dtype}, expected {value.dtype}"
        operand_lengths.append(dict(zip(dimensions, operand.shape, strict=True)))
    for dimension in sorted({*contraction.lhs_dimensions, *contraction.rhs_dimensions}):
        lhs_length, rhs_length = (lengths.get(dimension) for lengths in operand_lengths)
        is_broadcast = dimension < contraction.result_rank and {lhs_length, rhs_length} & {1, None}
        if lhs_length != rhs_length and not is_broadcast:
            yield f"dimension {dimension} has length {lhs_length} in lhs and {rhs_length} in rhs"
    shape = contraction.infer_shape(lhs.shape, rhs.shape)
    yield from _check_type("the result", value, ArrayType(shape, lhs.dtype))


def _check_slice_sum(value: Value) -> Violations:
    regions = value.get_attributes(SliceSum).regions
    if len(regions) != len(value.operands):
        yield f"has {len(regions)} regions for {len(value.operands)} operands"
    for index, (term, region) in enumerate(zip(value.operands, regions, strict=True)):
        yield from _check_type(f"operand {index}", term, ArrayType(region.shape, value.dtype))
        yield from _check_bounds(region, value.size)


def _check_result(value: Value) -> Violations:
    result_types = value.operands[0].get_attributes(Call).result_types
    position = value.get_attributes(ResultIndex).position
    if not 0 <= position < len(result_types):
        yield f"the call has {len(result_types)} results"
    yield from _check_type("the result", value, result_types[position])


# Only the first violation is read, so each check may rely on the checks before it.
_OPCODE_CHECKS: dict[Opcode, Callable[[Value], Violations]] = {
    opcodes.CONSTANT: _check_constant,
    opcodes.VIEW: _check_view,
    opcodes.GATHER: _check_gather,
    opcodes.REDUCE: _check_reduce,
    opcodes.DOT_GENERAL: _check_dot_general,
    opcodes.WRITE: _check_update,
    opcodes.SCATTER: _check_update,
    opcodes.SLICE_SUM: _check_slice_sum,
    opcodes.RESULT: _check_result,
}

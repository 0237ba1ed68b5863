"""The text form of a graph. It depends only on the graph's structure, so it can be compared."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

from . import opcodes
from .graph import Graph
from .value import Value

MAX_PRINTED_ELEMENTS = 8


def format_graph(graph: Graph) -> str:
    """Return `graph` as text, with one line for each value, check and update."""
    names = assign_names(graph)
    parameters = ", ".join(f"{names[value]}: {_format_type(value)}" for value in graph.inputs)
    lines = [
        format_value(value, names) for value in graph.values if value.opcode is not opcodes.INPUT
    ]
    lines += [
        f"check({_join_names([check.failed, check.checked_value], names)})"
        for check in graph.checks
    ]
    lines += [
        f"update {names[graph.inputs[index]]} <- {_join_names([value], names)}"
        for index, value in graph.updates.items()
    ]
    lines.append(f"return {_join_names(graph.outputs, names)}".rstrip())
    return "\n  ".join([f"graph({parameters}):", *lines])


def assign_names(graph: Graph) -> dict[Value, str]:
    """Return the printed name of each value. The inputs are numbered first."""
    values = dict.fromkeys(graph.inputs + graph.values)
    return {value: f"%{index}" for index, value in enumerate(values)}


def format_value(value: Value, names: Mapping[Value, str]) -> str:
    """Return the line that defines `value`. An operand that is not in `names` prints as `%?`."""
    annotation = "" if value.opcode.is_call else f": {_format_type(value)}"
    arguments = [_join_names(value.operands, names), _format_attributes(value)]
    return f"{names[value]}{annotation} = {value.opcode.name}({', '.join(filter(None, arguments))})"


def _join_names(values: Iterable[Value], names: Mapping[Value, str]) -> str:
    return ", ".join(names.get(value, "%?") for value in values)


def _format_type(value: Value) -> str:
    return "float" if getattr(value.attributes, "is_python_float", False) else str(value.array_type)


def _format_attributes(value: Value) -> str:
    attributes = value.attributes
    if attributes is None:
        return ""
    if value.opcode is opcodes.CONSTANT:
        return _format_constant(value)
    if value.opcode is opcodes.VIEW:  # the shape is in the type
        return f"strides={list(value.layout.strides)}, offset={value.layout.offset}"
    return _format_field(attributes, is_nested=False)


def _format_field(field: object, is_nested: bool = True) -> str:
    if isinstance(field, tuple) and hasattr(field, "_asdict"):
        text = ", ".join(f"{name}={_format_field(x)}" for name, x in field._asdict().items())
        return f"{{{text}}}" if is_nested else text
    if isinstance(field, tuple):
        return f"[{', '.join(map(_format_field, field))}]"
    return str(field)


def _format_constant(value: Value) -> str:
    try:
        array = value.read_constant()
    except TypeError:  # the verifier prints invalid values too
        return "?"
    return str(array.tolist()) if value.size <= MAX_PRINTED_ELEMENTS else "..."

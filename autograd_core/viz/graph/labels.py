"""The text of display nodes, as Graphviz's HTML-like labels."""

from __future__ import annotations

import html
from collections.abc import Sequence

from ...core.graph import CONSTANT, ArraySpec, Node
from ...typing import Array
from ..number_format import ELLIPSIS, format_grid, format_number, format_shape
from ..symbolic.expression import (
    NAME,
    Expression,
    get_head,
    make_name,
    make_node_expression,
    make_number,
)
from ..symbolic.printers import INFIX_OPERATORS, escape_unprintable, format_pretty
from ..variable_names import NodeNames
from .colors import GRADIENT_TEXT, LOOP, SECONDARY_TEXT, TEXT
from .gradient_statistics import GradientTable
from .model import CollapsedScope, DisplayNode, is_literal

MAX_FORMULA_LENGTH = 28  # in characters; a longer formula is replaced by the op's name
MAX_NAME_LENGTH = 60
MAX_GRID_ROWS, MAX_GRID_COLUMNS = 4, 4

INFIX_HEADS = {*INFIX_OPERATORS, "power", "index"}
UNNUMBERED_HEADS = {"add", "multiply", "cross_entropy"}  # operand order is irrelevant or obvious


def format_text(text: str, color: str, point_size: int = 12) -> str:
    """Return `text` as literal text in a label. Graphviz interprets backslashes as well as HTML."""
    escaped_text = html.escape(escape_unprintable(text).replace("\\", "\\\\"))
    return f'<FONT COLOR="{color}" POINT-SIZE="{point_size}">{escaped_text}</FONT>'


def format_table(rows: Sequence[str], padding: int = 2, align: str = "CENTER") -> str:
    """Return a borderless table. Each of `rows` is a sequence of <TD> elements."""
    attributes = f'ALIGN="{align}" BORDER="0" CELLSPACING="0" CELLPADDING="{padding}"'
    body = "".join(f"<TR>{row}</TR>" for row in rows)
    return f"<TABLE {attributes}>{body}</TABLE>"


class LabelFormatter:
    """Formats the labels of one display graph.

    Attributes:
        display_names: The user's name for each display node, or a generated one such as v1.
    """

    def __init__(
        self, graph: Sequence[DisplayNode], names: NodeNames, gradients: GradientTable
    ) -> None:
        self.names, self.gradients = names, gradients
        has_layers = any(vertex.has_parameters for vertex in graph)
        has_loops = any(vertex.first_step for vertex in graph)
        # A network is drawn for its structure, and a small computation for its values.
        self.is_overview = has_layers or has_loops
        self.display_names = {vertex: vertex.name for vertex in graph if vertex.name}
        if has_loops or not has_layers:
            value_names, constant_names = names.generate_unused("v"), names.generate_unused("data")
            for vertex in graph:
                if not (vertex.name or vertex.is_remainder):
                    is_constant = vertex.node.op is CONSTANT
                    self.display_names[vertex] = next(
                        constant_names if is_constant else value_names
                    )

    def format_label(self, vertex: DisplayNode) -> str:
        """Return the whole label: the title, the value or shape, and the gradient."""
        if vertex.is_remainder:
            return f"<{format_text(f'{len(vertex.nodes):,} earlier nodes', TEXT, 14)}>"
        rows = [_format_wide_row(f"<B>{format_text(self._format_title(vertex), TEXT, 14)}</B>")]
        for subtitle in self._list_subtitles(vertex):
            rows.append(_format_wide_row(format_text(subtitle, SECONDARY_TEXT, 10)))
        if vertex.repeat_count > 1 and not vertex.inputs:  # the count of an op is on its cluster
            rows.append(_format_wide_row(format_text(f"{vertex.repeat_count:,} times", LOOP, 11)))
        if vertex.node.op is not CONSTANT:
            rows += self._format_value_rows(vertex.node) + self._format_gradient_rows(vertex)
        elif len({node.value.shape for node in vertex.nodes}) == 1:
            rows += self._format_value_rows(vertex.node)
        return f"<{format_table(rows)}>"

    def make_operand_expressions(self, vertex: DisplayNode) -> list[Expression]:
        """Return the operands as the op's formula refers to them. An unnamed one is an ellipsis."""
        sources = {edge.operand: edge.source for edge in vertex.inputs}
        return [
            make_number(parent.value.item())
            if is_literal(parent, self.names)
            else make_name(
                self._get_operand_name(vertex, parent, sources.get(parent)), parent.value.shape
            )
            for parent in vertex.node.parents
        ]

    def has_numbered_inputs(self, vertex: DisplayNode) -> bool:
        """Return whether the edges must show the order of the operands, since no formula does."""
        if vertex.scope or len({edge.operand_index for edge in vertex.inputs}) <= 1:
            return False
        return get_head(vertex.node.op) not in UNNUMBERED_HEADS and not self._format_formula(vertex)

    def _get_operand_name(
        self, vertex: DisplayNode, operand: Node, source: DisplayNode | None
    ) -> str:
        """In a loop, a name means the value of the last step, so an older value shows its age."""
        operand_name = self.names.get(operand)
        if source is None or source not in self.display_names:
            return operand_name or ELLIPSIS
        name = self.display_names[source]
        if source.scope and not source.first_step and operand is not source.node:
            return operand_name or ELLIPSIS  # the display name is that of the scope's last result
        if not source.inputs or source.repeat_count != len(source.nodes):
            return name
        age = source.nodes[::-1].index(operand)
        max_implicit_age = 1 if vertex.first_step else 0  # as in h = tanh(h)
        return name if age <= max_implicit_age else operand_name or f"{name}[t−{age}]"

    def _format_title(self, vertex: DisplayNode) -> str:
        name, first_name = (
            self.display_names.get(vertex),
            vertex.first_step and vertex.first_step.name,
        )
        if name and first_name and first_name != name and not vertex.node.parents:
            name = f"{first_name} … {name}"
        name = name and _truncate_name(name)
        if vertex.scope:
            definition = self._format_scope_call(vertex, vertex.scope)
        elif vertex.node.parents:
            definition = self._format_formula(vertex) or _truncate_name(vertex.node.op.name)
        elif vertex.node.op is CONSTANT:
            return name or ("mask" if vertex.node.value.dtype == bool else "data")
        else:
            return name or "variable"
        return f"{name} = {definition}" if name else definition

    def _format_formula(self, vertex: DisplayNode) -> str | None:
        """Return the op with its operands, if that is short and says more than the op's name."""
        operands = self.make_operand_expressions(vertex)
        is_infix = get_head(vertex.node.op) in INFIX_HEADS
        if sum(operand.payload == ELLIPSIS for operand in operands) > (1 if is_infix else 0):
            return None
        formula = format_pretty(make_node_expression(vertex.node, operands))
        if (
            len(formula) > MAX_FORMULA_LENGTH and is_infix and len(vertex.inputs) == 1
        ):  # as in … ** 3
            operands = [x._replace(payload=ELLIPSIS) if x.head == NAME else x for x in operands]
            formula = format_pretty(make_node_expression(vertex.node, operands))
        return formula if len(formula) <= MAX_FORMULA_LENGTH else None

    def _format_scope_call(self, vertex: DisplayNode, scope: CollapsedScope) -> str:
        """Return a module's description, or a function's name and inputs, tracked ones first."""
        name = _truncate_name(scope.name)
        if scope.module:
            description = scope.module.module._describe_module_()
            is_short = len(description) <= MAX_FORMULA_LENGTH and "\n" not in description
            return description.removesuffix("()") if is_short else name
        if vertex.has_parameters:
            return name
        edges = sorted(vertex.inputs, key=lambda edge: edge.operand.op is CONSTANT)
        inputs = [
            _truncate_name(self._get_operand_name(vertex, e.operand, e.source)) for e in edges
        ]
        if scope.has_hidden_constants:
            inputs.append(ELLIPSIS)
        if len(inputs) > 1 and len(", ".join(inputs)) > MAX_FORMULA_LENGTH:
            inputs[1:] = [ELLIPSIS]
        return f"{name}({', '.join(dict.fromkeys(inputs))})"

    def _list_subtitles(self, vertex: DisplayNode) -> list[str]:
        """Return a scope's path and parameter count, and the parameters that it is tied to."""
        if vertex.scope is None:
            return []
        module, parts, subtitles = vertex.scope.module, [], []
        if module:
            parts.append(_format_module_paths(vertex))
        if vertex.has_parameters:
            parts.append(f"{vertex.scope.parameter_count:,} parameters")
        if parts:
            subtitles.append(" · ".join(parts))
        if module:
            paths = dict.fromkeys(self.names[p] for p in vertex.scope.parameters if p in self.names)
            if tied := [path for path in paths if not path.startswith(module.parameter_prefix)]:
                subtitles.append(_truncate_name(f"tied to {', '.join(tied)}"))
        return subtitles

    def _can_show_elements(self, snapshot: Array | ArraySpec) -> bool:
        return not isinstance(snapshot, ArraySpec) and (snapshot.size == 1 or not self.is_overview)

    def _format_value_rows(self, node: Node) -> list[str]:
        rows, has_elements = [], self._can_show_elements(node.value)
        if has_elements:
            rows.append(_format_row("value", _format_elements(node.value, TEXT)))
        if node.value.shape and not (has_elements and _is_shape_visible(node.value)):
            rows.append(_format_row("shape", format_text(format_shape(node.value.shape), TEXT)))
        return rows

    def _format_gradient_rows(self, vertex: DisplayNode) -> list[str]:
        if not self.gradients:
            return []  # the caption says so, once
        gradient, magnitude = (
            self.gradients.get(vertex.node),
            self.gradients.get_node_magnitude(vertex),
        )
        if gradient is None:
            return [_format_row("grad", format_text("not computed", SECONDARY_TEXT))]
        if magnitude is None:
            return []
        first_step = vertex.first_step
        if vertex.has_parameters or not self._can_show_elements(gradient.snapshot):
            rows = [_format_gradient_row("max |grad|", magnitude)]
            first_value = self.gradients.get_node_magnitude(first_step) if first_step else None
        else:
            rows = [_format_row("grad", _format_elements(gradient.snapshot, GRADIENT_TEXT))]
            first_gradient = self.gradients.get(first_step.node) if first_step else None
            first_value = first_gradient.snapshot.item() if first_gradient else None
        if first_value is not None and abs(first_value) != magnitude:
            rows.append(_format_gradient_row("in step 1", first_value))
        return rows


def _truncate_name(name: str) -> str:
    return name if len(name) <= MAX_NAME_LENGTH else name[: MAX_NAME_LENGTH - 1] + ELLIPSIS


def _format_module_paths(vertex: DisplayNode) -> str:
    """Return a module's path, or the first and last paths of a collapsed stack of modules."""
    scopes = [step.scope for step in (vertex.first_step, vertex) if step and step.scope]
    paths = dict.fromkeys(scope.module.path for scope in scopes if scope.module)
    return _truncate_name(" … ".join(f"layer {x}" if x.isdigit() else x for x in paths))


def _is_shape_visible(array: Array) -> bool:
    """Return whether the grid of elements is complete, and so shows the shape."""
    row_count, column_count = (1, *array.shape)[-2:]
    is_complete = row_count <= MAX_GRID_ROWS and column_count <= MAX_GRID_COLUMNS
    return array.ndim <= 2 and array.size > 1 and is_complete


def _format_wide_row(content: str) -> str:
    return f'<TD COLSPAN="2">{content}</TD>'


def _format_row(heading: str, content: str) -> str:
    heading = format_text(heading + " ", SECONDARY_TEXT, 10)
    return f'<TD ALIGN="LEFT">{heading}</TD><TD ALIGN="RIGHT">{content}</TD>'


def _format_gradient_row(heading: str, value: float) -> str:
    return _format_row(heading, format_text(format_number(value, 3), GRADIENT_TEXT))


def _format_elements(array: Array, color: str) -> str:
    grid = format_grid(array, MAX_GRID_ROWS, MAX_GRID_COLUMNS)
    if array.size <= 1:
        return format_text(grid[0][0], color, 13)
    rows = [
        "".join(f'<TD ALIGN="RIGHT">{format_text(" " + cell, color, 11)}</TD>' for cell in row)
        for row in grid
    ]
    return format_table(rows, padding=1, align="RIGHT")

"""`derive`: the chain rule, written out.

The graph is partitioned into definitions, each a short formula with a name. The derivative with
respect to a name is the sum, over the definitions that use it, of their derivative times the local
derivative. A formula is inlined only while it is short, so the output is linear in the graph.
"""

from __future__ import annotations

import itertools
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ..core.backward import make_no_graph_error
from ..core.graph import CONSTANT, ArraySpec, Node
from ..core.tensor import Tensor
from ..debug.host_copy import copy_graph_to_host
from ..debug.replay import (
    get_root_node,
    get_static_arguments,
    is_elementwise,
    reject_opaque_node,
    sort_in_reading_order,
)
from ..ops.elementwise import add, astype, divide, identity, multiply, negative, subtract
from ..utils.console import make_printable
from .graph.model import is_literal
from .symbolic.expression import (
    NAME,
    Expression,
    broadcast_expression,
    make_derivative,
    make_elementwise,
    make_literal,
    make_name,
    make_node_expression,
    make_number,
    replace_args,
)
from .symbolic.printers import CodePrinter, format_latex, format_plain
from .symbolic.simplify import ONE, simplify_elementwise, simplify_expression
from .symbolic.symbolic_array import trace_vjp, unbroadcast_expression
from .variable_names import NodeNames

MAX_NODE_COUNT = 100_000
# In expression nodes. A longer formula is referred to by name.
MAX_INLINED_VALUE_SIZE = 12
MAX_INLINED_DERIVATIVE_SIZE = 40
# The operands of these are inlined. Those of any other op get a name, as u does in exp(u).
ARITHMETIC_OPS = {add, subtract, multiply, divide, negative, identity, astype}

SCATTER_SOURCE = """\
def scatter(g, index, shape):
    total = zeros(shape)
    add.at(total, index, g)
    return total

"""

Equation = list[Expression]  # a chain of equal expressions


class Derivation:
    """The result of `derive`. It prints as text, and displays as mathematics in a notebook."""

    def __init__(
        self, definitions: list[Equation], derivatives: list[Equation], names: Iterable[str]
    ) -> None:
        self._definitions, self._derivatives, self._names = definitions, derivatives, list(names)

    @property
    def formula(self) -> str:
        """The right-hand side of the last equation."""
        return format_plain(self._derivatives[-1][-1])

    @property
    def text(self) -> str:
        """The whole derivation as plain text."""
        return "\n\n".join(
            "\n".join(" = ".join(map(format_plain, equation)) for equation in section)
            for section in (self._definitions, self._derivatives)
            if section
        )

    @property
    def latex(self) -> str:
        """The whole derivation as a LaTeX `aligned` environment."""
        body = " \\\\[1.5ex]\n".join(
            f"{format_latex(left)} &= " + " = ".join(map(format_latex, right))
            for left, *right in self._definitions + self._derivatives
        )
        return f"\\begin{{aligned}}\n{body}\n\\end{{aligned}}"

    @property
    def code(self) -> str:
        """The whole derivation as Python assignments, the last of which is the derivative."""
        format_code = CodePrinter(self._names)
        source = "\n".join(
            f"{format_code(equation[0])} = {format_code(equation[-1])}"
            for equation in self._definitions + self._derivatives
        )
        return SCATTER_SOURCE + source if "scatter(" in source else source

    def _repr_latex_(self) -> str:
        return f"$${self.latex}$$"

    def __repr__(self) -> str:
        return make_printable(self.text)


def derive_gradient(y: Tensor, x: Tensor) -> Derivation:
    """Implement `ag.derive`, which documents the arguments."""
    root = get_root_node(y, "derive")
    if not isinstance(x, Tensor) or x.node is None:
        raise ValueError("derive(y, x): x must be a tensor that requires a gradient")
    if root.op is CONSTANT:
        raise make_no_graph_error()
    host_nodes = copy_graph_to_host(sort_in_reading_order(root, MAX_NODE_COUNT, "derive"))
    names = NodeNames({x.node: x.node} | host_nodes)  # x is named even if y does not depend on it
    names.make_unique()
    nodes, x_node = list(host_nodes.values()), host_nodes.get(x.node, x.node)
    x_name = make_name(names.get(x_node) or names.choose_unused("x"), x.shape)
    definitions = _Definitions(nodes, names, x_name, _find_versions(nodes, x, x_node))
    if y.size != 1 and not (y.shape == x.shape and definitions.is_elementwise_in_x()):
        raise ValueError(
            "derive(y, x): y must be a scalar or an elementwise function of x, but it has shape "
            f"{y.shape}. Reduce it with .sum() or .mean()"
        )
    derivatives = _ChainRule(definitions).list_equations()
    return Derivation(definitions.list_equations(), derivatives, names.values())


def _find_versions(nodes: Sequence[Node], x: Tensor, x_node: Node) -> set[Node]:
    """Return the nodes of `x`: a variable gets a new one each time that it is assigned."""
    versions = {
        node
        for node in nodes
        if node is x_node or (not node.parents and node.owner and node.owner() is x)
    }
    if not all(np.array_equal(a.value, b.value) for a, b in itertools.pairwise(versions)):
        raise ValueError(
            "derive(y, x): x was updated while y was computed, so y depends on several values of "
            "x. Compute y again"
        )
    return versions


class _Definitions:
    """The forward computation, as named formulas.

    Attributes:
        nodes: The nodes that appear in the formulas, in topological order.
        active_nodes: The nodes that depend on x.
        defined_nodes: The ops that have a name and an equation.
        formulas: The formula of each op.
        references: How other formulas refer to each node: by its formula, or by its name.
    """

    def __init__(
        self, nodes: list[Node], names: NodeNames, x: Expression, x_nodes: set[Node]
    ) -> None:
        self.root, self.names, self.x, self.x_nodes = nodes[-1], names, x, x_nodes
        self.y_name = names.get(self.root) or names.choose_unused("y")
        self.active_nodes = set(x_nodes)
        for node in nodes:
            if not self.active_nodes.isdisjoint(node.parents):
                self.active_nodes.add(node)
        self.nodes = self._select_required_nodes(nodes)
        self.defined_nodes: set[Node] = set()
        self.formulas: dict[Node, Expression] = {}
        self.references: dict[Node, Expression] = {}
        self._inlined_names: dict[Expression, Expression] = {}
        self._partition_graph()

    def list_equations(self) -> list[Equation]:
        """Return the values of the unnamed constants, and then the definitions."""
        constants = [
            [self.references[node], make_literal(node.value)]
            for node in self.nodes
            if node.op is CONSTANT and node not in self.names
            if self.references[node].head == NAME and type(node.value) is not ArraySpec
        ]
        defined_nodes = [node for node in self.nodes if node in self.defined_nodes]
        return constants + [[self.references[node], self.formulas[node]] for node in defined_nodes]

    def has_local_derivative(self, node: Node) -> bool:
        """Return whether the op is elementwise, and broadcasts no operand that depends on x."""
        shapes = {parent.value.shape for parent in node.parents if parent in self.active_nodes}
        return is_elementwise(node) and shapes <= {node.value.shape}

    def is_elementwise_in_x(self) -> bool:
        return all(map(self.has_local_derivative, self.active_nodes.intersection(self.formulas)))

    def inline_names(self, expression: Expression) -> Expression:
        """Substitute the definitions that are short and are used once."""
        if not expression.args:
            return self._inlined_names.get(expression, expression)
        return replace_args(expression, [self.inline_names(arg) for arg in expression.args])

    def _is_input(self, node: Node) -> bool:
        """Return whether the derivation starts from `node`, and ignores how it was computed."""
        is_named_constant = node in self.names and node not in self.active_nodes
        is_leaf = node in self.x_nodes or not node.parents
        return is_leaf or (is_named_constant and node is not self.root)

    def _select_required_nodes(self, nodes: list[Node]) -> list[Node]:
        required = {self.root}
        for node in reversed(nodes):
            if node in required and not self._is_input(node):
                required.update(node.parents)
                reject_opaque_node(node)
                if node in self.active_nodes and get_static_arguments(node) is None:
                    node.get_saved_values()  # raises the error for a freed graph
        return [node for node in nodes if node in required]

    def _partition_graph(self) -> None:
        ops = [node for node in self.nodes if not self._is_input(node)]
        use_counts = Counter(parent for node in ops for parent in node.parents)
        boundaries = self._find_boundaries(ops)
        letters = [letter for letter in "uvw" if letter not in self.names.values()]
        op_names = itertools.chain(letters, self.names.generate_unused("u"))
        input_names = self.names.generate_unused("c")
        for node in self.nodes:
            if self._is_input(node):
                self.references[node] = self._make_input_reference(node, input_names)
                continue
            operands = [self.references[parent] for parent in node.parents]
            formula = operands[0] if node.op is identity else make_node_expression(node, operands)
            self.references[node] = self.formulas[node] = formula
            is_shared, is_long = use_counts[node] > 1, formula.tree_size > MAX_INLINED_VALUE_SIZE
            if node is self.root:
                self._define_node(node, self.y_name, is_shared)
            elif node in self.names or node in boundaries or is_shared or is_long:
                self._define_node(node, self.names.get(node) or next(op_names), is_shared)

    def _find_boundaries(self, ops: Sequence[Node]) -> set[Node]:
        """Return the nodes at which the chain rule takes a step of its own."""
        boundaries: set[Node] = set()
        for node in ops:
            if not self.has_local_derivative(node):
                boundaries.update((node, *node.parents))
            elif node.op not in ARITHMETIC_OPS:
                boundaries.update(node.parents)
        return boundaries & self.active_nodes

    def _make_input_reference(self, node: Node, unused_names: Iterator[str]) -> Expression:
        if node in self.x_nodes:
            return self.x
        if is_literal(node, self.names) and node is not self.root:
            return make_number(node.value.item())
        name = make_name(self.names.get(node) or next(unused_names), node.value.shape)
        return name._replace(is_boolean=node.value.dtype == bool)

    def _define_node(self, node: Node, name: str, is_shared: bool) -> None:
        self.defined_nodes.add(node)
        self.references[node] = make_name(name, node.value.shape)
        formula = self.inline_names(self.formulas[node])
        is_short = formula.tree_size <= MAX_INLINED_VALUE_SIZE
        if is_short and not is_shared and self.has_local_derivative(node):
            self._inlined_names[self.references[node]] = formula


class _Contribution(NamedTuple):
    chain: Expression  # in terms of other derivatives: dy/du * du/dx
    expanded: Expression  # with those substituted


class _ChainRule:
    """The backward pass over the definitions, as equations."""

    def __init__(self, definitions: _Definitions) -> None:
        self.definitions, self.references = definitions, definitions.references
        self.equations: list[Equation] = []
        self.contributions: dict[Expression, list[_Contribution]] = defaultdict(list)

    def list_equations(self) -> list[Equation]:
        """From y back to x, return each name's derivative and then its local derivatives."""
        definitions = self.definitions
        for node in reversed(definitions.nodes):
            if node in definitions.defined_nodes and node in definitions.active_nodes:
                gradient = self._sum_contributions(self.references[node])
                if definitions.has_local_derivative(node):
                    self._propagate_elementwise(node, gradient)
                else:
                    self._propagate_by_vjp(node, gradient)
        if definitions.x == self.references[definitions.root]:
            self.equations.append([self._make_gradient_name(definitions.x), ONE])
        else:
            self._sum_contributions(definitions.x)
        return self.equations

    def _make_gradient_name(self, name: Expression) -> Expression:
        return make_derivative(self.definitions.y_name, name.payload, name.shape)

    def _sum_contributions(self, name: Expression) -> Expression:
        """Add the equation for dy/d`name`, and return how later equations refer to it."""
        if name == self.references[self.definitions.root]:
            return broadcast_expression(ONE, name.shape)
        contributions = self.contributions.pop(name, [])
        chain = _add_expressions([contribution.chain for contribution in contributions])
        total = _add_expressions([contribution.expanded for contribution in contributions])
        total = simplify_expression(broadcast_expression(total, name.shape))
        gradient_name = self._make_gradient_name(name)
        distinct_sides = {format_plain(side): side for side in (gradient_name, chain, total)}
        self.equations.append(list(distinct_sides.values()))
        return total if total.tree_size <= MAX_INLINED_DERIVATIVE_SIZE else gradient_name

    def _propagate_elementwise(self, node: Node, gradient: Expression) -> None:
        name, is_root = self.references[node], node is self.definitions.root
        terms_by_operand: dict[Expression, list[Expression]] = defaultdict(list)
        seed = broadcast_expression(ONE, node.value.shape)
        self._collect_local_derivatives(node, seed, terms_by_operand)
        is_partial = len(terms_by_operand) > 1
        for operand, terms in terms_by_operand.items():
            local_derivative = simplify_elementwise(_add_expressions(terms))
            if is_root and not is_partial:
                chain = local_derivative  # it is the operand's gradient, which has an equation
            else:
                operator = "∂" if is_partial else "d"
                chain = make_derivative(name.payload, operand.payload, operator=operator)
                self.equations.append([chain, local_derivative])
            if not is_root:
                chain = make_elementwise("multiply", self._make_gradient_name(name), chain)
            inlined = self.definitions.inline_names(local_derivative)
            expanded = make_elementwise("multiply", gradient, inlined)
            self.contributions[operand].append(_Contribution(chain, expanded))

    def _collect_local_derivatives(
        self, node: Node, g: Expression, terms_by_operand: dict[Expression, list[Expression]]
    ) -> None:
        """Backpropagate through one definition's formula, as far as the names in it."""
        definitions = self.definitions
        for index, parent in enumerate(node.parents):
            if parent in definitions.active_nodes:
                term = self._trace_edge(node, index, g)
                if parent in definitions.defined_nodes or parent in definitions.x_nodes:
                    terms_by_operand[self.references[parent]].append(term)
                else:
                    term = simplify_expression(term)
                    self._collect_local_derivatives(parent, term, terms_by_operand)

    def _propagate_by_vjp(self, node: Node, gradient: Expression) -> None:
        """An op such as a matrix product has no local derivative of its operand's shape."""
        is_root = node is self.definitions.root
        gradient_name = gradient if is_root else self._make_gradient_name(self.references[node])
        if gradient.tree_size > MAX_INLINED_VALUE_SIZE:  # a VJP may use it several times
            gradient = gradient_name
        for index, parent in enumerate(node.parents):
            if parent in self.definitions.active_nodes:
                terms = [self._trace_edge(node, index, g) for g in (gradient_name, gradient)]
                chain, expanded = (
                    simplify_expression(unbroadcast_expression(term, parent.value.shape))
                    for term in terms
                )
                contribution = _Contribution(chain, self.definitions.inline_names(expanded))
                self.contributions[self.references[parent]].append(contribution)

    def _trace_edge(self, node: Node, operand_index: int, g: Expression) -> Expression:
        operands = [self.references[parent] for parent in node.parents]
        is_inlined = self.definitions.has_local_derivative(node)
        out = self.definitions.formulas[node] if is_inlined else self.references[node]
        return trace_vjp(node, operand_index, g, operands, out)


def _add_expressions(terms: Sequence[Expression]) -> Expression:
    if len(terms) > 1:
        return make_elementwise("add", *terms)
    return terms[0] if terms else make_number(0)

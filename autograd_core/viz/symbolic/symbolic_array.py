"""The formula of a derivative, obtained by running the op's own VJP on symbolic arrays."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

import numpy as np

from ...arrays.conversion import as_operand
from ...core.gradients import SparseGradient, match_shape_and_dtype
from ...core.graph import ArraySpec, Node
from ...core.op import Op
from ...core.tracer import Tracer
from ...debug.replay import reconstruct_saved_values
from ...ops import indexing
from ...ops.gather import gather
from ...ops.methods import OpMethods
from ...ops.registry import IMPLEMENTATIONS, get_implementation
from ...typing import Array, IndexLike, Shape
from ...utils.pytree import map_leaves
from ..number_format import ELLIPSIS
from .expression import (
    DERIVATIVE,
    NAME,
    NUMBER,
    Expression,
    make_array_function,
    make_elementwise,
    make_literal,
    make_node_expression,
    make_op_expression,
)
from .vector_products import simplify_vector_product

MAX_VJP_GROWTH = 60  # a formula this many times the size of its inputs explains nothing
MAX_ONE_HOT_SIZE = 8
METADATA_FUNCTIONS = (np.shape, np.ndim, np.size, np.result_type)

_EQUAL, _NOT_EQUAL = IMPLEMENTATIONS[np.equal], IMPLEMENTATIONS[np.not_equal]


class SymbolicArray(OpMethods, Tracer):
    """An array with the expression that computed it. Its value determines shapes and dtypes."""

    _trace_level = 1  # above a tensor, which a user's VJP may use as a constant

    def __init__(self, expression: Expression, value: Array) -> None:
        self.expression, self.value = expression, value

    def __getattr__(self, name: str) -> Any:
        if name not in ("dtype", "ndim", "shape", "size"):
            raise AttributeError(name)
        return getattr(self.value, name)

    @staticmethod
    def _wrap_constant(array: Array) -> SymbolicArray:
        return SymbolicArray(make_literal(array), array)

    def _process_op(self, op: Op, arguments: Sequence[Any]) -> SymbolicArray:
        operands, static_arguments = op.split_arguments(arguments)
        symbols = [
            x if isinstance(x, SymbolicArray) else self._wrap_constant(as_operand(x))
            for x in operands
        ]
        out = np.asarray(op.forward(*(symbol.value for symbol in symbols), *static_arguments))
        is_equality_test = op in (_EQUAL, _NOT_EQUAL)
        if is_equality_test and _is_inactive_guard(op, *symbols):
            return self._wrap_constant(out)
        args = [symbol.expression for symbol in symbols]
        expression = make_op_expression(op, args, static_arguments, out.shape)
        expression = simplify_vector_product(expression)
        return SymbolicArray(expression._replace(is_boolean=out.dtype == bool), out)

    def __getitem__(self, key: IndexLike) -> Array:
        return indexing.read_elements(self, key)

    def __bool__(self) -> bool:
        raise TypeError("a formula cannot represent a branch on a value")

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *args: object, **kwargs: object) -> Any:
        function = ufunc if method == "__call__" else getattr(ufunc, method)
        return self.__array_function__(function, (), args, kwargs)

    def __array_function__(
        self,
        function: Callable[..., Any],
        types: Collection[type],
        args: Sequence[object],
        kwargs: Mapping[str, object],
    ) -> Any:
        if implementation := get_implementation(function):
            return implementation(*args, **kwargs)
        # With no symbolic argument, this is a call such as np.arange(3, like=g).
        if function in METADATA_FUNCTIONS or not any(isinstance(x, SymbolicArray) for x in args):
            values = map_leaves(lambda x: x.value if isinstance(x, SymbolicArray) else x, args)
            return function(*values, **kwargs)
        return NotImplemented


def _is_inactive_guard(op: Op, x: SymbolicArray, y: SymbolicArray) -> bool:
    """VJPs compare values to handle special points, such as 0**0 and NaN.

    Away from such a point the comparison is a constant, which simplifies out of the formula.
    """
    is_equal = np.equal(x.value, y.value)
    if op is _NOT_EQUAL and x.expression == y.expression and is_equal.all():  # a test for NaN
        return True
    return np.result_type(x.value, y.value).kind == "f" and not is_equal.any()


def trace_vjp(
    node: Node, operand_index: int, g: Expression, operands: Sequence[Expression], out: Expression
) -> Expression:
    """Return the formula of a gradient contribution, before it is summed over broadcast axes.

    A VJP that cannot run on symbols, or whose formula is too long to read, appears by name.

    Args:
        node: The consumer.
        operand_index: Which of its operands receives the contribution.
        g: The formula of the node's gradient.
        operands: The formulas of its operands.
        out: The formula of its result.
    """
    vjp, saved = node.op.vjps[operand_index], list(reconstruct_saved_values(node))
    if node.op is gather:
        if g.shape or np.prod(node.parents[0].value.shape) > MAX_ONE_HOT_SIZE:
            return _make_named_vjp(node, operand_index, g, operands)
        one_hot = materialize_gradient(vjp(np.float64(1), saved))
        return make_elementwise("multiply", g, make_literal(one_hot.astype(int)))
    for index, expression in [*enumerate(operands), (-1, out)]:
        if expression.head == NUMBER:
            saved[index] = expression.payload
        else:
            saved[index] = SymbolicArray(expression, _make_placeholder(saved[index]))
    try:
        with np.errstate(all="ignore"):
            gradient = SymbolicArray(g, np.ones(node.value.shape, node.value.dtype))
            formula = materialize_gradient(vjp(gradient, saved)).expression
    except Exception:  # a user's VJP may pass its arguments to arbitrary code
        return _make_named_vjp(node, operand_index, g, operands)
    max_size = MAX_VJP_GROWTH * max(x.tree_size for x in (g, out, *operands))
    if formula.tree_size > max_size or _has_elided_argument(formula):
        return _make_named_vjp(node, operand_index, g, operands)
    return formula


def unbroadcast_expression(contribution: Expression, shape: Shape) -> Expression:
    """Sum a contribution over the axes along which its operand, of `shape`, was broadcast."""
    zero = np.float64(0)
    symbol: Any = SymbolicArray(contribution, np.broadcast_to(zero, contribution.shape))
    return match_shape_and_dtype(symbol, np.broadcast_to(zero, shape)).expression


def materialize_gradient(gradient: object) -> Any:
    """Return a VJP's result as a dense array."""
    if isinstance(gradient, SparseGradient):
        gradient, _ = gradient.materialize()
    return gradient


def _has_elided_argument(expression: Expression) -> bool:
    """Return whether a static argument or an array in `expression` was too large to format."""
    if expression.head in (NUMBER, NAME, DERIVATIVE):
        return False
    is_elided = any(ELLIPSIS in text for text in expression.payload)
    return is_elided or any(map(_has_elided_argument, expression.args))


def _make_placeholder(value: Array | ArraySpec) -> np.ndarray:
    if isinstance(value, ArraySpec):
        return np.broadcast_to(np.zeros((), value.dtype), value.shape)
    return np.asarray(value)


def _make_named_vjp(
    node: Node, operand_index: int, g: Expression, operands: Sequence[Expression]
) -> Expression:
    shape = node.parents[operand_index].value.shape
    if node.op is gather:
        (index,) = make_node_expression(node, operands).payload
        return make_array_function("scatter", [g], shape, [f"s_[{index}]", str(shape)])
    arguments = [f"operand={operand_index}"] if len(operands) > 1 else []
    return make_array_function(f"{node.op.name}_backward", [g], shape, arguments)

"""Formulas as expression trees."""

from __future__ import annotations

from collections.abc import Sequence
from inspect import signature
from itertools import cycle
from string import ascii_letters
from typing import Any, NamedTuple

import numpy as np

from ...core.graph import MAX_SNAPSHOT_SIZE, Node
from ...core.op import ElementwiseOp, Op
from ...debug.replay import get_static_arguments
from ...transforms.custom_ops import CustomOp
from ...typing import Array, Index, Shape
from ..number_format import ELLIPSIS

# The heads that are not the name of an op.
NUMBER, NAME, DERIVATIVE = "#", "$", "∂"
MATRIX_TRANSPOSE = ".T"
SIGNED_SUM = "±"  # any number of terms, of which those with the head "negative" are subtracted
CUSTOM_OP_PREFIX = "custom "  # a user's op may have the name of a built-in one

REDUCTION_HEADS = ("sum", "mean", "max", "min", "prod", "logsumexp")


class Expression(NamedTuple):
    """A node of a formula.

    Attributes:
        head: An op's name, or one of the heads above.
        args: The operands.
        payload: The value of a NUMBER, the text of a NAME, the (operator, numerator, denominator)
            of a DERIVATIVE, or the formatted static arguments of an op.
        shape: The shape of the value.
        tree_size: The number of nodes in the tree, as a measure of its printed length.
        is_elementwise: Whether the op broadcasts its operands.
        is_boolean: Whether the dtype of the value is bool.
    """

    head: str
    args: tuple[Expression, ...] = ()
    payload: Any = ()
    shape: Shape = ()
    tree_size: int = 1
    is_elementwise: bool = True
    is_boolean: bool = False


def make_number(value: float) -> Expression:
    return Expression(NUMBER, payload=value)


def make_name(name: str, shape: Shape = ()) -> Expression:
    return Expression(NAME, payload=name, shape=shape)


def make_derivative(
    numerator: str, denominator: str, shape: Shape = (), operator: str = "d"
) -> Expression:
    return Expression(DERIVATIVE, payload=(operator, numerator, denominator), shape=shape)


def make_elementwise(head: str, *args: Expression) -> Expression:
    """Return an elementwise function of `args`. "add" and "multiply" take any number."""
    shape = np.broadcast_shapes(*{arg.shape for arg in args})
    return replace_args(Expression(head, shape=shape), args)


def make_array_function(
    head: str, args: Sequence[Expression], shape: Shape, static_arguments: Sequence[str] = ()
) -> Expression:
    """Return a function of `args` that is not elementwise, and whose result has `shape`."""
    function = Expression(head, payload=tuple(static_arguments), shape=shape, is_elementwise=False)
    return replace_args(function, args)


def replace_args(expression: Expression, args: Sequence[Expression]) -> Expression:
    return expression._replace(args=tuple(args), tree_size=1 + sum(arg.tree_size for arg in args))


def broadcast_expression(expression: Expression, shape: Shape) -> Expression:
    if expression.shape == shape:
        return expression
    return make_array_function("broadcast_to", [expression], shape, [str(shape)])


def make_literal(value: Array | float) -> Expression:
    """Return a number or an array, with its elements written out."""
    array = np.asarray(value)
    if array.size and (not array.ndim or (array == array.flat[0]).all()):
        return broadcast_expression(make_number(array.flat[0].item()), array.shape)
    literal = make_array_function("array", [], array.shape, [_format_argument(array)])
    return literal._replace(tree_size=1 + array.size // 4, is_boolean=array.dtype == bool)


def get_head(op: Op) -> str:
    """Return the key of `op` in the tables of notation."""
    return CUSTOM_OP_PREFIX + op.name if isinstance(op, CustomOp) else op.name


def make_op_expression(
    op: Op, args: Sequence[Expression], static_arguments: Sequence[Any] | None, shape: Shape
) -> Expression:
    """Return the formula of an op. `static_arguments` is None if they have been freed."""
    head = get_head(op)
    texts: list[str] | None
    if static_arguments is None:
        texts = [ELLIPSIS] if head == "index" else []
    elif head == "transpose" and list(static_arguments[0]) == list(range(len(shape)))[::-1]:
        head, texts = MATRIX_TRANSPOSE, []
    else:
        texts = _format_numpy_arguments(head, static_arguments, args[0].shape, shape)
        if texts is None:
            texts = _format_keyword_arguments(op, static_arguments)
    is_elementwise = isinstance(op, ElementwiseOp)
    return replace_args(
        Expression(head, payload=tuple(texts), shape=shape, is_elementwise=is_elementwise), args
    )


def make_node_expression(node: Node, operands: Sequence[Expression]) -> Expression:
    """Return the formula that computed `node`, in terms of `operands`."""
    return make_op_expression(node.op, operands, get_static_arguments(node), node.value.shape)


def _format_numpy_arguments(
    head: str, arguments: Sequence[Any], operand_shape: Shape, result_shape: Shape
) -> list[str] | None:
    """Format the non-default static arguments of a common op as its public function takes them."""
    if head == "index":
        return [_format_index(arguments[0])]
    if head in REDUCTION_HEADS and len(arguments) == 2:
        axes, keepdims = arguments
        return _format_reduction_arguments(axes, keepdims, operand_shape)
    if head in ("var", "std"):
        axes, keepdims, degrees_of_freedom = arguments
        ddof = np.prod([operand_shape[axis] for axis in axes]) - degrees_of_freedom
        texts = _format_reduction_arguments(axes, keepdims, operand_shape)
        return [*texts, f"ddof={ddof:g}"] if ddof else texts
    if head in ("clip", "astype"):
        return [_format_argument(argument) for argument in arguments]
    if head in ("softmax", "log_softmax"):
        axes = tuple(arguments[0])
        return [] if axes == (len(result_shape) - 1,) else [_format_axes(axes)]
    if head in ("reshape", "broadcast_to"):
        return [str(result_shape)]
    if head in ("stack", "concatenate"):
        axis = arguments[0] if head == "stack" else arguments[0][0]
        return [f"axis={axis}"] if axis else []
    if head == "cross_entropy":
        example_weight, batch_size = arguments[0], operand_shape[0]
        return ["mean=False"] if example_weight == 1 and batch_size > 1 else []
    if head == "einsum":
        return [_format_subscripts(arguments)]
    return None


def _format_reduction_arguments(axes: Sequence[int], keepdims: bool, shape: Shape) -> list[str]:
    texts = [_format_axes(axes)] if len(axes) < len(shape) else []
    return [*texts, "keepdims=True"] if keepdims else texts


def _format_subscripts(subscripts: Sequence[Sequence[object]]) -> str:
    """Format the axis labels of two operands and a result, with letters from i onwards."""
    labels = dict.fromkeys(label for axes in subscripts for label in axes)
    letters = dict(zip(labels, cycle(ascii_letters[8:] + ascii_letters[:8])))
    return "'{},{}->{}'".format(*("".join(letters[x] for x in axes) for axes in subscripts))


def _format_keyword_arguments(op: Op, arguments: Sequence[object]) -> list[str]:
    if not arguments:
        return []
    texts = [_format_argument(argument) for argument in arguments]
    names = list((getattr(op, "_signature", None) or signature(op.forward)).parameters)
    if len(names) <= len(arguments):  # the forward function is variadic
        return texts
    return [f"{name}={text}" for name, text in zip(names[-len(texts) :], texts, strict=True)]


def _format_axes(axes: Sequence[int]) -> str:
    return f"axis={axes[0] if len(axes) == 1 else tuple(axes)}"


def _format_argument(value: object) -> str:
    if isinstance(value, np.ndarray | np.generic):
        return str(value.tolist()) if value.size <= MAX_SNAPSHOT_SIZE else ELLIPSIS
    if isinstance(value, np.dtype):
        return value.name
    if isinstance(value, tuple | list | range) and len(value) <= MAX_SNAPSHOT_SIZE:
        items = ", ".join(map(_format_argument, value))
        return f"({items},)" if len(value) == 1 else f"({items})"
    return repr(value) if isinstance(value, int | float | str | slice | None) else ELLIPSIS


def _format_index(index: Index) -> str:
    return ", ".join(map(_format_index_item, index)) or "()"


def _format_index_item(item: object) -> str:
    if not isinstance(item, slice):
        return "..." if item is ... else _format_argument(item)
    bounds = ["" if bound is None else str(bound) for bound in (item.start, item.stop, item.step)]
    return ":".join(bounds).removesuffix(":")

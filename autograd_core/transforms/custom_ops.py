"""User-defined ops: declared as the built-in ones are, with checks around the user's code."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from inspect import isbuiltin, signature
from typing import Any

import numpy as np

from ..arrays.conversion import as_array, make_read_only
from ..arrays.device import ARRAY_TYPES, wrap_device_array
from ..arrays.indices import can_broadcast
from ..arrays.primitives import copy_array
from ..arrays.tracing import traceable
from ..core.op import ElementwiseOp, Op
from ..core.tensor import Tensor
from ..core.vjp_binding import BoundVjp, Vjp
from ..ops.operands import require_constant
from ..typing import Array
from ..utils.pytree import map_leaves


def define_op(
    forward: Callable[..., Any],
    *rules: Vjp | None,
    name: str | None = None,
    elementwise: bool = False,
) -> Op:
    """Define a differentiable op from a function of arrays and its VJPs.

    >>> cube = define_op(lambda x: x**3, lambda g, x: g * 3 * x**2, name="cube")
    >>> x = Tensor(2.0, requires_grad=True)
    >>> cube(x).backward()
    >>> x.grad
    array(12.)

    Args:
        forward: Any code that returns one array. Its parameters are the operands, and then any
            static arguments.
        *rules: One vector-Jacobian product (VJP) for each operand, or None for an operand with no
            gradient. A VJP takes `g`, the gradient of the result, and then by name whatever else it
            needs: `out`, any parameter of `forward`, or an operand's shape, as in `x_shape`. VJPs
            written in NumPy also give higher derivatives.
        name: The name in diagrams and errors, by default that of `forward`.
        elementwise: Whether each element of the result depends only on the same element of the
            operands. If so, a NaN in elements that `np.where` discards stays out of the gradient.

    Returns:
        The op, which is called like `forward`, with tensors or arrays.

    Raises:
        TypeError: If `forward` has variadic parameters or too few of them, or a VJP has a
            parameter that names nothing.
    """
    is_ufunc = isinstance(forward, np.ufunc) and not forward.signature
    cls = _ElementwiseCustomOp if elementwise or is_ufunc else CustomOp
    name = name or getattr(forward, "__name__", "op").replace("<lambda>", "op")
    return cls(name, forward, *rules)


class CustomOp(Op):
    """An op whose code may have side effects, keep its arguments, or return an invalid result."""

    def __init__(self, name: str, forward: Callable[..., Any], *vjps: Vjp | None) -> None:
        super().__init__(name, forward, *vjps)
        has_signature = not (isinstance(forward, np.ufunc) or isbuiltin(forward))
        self._signature = signature(forward) if has_signature else None
        parameters = self._signature.parameters.values() if self._signature else ()
        if any(p.kind in (p.VAR_POSITIONAL, p.VAR_KEYWORD) for p in parameters):
            raise TypeError(
                f"define_op: {name} must name its parameters, since VJPs refer to them by name"
            )
        operand_count = getattr(forward, "nin", len(vjps))
        if not vjps or self.static_argument_count < 0 or operand_count != len(vjps):
            raise TypeError(
                f"define_op: {name} needs one VJP for each of its operands, not {len(vjps)}"
            )
        keyword_names = [p.name for p in parameters if p.kind is p.KEYWORD_ONLY]
        self.forward = traceable(_guard_forward(forward, name, keyword_names))
        self.vjps = tuple(
            vjp and partial(self._apply_checked_vjp, self.vjps[index], index)
            for index, vjp in enumerate(vjps)
        )

    def __call__(self, *arguments: object, **kwargs: object) -> Any:
        if self._signature is not None:
            bound = self._signature.bind(*arguments, **kwargs)
            bound.apply_defaults()
            arguments = tuple(bound.arguments.values())
        operand_count = len(self.vjps)
        static_arguments = map_leaves(_snapshot_static_argument, arguments[operand_count:])
        return super().__call__(*arguments[:operand_count], *static_arguments)

    def _apply_checked_vjp(self, vjp: BoundVjp, index: int, g: Array, saved: Sequence[Any]) -> Any:
        if not isinstance(g, (*ARRAY_TYPES, np.generic, Tensor)):  # a symbol, for a formula
            return vjp(g, saved)
        gradient = vjp(make_read_only(g), [make_read_only(value) for value in saved])
        if gradient is None:
            raise TypeError(f"VJP {index} of {self.name} returned None: is a `return` missing?")
        if not isinstance(gradient, Tensor):
            gradient = wrap_device_array(as_array(gradient))
        elif not isinstance(g, Tensor):
            gradient = wrap_device_array(gradient._copy_value())
        operand_shape = getattr(saved[index], "shape", ())
        if not can_broadcast(operand_shape, gradient.shape):
            raise ValueError(
                f"VJP {index} of {self.name} returned a gradient of shape {gradient.shape} "
                f"for an operand of shape {operand_shape}"
            )
        return gradient


class _ElementwiseCustomOp(CustomOp, ElementwiseOp):
    pass


def _guard_forward(
    forward: Callable[..., Any], name: str, keyword_names: Sequence[str]
) -> Callable[..., Any]:
    """`forward` cannot change its operands, and nothing that it keeps can change its result."""

    def run_forward(*arguments: object) -> Any:
        values = [make_read_only(argument) for argument in arguments]
        positional_count = len(values) - len(keyword_names)
        kwargs = dict(zip(keyword_names, values[positional_count:], strict=True))
        result = forward(*values[:positional_count], **kwargs)
        if isinstance(result, tuple | None):
            raise TypeError(f"{name} must return one array, not {result!r:.60}")
        if isinstance(result, Tensor):
            result = result._unwrap_untracked(
                f"using a tensor inside {name} that is not an operand"
            )
        return copy_array(as_array(result), None)[()]

    run_forward.__name__ = name
    return run_forward


def _snapshot_static_argument(value: object) -> object:
    """Copy an array, so that a write before the backward pass does not change the gradient."""
    value = wrap_device_array(value)
    if isinstance(value, ARRAY_TYPES):
        return value.copy()  # type: ignore[union-attr]
    return require_constant("static argument", value)

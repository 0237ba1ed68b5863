"""Higher derivatives of smooth functions that are written with a kink, such as `norm(x) ** 2`.

The VJP of r = norm(x) is (g / r) * x. Where r and g are both 0, the quotient tends to dg/dr, and
that limit is the second derivative. The recorded graph of `g` provides it.
"""

from __future__ import annotations

from itertools import repeat
from typing import Any

import numpy as np

from ..arrays.device import wrap_device_array
from ..arrays.primitives import check_condition
from ..arrays.shortcuts import is_known_all_false
from ..core.backward import backpropagate
from ..core.gradients import MaskedGradient
from ..core.graph import CONSTANT, Node, sort_nodes
from ..core.op import ElementwiseOp
from ..core.tensor import Tensor
from ..typing import Array
from .axes import Axes, restore_axes

_PLAIN_TYPES = frozenset({int, float, bool, slice, range, np.int64, np.float32, np.float64})
_KINK_MESSAGE = (
    "abs, norm, hypot or std is 0 here, and derivatives of this order cannot pass through its "
    "kink. Write its square without it, as in np.sum(x**2) or np.var(x)"
)


def get_array(x: Array | float) -> Any:
    """Return the array of a tensor, as a VJP would receive it in a pass that is not recorded."""
    return wrap_device_array(x._value) if isinstance(x, Tensor) else x


def _is_same_computation(node: Node, other: Node, depth: int = 4) -> bool:
    """Return whether two nodes apply the same ops to the same operands, as in `abs(x) * abs(x)`."""
    if node is other:
        return True
    if not depth or node.op is not other.op or len(node.parents) != len(other.parents):
        return False
    if not node.parents:
        values = node.value, other.value
        return node.op is CONSTANT and all(map(_is_plain_value, values)) and values[0] == values[1]
    arguments = [x.op.split_arguments(x.get_saved_values()[:-1])[1] for x in (node, other)]
    return (
        all(map(_is_plain_value, arguments))
        and tuple(arguments[0]) == tuple(arguments[1])
        and all(map(_is_same_computation, node.parents, other.parents, repeat(depth - 1)))
    )


def _is_plain_value(value: object) -> bool:
    if isinstance(value, tuple | list):
        return all(map(_is_plain_value, value))
    return value is None or value is ... or type(value) in _PLAIN_TYPES


def compute_curvature(g: Array, out: Array, weights: Array) -> tuple[Any, Any] | None:
    """Differentiate `sum(weights * g)` by `out`, the result of the op whose gradient `g` is.

    Returns:
        None if `g` does not depend on `out`. Otherwise the gradient, and whether `g` also varies
        with an element that is 0 in another result of the same op.
    """
    if not (isinstance(g, Tensor) and isinstance(out, Tensor) and g.node and out.node):
        return None
    order, active_nodes = sort_nodes(g.node, frozenset({out.node})), set[Node]()
    for node in order:
        if node.op is out.node.op or not active_nodes.isdisjoint(node.parents):
            active_nodes.add(node)
    if g.node not in active_nodes:
        return None
    seed: Any = MaskedGradient(weights.astype(g.dtype), weights != 0)
    curvature, is_coupled = np.zeros(out.shape, out.dtype), np.False_
    for node, gradient in backpropagate(order, seed, active_nodes):
        if node.op is not out.node.op:
            continue
        if _is_same_computation(node, out.node):
            curvature = curvature + gradient
        else:
            is_coupled = is_coupled | ((node.get_saved_values()[-1] == 0) & (gradient != 0)).any()
    return curvature, is_coupled


def _reject_gradient(g: Array, is_invalid: Array, message: str) -> Array:
    check_condition(np.logical_not(get_array(is_invalid)), message)
    return np.zeros_like(g)


# It returns zeros, and raises if it is differentiated while any element `is_invalid`.
derivative_guard_op = ElementwiseOp(
    "derivative_guard", lambda x, is_invalid, message: np.zeros_like(x), _reject_gradient, None
)


def _guard_kink(g: Array, inputs: Array, is_kink: Array) -> Array:
    return g * derivative_guard_op(inputs, is_kink, _KINK_MESSAGE)


# The term `curvature * x`, which is 0. `curvature` is a constant that stands for a function of
# `inputs`, so only the first derivative of the term is known.
kink_term_op = ElementwiseOp(
    "kink_term",
    lambda x, inputs, curvature, is_kink: np.zeros_like(x),
    lambda g, inputs, curvature, is_kink: g * curvature + _guard_kink(g, inputs, is_kink),
    _guard_kink,
    None,
    None,
)


def add_kink_curvature(
    gradient: Array, g: Array, out: Array, x: Array, axes: Axes = (), divisor: Array | float = 1
) -> Array:
    """Make `gradient`, which is `g * x / (out * divisor)`, differentiable where `out` is 0.

    `axes` are those that the op reduced. The values of `gradient` do not change.
    """
    if not isinstance(g, Tensor) or g.node is None:
        return gradient
    is_kink = (get_array(out) == 0) & (get_array(g) == 0)
    result = None if is_known_all_false(is_kink) else compute_curvature(g, out, is_kink)
    if result is None:
        return gradient
    curvature, is_coupled = np.where(is_kink, result[0], 0) / get_array(divisor), result[1]
    g, curvature, is_kink = (restore_axes(y, gradient.shape, axes) for y in (g, curvature, is_kink))
    x = np.broadcast_to(x, gradient.shape)
    guard = derivative_guard_op(x, is_coupled, _KINK_MESSAGE)
    return gradient + kink_term_op(x, x + g, curvature, is_kink) + guard

"""The general route from an op call to `core.forward.apply`, and to the backward pass.

An op passes these stages in order: a tracer of a higher level, conversion of the operands, their
device, and `apply` with this thread's interceptors. `fast_paths` skips them where none applies.
"""

from __future__ import annotations

from collections.abc import Container, Sequence
from itertools import chain
from typing import Any

from .arrays.conversion import as_operand
from .arrays.device import (
    Device,
    find_common_device,
    get_device,
    reject_if_tracing,
    resolve_device,
    to_device,
    wrap_device_array,
)
from .core.backward import SavedValueGetter, backpropagate
from .core.context import NodeGradients, context
from .core.forward import apply
from .core.graph import Node, snapshot_value
from .core.op import Op
from .core.storage import read_operand
from .core.tensor import Tensor, wrap_array
from .core.tracer import find_top_tracer
from .labeled_operands import check_labeled_operands
from .ops.operands import check_tensors_on_device, to_operand
from .typing import Array
from .utils.pytree import list_leaves


def dispatch_op(op: Op, arguments: Sequence[Any]) -> Any:
    """Run an op that has a tensor among its operands."""
    operands, static_arguments = op.split_arguments(arguments)
    operands = [to_operand(x) if isinstance(x, list | tuple) else x for x in operands]
    tracer = find_top_tracer(operands)
    if tracer is not None and not isinstance(tracer, Tensor):
        return tracer._process_op(op, (*operands, *static_arguments))
    original_operands = operands
    operands = [x if isinstance(x, Tensor) else as_operand(x) for x in operands]
    values = (x._value if isinstance(x, Tensor) else x for x in operands)  # a list would share them
    device = find_common_device(chain(values, list_leaves(static_arguments)))
    if device.is_host:
        result = _apply_with_interceptors(op, (*operands, *static_arguments))
        check_labeled_operands(op, original_operands, result)
        return result
    reject_if_tracing(device)
    check_tensors_on_device(op.name, operands, device)
    operands = [_place_operand(operand, device) for operand in operands]
    return _apply_on_device(op, (*operands, *map(wrap_device_array, static_arguments)), device)


def _apply_with_interceptors(op: Op, arguments: Sequence[Any]) -> Tensor:
    result = apply(op, arguments)
    for interceptor in context.interceptors:
        interceptor.after_op(op, arguments, result)
    return result


def _place_operand(operand: Tensor | Array | float, device: Device) -> Tensor | float:
    """Return an operand as a tensor around a wrapped array of `device`, with the same node."""
    if isinstance(operand, int | float):
        return operand
    if not isinstance(operand, Tensor):
        value = read_operand(operand) if get_device(operand) is device else operand
        return wrap_array(device.wrap(to_device(value, device)))
    placed = wrap_array(device.wrap(read_operand(operand)), operand._node)
    placed._name = operand._name
    return placed


def _apply_on_device(op: Op, arguments: Sequence[Any], device: Device) -> Tensor:
    """The node keeps wrapped arrays for its VJPs, and the result gets the native array."""
    result = _apply_with_interceptors(op, arguments)
    out, node = result._value, result._node
    result._value = to_device(out, device)  # the op may have computed on the host
    if node is not None:
        node.value = snapshot_value(result._value)
        if isinstance(node.saved, list) and node.saved[-1] is out:
            node.saved[-1] = device.wrap(result._value)
    return result


class _TransferOp(Op):
    """The one op whose result is on another device than its operand."""

    is_data_movement = True

    def __call__(self, *arguments: Any) -> Any:
        tensor, _, target = arguments
        if not isinstance(tensor, Tensor):
            return super().__call__(*arguments)
        return _apply_on_device(self, arguments, resolve_device(target))


def _transfer_array(x: Array, source: str, target: str) -> Any:
    moved = wrap_device_array(to_device(x, resolve_device(target)))
    return moved if x.ndim else moved[()]


transfer_op: Op = _TransferOp(
    "to", _transfer_array, lambda g, source, target: transfer_op(g, target, source)
)


def dispatch_backward_pass(
    order: Sequence[Node],
    seed: Array,
    active_nodes: Container[Node] | None = None,
    get_saved_values: SavedValueGetter = Node.get_saved_values,
) -> NodeGradients:
    """Run `backpropagate` under this thread's interceptors."""
    gradients = backpropagate(order, seed, active_nodes, get_saved_values)
    for interceptor in context.interceptors:
        gradients = interceptor.wrap_backward_pass(order, seed, gradients)
    return gradients

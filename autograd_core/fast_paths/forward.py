"""`apply` for tensors on the host, in one function, with copies only where they are needed."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any
from weakref import ref

from numpy import generic, ndarray

from ..arrays.conversion import as_operand
from ..arrays.device import devices_by_type
from ..core.context import context
from ..core.forward import add_op_context, has_gradient_dtype, make_constant_node
from ..core.graph import CONSTANT, MAX_SNAPSHOT_SIZE, ArraySpec, Node
from ..core.op import Op
from ..core.storage import sync_exported_data
from ..core.tensor import Tensor
from ..dispatch import dispatch_op
from ..utils.allocator import MIN_LARGE_ARRAY_SIZE, tune_allocator

_ARRAY_OR_NUMBER = (ndarray, generic, int, float)
_allocate_object = object.__new__


def apply_fast(op: Op, arguments: Sequence[Any]) -> Tensor:
    """Run an op that has a tensor among its operands."""
    state = context.__dict__  # one thread-local lookup serves all three reads
    if state["interceptors"]:
        return dispatch_op(op, arguments)
    values = [*arguments]
    parents: list[Any] = []  # for each operand: its node, if a gradient should reach it
    used_mask = 0  # bit i is set if a VJP will read values[i]
    mutable_indices: tuple[int, ...] = ()  # the operands that the user can still write to
    is_tracked, is_recording = False, state["grad_enabled"]

    for index in range(len(values) - op.static_argument_count):
        operand = values[index]
        if isinstance(operand, Tensor):
            if operand._is_data_exported and sync_exported_data(operand):
                mutable_indices += (index,)
            values[index] = value = operand._value
            if type(value) is not ndarray and not devices_by_type[type(value)].is_host:
                return dispatch_op(op, arguments)
            if is_recording and (node := operand._node) is not None and op.vjps[index] is not None:
                parents.append(node)
                used_mask |= op.saved_value_masks[index]
                is_tracked = True
                continue
        elif type(operand) is not float and type(operand) is not int:
            if not isinstance(operand, _ARRAY_OR_NUMBER):
                return dispatch_op(op, arguments)
            values[index] = operand = as_operand(operand)
            if isinstance(operand, ndarray):
                mutable_indices += (index,)
        parents.append(None)

    try:
        out = op.forward(*values)
    except (ValueError, IndexError) as error:
        raise add_op_context(error, op, values) from None
    if type(out) is not ndarray and not devices_by_type[type(out)].is_host:
        return dispatch_op(op, arguments)  # a static argument was on a device
    for index in mutable_indices:
        if out.base is not None or out is values[index]:
            out = out.copy("K")  # never a view of what the user can write to
    result = _allocate_object(Tensor)  # `wrap_array`, inlined
    result._value = out
    result._origin = "op"
    result._is_data_exported = False
    result._grad = result._name = result._aliases = None
    if not is_tracked or (out.dtype.char not in "fd" and not has_gradient_dtype(op, out)):
        result._node = None
        return result

    index = 0
    for parent in parents:
        if parent is None:
            parent = parents[index] = make_constant_node(values[index], arguments[index])
        if not used_mask >> index & 1:
            values[index] = parent.value
        elif index in mutable_indices:
            is_copied = parent.op is CONSTANT and type(parent.value) is not ArraySpec
            values[index] = parent.value if is_copied else values[index].copy()
        index += 1  # noqa: SIM113  (cheaper than enumerate)

    result._node = node = Node()
    node.op = op
    node.parents = tuple(parents)
    node.saved = values
    node.scope = state["scope"]
    node.grad = node.name = node.owner = None
    if out.size <= MAX_SNAPSHOT_SIZE:
        node.value = out if out.base is None else out.copy()
    else:
        node.value = spec = ArraySpec()
        spec.shape, spec.dtype, node.owner = out.shape, out.dtype, ref(result)
        if out.size >= MIN_LARGE_ARRAY_SIZE:
            tune_allocator()
    values.append(out if used_mask >> len(values) & 1 else node.value)
    return result

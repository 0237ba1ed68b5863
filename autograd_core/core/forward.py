"""The forward pass: run an op on tensors, and record it in the graph."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import compress, count
from typing import Any
from weakref import ref

import numpy as np

from ..arrays.primitives import copy_array
from ..arrays.transform_state import remember_error
from ..typing import Array
from .context import context
from .graph import (
    CONSTANT,
    MAX_SNAPSHOT_SIZE,
    NOTHING_SAVED,
    ArraySpec,
    Node,
    make_node,
    snapshot_value,
)
from .op import Op
from .storage import is_user_writable
from .tensor import Tensor, wrap_array


def apply(op: Op, arguments: Sequence[Any]) -> Tensor:
    """Run `op` on its operands (tensors, arrays or numbers) and static arguments."""
    operands, static_arguments = op.split_arguments(arguments)
    is_mutable = [is_user_writable(operand) for operand in operands]
    values = [x._value if isinstance(x, Tensor) else x for x in operands]
    try:
        out = op.forward(*values, *static_arguments)
    except (ValueError, IndexError) as error:
        raise add_op_context(error, op, (*values, *static_arguments)) from None
    if any(out.base is not None or out is value for value in compress(values, is_mutable)):
        out = out.copy("K")  # never a view of what the user can write to

    is_tracked = [
        isinstance(operand, Tensor) and operand.requires_grad and op.vjps[index] is not None
        for index, operand in enumerate(operands)
    ]
    if not (context.grad_enabled and any(is_tracked) and has_gradient_dtype(op, out)):
        return wrap_array(out)

    parents = tuple(
        operand.node if tracked else make_constant_node(value, operand)
        for operand, value, tracked in zip(operands, values, is_tracked, strict=True)
    )
    node = make_node(op, parents, [*values, *static_arguments, out], snapshot_value(out))
    node.scope = context.scope
    _keep_needed_values(node, is_tracked, is_mutable)
    result = wrap_array(out, node)
    if type(node.value) is ArraySpec:  # a large gradient is kept only while the tensor is held
        node.owner = ref(result)
    return result


def _keep_needed_values(node: Node, is_tracked: list[bool], is_mutable: list[bool]) -> None:
    """Free the saved arrays that no active VJP reads, and copy those that the user can change."""
    assert isinstance(node.saved, list)
    used_mask = 0
    for index in compress(count(), is_tracked):
        used_mask |= node.op.saved_value_masks[index]
    for index, source in [*enumerate(node.parents), (len(node.saved) - 1, node)]:
        if not used_mask >> index & 1:
            node.saved[index] = source.value
        elif source is not node and is_mutable[index]:
            node.saved[index] = node.saved[index].copy()


def make_constant_node(value: Any, operand: object) -> Node:
    """Return the leaf node of an operand that gets no gradient, with a snapshot of `value`."""
    if type(value) is float:
        value = np.float64(value)
    elif type(value) is int and value.bit_length() < 64:
        value = np.int64(value)
    elif isinstance(value, np.generic):
        pass
    elif isinstance(value, int | float):
        value = copy_array(value, None)  # type: ignore[arg-type]
    else:
        value = value.copy() if value.size <= MAX_SNAPSHOT_SIZE else snapshot_value(value)
    node = make_node(CONSTANT, (), NOTHING_SAVED, value)
    node.name = operand._name if isinstance(operand, Tensor) else None
    return node


def has_gradient_dtype(op: Op, out: Array) -> bool:
    """Return True for float32 and float64, False for integers and booleans, and else raise."""
    if out.dtype.char not in "fd" and out.dtype.kind not in "iub":
        message = f"{op.name} returns {out.dtype}, but only float32 and float64 can have a gradient"
        raise remember_error(TypeError(message))
    return out.dtype.kind == "f"


def add_op_context(error: Exception, op: Op, values: Sequence[object]) -> Exception:
    """Return NumPy's error from a forward function, with the op's name and the operands' shapes."""
    operands, _ = op.split_arguments(values)
    shapes = [str(getattr(operand, "shape", ())) for operand in operands[:8]]
    if len(operands) > 8:
        shapes.append("more")
    noun = "shapes" if len(shapes) > 1 else "shape"
    message = f"{op.name} of {noun} {' and '.join(shapes)}: {str(error).strip()}"
    classes = (np.exceptions.AxisError, np.linalg.LinAlgError, IndexError, ValueError)
    cls = next(cls for cls in classes if isinstance(error, cls))
    return cls(message).with_traceback(error.__traceback__)

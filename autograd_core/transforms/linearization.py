"""One recorded call of a function, from which vector-Jacobian products can be computed."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..arrays.device import Device, get_device, to_device
from ..arrays.primitives import copy_array
from ..arrays.transform_state import TransformedCall, remember_error, transform_state
from ..core.context import context
from ..core.graph import (
    MAX_SNAPSHOT_SIZE,
    NOTHING_SAVED,
    VARIABLE,
    Node,
    make_node,
    snapshot_value,
    sort_nodes,
)
from ..core.op import Op, PerOperand
from ..core.storage import read_operand
from ..core.tensor import Tensor, check_differentiable, unwrap_tensor, wrap_array
from ..errors import GradientLossError
from ..labeled_operands import is_labeled, track_labels
from ..ops.elementwise import identity
from ..typing import Array, ArrayLike
from ..utils import pytree
from ..views.layout import get_concrete_array, match_layout
from ..views.tracking import StridedViews, get_layout
from .graph_gradients import collect_gradients, find_active_nodes, prepare_seed
from .stackable import make_stackable

# An argument is a leaf that its function may overwrite, as NumPy code does. Once the function has
# returned, no enclosing derivative can depend on it, and it is marked as closed.
ARGUMENT, CLOSED_ARGUMENT = Op("argument", lambda: None), Op("argument", lambda: None)
_LEAF_OPS = frozenset({VARIABLE, ARGUMENT, CLOSED_ARGUMENT})
_JOINT_OUTPUTS = Op("outputs", lambda: None)  # its gradient is a list of one seed for each parent
_JOINT_OUTPUTS.vjps = PerOperand(lambda index: lambda seeds, saved: seeds[index])
_FLOAT64 = np.dtype(np.float64)


class Linearization:
    """Calls `function(argument)` and keeps the graph. Both may be pytrees."""

    def __init__(self, function: Callable[[Any], object], argument: object) -> None:
        self.argument = argument
        self.sources: list[Node] = []  # a node for each leaf of the argument
        self.returns_tensors = False
        self._source_devices: dict[Node, Device] = {}  # of those that are not on the host
        self._variable_arguments: list[tuple[Tensor, Node]] = []  # each with its source
        self._special_leaves: list[tuple[object, Tensor]] = []  # those that are not plain arrays
        if type(argument) is np.ndarray:  # the usual case, with no structure to traverse
            tracked_argument = self._track_leaf(argument)
        else:
            tracked_argument = make_stackable(pytree.map_leaves(self._track_leaf, argument))
        was_enabled = context.grad_enabled
        result = self.result = self._call_function(function, tracked_argument)
        if type(result) is Tensor:
            self.outputs = [result]
        else:
            self.outputs = [*map(_to_output_tensor, pytree.list_leaves(result))]

        self._source_set = frozenset(self.sources)
        self._joint_orders: dict[tuple[int, ...], list[Node]] = {}
        if len(self.outputs) != 1:
            self.nodes = self._sort_joint_graph([i for i, y in enumerate(self.outputs) if y._node])
        else:
            root = self.outputs[0]._node
            self.nodes = sort_nodes(root, self._source_set) if root else []
        if self._variable_arguments:
            self._reject_bypassed_arguments()
        other_leaf_ops = self._close_arguments()
        self._has_other_leaves = bool(other_leaf_ops)
        # An enclosing derivative may depend on this one.
        self.is_tracked = was_enabled and (VARIABLE in other_leaf_ops or ARGUMENT in other_leaf_ops)
        self.returns_tensors |= self.is_tracked

    def _call_function(self, function: Callable[[Any], object], argument: object) -> object:
        """Call `function` while recording, and raise any error of ours that it has swallowed."""
        call, outer_call = TransformedCall(), transform_state.call
        call.sources, call.has_array_arguments = self.sources, not self.returns_tensors
        if outer_call is not None:
            call.sources = [*self.sources, *outer_call.sources]
            call.has_array_arguments |= outer_call.has_array_arguments
            call.labels, call.number_classes = outer_call.labels, outer_call.number_classes
        outer_state = context.grad_enabled, context.interceptors
        context.grad_enabled, transform_state.call = True, call
        try:
            if self._special_leaves:
                self._describe_leaves(call)
            result = function(argument)
        finally:
            context.grad_enabled, context.interceptors = outer_state
            transform_state.call = outer_call
            if call.error is not None:
                remember_error(call.error)  # for the enclosing transform
        if call.error is not None:
            note = "The function caught this error, and so would have computed something else."
            call.error.add_note(note)
            raise call.error
        return result

    def _describe_leaves(self, call: TransformedCall) -> None:
        """Record what the plain function would see in place of each tensor."""
        number_classes = dict(call.number_classes)
        for leaf, tensor in self._special_leaves:
            if type(leaf) in (int, float) or id(leaf) in number_classes:
                _, cls = number_classes.get(id(leaf), (leaf, type(leaf)))
                number_classes[id(tensor)] = tensor, cls
            elif is_labeled(leaf):
                track_labels(call, tensor, leaf)
        call.number_classes = number_classes
        self._special_leaves.clear()

    def _track_leaf(self, leaf: ArrayLike) -> Tensor:
        """A new node for each argument keeps nested derivatives by one variable apart."""
        if type(leaf) is np.ndarray and leaf.dtype is _FLOAT64 and leaf.ndim and leaf.flags.forc:
            value = leaf.copy("K")
            self.sources.append(make_node(ARGUMENT, (), NOTHING_SAVED, snapshot_value(value)))
            return wrap_array(value, self.sources[-1])
        self.returns_tensors |= isinstance(leaf, Tensor)
        if isinstance(leaf, Tensor) and leaf._node is not None and context.grad_enabled:
            tensor = identity(leaf)
        else:
            tensor = _make_argument_tensor(unwrap_tensor(leaf))
        _copy_array_traits(leaf, tensor)
        self.sources.append(tensor._node)
        if not isinstance(leaf, np.ndarray):
            self._special_leaves.append((leaf, tensor))
        if isinstance(leaf, Tensor) and leaf._node is not None and leaf._node.op is VARIABLE:
            self._variable_arguments.append((leaf, tensor._node))
        if not (device := get_device(tensor._value)).is_host:
            self._source_devices[tensor._node] = device
        return tensor

    def _reject_bypassed_arguments(self) -> None:
        """Raise if the function uses a variable that it was passed through another reference.

        That use is a constant to this derivative. It is legitimate in nested derivatives, but not
        if the argument is otherwise unused, nor for a module's parameter.
        """
        used_nodes = {
            parent for node in self.nodes for parent in node.parents if node not in self._source_set
        }
        used_nodes.update(y._node for y in self.outputs if y._node)
        used_ids = {id(node.owner()) for node in used_nodes if node.op is VARIABLE and node.owner}
        for variable, source in self._variable_arguments:
            if id(variable) in used_ids and (
                source not in used_nodes or type(variable) is not Tensor
            ):
                raise GradientLossError(
                    "the function uses a tensor that it was passed through another reference, such "
                    "as a module's attribute, so that use would get no gradient. To run a module "
                    "on the function's argument, use nn.functional_call, or else call backward(). "
                    "If the other use is meant to be constant, pass a .copy() as the argument"
                )

    def _close_arguments(self) -> set[Op]:
        """Close the argument's nodes, and return the ops of the other leaves of the graph."""
        other_leaf_ops = set()
        for node in self.nodes:
            if node.op in _LEAF_OPS and node not in self._source_set:
                other_leaf_ops.add(node.op)
        for node in self.sources:
            if node.op is ARGUMENT:
                node.op = CLOSED_ARGUMENT
            else:
                other_leaf_ops.add(ARGUMENT)  # it was made from a tracked tensor
        return other_leaf_ops

    def _sort_joint_graph(self, output_indices: list[int]) -> list[Node]:
        """Return the nodes of several outputs under one root, so that they share one pass."""
        if (key := tuple(output_indices)) not in self._joint_orders:
            parents: Any = tuple([self.outputs[index]._node for index in output_indices])
            root = make_node(_JOINT_OUTPUTS, parents, [None] * (len(parents) + 1), np.float64(0))
            self._joint_orders[key] = sort_nodes(root, self._source_set) if parents else []
        return self._joint_orders[key]

    def get_value(self) -> Any:
        """Return the function's result, as NumPy values unless tensors were involved."""
        values = [
            y.copy() if self.is_tracked else self._export_tensor(wrap_array(read_operand(y)))
            for y in self.outputs
        ]
        return pytree.replace_leaves(self.result, values)

    def compute_vjp(self, seeds: Sequence[Any], is_last_use: bool = False) -> Any:
        """Return the argument's gradient, given that of each output. None stands for zeros."""
        create_graph = self.is_tracked
        for seed in seeds:
            create_graph |= isinstance(seed, Tensor) and seed._node is not None
        create_graph = create_graph and context.grad_enabled
        if len(self.outputs) == 1 and seeds[0] is not None:
            order, seed = self.nodes, prepare_seed(self.outputs[0], seeds[0], create_graph)
        else:
            indices = [i for i, y in enumerate(self.outputs) if y._node and seeds[i] is not None]
            order = self._sort_joint_graph(indices)
            seed = [prepare_seed(self.outputs[i], seeds[i], create_graph) for i in indices]
        totals: dict[Node, Any] = dict.fromkeys(self.sources)
        if order:
            active_nodes = find_active_nodes(order, totals) if self._has_other_leaves else None
            should_release = is_last_use and not (active_nodes or create_graph)
            collect_gradients(order, seed, totals, active_nodes, create_graph, should_release)
        if type(self.argument) is np.ndarray:
            return self._export_gradient(totals, self.sources[0], create_graph)
        results = [self._export_gradient(totals, node, create_graph) for node in self.sources]
        return pytree.replace_leaves(self.argument, results)

    def _export_gradient(self, totals: dict[Node, Any], source: Node, create_graph: bool) -> Any:
        gradient = totals.pop(source)  # with no other reference, the array need not be copied
        if type(gradient) is not Tensor:
            if gradient is None:
                gradient = np.zeros(source.value.shape, source.value.dtype)
            if source in self._source_devices:
                gradient = to_device(gradient, self._source_devices[source])
            is_small = type(gradient) is np.ndarray and 1 < gradient.size <= MAX_SNAPSHOT_SIZE
            if is_small and not (self.returns_tensors or create_graph):
                return gradient.copy()  # cheaper than finding out whether it is shared
            gradient = wrap_array(gradient)
        return gradient.copy() if create_graph else self._export_tensor(gradient)

    def _export_tensor(self, tensor: Tensor) -> Any:
        """NumPy in, NumPy out. `.data` copies the array only if it is shared."""
        if self.returns_tensors:
            return tensor
        if not (device := get_device(tensor._value)).is_host:
            device.raise_deferred_errors()  # a native array can be read without this library
            return tensor.data
        return tensor.data if tensor.ndim else tensor._value[()]


def _make_argument_tensor(array: Array) -> Tensor:
    value = copy_array(array, array.dtype.type if array.dtype.kind == "f" else float)
    check_differentiable(value.dtype)
    value = match_layout(value, array) if value.ndim else value[()]
    return wrap_array(value, make_node(ARGUMENT, (), NOTHING_SAVED, snapshot_value(value)))


def _copy_array_traits(leaf: Any, tensor: Tensor) -> None:
    """Make `tensor`, a copy of `leaf`, have views and in-place updates wherever `leaf` would."""
    if isinstance(leaf, Tensor):
        if leaf._origin == "array":
            tensor._origin = "array"
        if leaf._aliases is None or type(leaf._aliases) is dict:
            return
        layout = get_layout(leaf)
    elif isinstance(layout := get_concrete_array(leaf), np.ndarray):
        tensor._origin = "array"
    else:
        return
    if not layout.flags.forc:
        tensor._aliases = StridedViews(layout)


def _to_output_tensor(output: ArrayLike | None) -> Tensor:
    if output is None:
        raise TypeError("the function to differentiate returned None: is a `return` missing?")
    if not isinstance(output, Tensor):
        return Tensor(output)
    return output

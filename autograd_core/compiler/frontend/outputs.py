"""The result of a compiled call, rebuilt from the outputs of its executable."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from enum import Enum
from typing import Any
from weakref import ref

import numpy as np

from ...core.context import enable_grad, no_grad
from ...core.graph import Node
from ...core.tensor import Tensor, wrap_array
from ...utils import pytree
from ...views.tracking import (
    ViewLink,
    apply_steps,
    copy_link,
    find_root,
    get_link,
    list_step_arguments,
)
from ..ir.external_call import restore_python_type
from .guards.guards import SCALAR_TYPES
from .tensor_access import (
    History,
    get_array,
    get_history,
    get_node,
    get_origin,
    is_data_exported,
    mark_detached,
    set_history,
    set_origin,
)
from .trace_session import TraceSession
from .traced_array import REPR_PREFIX, Traced, is_traced_array

Outputs = list[Any]  # arrays; a tensor that several leaves share replaces its array
Arrays = Sequence[Any]  # the array arguments
Parents = tuple[Node, ...]  # the nodes of the captured tensors
# Returns one leaf of the result. The third argument is the captured tensors.
LeafBuilder = Callable[[Outputs, Arrays, Sequence[Tensor], Parents], Any]


class ResultPlanner:
    """Chooses the outputs of a graph for the result of a traced call.

    Attributes:
        outputs: The arrays that the executable must return.
        structure: The pytree structure of the result.
        leaf_builders: The function that rebuilds each leaf.
        has_only_arrays: Whether the leaves are exactly the outputs, and there is at least one.
    """

    def __init__(self, session: TraceSession, result: object) -> None:
        self._session = session
        self.outputs: list[object] = []
        leaves = pytree.list_leaves(result)
        self._leaf_counts = Counter(id(find_root(x)) for x in leaves if isinstance(x, Tensor))
        self._root_builders: dict[int, LeafBuilder] = {}
        self.structure = pytree.map_leaves(lambda leaf: None, result)
        self.leaf_builders = list(map(self._plan_leaf, leaves))
        self.has_only_arrays = bool(leaves) and all(map(is_traced_array, leaves))

    def _add_output(self, array: object) -> int:
        self.outputs.append(array)
        return len(self.outputs) - 1

    def _plan_leaf(self, leaf: object) -> LeafBuilder:
        trace = self._session.trace
        if isinstance(leaf, Tensor):
            return self._plan_tensor(leaf)
        if is_traced_array(leaf) or type(leaf) is np.ndarray:
            return self._plan_array(leaf)
        if isinstance(leaf, str) and REPR_PREFIX in leaf:
            raise trace.make_unsupported_error(
                "the function returns text made from a traced value", "Return the value itself"
            )
        is_constant = isinstance(leaf, (*SCALAR_TYPES, np.dtype, Enum, type))
        if is_constant or id(leaf) in self._session.collector.objects:
            return lambda outputs, arrays, tensors, parents: leaf
        raise trace.make_unsupported_error(
            f"the function returns a new {type(leaf).__name__}",
            "Return tensors, arrays and numbers, in lists, tuples and dicts if need be",
        )

    def _plan_array(self, leaf: Traced | np.ndarray) -> LeafBuilder:
        index, cls = self._add_output(leaf), leaf.__class__
        if not is_traced_array(leaf):
            objects = self._session.collector.objects.values()
            if any(type(x) is np.ndarray and np.may_share_memory(x, leaf) for x in objects):
                is_outside = id(leaf) in self._session.collector.objects
                return lambda *_: leaf if is_outside else np.asarray(leaf).view()
        elif cls is np.ndarray and (get_base := self._plan_outside_array(leaf.memory_owner)):
            return _plan_array_view(leaf, index, get_base)
        if cls is np.ndarray:
            return lambda outputs, arrays, tensors, parents: outputs[index]
        return lambda outputs, arrays, tensors, parents: restore_python_type(outputs[index], cls)

    def _plan_outside_array(self, owner: Traced) -> LeafBuilder | None:
        """Return the builder of `owner`, if it is an argument or a captured tensor's `.data`."""
        for index, argument in enumerate(self._session.arrays):
            if argument is owner:
                return lambda outputs, arrays, tensors, parents: arrays[index]
        for index, captured in enumerate(self._session.trace.state.captured_tensors.values()):
            if get_array(captured) is owner and is_data_exported(captured):
                return lambda outputs, arrays, tensors, parents: tensors[index].data
        return None

    def _plan_tensor(self, leaf: Tensor) -> LeafBuilder:
        root, link = find_root(leaf), get_link(leaf)
        if not self._is_captured(root) and self._leaf_counts[id(root)] == 1:
            return self._plan_new_tensor(leaf)
        if link is not None and self._session.trace.depends_on_trace(list_step_arguments(link)):
            return self._plan_new_tensor(leaf, root)
        if id(root) not in self._root_builders:
            self._root_builders[id(root)] = self._plan_root(root)
        build_root = self._root_builders[id(root)]
        return build_root if link is None else self._plan_tensor_view(leaf, link, build_root)

    def _is_captured(self, tensor: Tensor) -> bool:
        return id(tensor) not in self._session.trace.state.created_tensors

    def _plan_root(self, root: Tensor) -> LeafBuilder:
        """Return a builder that returns the same tensor throughout one call."""
        if self._is_captured(root):
            state = self._session.trace.state
            state.capture_tensor(root)
            tensor_index = list(state.captured_tensors).index(id(root))
            return lambda outputs, arrays, tensors, parents: tensors[tensor_index]
        build_tensor, index = self._plan_new_tensor(root), len(self.outputs) - 1

        def build_once(
            outputs: Outputs, arrays: Arrays, tensors: Sequence[Tensor], parents: Parents
        ) -> Tensor:
            if not isinstance(outputs[index], Tensor):
                outputs[index] = build_tensor(outputs, arrays, tensors, parents)
            return outputs[index]

        return build_once

    def _plan_tensor_view(
        self, leaf: Tensor, link: ViewLink, build_root: LeafBuilder
    ) -> LeafBuilder:
        """Return a builder that takes the same view of the real root, in eager mode."""
        grad_mode, name = enable_grad if leaf.requires_grad else no_grad, leaf.name
        gradient_index = None if leaf.grad is None else self._add_output(leaf.grad)
        steps = copy_link(link)

        def build_view(
            outputs: Outputs, arrays: Arrays, tensors: Sequence[Tensor], parents: Parents
        ) -> Tensor:
            with grad_mode():
                view = apply_steps(steps, build_root(outputs, arrays, tensors, parents))
            if name is not None:
                view.name = name
            if gradient_index is not None:
                view.grad = outputs[gradient_index]
            return view

        return build_view

    def _plan_new_tensor(self, traced_tensor: Tensor, source: Tensor | None = None) -> LeafBuilder:
        """If the tensor is a view of `source` that cannot be taken again, it rejects writes."""
        origin, build_source = get_origin(traced_tensor), None
        if isinstance(origin, ref):
            source = origin()
        if source is not None and self._is_captured(source):
            build_source = self._plan_root(source)
        keeps_origin = origin in ("element", "array")
        gradient, name = traced_tensor.grad, traced_tensor.name
        history = get_history(get_node(traced_tensor))
        has_graph = history in (History.LIVE, History.RELEASED)
        # The gradient of a loss is a constant, which its node can hold without a copy.
        gradient_index, constant_gradient = None, None
        if is_traced_array(gradient) or (gradient is not None and not has_graph):
            gradient_index = self._add_output(gradient)
        else:
            constant_gradient = gradient
        index = self._add_output(get_array(traced_tensor))

        def build_tensor(
            outputs: Outputs, arrays: Arrays, tensors: Sequence[Tensor], parents: Parents
        ) -> Tensor:
            array = outputs[index]
            tensor = wrap_array(array if array.ndim else array[()])
            set_history(tensor, history, parents)
            if keeps_origin:
                set_origin(tensor, origin)
            elif build_source is not None:
                mark_detached(tensor, build_source(outputs, arrays, tensors, parents))
            if name is not None:
                tensor.name = name
            if gradient_index is not None:
                tensor.grad = outputs[gradient_index]
            elif constant_gradient is not None and (node := get_node(tensor)):
                node.grad = constant_gradient
            return tensor

        return build_tensor


def _plan_array_view(leaf: Traced, output_index: int, get_base: LeafBuilder) -> LeafBuilder:
    """Return a builder for `leaf` as a view of an outside array, or else as a read-only copy."""
    if leaf.base is None:
        return get_base
    example, base_example = leaf.example, leaf.base.example
    shape, strides, is_writable = example.shape, example.strides, example.flags.writeable
    offset = example.__array_interface__["data"][0] - base_example.__array_interface__["data"][0]

    def build_view(
        outputs: Outputs, arrays: Arrays, tensors: Sequence[Tensor], parents: Parents
    ) -> np.ndarray:
        base = get_base(outputs, arrays, tensors, parents)
        is_aliased = base.flags.c_contiguous
        view = (
            np.ndarray(shape, base.dtype, base, offset, strides)
            if is_aliased
            else outputs[output_index]
        )
        if not (is_aliased and is_writable):
            view.flags.writeable = False
        return view

    return build_view

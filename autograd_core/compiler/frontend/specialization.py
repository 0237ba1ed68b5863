"""One compiled form of a function: when it is valid, and how it exchanges arrays with Python."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from itertools import starmap
from typing import Any, Generic, NamedTuple

import numpy as np

from ...arrays.tracing import activate_trace
from ...core.context import context
from ...core.graph import Node
from ...core.tensor import Tensor
from ...errors import CompileError
from ...utils import pytree
from ...utils.source_info import get_user_line
from ..backends.base import ExecutableT
from ..ir import Graph
from .cache_key import Arguments, is_array_argument
from .guards.aliasing import check_c_order, check_no_overlap, check_tensor_write
from .outputs import Arrays, Outputs, Parents, ResultPlanner
from .python_numbers import INT64_RANGE, INTEGER_OVERFLOW_MESSAGE
from .tensor_access import (
    History,
    get_array,
    get_gradient_array,
    get_gradient_buffer,
    get_history,
    get_node,
    has_view,
    is_plainly_writable,
    list_parent_nodes,
    make_state_reader,
    prepare_for_update,
    set_gradient_arrays,
    set_history,
)
from .tensor_state import CapturedTensor, get_tensor_signature
from .trace_session import TraceSession
from .tracer import InputBinding, trace_function

_OP_HISTORIES = (History.LIVE, History.RELEASED)


class _TensorWrite(NamedTuple):
    tensor_index: int
    is_recorded: bool
    is_grad_enabled: bool


class _GradientInput(NamedTuple):
    tensor_index: int
    is_written: bool


class Specialization(Generic[ExecutableT]):
    """A traced call, compiled for later calls with the same key, guards and tensor signatures.

    The graph's inputs are the array arguments, the results of host callbacks, the values of the
    captured tensors, and their gradients. It updates them in place.

    Args:
        session: The call to trace.
        compile_graph: Returns the executable for the traced graph.

    Attributes:
        key: The key of the traced arguments.
        graph: The graph as traced.
        guards: The Python state that the trace depends on.
        check_guards: Returns whether that state is unchanged.
    """

    def __init__(
        self, session: TraceSession, compile_graph: Callable[[Graph], ExecutableT]
    ) -> None:
        self.key = session.arguments.key
        self.graph = trace_function(partial(self._trace_call, session), (), session.trace)
        self.check_guards = self.guards.compile_check()
        self.executable = compile_graph(self.graph)
        self._key_objects = session.arguments.objects  # so that their ids in `key` are not reused
        self._host_callbacks = [callback for callback, _ in session.host_calls]
        self._host_signatures = _list_host_signatures([result for _, result in session.host_calls])
        self._plan_fast_path(session)

    # ---- Planning ----

    def _trace_call(self, session: TraceSession) -> list[object]:
        """Run the function, declare the inputs that it captured, and return the outputs."""
        with session.trace_call() as result:
            planner = ResultPlanner(session, result)
            self._structure, self._leaf_builders = planner.structure, planner.leaf_builders
            self._returns_only_arrays = planner.has_only_arrays
            captured = list(session.trace.state.captured_tensors.values())
            self._plan_value_inputs(session, captured)
            self._plan_gradient_inputs(session, captured)
            with activate_trace(None):
                self.guards, collector = session.build_guards()
            self._plan_tensors(session, captured, collector.objects)
        self._reachable_arrays = [
            x for x in collector.objects.values() if isinstance(x, np.ndarray)
        ]
        return planner.outputs

    def _plan_value_inputs(self, session: TraceSession, captured: Sequence[CapturedTensor]) -> None:
        if any(get_array(x).dtype != x.value_input.dtype for x in captured):
            raise session.trace.make_unsupported_error(
                "the function changes a tensor's dtype in place", "Do that outside it"
            )
        arrays = list(map(InputBinding, session.array_inputs, [x.value for x in session.arrays]))
        self._updated_arrays = [index for index, x in enumerate(arrays) if x.final is not x.initial]
        self._updated_tensors = [index for index, x in enumerate(captured) if x.is_value_written()]
        self._order_dependent_arrays = _list_order_dependent_arrays(session, self._updated_arrays)
        session.trace.captured_inputs += [
            *arrays,
            *[InputBinding(value, value) for value in session.host_inputs],
            *[InputBinding(x.value_input, get_array(x).value) for x in captured],
        ]

    def _plan_gradient_inputs(
        self, session: TraceSession, captured: Sequence[CapturedTensor]
    ) -> None:
        trace = session.trace
        self._gradient_inputs: list[_GradientInput] = []
        self._cleared_gradients: list[int] = []
        for index, tensor in enumerate(captured):
            gradient, value = get_gradient_array(tensor), tensor.value_input
            is_written = tensor.is_grad_written() and gradient is not None
            if is_written or tensor.grad_input is not None:
                initial = tensor.grad_input or trace.builder.emit_input(value.shape, value.dtype)
                final = gradient.value if is_written else initial
                trace.captured_inputs.append(InputBinding(initial, final))
                self._gradient_inputs.append(_GradientInput(index, is_written))
            if tensor.is_grad_written() and not is_written:
                self._cleared_gradients.append(index)
        self._expected_gradients = [  # for each gradient that is read: whether it was None
            (index, x.grad_input is None) for index, x in enumerate(captured) if x.is_grad_read
        ]

    def _plan_tensors(
        self,
        session: TraceSession,
        captured: Sequence[CapturedTensor],
        reachable: dict[int, object],
    ) -> None:
        """A tensor argument may differ in the next call, unless it is also reachable otherwise."""
        argument_indices = {id(x): index for index, x in enumerate(session.arguments.tensors)}
        self._pinned_arguments = [
            (index, reachable[key]) for key, index in argument_indices.items() if key in reachable
        ]
        replaceable = {
            key: index for key, index in argument_indices.items() if key not in reachable
        }
        tensors = [x.tensor for x in captured]
        self._tensor_arguments = [  # the index among the tensors, and among the tensor arguments
            (index, replaceable[id(x)]) for index, x in enumerate(tensors) if id(x) in replaceable
        ]
        self._tensors: list[Any] = [None if id(x) in replaceable else x for x in tensors]
        self._fixed_tensor_ids = set(map(id, tensors)) - replaceable.keys()
        self._tensor_signatures = [x.signature for x in captured]
        self._new_histories = [
            (index, get_history(get_node(x)))
            for index, x in enumerate(captured)
            if _has_new_history(x.initial_node, get_node(x))
        ]
        recorded = {index for index, history in self._new_histories if history in _OP_HISTORIES}
        self._writes = [
            _TensorWrite(index, index in recorded, x.is_written_with_grad_enabled)
            for index, x in enumerate(captured)
            if index in recorded or x.is_value_written()
        ]

    def _plan_fast_path(self, session: TraceSession) -> None:
        args, kwargs = session.call
        takes_arrays = not kwargs and all(is_array_argument(x) and x.ndim for x in args)
        needs_python = (
            self._host_callbacks
            or self._updated_arrays
            or self._expected_gradients
            or self._order_dependent_arrays
            or self._new_histories
            or (takes_arrays and has_view([self._tensors[x] for x in self._updated_tensors]))
        )
        self._fast_path_arity = len(args) if takes_arrays and not needs_python else None
        self._grad_enabled = context.grad_enabled
        # Plain tuples, since `starmap` copies a named tuple on every call.
        self._output_types = [(x.shape, x.dtype) for x in self.executable.output_types]
        # Both are set by `run`. Until then, the placeholders match no node.
        self._checked_nodes: list[object] = [NotImplemented] * len(self._tensors)
        self._parents: tuple[Node, ...] = ()
        gradient_indices = [x.tensor_index for x in self._gradient_inputs]
        self._read_state = make_state_reader(
            self._tensors, self._checked_nodes, self._updated_tensors, gradient_indices
        )

    # ---- Running ----

    def bind_tensors(self, arguments: Arguments) -> list[Tensor] | None:
        """Return the tensors to run on, or None if they differ from those that were traced."""
        tensors = self._tensors
        if arguments.tensors:
            tensors = tensors.copy()
            for index, argument_index in self._tensor_arguments:
                tensors[index] = arguments.tensors[argument_index]
                if id(tensors[index]) in self._fixed_tensor_ids:
                    return None
            if any(arguments.tensors[index] is not x for index, x in self._pinned_arguments):
                return None
        return tensors if self._has_traced_signatures(tensors) else None

    def _has_traced_signatures(self, tensors: Sequence[Tensor]) -> bool:
        for index, was_none in self._expected_gradients:
            if (tensors[index].grad is None) != was_none:
                return False
        return list(map(get_tensor_signature, tensors)) == self._tensor_signatures

    def run(
        self, arguments: Arguments, tensors: list[Tensor], host_results: list[object] | None = None
    ) -> Any:
        """Run the executable, and return the function's result.

        Args:
            arguments: The arguments of the call.
            tensors: The result of `bind_tensors`.
            host_results: For the first run, what the host callbacks returned during tracing.
        """
        arrays = arguments.arrays
        if self._host_callbacks:
            arrays = arrays + self._list_host_inputs(tensors, host_results)
        updated = [arrays[index] for index in self._updated_arrays]
        for index in self._order_dependent_arrays:
            check_c_order(arrays[index])
        if self._writes:
            updated += self._prepare_writes(tensors)
        gradients = [
            get_gradient_buffer(tensors[index])
            if is_written
            else get_gradient_array(tensors[index])
            for index, is_written in self._gradient_inputs
        ]
        inputs = [*arrays, *map(get_array, tensors), *gradients]
        if updated:
            check_no_overlap(updated, [*inputs, *self._reachable_arrays])
        outputs = self.executable.run(inputs)
        for index, history in self._new_histories:
            set_history(tensors[index], history, list_parent_nodes(tensors))
        if gradients:
            set_gradient_arrays([tensors[index] for index, _ in self._gradient_inputs], gradients)
        parents = list_parent_nodes(tensors)
        if self._fast_path_arity is not None:
            self._checked_nodes[:], self._parents = map(get_node, tensors), parents
        return self._finish_call(outputs, arrays, tensors, parents)

    def _prepare_writes(self, tensors: Sequence[Tensor]) -> list[np.ndarray]:
        """Make the written tensors' arrays writable, and return those that may be aliased."""
        may_alias = has_view(tensors)
        if may_alias or not is_plainly_writable(map(tensors.__getitem__, self._updated_tensors)):
            for index, is_recorded, is_grad_enabled in self._writes:
                check_tensor_write(
                    tensors[index], is_recorded=is_recorded, is_grad_enabled=is_grad_enabled
                )
        # Holding an array keeps it exported, so a stale view is refreshed as a part of it.
        return [
            get_array(tensors[index])
            for index in self._updated_tensors
            if prepare_for_update(tensors[index]) or may_alias
        ]

    def try_run(self, args: tuple[Any, ...]) -> Any:
        """The fast path of `run`. Return NotImplemented if it does not apply.

        It applies if the arguments are arrays, and nothing has changed or referenced the tensors
        since the last call. Native code then checks all shapes.
        """
        if (
            len(args) == self._fast_path_arity
            and context.grad_enabled is self._grad_enabled
            and self.check_guards()
        ):
            state = self._read_state()
            if state is not False:
                outputs = [*starmap(np.empty, self._output_types)]
                if not self.executable.try_run((*args, *state, *outputs)):
                    return self._finish_call(outputs, args, self._tensors, self._parents)
        return NotImplemented

    def try_run_batch(self, batches: Sequence[np.ndarray]) -> Any:
        """Return the stacked results of `try_run` for each row of `batches`, or else None."""
        can_run = (
            len(batches) == self._fast_path_arity
            and context.grad_enabled is self._grad_enabled
            and self._returns_only_arrays
            and self.check_guards()
        )
        if not can_run or (state := self._read_state()) is False:
            return None
        outputs = self.executable.run_batch(batches, state)
        if not len(outputs[0]):
            return None
        for index in self._cleared_gradients:
            self._tensors[index].grad = None
        return pytree.replace_leaves(self._structure, outputs)

    def _finish_call(
        self, outputs: Outputs, arrays: Arrays, tensors: Sequence[Tensor], parents: Parents
    ) -> Any:
        for index in self._cleared_gradients:
            tensors[index].grad = None
        if self._structure is None:
            return self._leaf_builders[0](outputs, arrays, tensors, parents)
        leaves = [build(outputs, arrays, tensors, parents) for build in self._leaf_builders]
        return pytree.replace_leaves(self._structure, leaves)

    def _list_host_inputs(
        self, tensors: Sequence[Tensor], results: list[object] | None
    ) -> list[Any]:
        if results is None:  # copied, in case a callback refills one buffer
            results = [pytree.map_leaves(_copy_host_leaf, call()) for call in self._host_callbacks]
        if (signatures := _list_host_signatures(results)) != self._host_signatures:
            raise CompileError(
                "ag.host returned a value of another type, shape or dtype than during tracing: "
                f"{signatures}, not {self._host_signatures}.\n{get_user_line()}"
            )
        if not self._has_traced_signatures(tensors):
            raise CompileError(
                "ag.host changed the dtype of a tensor in use, or whether it has a gradient. Do "
                f"that outside the compiled function.\n{get_user_line()}"
            )
        return [leaf for leaf in pytree.list_leaves(results) if leaf is not None]


def _has_new_history(before: Node | None, after: Node | None) -> bool:
    return before is not after and not get_history(before) is get_history(after) is History.LEAF


def _list_order_dependent_arrays(session: TraceSession, updated: Sequence[int]) -> list[int]:
    """Return the indices of the array arguments whose reshape aliases a write, or might."""
    indices = {id(array): index for index, array in enumerate(session.arrays)}
    return sorted(
        {
            index
            for reshape in session.trace.reshapes
            if (index := indices.get(id(reshape.owner))) is not None
            and (index in updated or reshape.is_copy_written())
        }
    )


def _copy_host_leaf(leaf: object) -> object:
    if type(leaf) is int and leaf not in INT64_RANGE:
        raise CompileError(f"{INTEGER_OVERFLOW_MESSAGE}.\n{get_user_line()}")
    return leaf.copy() if isinstance(leaf, np.ndarray) else leaf


def _list_host_signatures(results: list[object]) -> list[tuple[object, ...]]:
    return [
        (type(x), getattr(x, "shape", None), getattr(x, "dtype", None))
        for x in pytree.list_leaves(results)
    ]

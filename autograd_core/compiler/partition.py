"""One trace as two executables: a forward pass, and a backward pass that reads its residuals."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from ..arrays.memory_format import is_channels_last
from ..arrays.tracing import activate_trace, tracing_state
from ..errors import CompileError
from ..typing import Array
from ..utils.threads import create_fork_safe_lock
from .backends import Executable
from .backends.report import list_numpy_calls
from .frontend.guards.discovery import FunctionWrapper
from .frontend.memory_format import (
    MIN_IMAGE_RANK,
    move_channels,
    move_output_channels,
    restore_channels,
)
from .frontend.tensor_state import TensorState, slot_redirection
from .frontend.traced_array import get_examples
from .frontend.tracer import InputBinding, Trace, trace_function
from .host_target import Workspace, compile_for_host, lower_for_host, measure_allocations
from .ir import Value
from .ir.external_call import SubprogramCall
from .ir.opcodes import CALL_SUBPROGRAM, INPUT
from .passes.graph_splitting import split_graph

Backward = Callable[[Array], Sequence[Array]]
Forward = Callable[..., tuple[Sequence[Array], Backward | None]]

_workspace, _lock = Workspace(), create_fork_safe_lock()  # eager calls share one arena


class PartitionedProgram(FunctionWrapper):
    """A pure forward and backward pass, compiled for arguments like `arrays`.

    Args:
        forward: Takes the arrays, and returns a list of results and the backward pass or None. That
            maps a cotangent like the first result to a list of arrays.
        arrays: Concrete or traced examples of the arguments.

    Attributes:
        allocations: The memory of both executables.
        can_inline: Whether a compiled function can call both as subprograms.

    Raises:
        CompileError: If `forward` uses a tensor that it did not create, or cannot be traced.
    """

    function = None  # a compiled function that references this need not guard its arena

    def __init__(self, forward: Forward, arrays: Sequence[Array]) -> None:
        # As a subprogram, it runs under the lock of the calling function, and not under `_lock`.
        workspace = _workspace if tracing_state.trace is None else Workspace()
        trace, examples = Trace(create_state=TensorState), get_examples(list(arrays))
        self._are_inputs_moved = list(map(is_channels_last, examples))
        inputs = move_channels(examples, self._are_inputs_moved)
        with slot_redirection, np.errstate(all="ignore"):  # later calls cannot warn either
            graph = trace_function(partial(self._trace_passes, trace, forward), inputs, trace)
        if trace.state.captured_tensors:
            raise CompileError(
                "a fused function uses a tensor from outside: pass it as an argument"
            )
        # The passes are lowered together, so that the second reuses the first's packed operands.
        graph, are_moved = move_output_channels(lower_for_host(graph))
        self._are_results_moved = are_moved[: self._result_count]
        self._are_gradients_moved = are_moved[self._result_count :]
        self._forward, self._backward = (
            compile_for_host(part, workspace)
            for part in split_graph(graph, self._result_count, self._forward_check_count)
        )
        self.allocations = measure_allocations(self._forward) | measure_allocations(self._backward)
        has_numpy_call = list_numpy_calls(self._forward) or list_numpy_calls(self._backward)
        self.can_inline = not (graph.checks or has_numpy_call)

    def _trace_passes(self, trace: Trace, forward: Forward, *inputs: Array) -> list[object]:
        results, backward = forward(*restore_channels(inputs, self._are_inputs_moved))
        # Each result gets its value now, so that this precedes the cotangent in the graph.
        outputs = [
            trace.wrap_value(trace.lift_value(x), np.array(get_examples(x))) for x in results
        ]
        self._result_count, self._forward_check_count = len(outputs), len(trace.checks)
        self._is_cotangent_moved = _is_stored_channels_last(trace, outputs[0].value)
        (example,) = move_channels(
            [trace.ensure_traced(results[0]).example], [self._is_cotangent_moved]
        )
        cotangent_input = trace.add_input(example)
        trace.captured_inputs.append(InputBinding(cotangent_input.value, cotangent_input.value))
        (cotangent,) = restore_channels([cotangent_input], [self._is_cotangent_moved])
        return [*outputs, *(backward(cotangent) if backward else ())]

    def run_forward(self, arrays: Sequence[Array]) -> tuple[list[Any], list[Any]]:
        """Return the results, and the residuals for `run_backward`."""
        outputs = _run_executable(self._forward, move_channels(arrays, self._are_inputs_moved))
        results = _convert_outputs(outputs[: self._result_count], self._are_results_moved)
        return results, outputs[self._result_count :]

    def run_backward(
        self, arrays: Sequence[Array], residuals: Sequence[Array], cotangent: Array
    ) -> list[Any]:
        """Return the results of the backward pass, given the arguments of `run_forward`."""
        *inputs, cotangent = move_channels(
            [*arrays, cotangent], [*self._are_inputs_moved, self._is_cotangent_moved]
        )
        outputs = _run_executable(self._backward, [*inputs, *residuals, cotangent])
        return _convert_outputs(outputs, self._are_gradients_moved)


def _run_executable(executable: Executable, inputs: list[Any]) -> list[Any]:
    trace = tracing_state.trace
    if trace is None:
        with _lock:
            return executable.run(inputs)
    assert isinstance(trace, Trace)
    with activate_trace(None):
        examples = executable.run(get_examples(inputs))
    call = SubprogramCall(tuple(executable.output_types), executable)
    results = trace.builder.emit_call(CALL_SUBPROGRAM, list(map(trace.lift_value, inputs)), call)
    return list(map(trace.wrap_value, results, examples))


def _is_stored_channels_last(trace: Trace, value: Value) -> bool:
    """Return whether the backend would store `value` with its channels innermost."""
    if len(value.shape) < MIN_IMAGE_RANK:
        return False
    inputs = [x for x in trace.builder.values if x.opcode is INPUT]
    _, (is_moved,) = move_output_channels(
        lower_for_host(trace.builder.build_graph(inputs, [value]))
    )
    return is_moved


def _convert_outputs(arrays: Sequence[Array], are_moved: Sequence[bool]) -> list[Any]:
    return [x if x.ndim else x[()] for x in restore_channels(arrays, are_moved)]

"""A compiled graph as command buffers of kernel launches, with any NumPy calls between them."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import chain, starmap
from typing import TypeAlias

import numpy as np

from ...ir import Check, Value
from ...ir.attributes import Input
from ...ir.external_call import NumpyCall, SubprogramCall
from ...ir.opcodes import CALL_NUMPY, CALL_SUBPROGRAM
from ...passes.buffer_assignment import BufferLocation, BufferPlan
from ...passes.fusion import Kernel
from ...passes.inplace_updates import Schedule
from ..base import Argument, Arguments, KernelDescription
from . import jit
from .allocator import HostMemory, Workspace
from .codegen import gemm, loop, transpose
from .description import describe_cpu_kernel
from .opcodes import GEMM, SCALAR_TABLE
from .runtime import thread_pool
from .runtime.autotuner import Pace
from .runtime.executor import make_table, repeater, runner
from .runtime.executor_llvm import DONE, MISFIT, STOP_IF, STOPPED
from .runtime.launch import Address, Fixed, Step
from .scalar_batching import plan_table_launches

_LaunchArgument: TypeAlias = Address | Fixed | int
_NativeCommand: TypeAlias = tuple[int, list[int | BufferLocation]]  # code address, arguments
_Segment: TypeAlias = Callable[[Arguments], int | None]  # a command buffer, or a NumPy call


class CpuExecutable:
    """The CPU's `Executable`. It must not run concurrently with another of the same workspace.

    Attributes:
        memory: The arena and the constants.
        launches: The launches of all native kernels, in order.
        machine_code: The machine code of each distinct launch, which this keeps alive.
        parallel_kernels: The kernels that may run on several threads.
        command_buffer: The one command buffer, or None if NumPy calls divide the launches.
    """

    def __init__(
        self, schedule: Schedule, buffers: BufferPlan, target: jit.CpuTarget, workspace: Workspace
    ) -> None:
        self.graph, self.kernels = schedule.graph, schedule.kernels
        self.output_types = [value.array_type for value in self.graph.outputs]
        self.memory = HostMemory(buffers, workspace)
        self.memory_bytes = self.memory.byte_count
        self._updated_inputs = list(schedule.updates)
        self._input_dtypes = [  # None for a Python float
            None if value.get_attributes(Input).is_python_float else np.dtype(value.dtype.type)
            for value in self.graph.inputs
        ]
        # No callback refers to `self`, so that dropping it frees its memory without a collection.
        self._raise_check_error = partial(_raise_check_error, self.graph.checks, self.memory)

        launches = {
            kernel: _plan_launches(kernel, target)
            for kernel in self.kernels
            if kernel.root.opcode is not CALL_NUMPY
        }
        self.launches = list(chain.from_iterable(launches.values()))
        self._tuner = Pace([launch.cycles for launch in self.launches if launch.cut])
        self.parallel_kernels = {
            kernel
            for kernel in launches
            if self._tuner.ways and any(launch.cut for launch in launches[kernel])
        }
        self.machine_code = jit.kernels([launch.code for launch in self.launches])
        self._link_commands(self._encode_commands(launches, schedule.commit_index))

    # ---- Running ----

    def run(self, inputs: Sequence[Argument]) -> list[np.ndarray]:
        """See `Executable.run`."""
        outputs = [*starmap(np.empty, self.output_types)]
        if not self._run_checked((*inputs, *outputs)):
            with self.convert_inputs(inputs) as converted:
                if not self._run_checked((*converted, *outputs)):
                    raise ValueError(
                        f"the inputs have shapes {list(map(np.shape, inputs))}, but were traced "
                        f"with {[value.shape for value in self.graph.inputs]}: an array has been "
                        "resized in place. A gradient must keep its tensor's shape"
                    )
        return outputs

    def run_batch(
        self, batched_inputs: Sequence[np.ndarray], shared_inputs: Sequence[Argument]
    ) -> list[np.ndarray]:
        """See `Executable.run_batch`. All runs are one native call."""
        run_count = len(batched_inputs[0])
        outputs = [np.empty((run_count, *shape), dtype) for shape, dtype in self.output_types]
        completed_count = 0
        if run_count and self.command_buffer is not None:
            strides = [x.strides[0] for x in batched_inputs] + [0] * len(shared_inputs)
            header = np.array([run_count, *strides, *[x.strides[0] for x in outputs]], np.int64)
            first_inputs = [x[0, ...] for x in batched_inputs]
            run_all = repeater(self.command_buffer)
            if self.parallel_kernels:
                run_all = partial(self._tuner.timed, run_all, is_many=True)
            completed_count = run_all(
                (*first_inputs, *shared_inputs, *[x[0, ...] for x in outputs], header)
            )
        return [x[:completed_count] for x in outputs]

    @contextmanager
    def convert_inputs(self, inputs: Sequence[Argument]) -> Iterator[Arguments]:
        """Yield `inputs` in C order and native byte order, and then copy updates back.

        Raises:
            ValueError: If an input that the graph updates is read-only.
        """
        updated = {}
        for index in self._updated_inputs:
            array = inputs[index]
            if not isinstance(array, np.ndarray) or not array.flags.writeable:
                raise ValueError(
                    f"an array of shape {np.shape(array)} is updated in place, but is read-only"
                )
            updated[index] = array
        converted = tuple(
            [
                float(x) if dtype is None else np.asarray(x, dtype, "C").view(dtype)
                for x, dtype in zip(inputs, self._input_dtypes, strict=True)
            ]
        )
        yield converted
        for index, array in updated.items():
            array[...] = converted[index]

    def _run_checked(self, arguments: Arguments) -> bool:
        """Return whether the inputs matched the graph, and raise if a check failed."""
        status = self.try_run(arguments)
        if status == STOPPED:
            self._raise_check_error(arguments)
        return status == DONE

    def describe_kernel(self, kernel: Kernel) -> KernelDescription:
        """See `Executable.describe_kernel`."""
        return describe_cpu_kernel(kernel, kernel in self.parallel_kernels)

    # ---- Building ----

    def inline_launches(self, arguments: Sequence[Value]) -> list[Step]:
        """Return the launches for a caller whose values `arguments` are the inputs and outputs."""

        def rebind_argument(argument: _LaunchArgument) -> _LaunchArgument:
            if type(argument) is not Address:
                return argument
            location = self.memory.resolve_address(*argument)
            if isinstance(location, int):
                return Fixed(argument.value, location)
            assert location.argument_index is not None
            value = arguments[location.argument_index]
            return Address(
                value, value.layout.offset + location.byte_offset // value.dtype.itemsize
            )

        return [
            launch._replace(arguments=list(map(rebind_argument, launch.arguments)))
            for launch in self.launches
        ]

    def _encode_commands(
        self, launches: dict[Kernel, list[Step]], commit_index: int
    ) -> list[_NativeCommand | _Segment]:
        commands: list[Iterable[_NativeCommand | _Segment]] = [
            map(self._encode_launch, launches[kernel])
            if kernel in launches
            else [self._bind_numpy_call(kernel)]
            for kernel in self.kernels
        ]
        conditions = [check.failed for check in self.graph.checks]
        addresses = [self.memory.resolve_address(x, x.layout.offset) for x in conditions]
        commands.insert(commit_index, [(STOP_IF, [address]) for address in addresses])
        return list(chain.from_iterable(commands))

    def _resolve_argument(self, argument: _LaunchArgument) -> int | BufferLocation:
        if isinstance(argument, Address):
            return self.memory.resolve_address(*argument)
        return argument.address if isinstance(argument, Fixed) else argument

    def _encode_launch(self, launch: Step) -> _NativeCommand:
        address = self.machine_code[launch.code].address
        arguments = list(map(self._resolve_argument, launch.arguments))
        # A partial reduction is split even if it runs on one thread, to give the same result.
        if launch.cut is None or not (self.parallel_kernels or launch.cut.part_stride):
            return address, arguments
        return thread_pool.job(launch, address, arguments, self._tuner.least.ctypes.data)

    def _bind_numpy_call(self, kernel: Kernel) -> _Segment:
        call = kernel.root.get_attributes(NumpyCall)
        operands = list(map(self.memory.bind_view, kernel.root.operands))
        results = list(map(self.memory.bind_view, kernel.results))
        return lambda arguments: call.call_function(
            [view(arguments) for view in operands], [view(arguments) for view in results]
        )

    def _link_commands(self, commands: Sequence[_NativeCommand | _Segment]) -> None:
        """Set `try_run`, with one command buffer for each run of native commands."""
        # The first command buffer validates the inputs, so it exists even if it has no launch.
        native_runs: list[list[_NativeCommand]] = [[]]
        numpy_calls = []
        for command in commands:
            if isinstance(command, tuple):
                native_runs[-1].append(command)
            else:
                numpy_calls.append(command)
                native_runs.append([])
        first = make_table(self.graph.inputs, self._updated_inputs, native_runs[0])
        self.command_buffer = None if numpy_calls else first
        self.try_run: Callable[[Arguments], int] = runner(first)
        if numpy_calls:
            segments: list[_Segment] = [self.try_run]
            for call, native_run in zip(numpy_calls, native_runs[1:], strict=True):
                segments += [call, runner(make_table([], [], native_run))] if native_run else [call]
            self.try_run = partial(_run_segments, segments, self._raise_check_error)
        if self.parallel_kernels:
            self.try_run = partial(self._tuner.timed, self.try_run)


def _plan_launches(kernel: Kernel, target: jit.CpuTarget) -> list[Step]:
    root = kernel.root
    if root.opcode is CALL_SUBPROGRAM:
        callee = root.get_attributes(SubprogramCall).executable
        if not isinstance(callee, CpuExecutable):
            raise TypeError(f"the CPU backend cannot call a subprogram of type {type(callee)}")
        return callee.inline_launches([*root.operands, *kernel.results])
    if root.opcode is SCALAR_TABLE:
        return plan_table_launches(root)
    if root.opcode is GEMM:
        return [gemm.describe(root, target)]
    if transposition := transpose.copied(root):
        return [transpose.describe(root, *transposition, target)]
    return [loop.describe(kernel, target)]


def _raise_check_error(checks: Sequence[Check], memory: HostMemory, arguments: Arguments) -> None:
    for check in checks:
        if memory.view_value(check.failed, arguments):
            check.raise_error(memory.view_value(check.checked_value, arguments))


def _run_segments(
    segments: Sequence[_Segment],
    raise_check_error: Callable[[Arguments], None],
    arguments: Arguments,
) -> int:
    """A failed check raises here, since a second attempt would repeat the NumPy calls."""
    for run_segment in segments:
        status = run_segment(arguments)
        if status == STOPPED:
            raise_check_error(arguments)
        if status == MISFIT:
            return MISFIT
    return DONE

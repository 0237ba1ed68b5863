"""The compiler behind `arrays.eager_kernels`: one executable for each signature of a kernel."""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any
from weakref import ref

import numpy as np

from ..arrays.eager_kernels import EagerKernel
from ..arrays.memory_format import from_channels_last, is_channels_last
from ..typing import Array
from ..utils.threads import create_fork_safe_lock
from .backends.base import Arguments
from .executable_cache import KeyedCache
from .frontend.memory_format import move_channels, move_output_channels, restore_channels
from .frontend.tracer import trace_function
from .host_target import (
    Workspace,
    compile_for_host,
    lower_for_host,
    make_native_dispatcher,
    measure_allocations,
)

MAX_DISPATCHED_COUNT = 32  # of the programs that a kernel's native dispatcher tries

_workspace = Workspace()  # for the executables that run with the GIL held
_lock = create_fork_safe_lock()  # for the others


class EagerProgram:
    """A kernel's function, compiled for arguments with the shapes and dtypes of `examples`.

    Attributes:
        is_dispatchable: Whether the native dispatcher can run it on a caller's arguments.
    """

    def __init__(self, kernel: EagerKernel, examples: Sequence[Array | float]) -> None:
        self.allocations: dict[int, int] = {}
        self.check_guards: Callable[[], bool] | None = None
        self.is_dispatchable = False
        self.is_compiled = True
        if kernel.needs_guards:
            self.is_compiled = self._compile_guarded(kernel.function, examples)
        else:
            self._compile_function(kernel.function, examples)

    def _compile_guarded(
        self, function: Callable[..., object], examples: Sequence[Array | float]
    ) -> bool:
        """Compile `function` if its Python state can be guarded, and return whether it can."""
        from .function_guard import FunctionGuard, ImpureCallError  # built-in kernels need neither

        guard = FunctionGuard([function])
        if not guard.is_complete or guard.references_tensor:
            return False
        try:
            self._compile_function(lambda *args: guard.call_checked(function, args, {}), examples)
            self.check_guards = guard.finish_trace()
        except ImpureCallError:
            return False
        return True

    def _compile_function(
        self, function: Callable[..., object], examples: Sequence[Array | float]
    ) -> None:
        are_moved = self._are_inputs_moved = list(map(is_channels_last, examples))

        def list_outputs(*inputs: Array) -> list[object]:
            result = function(*restore_channels(inputs, are_moved))
            return [] if result is None else [result]

        with np.errstate(all="ignore"):  # later calls cannot warn either
            graph = trace_function(list_outputs, move_channels(examples, are_moved))
        graph, are_outputs_moved = move_output_channels(lower_for_host(graph))
        self._is_output_moved = any(are_outputs_moved)
        has_gil = getattr(sys, "_is_gil_enabled", lambda: True)()
        holds_gil = has_gil and not graph.checks and not any(x.opcode.is_call for x in graph.values)
        self.executable = compile_for_host(graph, _workspace if holds_gil else None)
        self.allocations = measure_allocations(self.executable)
        self._dispatch = make_native_dispatcher([self.executable]) if holds_gil else None
        self.is_dispatchable = holds_gil and not (self._is_output_moved or any(are_moved))

    def run(self, args: Sequence[Array | float]) -> Any:
        """Return the result for arguments of the traced shapes, with any memory layout."""
        inputs = move_channels(args, self._are_inputs_moved)
        if self._dispatch is None:
            with _lock:
                result = (self.executable.run(inputs) or [np.empty(0)])[0]
        elif (result := self._dispatch(tuple(inputs))) is NotImplemented:
            with self.executable.convert_inputs(inputs) as converted_inputs:
                result = self._dispatch(converted_inputs)
        return from_channels_last(result) if self._is_output_moved else result


class _KernelCache:
    """The programs of one kernel, and those among them that its dispatcher tries."""

    def __init__(self, kernel: EagerKernel) -> None:
        self.programs = KeyedCache[EagerProgram](on_evict=partial(_reset_dispatcher, ref(kernel)))
        self.dispatched: list[EagerProgram] = []


def _reset_dispatcher(get_kernel: Callable[[], EagerKernel | None], program: EagerProgram) -> None:
    kernel = get_kernel()
    if kernel is not None and program in kernel.cache.dispatched:
        kernel.cache.dispatched = [x for x in kernel.cache.dispatched if x is not program]
        kernel.reset_dispatcher()


def _install_dispatcher(kernel: EagerKernel, latest: EagerProgram) -> None:
    """Valid programs have read the same Python state, so the guards of `latest` serve for all."""
    others = [
        program
        for program in kernel.cache.dispatched
        if program is not latest and (program.check_guards is None or program.check_guards())
    ]
    check_guards = latest.check_guards
    if check_guards is not None and not check_guards():  # the function changes what it reads
        return
    programs = kernel.cache.dispatched = [latest, *others[: MAX_DISPATCHED_COUNT - 1]]
    dispatch = make_native_dispatcher([program.executable for program in programs])
    kernel.run_cached = (
        dispatch
        if check_guards is None
        else lambda args: dispatch(args) if check_guards() else NotImplemented
    )


def run_kernel(kernel: EagerKernel, args: Arguments) -> Any:
    """Run `kernel` on arguments that its dispatcher did not accept, and compile it if need be."""
    if kernel.cache is None:
        kernel.cache = _KernelCache(kernel)
    cache = kernel.cache
    key = tuple(
        [
            (x.shape, x.dtype, is_channels_last(x)) if type(x) is np.ndarray else type(x)
            for x in args
        ]
    )
    program = cache.programs.get_or_create(key, EagerProgram, kernel, args)
    if program is None or not program.is_compiled:
        return kernel.function(*args)
    if program.is_dispatchable and (program not in cache.dispatched or not kernel.has_dispatcher):
        _install_dispatcher(kernel, program)
    return program.run(args)

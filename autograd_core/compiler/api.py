"""`Compiled`, the result of `ag.compile`."""

from __future__ import annotations

import sys
import threading
import warnings
from collections.abc import Callable, Iterator
from functools import cached_property, partial, reduce, update_wrapper
from types import FunctionType, MethodType
from typing import Any, Concatenate, Generic, ParamSpec, Self, TypeVar, overload
from weakref import WeakSet

import numpy as np

from ..arrays.tracing import tracing_state
from ..core.context import context
from ..errors import CompileError
from ..utils.source_info import get_user_line
from ..utils.threads import register_fork_hooks
from .backends import Executable
from .backends.report import format_report, summarize_kernels
from .diagram_hook import Diagram, draw_kernels
from .executable_cache import FunctionCache
from .frontend.cache_key import Arguments, CacheKey, describe_changed_argument
from .frontend.garbage_collection import pause_collector_if_single_threaded
from .frontend.guards.discovery import FunctionWrapper
from .frontend.specialization import Specialization
from .frontend.trace_session import TraceSession
from .host_target import (
    HostExecutable,
    Workspace,
    check_backend_available,
    compile_for_host,
    measure_allocations,
)
from .ir import format_graph

P = ParamSpec("P")
MethodP = ParamSpec("MethodP")
R = TypeVar("R")
HostSpecialization = Specialization[HostExecutable]

MAX_SPECIALIZATION_COUNT = 32  # for each function, since their guards are tried one by one
WARNING_TRACE_COUNT = 8


class Compiled(FunctionWrapper, Generic[P, R]):
    """A function that runs as native code.

    Attributes:
        function: The eager function.
        traces: How often it has been traced.
    """

    def __init__(self, function: Callable[P, R]) -> None:
        if not callable(function):
            raise TypeError(
                f"compile takes a function or a module, not a {type(function).__name__}"
            )
        check_backend_available()
        update_wrapper(self, function, updated=())
        self.function: Callable[P, R] = function
        self.traces = 0
        self._specializations = FunctionCache[HostSpecialization](MAX_SPECIALIZATION_COUNT)
        self._latest: HostSpecialization | None = None
        self._was_trace_discarded = False
        self._lock = threading.RLock()  # a step reads and writes its state atomically
        self._workspace = Workspace()  # under that lock, one arena serves all specializations
        _instances.add(self)

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        if tracing_state.trace is not None or context.interceptors:
            # An enclosing trace inlines the function, and an interceptor must see each op.
            return self.function(*args, **kwargs)
        with self._lock:
            latest = self._latest
            result: Any = NotImplemented if latest is None or kwargs else latest.try_run(args)
            return self._select_and_run(args, kwargs) if result is NotImplemented else result

    def many(self, *stacks: np.ndarray) -> Any:
        """Call the function on each row of the arguments in turn, all in one native call.

        It reuses the latest call's executable, so the function must have been called with one such
        row, and must return only arrays or numbers.

        Args:
            *stacks: The arguments of all calls, stacked on axis 0.

        Returns:
            The results, stacked on axis 0. Execution stops before the first row that needs Python,
            such as one that fails a check. If no row has run, the result is None.

        Raises:
            ValueError: If the arguments differ in length.
        """
        if tracing_state.trace is not None or context.interceptors:
            return None
        if not all(type(x) is np.ndarray and x.ndim > 1 for x in stacks):
            return None
        if len(set(lengths := list(map(len, stacks)))) > 1:
            raise ValueError(f"many: the arguments must have as many rows each, not {lengths}")
        with self._lock:
            return self._latest.try_run_batch(stacks) if stacks and self._latest else None

    def _select_and_run(self, args: tuple[object, ...], kwargs: dict[str, object]) -> Any:
        arguments = Arguments(args, kwargs)
        for candidate in self._iterate_specializations():
            if (
                candidate.key == arguments.key
                and candidate.check_guards()
                and (tensors := candidate.bind_tensors(arguments)) is not None
            ):
                if candidate is not self._latest:
                    self._set_latest(candidate)
                return candidate.run(arguments, tensors)
        return self._trace_and_run(arguments.key, args, kwargs)

    def _iterate_specializations(self) -> Iterator[HostSpecialization]:
        if (latest := self._latest) is not None:
            yield latest
            yield from [x for x in self._specializations.list_entries() if x is not latest]

    def _set_latest(self, specialization: HostSpecialization) -> None:
        self._latest, allocations = specialization, measure_allocations(specialization.executable)
        self._specializations.mark_used(specialization, specialization, allocations)

    def _trace_and_run(
        self, key: CacheKey, args: tuple[object, ...], kwargs: dict[str, object]
    ) -> Any:
        if self.traces + 1 == WARNING_TRACE_COUNT and self._latest is not None:
            warnings.warn(
                f"{self!r} is being traced for the {WARNING_TRACE_COUNT}th time, now because "
                f"{_describe_cache_miss(self._latest, key)}. "
                "Tracing is slow: pass what changes as an array, or keep it in a Tensor",
                RuntimeWarning,
                stacklevel=4,
            )
        session = TraceSession(self.function, args, kwargs)
        with pause_collector_if_single_threaded():
            specialization = Specialization(
                session, partial(compile_for_host, workspace=self._workspace)
            )
        self.traces += 1
        # A tensor created on first use is a constant to this trace. The next captures it as state.
        self._was_trace_discarded = (
            not self._was_trace_discarded and session.trace.state.has_survivors()
        )
        if not self._was_trace_discarded:
            self._set_latest(specialization)
        tensors = specialization.bind_tensors(session.arguments)
        if tensors is None:
            raise CompileError(
                "a tensor changed its dtype, or lost or gained a gradient, during tracing. Make "
                f"that change outside the compiled function.\n{get_user_line()}"
            )
        host_results = [result for _, result in session.host_calls]
        return specialization.run(session.arguments, tensors, host_results)

    @overload
    def __get__(self, instance: None, owner: type | None = None) -> Self: ...
    @overload
    def __get__(
        self: Compiled[Concatenate[Any, MethodP], R], instance: object, owner: type | None = None
    ) -> Compiled[MethodP, R]: ...
    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else MethodType(self, instance)

    def __reduce__(self) -> str | tuple[object, ...]:
        """A copy is compiled again."""
        if not self._has_replaced_function():
            return type(self), (self.function,)
        if isinstance(self.function, FunctionType):
            return type(self), (self._importable_function,)
        return vars(self)["__qualname__"]

    def _has_replaced_function(self) -> bool:
        """Return whether the function's name refers to this object, as it does after `@compile`."""
        path = vars(self).get("__qualname__", "").split(".")
        module: object = sys.modules.get(self.__module__)
        return reduce(lambda owner, name: getattr(owner, name, None), path, module) is self

    @cached_property
    def _importable_function(self) -> FunctionType:
        """A copy of the function that pickle finds by name. cloudpickle can save it by value."""
        function: Any = self.function
        copy = FunctionType(
            function.__code__,
            function.__globals__,
            None,
            function.__defaults__,
            function.__closure__,
        )
        copy.__kwdefaults__ = function.__kwdefaults__
        copy.__name__, copy.__module__ = function.__name__, function.__module__
        copy.__qualname__ = f"{function.__qualname__}._importable_function"
        copy.__doc__ = function.__doc__
        vars(copy).update(vars(function))
        return copy

    def __repr__(self) -> str:
        return f"<compiled {getattr(self.function, '__name__', type(self.function).__name__)}>"

    def report(self) -> str:
        """Return the number of native kernels of the latest call, and its NumPy calls."""
        return "not traced yet" if self._latest is None else format_report(self._latest.executable)

    def get_executable(self) -> Executable:
        """Return the executable of the latest call, whose `graph` and `kernels` can be inspected.

        Raises:
            RuntimeError: If the function has not been called.
        """
        return self._get_latest().executable

    def format_ir(self, *, optimized: bool = False) -> str:
        """Return the intermediate representation of the latest call as text.

        Args:
            optimized: Whether to show the graph after all passes, which depends on the processor.
                By default, it is the graph as traced.

        Raises:
            RuntimeError: If the function has not been called.
        """
        latest = self._get_latest()
        return format_graph(latest.executable.graph if optimized else latest.graph)

    def draw(self) -> Diagram:
        """Return a diagram of the latest call's kernels, with the ops that were fused into each.

        Raises:
            RuntimeError: If the function has not been called.
        """
        return draw_kernels(summarize_kernels(self.get_executable()))

    def _get_latest(self) -> HostSpecialization:
        if self._latest is None:
            raise RuntimeError(f"{self!r} has no kernels until it has been called")
        return self._latest


_instances: WeakSet[Compiled[..., Any]] = WeakSet()


def _reset_locks() -> None:
    """A forked child has none of the other threads that were in the middle of a call."""
    for compiled in _instances:
        compiled._lock = threading.RLock()


register_fork_hooks(after_in_child=_reset_locks)


def _describe_cache_miss(latest: HostSpecialization, key: CacheKey) -> str:
    if description := describe_changed_argument(latest.key, key):
        return description
    if failed_guard := latest.guards.find_failed_guard():
        return f"`{failed_guard.label}` changed"
    return "a tensor's shape, dtype or gradient changed"

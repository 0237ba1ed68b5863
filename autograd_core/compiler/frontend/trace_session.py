"""One run of a function on traced arrays, which rejects whatever a replay would not repeat."""

from __future__ import annotations

import random
from collections import OrderedDict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import BuiltinFunctionType, CodeType, FrameType
from typing import Any

import numpy as np

from ... import rng
from ...arrays.tracing import activate_trace, host
from ...errors import CompileError
from ...utils import pytree
from ...utils.source_info import get_user_line, is_own_file
from ..ir.value import Value
from .cache_key import Arguments, is_array_argument
from .effects.host_callbacks import HostCallRecorder, freeze_local_variables
from .effects.printing import PrintRecorder
from .garbage_collection import pause_collector_if_single_threaded
from .guards.code_origin import Namespace
from .guards.discovery import GuardCollector
from .guards.executed_code import DRAW_HINT, ExecutionObserver, make_error_state_error
from .guards.guards import (
    CallGuard,
    ContainerGuard,
    ErrorStateGuard,
    FailingGuard,
    Guard,
    GuardSet,
    RngStateGuard,
    find_trapped_errors,
    list_label_names,
)
from .guards.state_changes import ChangeTracker
from .tensor_state import TensorState, slot_redirection, suspend_capture
from .traced_array import is_traced_array
from .tracer import Trace

_CHANGE_HINT = "Make that change outside the function, or keep the state in a Tensor"
_COPIED_CONTAINER_TYPES = (list, dict, OrderedDict)


class TraceSession:
    """One traced call of `function(*args, **kwargs)`.

    Attributes:
        trace: The trace that records it.
        arrays: The traced array for each array argument.
        array_inputs: The program's input for each of those.
        host_calls: Each host callback, and what it returned.
        host_inputs: The program's inputs for those results.
        collector: The state that was reachable from the function before it ran.
    """

    def __init__(
        self, function: Callable[..., object], args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> None:
        self.function, self.call = function, (args, kwargs)
        self.arguments = Arguments(args, kwargs)
        self.trace = Trace(self._call_host, TensorState)
        self._state: TensorState = self.trace.state
        self.arrays: list[Any] = []
        self.array_inputs: list[Value] = []
        self._host_recorder = HostCallRecorder(self.trace)
        self.host_calls, self.host_inputs = self._host_recorder.calls, self._host_recorder.inputs
        self._print_recorder = PrintRecorder(self.trace)
        self._root_globals = getattr(function, "__globals__", None)
        self._observer = ExecutionObserver(self, self._root_globals)
        self._changes = ChangeTracker(self._observer, self._is_traced_object)

        self._roots: list[tuple[str, object]] = [(getattr(function, "__name__", "self"), function)]
        self._roots += [(f"the {type(x).__name__} argument", x) for x in self.arguments.objects]
        self.collector = GuardCollector(root_globals=self._root_globals)
        self.collector.add_roots(self._roots)
        self._extra_guards: list[Guard] = [ErrorStateGuard()]  # which no walk finds
        self._getter_calls: set[object] = set()
        self._global_generators = _make_global_generator_guards()
        self._changes.add_guards(
            [*self.collector.guards.values(), *self._extra_guards, *self._global_generators]
        )

    @contextmanager
    def trace_call(self) -> Iterator[Any]:
        """Trace the call, and yield its result. Inside the block, tensors are still captured.

        Raises:
            CompileError: If the call cannot be replayed. Any exception undoes its changes.
        """
        try:
            if find_trapped_errors():
                raise make_error_state_error(self)
            if not self.collector.is_referenced("host") and id(host) not in self.collector.objects:
                self._reject_iterators(self.collector)  # advancing one cannot be undone
            with pause_collector_if_single_threaded(), slot_redirection, activate_trace(self.trace):
                yield self._call_function()
        except BaseException as error:
            self._changes.undo_own_changes()
            if not isinstance(error, CompileError):  # after that, `fit` repeats the call eagerly
                self._print_recorder.print_examples()
            raise

    def _call_function(self) -> object:
        args, kwargs = pytree.map_leaves(self._trace_argument, self.call)
        self._changes.add_guards(_make_argument_guards((*args, *kwargs.values())))
        try:
            with self._print_recorder.record_prints():
                if self.collector.is_referenced("print"):
                    self._print_recorder.intercept_print()
                result = self._observer.observe_call(self.function, args, kwargs)
        except Exception:
            if self.trace.unsupported_error is None:
                raise
        if self.trace.unsupported_error is not None:  # even if it was replaced or caught
            raise self.trace.unsupported_error
        if self.trace.caught_error is not None:
            raise self.trace.caught_error
        self._reject_changes()
        return result

    def _trace_argument(self, leaf: Any) -> object:
        if not is_array_argument(leaf):
            return leaf
        traced = self.trace.add_input(leaf)
        self.arrays.append(traced)
        self.array_inputs.append(traced.value)
        return traced

    def _is_traced_object(self, obj: object) -> bool:
        return is_traced_array(obj) or id(obj) in self._state.created_tensors

    def _call_host(self, callback: Callable[[], object]) -> object:
        self._reject_changes()
        callback = freeze_local_variables(callback, self.collector)
        code = getattr(callback, "__code__", None)
        with suspend_capture(self._state):
            with self._observer.enter_host_callback():
                result = callback()
            is_engine_callback = code is not None and is_own_file(code.co_filename)
            self._changes.accept_host_changes(is_engine_callback=is_engine_callback)
        return self._host_recorder.record_call(callback, result)

    # ---- Guards ----

    def build_guards(self) -> tuple[GuardSet, GuardCollector]:
        """Return the guards of the finished trace, and the collector that discovered them.

        Raises:
            CompileError: If that code uses an object whose state cannot be guarded.
        """
        observer = self._observer
        executed_code = observer.traced_code if observer.is_complete else None
        collector = GuardCollector(executed_code, self._root_globals)
        collector.add_roots(self._roots)
        for executed in observer.traced_code.values():
            collector.add_code(*executed)
        self._reject_unguardable_objects(collector)
        # A module that the function imported is new, and has no earlier snapshot.
        guards = [self.collector.guards.get(key, guard) for key, guard in collector.guards.items()]
        guards += self._extra_guards
        self._changes.add_guards(guards)
        snapshots = {
            guard: self._changes.initial_snapshots[guard]
            for guard in guards
            if not isinstance(guard, RngStateGuard)
        }
        if (label := self._find_reason_to_retrace(guards, collector)) is not None:
            snapshots = {FailingGuard(label): None}
        return GuardSet(snapshots), collector

    def _find_reason_to_retrace(self, guards: list[Guard], collector: GuardCollector) -> str | None:
        """Return the label of what makes this trace valid for the current call alone, or None."""
        if not self._observer.is_complete:
            return "sys.getprofile()"
        changed = self._changes.foreign_changes
        for guard in guards:
            is_generator = isinstance(guard, RngStateGuard)
            if guard in changed and (not is_generator or collector.is_used(guard.label)):
                return guard.label
        for generator in self._global_generators:
            if generator in changed and self._changes.may_draw_from(generator):
                return generator.label
        return self._observer.unrepeatable_call

    # ---- The `ObservationHandler` protocol ----

    def make_unsupported_error(self, problem: str, hint: str) -> CompileError:
        """See `ObservationHandler`."""
        return self.trace.make_unsupported_error(problem, hint)

    def handle_new_code(self, code: CodeType, namespace: Namespace) -> None:
        """See `ObservationHandler`."""
        guard_count = len(self.collector.guards)
        self.collector.add_code(code, namespace)
        if len(self.collector.guards) > guard_count:
            self._changes.add_guards(self.collector.guards.values())

    def handle_getter(self, guard: CallGuard) -> bool:
        """See `ObservationHandler`."""
        if guard.call_key in self._getter_calls:
            return True
        result = guard.take_snapshot()
        if not guard.matches_snapshot(result):  # it returns a new object or value every time
            return False
        self._getter_calls.add(guard.call_key)
        self._extra_guards.append(guard)
        self._roots.append((guard.label, result))
        self.collector.add_roots(self._roots[-1:])
        self._changes.add_guards([guard, *self.collector.guards.values()])
        return True

    def handle_method_call(self, frame: FrameType, method: BuiltinFunctionType) -> None:
        """See `ObservationHandler`."""
        self._changes.record_method_call(frame, method)

    # ---- Errors ----

    def _reject_iterators(self, collector: GuardCollector) -> None:
        for label, noun in collector.unguardable.items():
            if noun == "iterator" and collector.is_used(label):
                raise _make_unguardable_error(collector, label)

    def _reject_unguardable_objects(self, collector: GuardCollector) -> None:
        for label in collector.unguardable:
            if collector.is_used(label):
                raise _make_unguardable_error(collector, label)

    def _reject_changes(self) -> None:
        with activate_trace(None):
            change = self._changes.find_own_change()
        if change is None:
            return
        guard, source_line = change
        is_draw = isinstance(guard, RngStateGuard)
        action, hint = ("draws from", DRAW_HINT) if is_draw else ("changes", _CHANGE_HINT)
        self.trace.unsupported_error = CompileError(
            f"the function {action} `{guard.label}`, which a replay would not do. {hint}.\n"
            f"{source_line or _find_first_use(self.collector, guard.label)}"
        )
        raise self.trace.unsupported_error


def _find_first_use(collector: GuardCollector, label: str) -> str:
    """Return the first source line that names the state at `label`, or one of its owners."""
    source_lines = map(collector.find_reference, reversed(list_label_names(label)))
    return next(filter(None, source_lines), None) or get_user_line()


def _make_unguardable_error(collector: GuardCollector, label: str) -> CompileError:
    return CompileError(
        f"the function uses the {collector.unguardable[label]} `{label}`, whose state a replay "
        "could neither check nor advance. Pass its values in as arguments, or read them inside "
        f"ag.host.\n{_find_first_use(collector, label)}"
    )


def _make_global_generator_guards() -> list[RngStateGuard]:
    return [
        RngStateGuard("np.random", np.random.mtrand._rand),
        RngStateGuard("random", random._inst),
        RngStateGuard("ag.random.generator", rng.random.generator),
    ]


def _make_argument_guards(tree: Any) -> Iterator[Guard]:
    """Yield a guard for each list and dict. The function has copies, so a change would be lost."""
    if type(tree) in _COPIED_CONTAINER_TYPES:
        guard = ContainerGuard("an argument", tree)
        guard.is_thread_private = True
        yield guard
    if type(tree) in _COPIED_CONTAINER_TYPES or isinstance(tree, tuple):
        for item in tree.values() if isinstance(tree, dict) else tree:
            yield from _make_argument_guards(item)

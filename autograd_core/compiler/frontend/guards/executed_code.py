"""Observation of the code that runs during a trace, and of its calls into other libraries."""

from __future__ import annotations

import gc
import importlib
import random
import sys
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from types import BuiltinFunctionType, CodeType, FrameType
from typing import NamedTuple, Protocol, TypeVar

from ....arrays.tracing import activate_trace, tracing_state
from ....errors import CompileError
from ..garbage_collection import resume_collector
from .call_hooks import listen_to_calls
from .code_origin import Namespace, Origin, classify_code, get_package_name, is_pure_library
from .foreign_calls import (
    find_clock_type,
    format_builtin_name,
    format_function_name,
    is_file_access,
    is_pure_builtin,
    is_tensor_reader,
    list_arguments,
    make_getter_guard,
)
from .guards import CallGuard, find_trapped_errors, is_immutable_scalar

T = TypeVar("T")

DRAW_HINT = "Draw from ag.random, or wrap the draw in ag.host"
_CALL_HINT = (
    "Make the call outside the function and pass in its result, or wrap it in ag.host, which "
    "repeats it before every run"
)
_SEED_CODE = random.Random.seed.__code__
_THREAD_START_CODE = threading.Thread.start.__code__
_LOCK_FACTORY_CODE = getattr(threading.RLock, "__code__", None)  # NumPy's generators call it
_IMPORT_CODE = vars(importlib)["_bootstrap"]._find_and_load.__code__
_ENTROPY_NAMES = frozenset({"urandom", "_urandom"})


class ExecutedCode(NamedTuple):
    """A code object of the user's, and its globals."""

    code: CodeType
    namespace: Namespace


class ObservationHandler(Protocol):
    """Acts on what an `ExecutionObserver` sees."""

    def make_unsupported_error(self, problem: str, hint: str, /) -> CompileError:
        """Return the error for code that cannot be compiled."""

    def handle_new_code(self, code: CodeType, namespace: Namespace, /) -> None:
        """Called before the user's `code` first runs."""

    def handle_getter(self, guard: CallGuard, /) -> bool:
        """Add a guard on a getter of another library, and return whether that was possible."""

    def handle_method_call(self, frame: FrameType, method: BuiltinFunctionType, /) -> None:
        """Called before a C method runs, which may change its receiver."""


def make_error_state_error(handler: ObservationHandler) -> CompileError:
    """Return the error for tracing while NumPy traps floating-point errors."""
    modes = ", ".join(f"{error}={mode!r}" for error, mode in find_trapped_errors().items())
    return handler.make_unsupported_error(
        f"np.errstate({modes}) is in force, but compiled code cannot trap floating-point errors",
        "Call the eager function, use ag.detect_anomaly(), or test the result with np.isfinite",
    )


def _call_as_user(
    function: Callable[..., T], args: tuple[object, ...], kwargs: Mapping[str, object]
) -> T:
    """This frame counts as the user's, so a library function is checked even if it is the root."""
    return function(*args, **kwargs)


class ExecutionObserver:
    """Records the user's code that one call runs, and checks its calls into other libraries.

    Attributes:
        traced_code: The code that ran outside host callbacks, by `id`.
        host_code: The code that ran inside them.
        is_in_host: Whether a host callback is running.
        is_complete: Whether every event was seen. None is delivered at a debugger's prompt.
        has_started_thread: Whether the function or a host callback started a thread.
        may_draw_in_library: Whether library code ran that draws from `np.random` by default.
        unrepeatable_call: A call that was allowed on condition that the trace is not reused.
    """

    def __init__(self, handler: ObservationHandler, root_globals: object) -> None:
        self.traced_code: dict[int, ExecutedCode] = {}
        self.host_code: dict[int, ExecutedCode] = {}
        self.is_complete = self.is_collecting = False
        self.has_started_thread = self.may_draw_in_library = False
        self.unrepeatable_call: str | None = None
        self.engine_code: set[int] = set()
        self.settled_code: set[int] = set()
        self._handler, self._root_globals = handler, root_globals
        self.is_in_host = False
        # Keyed by `id`, since hashing code is slow. The list keeps those addresses in use.
        self._origins = {id(_call_as_user.__code__): Origin.USER}
        self._classified_code: list[CodeType] = []

    def observe_call(
        self, function: Callable[..., T], args: tuple[object, ...], kwargs: Mapping[str, object]
    ) -> T:
        """Return `function(*args, **kwargs)`.

        Raises:
            CompileError: If the function makes a call that can be neither guarded nor replayed.
        """
        with listen_to_calls(self):
            return _call_as_user(function, args, kwargs)

    @contextmanager
    def enter_host_callback(self) -> Iterator[None]:
        """Record code in `host_code` inside the block."""
        was_in_host, self.is_in_host = self.is_in_host, True
        try:
            yield
        finally:
            self.is_in_host = was_in_host

    # ---- Events ----

    def handle_python_call(self, frame: FrameType) -> None:
        """See `CallListener`."""
        code, origin = frame.f_code, self._get_origin(frame)
        if code is _IMPORT_CODE:
            _preload_pure_library(frame.f_locals["name"])
        elif origin is Origin.ENGINE or origin is Origin.EXEMPT:
            self.settled_code.add(id(code))
        elif code is _call_as_user.__code__:
            self.is_complete = True
        elif origin is Origin.USER:
            self._record_user_code(frame)
        elif code is _THREAD_START_CODE or _is_checking():
            self._check_library_call(frame, origin)

    def handle_builtin_call(self, frame: FrameType, function: BuiltinFunctionType) -> None:
        """See `CallListener`."""
        origin = self._get_origin(frame)
        if origin in (Origin.ENGINE, Origin.EXEMPT, Origin.UNKNOWN):
            return
        self._handler.handle_method_call(frame, function)
        is_allowed = (
            not is_file_access(function) if origin is Origin.PURE else is_pure_builtin(function)
        )
        if is_allowed or not _is_checking():
            return
        caller = self._find_responsible_origin(frame)
        if caller is Origin.USER or (caller is Origin.PURE and is_file_access(function)):
            self._reject_call(frame, format_builtin_name(function))

    def _record_user_code(self, frame: FrameType) -> None:
        key, executed = id(frame.f_code), ExecutedCode(frame.f_code, frame.f_globals)
        if self.is_in_host:
            self.host_code[key] = executed
        elif not self._is_incidental(frame):
            self.traced_code[key] = executed
            self.settled_code.add(key)
            with activate_trace(None):
                self._handler.handle_new_code(*executed)
            self._check_error_state()  # the function may be decorated with `np.errstate`
            if _is_checking() and (type_name := find_clock_type(frame.f_code)):
                self._reject_call(frame, f'{type_name}("now")')

    def _check_library_call(self, frame: FrameType, origin: Origin) -> None:
        code = frame.f_code
        if code is _THREAD_START_CODE:
            self.has_started_thread = True
            resume_collector()
            if not _is_checking():
                return
        if code is _SEED_CODE or not _ENTROPY_NAMES.isdisjoint(code.co_names):
            is_seeded = code is _SEED_CODE and frame.f_locals["a"] is not None
            if not is_seeded and not self._is_incidental(frame):
                problem = "a new random generator is seeded here"
                raise self._handler.make_unsupported_error(problem, DRAW_HINT)
        elif origin is Origin.UNKNOWN:
            self._check_unknown_call(frame)
        elif origin is Origin.PURE and code.co_name == "__exit__":  # as of `np.errstate`
            self._check_error_state()
        else:
            self.may_draw_in_library |= "random_state" in code.co_varnames
            self.settled_code.add(id(code))

    def _check_unknown_call(self, frame: FrameType) -> None:
        caller = self._find_responsible_origin(frame.f_back)
        package = get_package_name(frame.f_globals.get("__name__"))
        # The engine's own use of the standard library is pure. It calls others for the user.
        if caller is not Origin.USER and (
            caller is not Origin.ENGINE or package in sys.stdlib_module_names
        ):
            return
        if frame.f_code is _LOCK_FACTORY_CODE or self._is_incidental(frame):
            return
        receiver = next(iter(list_arguments(frame)), None)
        if is_tensor_reader(receiver, frame.f_code.co_name):
            return
        if isinstance(receiver, threading.Thread | threading.Barrier | threading.Condition):
            self.unrepeatable_call = format_function_name(frame)
            return
        guard = make_getter_guard(frame)
        if isinstance(receiver, threading.Event | threading.Semaphore):
            guard = CallGuard(f"threading.{type(receiver).__name__}()", _read_flags, receiver)
        with activate_trace(None):
            is_guarded = guard is not None and self._handler.handle_getter(guard)
        if not is_guarded:
            self._reject_call(frame, format_function_name(frame))

    def _check_error_state(self) -> None:
        if _is_checking() and find_trapped_errors():
            raise make_error_state_error(self._handler)

    def _reject_call(self, frame: FrameType, function_name: str) -> None:
        if not self._is_incidental(frame):
            raise self._handler.make_unsupported_error(
                f"the function calls {function_name} here, which is not known to be pure, and "
                "which a replay would not call again",
                _CALL_HINT,
            )

    # ---- The call stack ----

    def _get_origin(self, frame: FrameType) -> Origin:
        code = frame.f_code
        origin = self._origins.get(id(code))
        if origin is None:
            origin = classify_code(code, frame.f_globals, self._root_globals)
            self._origins[id(code)] = origin
            self._classified_code.append(code)
            if origin is Origin.ENGINE:
                self.engine_code.add(id(code))
        return origin

    def _find_responsible_origin(self, frame: FrameType | None) -> Origin | None:
        """Return the origin of the innermost code that is not transparent.

        Pure code counts only if the user called it. Unknown code on the stack has been accepted,
        with all that it calls.
        """
        is_within_pure_code = False
        while frame is not None:
            origin = self._get_origin(frame)
            if origin is Origin.PURE:
                is_within_pure_code = True
            elif origin is Origin.USER and is_within_pure_code:
                return Origin.PURE
            elif origin is not Origin.TRANSPARENT:
                return None if is_within_pure_code else origin
            frame = frame.f_back
        return None

    def _is_incidental(self, frame: FrameType | None) -> bool:
        """Return whether `frame` runs for an import, a finalizer or a tool."""
        # Other garbage-collection callbacks run before and after the one that sets `is_collecting`.
        callback_code = [getattr(callback, "__code__", None) for callback in gc.callbacks]
        while frame is not None and frame.f_code is not _call_as_user.__code__:
            if frame.f_code in callback_code:
                return True
            if frame.f_code.co_name == "__del__" or self._get_origin(frame) is Origin.EXEMPT:
                return True
            frame = frame.f_back
        return self.is_collecting or frame is None


def _preload_pure_library(module_name: str) -> None:
    """Import a module of a pure library from an event handler, where calls emit no events.

    Observing the import of a library such as SciPy takes longer than the rest of the trace.
    """
    if module_name not in sys.modules and is_pure_library(module_name):
        with suppress(Exception):  # the observed import then fails too, and raises in its caller
            importlib.import_module(module_name)


def _is_checking() -> bool:
    """Return False in a host callback and in a function that the program will call itself."""
    return tracing_state.trace is not None


def _read_flags(primitive: threading.Event | threading.Semaphore) -> tuple[object, ...]:
    """Return the flag or the count. If a trace leaves it unchanged, its calls had no effect."""
    return tuple(filter(is_immutable_scalar, list(vars(primitive).values())))

"""Delivery of one thread's call events, alongside debuggers, coverage tools and profilers.

From Python 3.12 the events come from `sys.monitoring`, under a tool ID of their own. Python 3.11
has only the profile hook, which is borrowed for the duration. Neither uses `sys.settrace`.
"""

from __future__ import annotations

import gc
import sys
from collections.abc import Callable, Container, Iterator
from contextlib import AbstractContextManager, contextmanager
from threading import get_ident
from types import BuiltinFunctionType, CodeType, FrameType, MethodDescriptorType
from typing import Any, Protocol

from ..patching import IGNORE_ARGUMENTS, SharedInstallation, make_thread_local_callable
from .closed_calls import CLOSED_CALL_TESTS

_MONITORING: Any = getattr(sys, "monitoring", None)
_TOOL_IDS = (4, 3, 5, 2, 1, 0)  # the first two are not reserved for any kind of tool
# A frame is unlinked before its variables are freed from 3.11.1, and 3.12 makes hooks slow to set.
_CAN_SUSPEND_HOOK = (3, 11, 1) <= sys.version_info < (3, 12)


class CallListener(Protocol):
    """Receives the events. An exception from a method is raised in the observed code.

    Attributes:
        engine_code: The `id`s of code objects none of whose events matter, in any trace.
        settled_code: The `id`s of code objects whose further calls do not matter.
        is_complete: Set to False if events were lost.
        is_collecting: Whether the garbage collector, and so any finalizer, is running.
    """

    engine_code: set[int]
    settled_code: set[int]
    is_complete: bool
    is_collecting: bool

    def handle_python_call(self, frame: FrameType) -> None:
        """Called when `frame` has been entered."""

    def handle_builtin_call(self, frame: FrameType, function: BuiltinFunctionType) -> None:
        """Called before `frame` calls a C function."""


@contextmanager
def listen_to_calls(listener: CallListener) -> Iterator[None]:
    """Send this thread's call events to `listener` inside the block."""

    def track_collection(phase: str, details: object) -> None:
        listener.is_collecting = phase == "start"

    listener.settled_code.add(id(track_collection.__code__))
    with _global_hooks, _global_hooks.on_collection.redirect_to(track_collection):
        source: Callable[[CallListener], AbstractContextManager[None]]
        source = _use_profile_hook if _global_hooks.tool_id is None else _use_monitoring
        with source(listener):
            yield


class _GlobalHooks(SharedInstallation):
    """The process-wide callbacks. In a thread that is not listening, they do nothing, in C."""

    def __init__(self) -> None:
        super().__init__()
        self.on_start, self.on_call, self.on_collection = (
            make_thread_local_callable(IGNORE_ARGUMENTS) for _ in range(3)
        )
        self.tool_id: int | None = None

    def _install_changes(self) -> None:
        gc.callbacks.append(self.on_collection)
        free_ids = [x for x in _TOOL_IDS if _MONITORING and _MONITORING.get_tool(x) is None]
        self.tool_id = free_ids[0] if free_ids else None
        if self.tool_id is not None:
            events = _MONITORING.events
            _MONITORING.use_tool_id(self.tool_id, "autograd_core")
            _MONITORING.register_callback(self.tool_id, events.PY_START, self.on_start)
            _MONITORING.register_callback(self.tool_id, events.CALL, self.on_call)
            _MONITORING.set_events(self.tool_id, events.PY_START | events.CALL)

    def _uninstall_changes(self) -> None:
        gc.callbacks.remove(self.on_collection)
        if self.tool_id is not None:
            _MONITORING.set_events(self.tool_id, 0)
            for event in (_MONITORING.events.PY_START, _MONITORING.events.CALL):
                _MONITORING.register_callback(self.tool_id, event, None)
            _MONITORING.free_tool_id(self.tool_id)


_global_hooks = _GlobalHooks()


@contextmanager
def _use_monitoring(listener: CallListener) -> Iterator[None]:
    engine_code, settled_code = listener.engine_code, listener.settled_code

    def handle_start(code: CodeType, offset: int) -> object:
        if id(code) not in settled_code:
            listener.handle_python_call(sys._getframe(1))
        return _MONITORING.DISABLE if id(code) in engine_code else None

    def handle_call(code: CodeType, offset: int, function: object, receiver: object) -> object:
        if id(code) in engine_code:
            return _MONITORING.DISABLE
        if type(function) is MethodDescriptorType:
            if issubclass(type(receiver), function.__objclass__):
                # Python 3.12 and 3.13 crash on some methods if the type is omitted.
                method = function.__get__(receiver, type(receiver))
                listener.handle_builtin_call(sys._getframe(1), method)
        elif issubclass(type(function), BuiltinFunctionType):
            listener.handle_builtin_call(sys._getframe(1), function)  # type: ignore[arg-type]
        return None

    on_start, on_call = _global_hooks.on_start, _global_hooks.on_call
    with on_start.redirect_to(handle_start), on_call.redirect_to(handle_call):
        yield


class _ProfileHook:
    """The profile function of one listener, which removes itself during closed calls.

    Any hook slows every instruction on Python 3.11, and a trace spends most of its time in them.
    """

    def __init__(self, listener: CallListener) -> None:
        self.listener, self.is_active, self.thread_id = listener, True, get_ident()
        self.function = self._make_function(listener.engine_code, listener.settled_code)

    def _make_function(
        self, engine_code: Container[int], settled_code: Container[int]
    ) -> Callable[[FrameType, str, Any], None]:
        listener = self.listener
        closed_call_tests = CLOSED_CALL_TESTS if _CAN_SUSPEND_HOOK else {}

        def handle_event(frame: FrameType, event: str, function: Any) -> None:
            if event == "call":
                key = id(frame.f_code)
                # A debugger keeps frames alive, which would delay the end of a suspension.
                if key in closed_call_tests and sys.gettrace() is None:
                    variables = frame.f_locals
                    if closed_call_tests[key](variables):
                        suspension = variables["<suspension>"] = _Suspension()
                        suspension.hook = self
                        suspension.caller = caller = frame.f_back
                        suspension.offset = caller and caller.f_lasti
                        sys.setprofile(None)
                        return
                if key not in settled_code:
                    listener.handle_python_call(frame)
            elif event == "c_call" and id(frame.f_code) not in engine_code:
                listener.handle_builtin_call(frame, function)

        return handle_event


class _Suspension:
    """Stored among the variables of a closed call, it reinstalls the hook when they are freed.

    That is when the call returns, unless a traceback keeps its frame alive. Then the caller has
    moved on unobserved, which is detected and reported.
    """

    __slots__ = ("caller", "hook", "offset")

    hook: _ProfileHook
    caller: FrameType | None
    offset: int | None

    def __del__(self) -> None:
        hook, frame = self.hook, sys._getframe().f_back
        if not hook.is_active:
            return
        if frame is not None and frame is self.caller and frame.f_lasti == self.offset:
            sys.setprofile(hook.function)
        else:
            hook.listener.is_complete = False
            if hook.thread_id == get_ident():
                sys.setprofile(hook.function)


@contextmanager
def _use_profile_hook(listener: CallListener) -> Iterator[None]:
    profiler: Any = sys.getprofile()
    if not (profiler is None or callable(profiler) or hasattr(profiler, "enable")):
        listener.is_complete = False  # a native profiler that could not be reinstalled
        yield
        return
    hook = _ProfileHook(listener)
    sys.setprofile(hook.function)
    try:
        yield
    finally:
        hook.is_active, replacement = False, sys.getprofile()
        if replacement is not hook.function:
            listener.is_complete = False
        if replacement is None or replacement is hook.function:
            if profiler is None or callable(profiler):
                sys.setprofile(profiler)
            else:
                profiler.enable()  # `cProfile` installs a C function
        del hook.function  # which refers to `hook`

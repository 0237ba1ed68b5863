"""The interface through which the compiler records array code, one thread at a time."""

from __future__ import annotations

import threading
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from functools import wraps
from typing import Any, Protocol, TypeVar, cast

from ..errors import CompileError

T = TypeVar("T")
F = TypeVar("F", bound=Callable[..., Any])


class Trace(Protocol):
    """What code outside the compiler may ask of an active trace."""

    memo: dict[Hashable, Any]  # data to keep for the duration of the trace

    @property
    def value_count(self) -> int:
        """The number of values recorded so far."""

    def call(self, function: Callable[..., Any], args: tuple[Any, ...], /) -> Any:
        """Record `function(*args)` as one step, and return its traced result."""

    def host(self, function: Callable[[], T], /) -> T:
        """Record a callback that runs before each execution, and return its traced result."""

    def depends_on_trace(self, tree: object, /) -> bool:
        """Return whether any leaf of `tree` is known only when the program runs."""

    def make_unsupported_error(self, problem: str, hint: str, /) -> CompileError:
        """Return the error for code that cannot be compiled. It stands even if it is caught."""


class _TracingState(threading.local):
    trace: Trace | None = None


tracing_state = _TracingState()


@contextmanager
def activate_trace(trace: Trace | None) -> Iterator[None]:
    """Make `trace` this thread's trace inside the block. None suspends the current one."""
    outer_trace, tracing_state.trace = tracing_state.trace, trace
    try:
        yield
    finally:
        tracing_state.trace = outer_trace


def traceable(function: F) -> F:
    """Make a function that needs concrete arrays one step of a trace."""

    @wraps(function)
    def call_or_record(*args: object) -> Any:
        trace = tracing_state.trace
        return function(*args) if trace is None else trace.call(call_or_record, args)

    call_or_record.__name__ = call_or_record.__name__.lstrip("_")
    return cast(F, call_or_record)


def is_compiling() -> bool:
    """Return whether `compile` is tracing the calling code."""
    return tracing_state.trace is not None


def is_traced(value: object) -> bool:
    """Return whether `value` is known only when a compiled function runs.

    Python cannot branch on such a value. `is_compiling()` does not tell, since a function that is
    being traced also handles ordinary constants.

    Args:
        value: An array, a number or a tensor, or lists, tuples and dicts of them.
    """
    trace = tracing_state.trace
    return trace is not None and trace.depends_on_trace(value)


def host(function: Callable[[], T]) -> T:
    """Return `function()`. Under `compile`, call it again before every run.

    This lets a compiled function use a value that only Python can compute.

    Args:
        function: Returns None, a number or an array, of the same shape and dtype on every call.

    Raises:
        CompileError: If the result's type, shape or dtype differs from the traced one.
    """
    trace = tracing_state.trace
    return function() if trace is None else trace.host(function)

"""Replay of `print`, with the values of each call.

Formatting a traced value returns a placeholder. A `print` becomes a call in the program, which
replaces each placeholder by the formatted value. No interpreter event carries the arguments of a C
function, so `builtins.print` is replaced while code that names it is traced. Other threads' calls
are forwarded in C.
"""

from __future__ import annotations

import builtins
import io
import re
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, NamedTuple, Protocol, TextIO

import numpy as np

from ....arrays.tracing import tracing_state
from ....errors import CompileError
from ....typing import Array
from ..patching import AttributePatcher, make_thread_local_callable

# NumPy's functions from an array to text.
TEXT_FUNCTIONS = frozenset({np.array2string, np.array_repr, np.array_str})

# Invisible characters delimit a placeholder, so that a fragment of one is noticed.
_START, _END = "\u2063", "\u2064"
_PLACEHOLDER = re.compile(f"{_START}<traced [^>]* #([0-9]+)>{_END}")


class PrintingTrace(Protocol):
    """The part of a trace that recording a `print` needs."""

    def call(self, function: Callable[..., object], args: tuple[object, ...], /) -> object:
        """Record `function(*args)` as one step, and return its traced result."""

    def ensure_traced(self, data: Any, /) -> object:
        """Return `data` as a traced array."""

    def add_check(
        self, failed: Any, value: Any, raise_error: Callable[[object], object], /
    ) -> None:
        """Record a deferred assertion."""

    def make_unsupported_error(self, problem: str, hint: str, /) -> CompileError:
        """Return the error for code that cannot be compiled."""


class _Field(NamedTuple):
    traced: object
    format_value: Callable[[Any], str]


class _PrintStep:
    """One `print`: its literal text, with a formatted value between each two parts."""

    __name__ = "print"  # in `report()`

    def __init__(
        self,
        literals: list[str],
        formatters: list[Callable[[Any], str]],
        stream_name: str,
        flush: bool,
    ) -> None:
        self._literals, self._formatters = literals, formatters
        self._stream_name, self._flush = stream_name, flush
        self.example_text: str | None = None

    def __call__(self, token: object, *values: object) -> np.bool_:
        """The first call is the tracer's, with example values, and prints nothing."""
        parts = zip(self._formatters, values, self._literals[1:], strict=True)
        text = self._literals[0] + "".join(f(value) + literal for f, value, literal in parts)
        if self.example_text is None:
            self.example_text = text
        else:
            self.write_text(text)
        return np.False_

    def write_text(self, text: str) -> None:
        stream = getattr(sys, self._stream_name)
        if stream is not None:
            stream.write(text)
            if self._flush:
                stream.flush()


class _ThreadState(threading.local):
    recorder: PrintRecorder | None = None


_thread_state = _ThreadState()
_builtin_print = builtins.print
_redirected_print = make_thread_local_callable(_builtin_print)
_print_patcher = AttributePatcher(builtins, {"print": _redirected_print})


def format_traced(traced: Array, format_value: Callable[[Any], str]) -> str:
    """Return the text of a traced array, in which `print` substitutes `format_value(array)`."""
    description = f"<traced {traced.dtype}{list(traced.shape)}"
    recorder = _thread_state.recorder
    if recorder is None or not recorder.is_active:
        return f"{description}>"
    return f"{_START}{description} #{recorder.add_field(traced, format_value)}>{_END}"


class PrintRecorder:
    """Records the `print` calls of one trace."""

    def __init__(self, trace: PrintingTrace) -> None:
        self._trace = trace
        self._fields: list[_Field] = []
        self._steps: list[_PrintStep] = []
        self._token: object = np.False_  # the previous step's result, which orders the steps
        self._streams = {"stdout": sys.stdout, "stderr": sys.stderr}
        self._patches: ExitStack | None = None

    @property
    def is_active(self) -> bool:
        """Whether this recorder's trace is the current one."""
        current_trace: object = tracing_state.trace
        return current_trace is self._trace

    @contextmanager
    def record_prints(self) -> Iterator[None]:
        """Collect placeholders inside the block, and prints once `intercept_print` is called."""
        outer_recorder, _thread_state.recorder = _thread_state.recorder, self
        try:
            yield
        finally:
            _thread_state.recorder = outer_recorder
            if self._patches is not None:
                self._patches.close()

    def intercept_print(self) -> None:
        """Redirect this thread's `print` until the end of `record_prints`."""
        if self._patches is None and builtins.print in (_builtin_print, _redirected_print):
            self._patches = ExitStack()
            self._patches.enter_context(_redirected_print.redirect_to(self._record_print))
            self._patches.enter_context(_print_patcher)

    def add_field(self, traced: Array, format_value: Callable[[Any], str]) -> int:
        """Keep the current contents of `traced`, and return the index of its placeholder."""
        snapshot = traced.copy() if isinstance(traced, np.ndarray) else traced
        self._fields.append(_Field(snapshot, format_value))
        return len(self._fields) - 1

    def print_examples(self) -> None:
        """Print what the traced call would have, for when it raises and no program will run."""
        for step in self._steps:
            step.write_text(step.example_text or "")

    def _record_print(
        self,
        *values: object,
        sep: str | None = None,
        end: str | None = None,
        file: TextIO | None = None,
        flush: bool = False,
    ) -> None:
        if tracing_state.trace is None or _is_importing():
            _builtin_print(*values, sep=sep, end=end, file=file, flush=flush)
            return
        if not self.is_active:
            raise self._trace.make_unsupported_error(
                "a fused function prints here", "Print outside the fused function"
            )
        stream_name = self._get_stream_name(sys.stdout if file is None else file)
        buffer = io.StringIO()
        _builtin_print(*values, sep=sep, end=end, file=buffer)
        parts = _PLACEHOLDER.split(buffer.getvalue())
        literals, fields = parts[::2], [self._fields[int(index)] for index in parts[1::2]]
        if any(_START in literal or _END in literal for literal in literals):
            raise self._trace.make_unsupported_error(
                "the text of a traced value is cut or edited before it is printed here",
                'Use a format specification, as in f"{loss:.3f}"',
            )
        step = _PrintStep(literals, [field.format_value for field in fields], stream_name, flush)
        operands = self._trace.ensure_traced(self._token), *[field.traced for field in fields]
        self._token = self._trace.call(step, operands)
        # The check never fails. It keeps the step from being eliminated as dead code.
        self._trace.add_check(self._token, self._token, bool)
        self._steps.append(step)

    def _get_stream_name(self, file: object) -> str:
        for name, stream in self._streams.items():
            if file is stream:
                return name
        raise self._trace.make_unsupported_error(
            "the function prints to a file here, but only sys.stdout and sys.stderr are replayed",
            "Return the values, and write them outside the function",
        )


def _is_importing() -> bool:
    """Return whether the caller of `print` is the body of a module, which runs only once."""
    frame = sys._getframe(2)
    return frame.f_code.co_name == "<module>" and frame.f_globals.get("__spec__") is not None

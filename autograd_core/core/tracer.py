"""Tracers: operands that take over the ops that are applied to them.

`Tensor` is the tracer of reverse mode, and has level 0. A transform that wraps values in tracers of
its own gives them a level from `enter_trace_level`, so an inner transform has a higher level than
an outer one. The operand with the highest level processes an op. It unwraps the operands of its
level and calls the op again, which then reaches the next level, and finally plain arrays.

Only `Tensor` has level 0. It may be handed any op, and passes it on if an operand is higher.
"""

from __future__ import annotations

import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from ..typing import Array


class Tracer:
    """Base class of the operands that intercept ops."""

    __slots__ = ()

    _trace_level = 0

    def _process_op(self, op: Any, arguments: Sequence[Any]) -> Any:
        """Return the result of the `Op` for `arguments`, among which this is the top tracer."""
        raise NotImplementedError

    def _wrap_constant(self, array: Array) -> Any:
        """Return `array` as a tracer of this class that depends on nothing."""
        raise NotImplementedError

    def _copy_value(self) -> Any:
        """Return a copy of the concrete values, for a use that has no derivative."""
        raise TypeError(f"a {type(self).__name__} has no concrete value")

    def _unwrap_untracked(self, operation: str) -> Any:
        """Return the concrete values, or raise if `operation` would then lose a derivative."""
        raise TypeError(f"{operation} needs a concrete value, not a {type(self).__name__}")


def find_top_tracer(arguments: Iterable[object]) -> Tracer | None:
    """Return the first of the tracers with the highest level, or None if there is no tracer."""
    top_tracer = None
    for argument in arguments:
        if isinstance(argument, Tracer) and (
            top_tracer is None or argument._trace_level > top_tracer._trace_level
        ):
            top_tracer = argument
    return top_tracer


class _TraceLevels(threading.local):
    innermost = 0


_levels = _TraceLevels()


@contextmanager
def enter_trace_level() -> Iterator[int]:
    """Yield a level above those of all the transforms that are running in this thread."""
    _levels.innermost += 1
    try:
        yield _levels.innermost
    finally:
        _levels.innermost -= 1

"""Guards for `fused` and `accelerated` functions, which run eagerly when a guard fails."""

from __future__ import annotations

import random
from collections.abc import Callable, Iterable, Mapping, Sequence
from types import BuiltinFunctionType, CodeType, FrameType
from typing import TypeVar

import numpy as np

from ..arrays.tracing import activate_trace, tracing_state
from ..core.tensor import Tensor
from ..errors import CompileError
from .frontend.guards.code_origin import Namespace
from .frontend.guards.discovery import FunctionWrapper, GuardCollector
from .frontend.guards.executed_code import ExecutionObserver
from .frontend.guards.guards import CallGuard, Guard, GuardSet, RngStateGuard

T = TypeVar("T")


class ImpureCallError(CompileError):
    """The function makes a call that an executable would not repeat, so it must run eagerly."""


class _ImpureCallDetector:
    """An `ObservationHandler` that accepts only pure calls into other libraries."""

    def __init__(self) -> None:
        self.error: ImpureCallError | None = None

    def make_unsupported_error(self, problem: str, hint: str) -> CompileError:
        self.error = ImpureCallError(problem)
        return self.error

    def handle_new_code(self, code: CodeType, namespace: Namespace) -> None:
        pass

    def handle_getter(self, guard: CallGuard) -> bool:
        return False

    def handle_method_call(self, frame: FrameType, method: BuiltinFunctionType) -> None:
        pass


class FunctionGuard(FunctionWrapper):
    """The Python state reachable from some functions. Create it just before tracing them.

    Attributes:
        is_complete: Whether all of that state can be guarded. That of an iterator cannot.
        references_tensor: Whether a tensor is reachable. Its values are not guarded.
    """

    function = None  # a compiled function that references a guard need not guard it in turn

    def __init__(self, roots: Iterable[object]) -> None:
        self._is_unchanged: Callable[[], bool] | None = None
        self._is_nested = tracing_state.trace is not None
        with activate_trace(None):
            try:
                collector = GuardCollector()
                collector.add_roots([("function", root) for root in roots])
                guards = list(collector.guards.values())
                self._state = _take_snapshot(x for x in guards if not isinstance(x, RngStateGuard))
            except CompileError:  # such as for a device array
                self.is_complete = self.references_tensor = False
                return
        guards += [RngStateGuard("random", x) for x in (np.random.mtrand._rand, random._inst)]
        self._generators = _take_snapshot(x for x in guards if isinstance(x, RngStateGuard))
        self.is_complete = not any(map(collector.is_used, collector.unguardable))
        self.references_tensor = any(isinstance(x, Tensor) for x in collector.objects.values())

    def call_checked(
        self, function: Callable[..., T], args: Sequence[object], kwargs: Mapping[str, object]
    ) -> T:
        """Return `function(*args, **kwargs)`, which is being traced.

        Raises:
            ImpureCallError: If it calls a function that is not known to be pure.
        """
        if self._is_nested:  # the enclosing trace checks the calls
            return function(*args, **kwargs)
        detector = _ImpureCallDetector()
        observer = ExecutionObserver(detector, getattr(function, "__globals__", None))
        try:
            result = observer.observe_call(function, tuple(args), kwargs)
        except Exception:
            if detector.error is None:
                raise
        if detector.error is not None:  # even if the function caught it
            raise detector.error
        if observer.unrepeatable_call is not None or not observer.is_complete:
            raise ImpureCallError("the function's calls could not all be checked")
        return result

    def finish_trace(self) -> Callable[[], bool] | None:
        """Return the test that the trace is still valid, or None if it always is."""
        with activate_trace(None):
            if self._generators.find_failed_guard() is not None:
                return lambda: False  # the trace holds one draw as a constant
        if not self._state.snapshots:
            return None
        self._is_unchanged = self._state.compile_check()
        return self

    def __call__(self) -> bool:
        return self._is_unchanged is not None and self._is_unchanged()


def _take_snapshot(guards: Iterable[Guard]) -> GuardSet:
    return GuardSet({guard: guard.take_snapshot() for guard in guards})

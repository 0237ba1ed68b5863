"""Eager kernels: functions of arrays that eager mode runs as one native call.

On a minibatch, a function of several NumPy calls spends its time on call overhead. Ops mark such
functions with `accelerated`, and the compiler registers itself here, so ops never import it.
"""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import Any, Protocol
from weakref import WeakSet

import numpy as np

from ..utils.capabilities import has_compiler
from .tracing import tracing_state

_ARGUMENT_TYPES = frozenset({np.ndarray, np.float32, np.float64, float})


class KernelCompiler(Protocol):
    def __call__(self, kernel: EagerKernel, args: tuple[Any, ...], /) -> Any:
        """Run `kernel.function(*args)` natively. It may also replace `kernel.run_cached`."""


_compiler: KernelCompiler | None = None
_is_enabled = os.environ.get("AUTOGRAD_EAGER_KERNELS", "").strip() != "0"
_kernels: WeakSet[EagerKernel] = WeakSet()


def register_kernel_compiler(compiler: KernelCompiler) -> None:
    """Set the function that compiles and runs kernels."""
    global _compiler
    _compiler = compiler


def set_eager_kernels(enabled: bool) -> None:
    """Turn eager mode's use of native code on or off, for the whole process.

    With it off, everything outside `compile` runs as plain NumPy, including functions under
    `accelerated` and `fused`. Results differ only by rounding. It is on by default, unless the
    environment sets `AUTOGRAD_EAGER_KERNELS=0`.

    Args:
        enabled: Whether to use native code.
    """
    global _is_enabled
    _is_enabled = bool(enabled)
    for kernel in _kernels:
        kernel.reset_dispatcher()


def are_eager_kernels_enabled() -> bool:
    """Return whether eager mode may use native code. Inside a trace, this loads no backend."""
    return _is_enabled and (tracing_state.trace is not None or has_compiler())


def make_eager_kernel(
    function: Callable[..., Any], should_compile: Callable[..., bool]
) -> Callable[..., Any]:
    """`ag.accelerated` without guards, for a function that depends only on its arguments."""
    return EagerKernel(function, should_compile).call


def _report_cache_miss(args: tuple[object, ...]) -> Any:
    return NotImplemented


class EagerKernel:
    """A function of arrays, and the predicate that says for which arguments to compile it.

    Attributes:
        needs_guards: Whether the function may read Python values that change.
        run_cached: Runs a recently used program that accepts the arguments, or returns
            NotImplemented.
        cache: The compiler's state for this kernel.
    """

    def __init__(
        self,
        function: Callable[..., Any],
        should_compile: Callable[..., bool],
        needs_guards: bool = False,
    ) -> None:
        self.function, self.should_compile = function, should_compile
        self.needs_guards = needs_guards
        self.run_cached: Callable[[tuple[Any, ...]], Any] = _report_cache_miss
        self.cache: Any = None
        _kernels.add(self)

    @property
    def has_dispatcher(self) -> bool:
        return self.run_cached is not _report_cache_miss

    def reset_dispatcher(self) -> None:
        self.run_cached = _report_cache_miss

    def call(self, *args: object) -> Any:
        result = self.run_cached(args)
        if result is not NotImplemented:
            return result
        if (
            _ARGUMENT_TYPES.issuperset(map(type, args))
            and self.should_compile(*args)
            and tracing_state.trace is None
            and are_eager_kernels_enabled()
            and _compiler is not None
        ):
            return _compiler(self, args)
        return self.function(*args)

    def __reduce__(self) -> tuple[object, ...]:
        """A copy is compiled again."""
        return type(self), (self.function, self.should_compile, self.needs_guards)

"""The compiler's entry points. They import it, and LLVM, on first use."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from typing import TYPE_CHECKING, Any, ParamSpec, TypeVar

from ..arrays.eager_kernels import EagerKernel, KernelCompiler, register_kernel_compiler
from ..errors import CompileError
from ..utils.capabilities import register_compiler_probe

if TYPE_CHECKING:
    from .api import Compiled

P = ParamSpec("P")
R = TypeVar("R")


def compile(function: Callable[P, R]) -> Compiled[P, R]:
    """Turn a function into native code: a training step, a gradient function, or a model.

    The first call traces the Python code. Later calls run only the native code, and return what
    `function` would, up to rounding. A call that cannot be replayed raises `CompileError`.

    Args:
        function: A function or a module.

    Returns:
        A callable with the signature of `function`.

    Raises:
        CompileError: If llvmlite is missing or unusable.
    """
    from .api import Compiled

    return Compiled(function)


def accelerated(
    function: Callable[..., Any], worthwhile: Callable[..., bool]
) -> Callable[..., Any]:
    """Run a function of arrays as one native call in eager mode.

    Calls with tensors or traced arrays, and all calls while eager kernels are off or unavailable,
    go to `function` itself. If a Python value that it reads changes, it is traced again, and after
    8 such values it runs in NumPy.

    Args:
        function: Takes arrays and floats, and returns one array. It may update its arguments in
            place, and then need not return anything.
        worthwhile: Takes the same arguments, and returns whether to run natively. It must decide
            by shape and dtype alone, so that runs are reproducible.

    Returns:
        A function that computes what `function` does, up to rounding.
    """
    return _AcceleratedFunction(function, worthwhile).call


class _AcceleratedFunction:
    """Exposes `function` to the guards of a compiled caller, which do not look into a kernel."""

    def __init__(self, function: Callable[..., Any], should_compile: Callable[..., bool]) -> None:
        self.function = function
        self._kernel = EagerKernel(function, should_compile, needs_guards=True)

    def call(self, *args: object) -> Any:
        return self._kernel.call(*args)


def register_compiler() -> None:
    """Offer the compiler to the layers below it, without importing it."""
    register_kernel_compiler(_run_eager_kernel)
    register_compiler_probe(_is_backend_available)


def _run_eager_kernel(kernel: EagerKernel, args: tuple[Any, ...]) -> Any:
    return _import_kernel_runner()(kernel, args)


@cache
def _import_kernel_runner() -> KernelCompiler:
    from .eager import run_kernel

    return run_kernel


def _is_backend_available() -> bool:
    from .host_target import check_backend_available

    try:
        check_backend_available()
    except CompileError:
        return False
    return True

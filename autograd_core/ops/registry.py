"""The op, or the composition of ops, that implements each NumPy function."""

from __future__ import annotations

import sys
from collections.abc import Callable, Mapping, Sequence
from importlib import import_module
from inspect import signature
from typing import Any, TypeVar

import numpy as np

Function = Callable[..., Any]
F = TypeVar("F", bound=Function)

IMPLEMENTATIONS: dict[Function, Function] = {}
_lazy_modules: dict[str, str] = {}  # module of ops -> the library whose functions it implements

# These return integers, booleans or metadata, so running them unrecorded loses no gradient.
NON_DIFFERENTIABLE_FUNCTIONS: set[Function] = {
    getattr(np, name)
    for name in """
        all allclose any argmax argmin argpartition argsort argwhere array_equal array_equiv
        array2string array_repr array_str can_cast common_type count_nonzero digitize flatnonzero
        isclose iscomplex iscomplexobj isin isneginf isposinf isreal isrealobj lexsort
        may_share_memory min_scalar_type nanargmax nanargmin ndim nonzero result_type searchsorted
        shape shares_memory size diag_indices_from tril_indices_from triu_indices_from
        einsum_path
    """.split()
} | {np.linalg.matrix_rank}


class UnsupportedArgumentsError(Exception):
    """NumPy accepts the arguments, but the implementation does not. The message names them."""


def implements(*numpy_functions: Function) -> Callable[[F], F]:
    """Return a decorator that registers a composition of ops for `numpy_functions`."""

    def register_implementation(implementation: F) -> F:
        IMPLEMENTATIONS.update(dict.fromkeys(numpy_functions, implementation))
        return implementation

    return register_implementation


def register_lazy_module(module_name: str, *, library: str) -> None:
    """Defer the import of a module of ops for a library that is slow to import.

    A program cannot call the library's functions before it has imported the library. So the module
    is imported by the first lookup that misses after that.

    Args:
        module_name: The absolute name of a module that registers implementations on import.
        library: The absolute name of the module whose functions it implements.
    """
    _lazy_modules[module_name] = library


def import_lazy_modules() -> None:
    """Import each lazily registered module whose library the program has imported."""
    for module_name, library in _lazy_modules.copy().items():
        if library in sys.modules:
            import_module(module_name)
            _lazy_modules.pop(module_name, None)  # last, so that other threads wait for the import


def get_implementation(function: Function) -> Function | None:
    """Return the op or the composition that implements `function`, or None."""
    if (implementation := IMPLEMENTATIONS.get(function)) is not None:
        return implementation
    if _lazy_modules:
        import_lazy_modules()
    return IMPLEMENTATIONS.get(function)


def call_implementation(
    implementation: Function, args: Sequence[object], kwargs: Mapping[str, object]
) -> Any:
    """Call `implementation`, and report arguments that its signature lacks as unsupported."""
    try:
        return implementation(*args, **kwargs)
    except TypeError:
        try:
            signature(implementation).bind(*args, **kwargs)
        except TypeError as error:
            raise UnsupportedArgumentsError(f"these arguments ({error})") from None
        raise


def reject_arguments(**kwargs: object) -> None:
    """Raise unless each argument is None. Such parameters exist only to match NumPy's signature."""
    for name, value in kwargs.items():
        if value is not None:
            raise UnsupportedArgumentsError(f"{name}=")

"""What the installed environment supports."""

from collections.abc import Callable
from functools import cache

_compiler_probe: Callable[[], bool] | None = None


def register_compiler_probe(probe: Callable[[], bool]) -> None:
    """Set the function that `has_compiler` calls on first use."""
    global _compiler_probe
    _compiler_probe = probe
    has_compiler.cache_clear()


@cache
def has_compiler() -> bool:
    """Return whether native CPU code can be generated. The first call loads and tests llvmlite."""
    return _compiler_probe is not None and _compiler_probe()

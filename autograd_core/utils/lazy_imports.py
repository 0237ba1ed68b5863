"""Package attributes that are imported on first use, to keep the package's own import fast."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable, Mapping
from importlib import import_module


class LazyAttributes:
    """Provides the module-level `__getattr__` and `__dir__` of a package.

    The package also imports the public names under `TYPE_CHECKING`, for static analysis.

    Args:
        package: The name of the package.
        submodules: The names of the submodules to import on first use.
        members: Maps each other lazy name to the relative name of the module that defines it.
        fallback: The `__getattr__` for all remaining names.
    """

    def __init__(
        self,
        package: str,
        submodules: Iterable[str],
        members: Mapping[str, str],
        fallback: Callable[[str], object],
    ) -> None:
        self._package, self._namespace = package, vars(sys.modules[package])
        self._submodules, self._members = frozenset(submodules), members
        self._fallback = fallback

    def load_attribute(self, name: str) -> object:
        """Import and return the attribute `name`. Later reads find it in the package itself."""
        if name in self._submodules:
            value = import_module(f".{name}", self._package)
        elif name in self._members:
            value = getattr(import_module(self._members[name], self._package), name)
        else:
            return self._fallback(name)
        self._namespace[name] = value
        return value

    def list_attributes(self) -> list[str]:
        """Return the names of all attributes of the package, without importing any."""
        return sorted({*self._namespace, *self._submodules, *self._members})

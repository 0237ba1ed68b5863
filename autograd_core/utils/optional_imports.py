"""Importing optional dependencies on first use."""

from __future__ import annotations

from importlib import import_module
from types import ModuleType


def import_optional(module: str, distribution: str | None = None) -> ModuleType:
    """Import a module that the default installation does not include.

    Args:
        module: The absolute name of the module.
        distribution: Its name on PyPI, if that differs from its top-level package.

    Raises:
        ModuleNotFoundError: If it is not installed. The message has the pip command.
    """
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        name = distribution or module.split(".")[0]
        raise ModuleNotFoundError(
            f"the optional dependency {name} is not installed: pip install {name}"
        ) from error

"""The function behind `Compiled.draw`. It is registered, since `viz` is a higher layer."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from typing import Any, Protocol


class Diagram(Protocol):
    """A picture that shows in a notebook."""

    source: str

    def render(self, format: str = "svg") -> bytes: ...
    def save(self, path: str | os.PathLike[str]) -> None: ...


KernelDrawer = Callable[[Sequence[Any]], Diagram]  # takes the result of `summarize_kernels`

_drawer: KernelDrawer | None = None


def register_kernel_drawer(drawer: KernelDrawer) -> None:
    """Set the function that `draw_kernels` calls."""
    global _drawer
    _drawer = drawer


def draw_kernels(summaries: Sequence[object]) -> Diagram:
    """Return the diagram of the kernels that `summaries` describe."""
    assert _drawer is not None  # importing `autograd_core` registers one
    return _drawer(summaries)

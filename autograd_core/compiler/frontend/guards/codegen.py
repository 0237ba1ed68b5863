"""Code generation for the checks that run before every compiled call.

They form one Python expression, since a loop over them would cost more than the checks themselves.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any


class GuardCodeBuilder:
    """Builds a function from expressions that refer to arbitrary objects."""

    def __init__(self) -> None:
        self._namespace: dict[str, object] = {}

    def bind_object(self, obj: object) -> str:
        """Return an identifier by which the expressions can refer to `obj`."""
        identifier = f"_{len(self._namespace)}"
        self._namespace[identifier] = obj
        return identifier

    def build_conjunction(self, expressions: Iterable[str]) -> Callable[[], Any]:
        """Return a function that evaluates `expressions`, joined by `and`."""
        return eval("lambda: " + (" and ".join(expressions) or "True"), self._namespace)

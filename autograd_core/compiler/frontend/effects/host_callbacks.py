"""Recording of `ag.host` callbacks, whose results are inputs of the program."""

from __future__ import annotations

from collections.abc import Callable
from types import CellType, FunctionType
from typing import NamedTuple

import numpy as np

from ....utils import pytree
from ...ir.value import Value
from ..guards.discovery import GuardCollector
from ..tensor_state import CapturingTrace


class HostCall(NamedTuple):
    """A callback, and a copy of what it returned during the trace."""

    callback: Callable[[], object]
    result: object


class HostCallRecorder:
    """The host callbacks of one trace.

    Attributes:
        calls: The calls, in order.
        inputs: The program's input for each leaf of their results that is not None.
    """

    def __init__(self, trace: CapturingTrace) -> None:
        self.calls: list[HostCall] = []
        self.inputs: list[Value] = []
        self._trace = trace

    def record_call(self, callback: Callable[[], object], result: object) -> object:
        """Record that `callback` returned `result`, and return that with traced leaves.

        Raises:
            CompileError: If a leaf of `result` is not a number, an array or None.
        """
        self.calls.append(HostCall(callback, pytree.map_leaves(self._copy_leaf, result)))
        return pytree.map_leaves(self._make_input, result)

    def _copy_leaf(self, leaf: object) -> object:
        if not isinstance(leaf, np.ndarray | np.generic | int | float | None):
            raise self._trace.make_unsupported_error(
                f"ag.host returns a {type(leaf).__name__} here", "Return numbers or arrays"
            )
        return leaf.copy() if isinstance(leaf, np.ndarray) else leaf

    def _make_input(self, leaf: object) -> object:
        if leaf is None:
            return None
        traced = self._trace.add_input(leaf)
        self.inputs.append(traced.value)
        return traced


def freeze_local_variables(
    callback: Callable[[], object], collector: GuardCollector
) -> Callable[[], object]:
    """Return `callback` with the traced call's variables, such as a loop counter, as they are now.

    The variables that existed before the call, which `collector` has found, stay shared.
    """
    if not isinstance(callback, FunctionType) or not callback.__closure__:
        return callback
    if id(callback) in collector.objects:
        return callback
    cells = tuple(
        cell if (id(cell), "cell_contents") in collector.guards else CellType(cell.cell_contents)
        for cell in callback.__closure__
    )
    frozen = FunctionType(
        callback.__code__, callback.__globals__, None, callback.__defaults__, cells
    )
    frozen.__kwdefaults__ = callback.__kwdefaults__
    return frozen

"""Scheduling of input updates: in place where that is safe, and otherwise by a final copy.

No input is overwritten until everything that can fail has run, so a call that raises has no effect.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from ..ir import Graph, Value
from ..ir.opcodes import GATHER
from .fusion import Kernel


class Schedule(NamedTuple):
    """The kernels that compute a graph.

    Attributes:
        graph: The final graph.
        kernels: The kernels, in execution order.
        commit_index: The number of kernels to run before the checks are tested. None of those
            overwrites an input, and no later kernel can fail.
        updates: For the index of each updated input, the value that is stored in its buffer.
    """

    graph: Graph
    kernels: Sequence[Kernel]
    commit_index: int
    updates: Mapping[int, Value]


def schedule_updates(graph: Graph, kernels: Sequence[Kernel]) -> Schedule:
    """Drop each copy from `append_update_copies` whose source can be computed in place."""
    commit_index = _find_commit_index(graph, kernels)
    updates = dict(graph.updates)
    if updates:
        accesses = _Accesses(kernels)
        for index, copy in graph.updates.items():
            source = copy.operands[0].base
            if accesses.can_overwrite(graph.inputs[index], source, commit_index):
                updates[index] = source
    elided = set(graph.updates.values()) - set(updates.values())
    kernels = [kernel for kernel in kernels if kernel.root not in elided]
    return Schedule(graph, kernels, commit_index, updates)


def _find_commit_index(graph: Graph, kernels: Sequence[Kernel]) -> int:
    checked = {value.base for value in graph.checked_values}
    for index in reversed(range(len(kernels))):
        if kernels[index].root.opcode.is_call or not checked.isdisjoint(kernels[index].outputs):
            return index + 1
    return 0


class _Accesses:
    """The indices of the kernels that write and read each buffer."""

    def __init__(self, kernels: Sequence[Kernel]) -> None:
        self._kernels = kernels
        self._writers: dict[Value, int] = {}
        self._readers: dict[Value, list[tuple[int, Value]]] = defaultdict(list)
        for index, kernel in enumerate(kernels):
            for value in kernel.outputs:
                self._writers[value] = index
            for value in kernel.inputs:
                self._readers[value.base].append((index, value))

    def can_overwrite(self, old: Value, new: Value, commit_index: int) -> bool:
        writer = self._writers.get(new, -1)
        if writer < commit_index or new.opcode.overwrites_target:
            return False
        # A loop may overwrite the element that it has just read, and no other live element.
        is_elementwise_loop = new.opcode.is_elementwise and all(
            value.opcode is not GATHER for value in self._kernels[writer].values
        )
        return all(
            reader < writer or (reader == writer and is_elementwise_loop and operand is old)
            for reader, operand in self._readers[old]
        )

"""Grouping of values into kernels, so that a chain of elementwise ops is one pass over memory.

In reverse order, each fusible value joins the loop of its first consumer, if that reads it one
element per iteration. It is stored only if a later kernel or the caller needs it.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from operator import attrgetter

from ...typing import Shape
from ..ir import Graph, Value
from ..ir.opcodes import RESULT, VIEW


@dataclass(eq=False)
class Kernel:
    """Values that are computed together.

    Attributes:
        root: The last value, which determines the type of kernel.
        position: The index of `root` in the graph's values.
        results: The values that `root` writes to memory: itself, or the results of a call.
        fused: The values that are computed in registers, in reverse order.
        stored: The fused values that are also written to memory.
    """

    root: Value
    position: int
    results: list[Value]
    fused: list[Value] = field(default_factory=list)
    stored: list[Value] = field(default_factory=list)

    @property
    def loop_shape(self) -> Shape:
        """The iteration space, if the kernel is a loop."""
        return get_loop_operands(self.root)[0].shape

    @property
    def values(self) -> list[Value]:
        """All values that the kernel computes, in execution order."""
        return [*self.fused[::-1], self.root]

    @property
    def inputs(self) -> list[Value]:
        """The values that the kernel reads from memory, possibly with repeats."""
        values = self.values
        computed = set(values)
        return [
            operand for value in values for operand in value.operands if operand not in computed
        ]

    @property
    def outputs(self) -> list[Value]:
        """The values that the kernel writes to memory."""
        return self.results + self.stored


def get_loop_operands(value: Value) -> tuple[Value, ...]:
    """Return the operands that `value` reads one element per iteration."""
    first = value.opcode.first_loop_operand
    return () if first is None else value.operands[first:]


def fuse_values(graph: Graph, can_fuse: Callable[[Value, Kernel], bool]) -> list[Kernel]:
    """Return the kernels of a lowered graph, in execution order.

    Args:
        graph: The graph to compute.
        can_fuse: The backend's policy, which is asked only about fusions that are correct.
    """
    kernels: list[Kernel] = []
    roots = {value.base for value in graph.roots}
    call_results: dict[Value, list[Value]] = defaultdict(list)
    # For each value, whether each consumer reads it only one element per iteration.
    consumers: dict[Value, dict[Kernel, bool]] = defaultdict(dict)
    for position in reversed(range(len(graph.values))):
        value = graph.values[position]
        opcode = value.opcode
        if opcode is RESULT:
            call_results[value.operands[0]].insert(0, value)
        if not opcode.needs_kernel or not value.size:
            continue
        kernel = min(consumers[value], key=attrgetter("position"), default=None)
        if kernel and opcode.is_fusible and consumers[value][kernel] and can_fuse(value, kernel):
            kernel.fused.append(value)
            if len(consumers[value]) > 1 or value in roots:
                kernel.stored.append(value)
        else:
            kernel = Kernel(value, position, call_results[value] if opcode.is_call else [value])
            kernels.append(kernel)
        first = opcode.first_loop_operand
        for index, operand in enumerate(value.operands):
            is_streamed = first is not None and index >= first and operand.opcode is not VIEW
            uses = consumers[operand.base]
            uses[kernel] = is_streamed and uses.get(kernel, True)
    return kernels[::-1]

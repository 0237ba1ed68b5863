"""A whole computation: its values in execution order, and its interface to the caller."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from itertools import chain
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from .value import Value


class Check(NamedTuple):
    """A deferred assertion, such as a bounds check. Execution must stay safe when it fails.

    If the boolean `failed` is true, no input is updated, and `raise_error` is called with the
    contents of `checked_value`.
    """

    failed: Value
    checked_value: Value
    raise_error: Callable[[np.ndarray], object]


@dataclass(frozen=True, eq=False, repr=False)
class Graph:
    """An immutable function from arrays to arrays, which may also overwrite its inputs.

    Attributes:
        values: Every value, including the inputs, each after its operands.
        inputs: The `INPUT` values, in the order in which the caller passes them.
        outputs: The values to return.
        updates: The new contents of inputs, by index in `inputs`. Every other value reads the
            previous contents.
        checks: The assertions that must hold before any input is updated.
        is_lowered: Whether memory layouts have been chosen. Every value but a view is then stored
            in C order, and no view is taken of a view.
    """

    values: tuple[Value, ...]
    inputs: tuple[Value, ...]
    outputs: tuple[Value, ...]
    updates: Mapping[int, Value] = field(default_factory=dict)
    checks: tuple[Check, ...] = ()
    is_lowered: bool = False

    def __repr__(self) -> str:
        return f"<Graph of {len(self.values)} values>"

    @property
    def checked_values(self) -> list[Value]:
        """The values that the checks read."""
        return [value for check in self.checks for value in (check.failed, check.checked_value)]

    @property
    def roots(self) -> list[Value]:
        """The values that are read after execution: outputs, updates and checked values."""
        return [*self.outputs, *self.updates.values(), *self.checked_values]

    def count_uses(self) -> Counter[Value]:
        """Return how often each value is an operand or a root."""
        operands = chain.from_iterable(map(attrgetter("operands"), self.values))
        return Counter(chain(self.roots, operands))

    def replace_values(self, values: Iterable[Value], mapping: Mapping[Value, Value]) -> Graph:
        """Return a graph of `values`, whose inputs and roots are translated by `mapping`."""

        def map_values(originals: Iterable[Value]) -> tuple[Value, ...]:
            return tuple([mapping.get(value, value) for value in originals])

        checks = [
            Check(mapping.get(failed, failed), mapping.get(checked, checked), raise_error)
            for failed, checked, raise_error in self.checks
        ]
        return Graph(
            tuple(values),
            map_values(self.inputs),
            map_values(self.outputs),
            dict(zip(self.updates, map_values(self.updates.values()), strict=True)),
            tuple(checks),
            self.is_lowered,
        )


def rewrite_graph(
    graph: Graph, replacements: Mapping[Value, Value], order: Iterable[Value] | None = None
) -> Graph:
    """Return `graph` with some values replaced, and with their users rebuilt.

    Args:
        graph: The graph to rewrite. It is not modified, and is returned if nothing changes.
        replacements: A new value for each value to replace, which takes its position. The operands
            of a new value are values in `order`, and are replaced in turn.
        order: The values of the new graph before replacement, by default `graph.values`. It may
            omit values that are no longer used, and add values that the replacements need.
    """
    if not replacements and order is None:
        return graph
    mapping: dict[Value, Value] = {}
    replaced = mapping.keys()
    values = []
    for original in graph.values if order is None else order:
        value = replacements.get(original, original)
        if not replaced.isdisjoint(value.operands):
            operands = tuple(map(mapping.get, value.operands, value.operands))
            value = Value(value.opcode, operands, value.shape, value.dtype, value.attributes)
        if value is not original:
            mapping[original] = value
        values.append(value)
    return graph.replace_values(values, mapping)

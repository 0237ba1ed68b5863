"""Channels-last images as the inputs and outputs of eager mode's executables.

An executable takes only arrays in C order. So a channels-last image is passed with its axes moved,
and the trace moves them back, which is free. A network then transposes no image between layers.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from ...arrays.memory_format import from_channels_last, to_channels_last
from ..ir import Graph, Layout, Value
from ..ir.layout import sort_axes_by_stride
from ..ir.opcodes import VIEW

MIN_IMAGE_RANK = 4  # batch, channels and two spatial axes


def move_channels(arrays: Sequence[Any], are_channels_last: Sequence[bool]) -> list[Any]:
    """Return `arrays` in their memory order, as an executable takes them."""
    pairs = zip(arrays, are_channels_last, strict=True)
    return [to_channels_last(array) if is_moved else array for array, is_moved in pairs]


def restore_channels(arrays: Sequence[Any], are_channels_last: Sequence[bool]) -> list[Any]:
    """Undo `move_channels`."""
    pairs = zip(arrays, are_channels_last, strict=True)
    return [from_channels_last(array) if is_moved else array for array, is_moved in pairs]


def move_output_channels(graph: Graph) -> tuple[Graph, list[bool]]:
    """Return a lowered graph with each channels-last output transposed, and which those are."""
    views = list(map(_view_channels_last, graph.outputs))
    outputs = tuple([view or value for view, value in zip(views, graph.outputs, strict=True)])
    views_by_base = defaultdict(list)
    for view in views:
        if view and view.opcode is VIEW:
            views_by_base[view.base].append(view)
    values = tuple([x for value in graph.values for x in (value, *views_by_base.get(value, ()))])
    return replace(graph, values=values, outputs=outputs), [view is not None for view in views]


def _view_channels_last(value: Value) -> Value | None:
    """Return `value` with axis 1 moved to the end, if that is its memory order."""
    rank = len(value.shape)
    if rank < MIN_IMAGE_RANK or value.layout.is_contiguous():
        return None
    layout = value.layout.select_axes((0, *range(2, rank), 1))
    if sort_axes_by_stride(layout) != tuple(range(rank)):
        return None
    if layout == Layout.from_shape(value.base.shape):
        return value.base
    return Value(VIEW, (value.base,), layout.shape, value.dtype, layout)

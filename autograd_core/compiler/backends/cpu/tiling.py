"""Selection of the register tile of a GEMM: the block of its result that stays in registers."""

from __future__ import annotations

from collections.abc import Iterator
from functools import lru_cache
from math import prod
from typing import NamedTuple

from ....typing import Shape
from ....utils.arithmetic import ceil_divide

MAX_TILE_ROWS = 14
MAX_TILE_VECTORS = 4
MIN_PIPELINED_SUMS = 8  # with fewer independent sums, the multiply-add latency is the bottleneck


class Tile(NamedTuple):
    """A block of the result, whose rows may span several axes.

    Attributes:
        split_length: The extent along the one row axis that is split into tiles.
        full_axis_count: The number of later row axes, which the tile covers entirely.
        vector_count: The width, in vectors.
        cycles: The estimated time for all tiles to advance by one along the inner dimension.
    """

    split_length: int
    full_axis_count: int
    vector_count: int
    cycles: float


@lru_cache(1024)
def choose_tile(
    row_shape: Shape, row_vector_count: int, register_count: int, tile_width: int | None = None
) -> Tile:
    """Return the tile with the lowest estimated time.

    Args:
        row_shape: The lengths of the result's row axes.
        row_vector_count: The number of vectors in one row of the result.
        register_count: The number of vector registers.
        tile_width: The tile's `vector_count`, if that is already fixed.
    """
    widths = [tile_width] if tile_width else range(1, min(MAX_TILE_VECTORS, row_vector_count) + 1)
    tiles = [
        tile
        for width in widths
        for tile in _enumerate_tiles(row_shape, row_vector_count, register_count, width)
    ]
    return min(tiles, key=lambda tile: (tile.cycles, tile.full_axis_count))


def _enumerate_tiles(
    row_shape: Shape, row_vector_count: int, register_count: int, width: int
) -> Iterator[Tile]:
    max_row_count = min((register_count - width - 2) // width, MAX_TILE_ROWS)
    panel_count = ceil_divide(row_vector_count, width)
    for axis, length in enumerate(row_shape):
        rows_per_index = prod(row_shape[axis + 1 :])
        for split_length in range(1, min(length, max_row_count // rows_per_index) + 1):
            split_count = ceil_divide(length, split_length)
            tile_count = prod(row_shape[:axis]) * split_count * panel_count
            row_count = split_length * rows_per_index
            sum_count, load_count = row_count * width, row_count + width
            issue_slots = max(sum_count, load_count, MIN_PIPELINED_SUMS) + load_count / 4
            cycles = tile_count * issue_slots / 2
            if len(row_shape) == 1 and split_count in (3, 5, 7):
                cycles *= 1 + 0.25 / split_count  # two threads cannot divide these evenly
            yield Tile(split_length, len(row_shape) - axis - 1, width, cycles)

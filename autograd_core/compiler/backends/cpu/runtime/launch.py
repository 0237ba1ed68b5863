"""A kernel launch, and its division into chunks that threads can run in parallel."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

from .....utils.arithmetic import ceil_divide, floor_power_of_two
from ....ir import Value
from ..jit import KernelSpec

MIN_PARALLEL_CYCLES = 1_500  # about the latency of a round trip to another core
CHUNK_CYCLES = 40_000  # smaller chunks balance the load, and larger ones cost less to claim
MAX_CHUNK_COUNT = 64


class ElementPointer(NamedTuple):
    """An argument that points to element `offset` of the buffer of `value`."""

    value: Value
    offset: int


class ResolvedPointer(NamedTuple):
    """An argument that points to an element of `value` in the memory of another executable."""

    value: Value
    address: int


LaunchArgument: TypeAlias = ElementPointer | ResolvedPointer | int


class ParallelAxis(NamedTuple):
    """A loop with independent iterations.

    A chunk of it is a call of the same kernel, with a shorter length and advanced pointers.

    Attributes:
        length_index: The index of the argument that holds its length.
        length: The number of iterations.
        granularity: The iterations in a block. A chunk is one or more blocks.
        strides: The elements by which each pointer argument advances per iteration.
        result_stride: The elements by which the first pointer also advances per chunk, if each
            chunk has its own partial result.
    """

    length_index: int
    length: int
    granularity: int
    strides: Sequence[int]
    result_stride: int = 0

    def count_blocks(self, chunk_count: int) -> int:
        """Return the number of blocks. A partial one counts only if it is not a chunk by itself."""
        block_count = ceil_divide(self.length, self.granularity)
        return block_count if block_count >= 2 * chunk_count else self.length // self.granularity


class KernelLaunch(NamedTuple):
    """One call of a kernel.

    Attributes:
        spec: The kernel.
        arguments: Its pointers, and then its integers.
        parallel_axis: The loop that is split into chunks, or None to run on one thread.
        chunk_count: The number of chunks, which does not depend on the number of threads.
        cycles: The estimated time of a parallel launch on one thread.
    """

    spec: KernelSpec
    arguments: list[LaunchArgument]
    parallel_axis: ParallelAxis | None = None
    chunk_count: int = 1
    cycles: float = 0


def parallelize_launch(
    spec: KernelSpec,
    arguments: list[LaunchArgument],
    candidates: Sequence[ParallelAxis],
    cycles: float,
) -> KernelLaunch:
    """Return a launch that is split along the first balanced candidate, if `cycles` justify it."""
    if cycles < MIN_PARALLEL_CYCLES or not candidates:
        return KernelLaunch(spec, arguments)
    axis = next(filter(_is_balanced, candidates), None) or max(candidates, key=_count_full_blocks)
    max_chunk_count = min(
        max(int(cycles // CHUNK_CYCLES), 2), _count_full_blocks(axis), MAX_CHUNK_COUNT
    )
    if max_chunk_count < 2:
        return KernelLaunch(spec, arguments)
    return KernelLaunch(spec, arguments, axis, floor_power_of_two(max_chunk_count), cycles)


def _count_full_blocks(axis: ParallelAxis) -> int:
    return axis.length // axis.granularity


def _is_balanced(axis: ParallelAxis) -> bool:
    """Return whether two threads would have nearly equal work."""
    block_count = axis.count_blocks(2)
    return block_count >= 8 or block_count in (2, 4, 6)

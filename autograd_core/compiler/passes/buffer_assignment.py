"""Assignment of each buffer to an argument array, or to an offset in one reused arena."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from ...utils.arithmetic import round_up
from ..ir import Value
from ..ir.opcodes import CONSTANT, GATHER, SCATTER, VIEW
from .fusion import Kernel
from .inplace_updates import Schedule

CACHE_LINE_BYTES = 64
WORD_BYTES = 8


class BufferLocation(NamedTuple):
    """A byte offset in an argument of the call, or in the executable's own memory."""

    argument_index: int | None  # among the inputs and then the outputs; None for own memory
    byte_offset: int


_OWN_MEMORY_START = BufferLocation(None, 0)


class BufferPlan(NamedTuple):
    """The location of every value that is stored in memory.

    Attributes:
        arena_bytes: The size of the arena, whose start must be aligned to `CACHE_LINE_BYTES`.
        constants: The constants. The backend stores each one in memory of its own.
        locations: The start of each buffer. Values that share a buffer have equal locations.
    """

    arena_bytes: int
    constants: Sequence[Value]
    locations: Mapping[Value, BufferLocation]

    def locate_element(self, value: Value, offset: int = 0) -> BufferLocation:
        """Return the location of element `offset` of the buffer of `value`."""
        # An array of size 0 may have no buffer.
        argument_index, start = self.locations.get(value.base, _OWN_MEMORY_START)
        return BufferLocation(argument_index, start + offset * value.dtype.itemsize)


def assign_buffers(schedule: Schedule) -> BufferPlan:
    """Return locations for the values of `schedule`. A dead buffer is reused by one of its size."""
    return _BufferPlanner(schedule).plan_buffers()


class _BufferPlanner:
    def __init__(self, schedule: Schedule) -> None:
        graph = schedule.graph
        self.arena_bytes = 0
        self._kernels = schedule.kernels
        self._owners: dict[Value, Value] = {}  # a write is stored in its target's buffer
        for value in graph.values:
            if value.opcode.overwrites_target:
                self._owners[value] = self._get_buffer(value.operands[0])
        self._constants = [value for value in graph.values if value.opcode is CONSTANT]
        arguments = [*enumerate(graph.inputs + graph.outputs), *schedule.updates.items()]
        self._locations = dict.fromkeys(self._constants, _OWN_MEMORY_START)
        for index, value in arguments:
            self._locations[self._get_buffer(value)] = BufferLocation(index, 0)
        self._pinned = {*self._locations, *map(self._get_buffer, graph.checked_values)}

    def plan_buffers(self) -> BufferPlan:
        locations = self._locations
        accessed = [
            dict.fromkeys(map(self._get_buffer, kernel.outputs + kernel.inputs))
            for kernel in self._kernels
        ]
        last_use = {buffer: index for index, buffers in enumerate(accessed) for buffer in buffers}
        free_offsets: dict[int, list[int]] = defaultdict(list)  # by size in bytes
        for index, buffers in enumerate(accessed):
            dying = [x for x in buffers if last_use[x] == index and x not in self._pinned]
            for old, new in self._pair_reusable_buffers(self._kernels[index], dying):
                locations[new] = locations[old]
                dying.remove(old)
            for buffer in buffers:
                if buffer not in locations:
                    byte_count = _compute_buffer_bytes(buffer)
                    offsets = free_offsets[byte_count]
                    offset = offsets.pop() if offsets else self._allocate_bytes(byte_count)
                    locations[buffer] = BufferLocation(None, offset)
            for buffer in dying:
                free_offsets[_compute_buffer_bytes(buffer)].append(locations[buffer].byte_offset)
        for write, owner in self._owners.items():
            locations[write] = locations.get(owner, _OWN_MEMORY_START)
        return BufferPlan(self.arena_bytes, self._constants, locations)

    def _get_buffer(self, value: Value) -> Value:
        base = value.base
        return self._owners.get(base, base)

    def _allocate_bytes(self, byte_count: int) -> int:
        """Extend the arena by `byte_count` bytes and return the offset of the new buffer."""
        alignment = CACHE_LINE_BYTES if byte_count >= CACHE_LINE_BYTES else 1
        offset = round_up(self.arena_bytes, alignment)
        self.arena_bytes = offset + byte_count
        return offset

    def _pair_reusable_buffers(
        self, kernel: Kernel, dying: Sequence[Value]
    ) -> list[tuple[Value, Value]]:
        """Pair operands that a loop reads for the last time with results to store over them.

        That memory is already in the cache.
        """
        opcode = kernel.root.opcode
        if not dying or opcode.first_loop_operand is None or opcode in (GATHER, SCATTER):
            return []
        inputs = kernel.inputs
        randomly_accessed = [value for value in inputs if value.opcode is VIEW]
        for value in kernel.values:
            randomly_accessed += value.operands[: value.opcode.first_loop_operand]
        streamed = set(map(self._get_buffer, inputs)) - set(
            map(self._get_buffer, randomly_accessed)
        )
        candidates = [value for value in dying if value in streamed and value in self._locations]
        pairs = []
        for new in kernel.outputs:
            if not new.opcode.is_elementwise or new in self._locations:
                continue
            for old in candidates:
                if old.size == new.size and old.dtype.itemsize == new.dtype.itemsize:
                    pairs.append((old, new))
                    candidates.remove(old)
                    break
        return pairs


def _compute_buffer_bytes(value: Value) -> int:
    """Return the size of `value`, padded to one word (scalars) or to whole cache lines."""
    byte_count = value.size * value.dtype.itemsize
    return round_up(byte_count, WORD_BYTES if byte_count <= WORD_BYTES else CACHE_LINE_BYTES)

"""Host memory for a `BufferPlan`: the arena and the constants, as addresses and as arrays."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from weakref import ref

import numpy as np

from ...ir import Value
from ...passes.buffer_assignment import CACHE_LINE_BYTES, BufferLocation, BufferPlan
from ..base import Arguments


def allocate_aligned(byte_count: int) -> np.ndarray:
    """Return an uninitialized array of `byte_count` bytes that starts at a cache line."""
    allocation = np.empty(byte_count + CACHE_LINE_BYTES, np.uint8)
    start = -allocation.ctypes.data % CACHE_LINE_BYTES
    return allocation[start : start + byte_count]


class Workspace:
    """A source of arenas. Executables that never run concurrently can share one."""

    def __init__(self) -> None:
        self._get_latest_arena: Callable[[], np.ndarray | None] = lambda: None

    def reserve_arena(self, byte_count: int) -> np.ndarray:
        """Return an arena of at least `byte_count` bytes. It lives as long as its users."""
        arena = self._get_latest_arena()
        if arena is None or len(arena) < byte_count:
            # Doubling bounds the total size of the arenas that earlier executables hold.
            arena = allocate_aligned(
                byte_count if arena is None else max(byte_count, 2 * len(arena))
            )
            self._get_latest_arena = ref(arena)
        return arena


class HostMemory:
    """The memory of one executable, laid out by `plan`, with an arena from `workspace`."""

    def __init__(self, plan: BufferPlan, workspace: Workspace) -> None:
        self.plan = plan
        self.arena = workspace.reserve_arena(plan.arena_bytes)
        self._arena_address = self.arena.ctypes.data
        # Copies, since the data of a constant may not be aligned.
        self._constants = {value: value.read_constant().copy() for value in plan.constants}

    @property
    def byte_count(self) -> int:
        """The size of the constants and of the planned arena, which may be shared."""
        return self.plan.arena_bytes + sum([array.nbytes for array in self._constants.values()])

    def resolve_address(self, value: Value, offset: int) -> int | BufferLocation:
        """Return the address of an element, or its location if that is in an argument array."""
        location = self.plan.locate_element(value, offset)
        if location.argument_index is not None:
            return location
        constant = self._constants.get(value.base)
        start = self._arena_address if constant is None else constant.ctypes.data
        return start + location.byte_offset

    def view_value(self, value: Value, arguments: Arguments) -> np.ndarray:
        """Return the memory of `value`, during a call with `arguments`, as an array."""
        shape, strides, offset = value.layout
        if not value.size:
            return np.empty(shape, value.dtype)
        argument_index, byte_offset = self.plan.locate_element(value, offset)
        if argument_index is None:
            buffer = self._constants.get(value.base, self.arena)
        else:
            buffer = np.asarray(arguments[argument_index])
        byte_strides = [stride * value.dtype.itemsize for stride in strides]
        return np.ndarray(shape, value.dtype, buffer, byte_offset, byte_strides)

    def bind_view(self, value: Value) -> Callable[[Arguments], np.ndarray]:
        """Return `view_value` for `value`, precomputed unless it is in an argument array."""
        if self.plan.locate_element(value).argument_index is not None:
            return partial(self.view_value, value)
        array = self.view_value(value, ())
        return lambda arguments: array

"""The least-recently-used cache of executables, for `compile`, `fused` and eager kernels.

Each function holds its own entries, so dropping the function frees them. All entries share one
limit in bytes, from which only the one that each function used last is exempt.
"""

from __future__ import annotations

import threading
from collections import Counter
from collections.abc import Callable, Hashable, Mapping
from itertools import count
from operator import attrgetter, index
from typing import Any, Generic, ParamSpec, Protocol, TypeVar
from weakref import WeakSet

from ..utils.threads import register_fork_hooks

DEFAULT_LIMIT_BYTES = 256 << 20
MAX_VERSION_COUNT = 8  # for one key: the states of the Python values that a function reads

Allocations = Mapping[int, int]  # the size in bytes of each block of memory, by its id


class GuardedEntry(Protocol):
    @property
    def allocations(self) -> Allocations:
        """The memory that this keeps alive. Entries may share a block."""

    @property
    def check_guards(self) -> Callable[[], bool] | None:
        """Returns whether the entry is still valid. It is None if the entry always is."""


P = ParamSpec("P")
EntryT = TypeVar("EntryT")
GuardedEntryT = TypeVar("GuardedEntryT", bound=GuardedEntry)

_limit_bytes = DEFAULT_LIMIT_BYTES
_clock = count()
_lock = threading.RLock()  # for insertion and eviction; a lookup takes no lock
register_fork_hooks(
    before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release
)


class _Record(Generic[EntryT]):
    __slots__ = ("allocations", "entry", "key", "last_use")

    def __init__(
        self, key: Hashable, entry: EntryT, allocations: Allocations, last_use: int
    ) -> None:
        self.key, self.entry, self.allocations, self.last_use = key, entry, allocations, last_use


_get_last_use = attrgetter("last_use")


class FunctionCache(Generic[EntryT]):
    """The entries of one function.

    Args:
        max_entry_count: A limit on their number, in addition to the shared limit in bytes.
        on_evict: Called with each evicted entry, to drop any other reference to it.
    """

    def __init__(
        self, max_entry_count: int | None = None, on_evict: Callable[[EntryT], None] | None = None
    ) -> None:
        self._records: dict[Hashable, _Record[EntryT]] = {}
        self._max_entry_count, self._on_evict = max_entry_count, on_evict
        with _lock:
            _caches.add(self)

    def __len__(self) -> int:
        return len(self._records)

    def list_entries(self) -> list[EntryT]:
        """Return the entries, the most recently used first."""
        return [record.entry for record in reversed(self._sort_records())]

    def mark_used(self, key: Hashable, entry: EntryT, allocations: Allocations) -> None:
        """Make `entry` the most recently used one. If it is new, others may be evicted."""
        with _lock:
            if (record := self._records.get(key)) and record.entry is entry:
                record.last_use = next(_clock)
                return
            self._records[key] = _Record(key, entry, allocations, next(_clock))
            if self._max_entry_count is not None and len(self) > self._max_entry_count:
                self._evict_record(self._sort_records()[0])
            _enforce_limit()

    def _sort_records(self) -> list[_Record[EntryT]]:
        return sorted(self._records.values(), key=_get_last_use)

    def _evict_record(self, record: _Record[EntryT]) -> None:
        del self._records[record.key]
        if self._on_evict is not None:
            self._on_evict(record.entry)


class KeyedCache(FunctionCache[GuardedEntryT]):
    """The entries of a function whose key selects one, up to the Python state that it reads."""

    def get_or_create(
        self, key: Hashable, create: Callable[P, GuardedEntryT], *args: P.args, **kwargs: P.kwargs
    ) -> GuardedEntryT | None:
        """Return the valid entry for `key`, or else add `create(*args, **kwargs)`.

        Returns:
            None if `key` already has `MAX_VERSION_COUNT` entries, and none is valid.
        """
        for version in range(MAX_VERSION_COUNT):
            record = self._records.get((key, version))
            if record is None:
                entry = create(*args, **kwargs)
                self.mark_used((key, version), entry, entry.allocations)
                return entry
            entry = record.entry
            if entry.check_guards is None or entry.check_guards():
                record.last_use = next(_clock)
                return entry
        return None


_caches: WeakSet[FunctionCache[Any]] = WeakSet()


def _enforce_limit() -> None:
    """Evict the least recently used entries, until those that are not exempt fit in the limit."""
    owners: dict[_Record[Any], FunctionCache[Any]] = {}
    exempt_ids: set[int] = set()
    for cache in _caches:
        if records := cache._sort_records():
            exempt_ids.update(records.pop().allocations)
            owners.update(dict.fromkeys(records, cache))
    sizes = {
        block_id: byte_count
        for record in owners
        for block_id, byte_count in record.allocations.items()
        if block_id not in exempt_ids
    }
    total_bytes = sum(sizes.values())
    if total_bytes <= _limit_bytes:
        return
    user_counts = Counter(block_id for record in owners for block_id in record.allocations)
    for record in sorted(owners, key=_get_last_use):
        owners[record]._evict_record(record)
        user_counts.subtract(record.allocations.keys())
        total_bytes -= sum(sizes.get(x, 0) for x in record.allocations if not user_counts[x])
        if total_bytes <= _limit_bytes:
            return


def set_cache_limit(byte_count: int | None) -> None:
    """Limit the memory of cached native code and its buffers, for the whole process.

    The limit covers `compile`, `fused` and eager kernels. The executable that each function used
    last is exempt. Others are evicted, the least recently used first, and are compiled again when
    they are needed. Results do not depend on the limit.

    Args:
        byte_count: The limit in bytes, or None for the default of 256 MiB.

    Raises:
        ValueError: If `byte_count` is negative.
    """
    global _limit_bytes
    if byte_count is not None and index(byte_count) < 0:
        raise ValueError(f"set_cache_limit: byte_count must not be negative, but is {byte_count}")
    with _lock:
        _limit_bytes = DEFAULT_LIMIT_BYTES if byte_count is None else index(byte_count)
        _enforce_limit()

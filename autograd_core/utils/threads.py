"""The number of threads that native kernels use, and fork safety."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable
from operator import index

MAX_THREAD_COUNT = 64
thread_count_listeners: list[Callable[[], None]] = []  # the thread pool, once it exists
_requested_count: int | None = None


def threads() -> int:
    """Return the number of threads that run a large native kernel, the calling thread included.

    Unless `set_threads` has been called, this is the environment's `AUTOGRAD_THREADS`, or else its
    `OMP_NUM_THREADS`, and at most the number of cores that the process may run on.

    Raises:
        ValueError: If `AUTOGRAD_THREADS` is not a positive integer.
    """
    if _requested_count is not None:
        return _requested_count
    core_count = (
        len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    )
    max_count = min(core_count or 1, MAX_THREAD_COUNT)
    if setting := os.environ.get("AUTOGRAD_THREADS", "").strip():
        if not setting.isdecimal() or not int(setting):
            raise ValueError(f"AUTOGRAD_THREADS must be a positive integer, not {setting!r}")
        return min(int(setting), max_count)
    setting = os.environ.get("OMP_NUM_THREADS", "").split(",")[0].strip()
    return min(int(setting), max_count) if setting.isdecimal() and int(setting) else max_count


def set_threads(count: int | None) -> None:
    """Set the number of threads for native kernels. Results are bitwise identical for any count.

    Args:
        count: From 1 to 64, or None for the default that `threads` describes.

    Raises:
        ValueError: If `count` is out of range.
    """
    global _requested_count
    if count is not None and not 1 <= index(count) <= MAX_THREAD_COUNT:
        raise ValueError(f"set_threads: count must be from 1 to {MAX_THREAD_COUNT}, not {count}")
    _requested_count = None if count is None else index(count)
    for listener in thread_count_listeners:
        listener()


def register_fork_hooks(**hooks: Callable[[], object]) -> None:
    """Call `os.register_at_fork` on the systems that can fork."""
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(**hooks)


def create_fork_safe_lock() -> threading.RLock:
    """Return a reentrant lock that `os.fork` acquires first, so that a child never inherits it from
    a thread that does not exist there."""
    lock = threading.RLock()
    register_fork_hooks(
        before=lock.acquire, after_in_parent=lock.release, after_in_child=lock.release
    )
    return lock

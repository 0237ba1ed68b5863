"""Pausing the cyclic garbage collector, when no other thread could notice.

Tracing and compiling allocate many objects and free few, so collections would take much of their
time and find nothing. The collector's switch is process-wide.
"""

from __future__ import annotations

import gc
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

_pausing_threads: list[int] = []  # the thread that has disabled the collector, if any


def is_single_threaded() -> bool:
    """Return whether the caller is the only Python thread. Kernel workers run no Python."""
    return threading.active_count() == 1 and threading.get_ident() == threading.main_thread().ident


@contextmanager
def pause_collector_if_single_threaded() -> Iterator[None]:
    """Disable the collector inside the block, unless another thread exists."""
    if not (gc.isenabled() and is_single_threaded()):
        yield
        return
    _pausing_threads.append(threading.get_ident())
    try:
        gc.disable()
        yield
    finally:
        resume_collector()


def resume_collector() -> None:
    """End the current pause, if there is one. Call this before a thread starts."""
    with suppress(IndexError):
        _pausing_threads.pop()
        gc.enable()

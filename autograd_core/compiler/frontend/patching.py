"""Temporary replacement of process-wide attributes, at no Python-level cost to other threads."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from operator import attrgetter
from typing import Any

IGNORE_ARGUMENTS: Callable[..., object] = "".format  # a C function that accepts any arguments


class ThreadLocalCallable(threading.local):
    """Forwards each call to the calling thread's `target`, without running any Python code.

    Create one with `make_thread_local_callable`. An `__init__` would run in every thread.
    """

    target: Callable[..., Any]
    __call__: Callable[..., Any] = property(attrgetter("target"))  # type: ignore[assignment]

    @contextmanager
    def redirect_to(self, target: Callable[..., object]) -> Iterator[None]:
        """Forward this thread's calls to `target` inside the block."""
        outer_target, self.target = self.target, target
        try:
            yield
        finally:
            self.target = outer_target


def make_thread_local_callable(default: Callable[..., object]) -> ThreadLocalCallable:
    """Return a callable that forwards to `default` in every thread that has not redirected it."""

    class CallableWithDefault(ThreadLocalCallable):
        target = staticmethod(default)

    return CallableWithDefault()


class SharedInstallation:
    """A context manager that installs for the first block, and uninstalls after the last one."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._block_count = 0

    def __enter__(self) -> None:
        with self._lock:
            if not self._block_count:
                self._install_changes()
            self._block_count += 1

    def __exit__(self, *exception: object) -> None:
        with self._lock:
            self._block_count -= 1
            if not self._block_count:
                self._uninstall_changes()

    def _install_changes(self) -> None:
        raise NotImplementedError

    def _uninstall_changes(self) -> None:
        raise NotImplementedError


class AttributePatcher(SharedInstallation):
    """Replaces attributes of `owner` while any thread is inside the block."""

    def __init__(self, owner: object, replacements: Mapping[str, object]) -> None:
        super().__init__()
        self._owner, self._replacements = owner, replacements
        self.originals: dict[str, Any] = {}

    def _install_changes(self) -> None:
        self.originals = {name: vars(self._owner)[name] for name in self._replacements}
        for name, replacement in self._replacements.items():
            setattr(self._owner, name, replacement)

    def _uninstall_changes(self) -> None:
        for name, original in self.originals.items():
            setattr(self._owner, name, original)

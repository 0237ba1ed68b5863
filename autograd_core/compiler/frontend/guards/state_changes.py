"""Attribution of the changes to guarded state that happen during a trace.

A change by the function is rejected and undone. In a process with one thread, every change is the
function's. Otherwise it takes evidence: an observed method call, an assignment in the code that
ran, or a traced value in the state. A change without evidence is left alone, and so is one to a
library's private state. If the function uses such state, its trace is not reused, which is right
whoever made the change.
"""

from __future__ import annotations

import random
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from types import BuiltinFunctionType, FrameType, ModuleType
from typing import Any, NamedTuple

import numpy as np

from ....utils.source_info import format_source_line, is_library_file
from ..garbage_collection import is_single_threaded
from .bytecode import Access, find_accesses, find_referenced_names
from .executed_code import ExecutedCode, ExecutionObserver
from .guards import ArrayGuard, ContainerGuard, Guard, RngStateGuard, list_label_names

_MUTATING_METHODS = frozenset(
    """
    add append appendleft clear difference_update discard extend extendleft fill insert
    intersection_update move_to_end partition pop popitem popleft put remove resize reverse rotate
    setdefault sort symmetric_difference_update update __delitem__ __setitem__
    getrandbits random seed setstate
    """.split()
)
_DRAW_METHODS = frozenset(
    name
    for cls in (np.random.Generator, np.random.RandomState, random.Random)
    for name in dir(cls)
    if not name.startswith(("_", "get", "bit_"))
)
_MAX_SEARCH_DEPTH = 4  # of containers, for traced values


class _MethodCall(NamedTuple):
    filename: str
    line_number: int
    appended_index: int | None  # if it is `list.append`
    is_in_host: bool


class ChangeTracker:
    """Compares guarded state with its snapshots, and undoes the function's changes.

    Args:
        observer: The observer of the traced call.
        is_traced_object: Tells whether an object is a traced array or a tensor that holds one.

    Attributes:
        initial_snapshots: The state of each guard before the function could change it.
        foreign_changes: The guards whose change outside host callbacks was not attributed to it.
    """

    def __init__(
        self, observer: ExecutionObserver, is_traced_object: Callable[[object], bool]
    ) -> None:
        self.initial_snapshots: dict[Guard, object] = {}
        self.foreign_changes: set[Guard] = set()
        self._observer, self._is_traced_object = observer, is_traced_object
        self._expected_snapshots: dict[Guard, Any] = {}  # with the accepted changes
        self._shared_guards: set[Guard] = set()  # changed by others, so never reverted wholly
        self._target_ids: set[int] = set()
        self._method_calls: defaultdict[int, list[_MethodCall]] = defaultdict(list)
        self._had_other_threads = not is_single_threaded()

    def add_guards(self, guards: Iterable[Guard]) -> None:
        """Take a snapshot for each of `guards` that has none."""
        for guard in guards:
            if guard not in self.initial_snapshots:
                snapshot = guard.take_snapshot()
                self.initial_snapshots[guard] = self._expected_snapshots[guard] = snapshot
                if guard.target is not None:
                    self._target_ids.add(id(guard.target))

    def record_method_call(self, frame: FrameType, method: BuiltinFunctionType) -> None:
        """Note a call from `frame` that may change guarded state."""
        receiver = method.__self__
        if id(receiver) in self._target_ids and method.__name__ in _MUTATING_METHODS:
            while frame.f_back is not None and is_library_file(frame.f_code.co_filename):
                frame = frame.f_back
            is_append = type(receiver) is list and method.__name__ == "append"
            index = len(receiver) if is_append and isinstance(receiver, list) else None
            filename, is_in_host = frame.f_code.co_filename, self._observer.is_in_host
            call = _MethodCall(filename, frame.f_lineno, index, is_in_host)
            self._method_calls[id(receiver)].append(call)

    def find_own_change(self) -> tuple[Guard, str | None] | None:
        """Return state that the function has changed, with the source line if that is known."""
        for guard in self._list_changed_guards():
            source_line = self._find_write(guard, in_host=False)
            if source_line is not None or self._is_own_change(guard):
                return guard, source_line
            self.foreign_changes.add(guard)
            self._accept_change(guard, is_own=False)
        return None

    def accept_host_changes(self, *, is_engine_callback: bool) -> None:
        """Accept what a host callback has just changed. A failed trace still undoes it."""
        for guard in self._list_changed_guards():
            is_own = (
                self._is_own_change(guard)
                or (is_engine_callback and not guard.is_internal)
                or self._find_write(guard, in_host=True) is not None
            )
            self._accept_change(guard, is_own=is_own)

    def undo_own_changes(self) -> None:
        """Revert the changes of the function and its host callbacks, and keep all others."""
        for guard in self._list_changed_guards():
            writes = (self._find_write(guard, in_host=in_host) for in_host in (False, True))
            if not (self._is_own_change(guard) or any(writes)):
                self._shared_guards.add(guard)
        for guard, snapshot in self.initial_snapshots.items():
            if guard.matches_snapshot(snapshot):
                continue
            is_undone = self._may_be_shared(guard) and self._undo_own_items(guard, snapshot)
            if not is_undone and guard not in self._shared_guards:
                guard.restore_snapshot(snapshot)

    def may_draw_from(self, guard: RngStateGuard) -> bool:
        """Return whether the function may have drawn from a global generator, without proof."""
        if self._observer.may_draw_in_library and isinstance(guard.target, np.random.RandomState):
            return True
        name = list_label_names(guard.label)[-1]
        return any(
            name in access.names and _resolve_access(access, executed) is None
            for executed, access in self._iterate_accesses(in_host=False)
        )

    def _list_changed_guards(self) -> list[Guard]:
        items = self._expected_snapshots.items()
        return [guard for guard, snapshot in items if not guard.matches_snapshot(snapshot)]

    def _accept_change(self, guard: Guard, *, is_own: bool) -> None:
        self._expected_snapshots[guard] = guard.take_snapshot()
        if not is_own:
            self._shared_guards.add(guard)

    # ---- Evidence ----

    def _may_be_shared(self, guard: Guard) -> bool:
        has_other_threads = (
            self._had_other_threads or self._observer.has_started_thread or not is_single_threaded()
        )
        return has_other_threads and not guard.is_thread_private

    def _is_own_change(self, guard: Guard) -> bool:
        if not (guard.is_internal or self._may_be_shared(guard)):
            return True
        has_objects = not isinstance(guard, ArrayGuard | RngStateGuard)
        return has_objects and self._contains_traced_object(guard.take_snapshot())

    def _contains_traced_object(self, obj: object, depth: int = _MAX_SEARCH_DEPTH) -> bool:
        if type(obj) is dict:
            obj = list(obj.values())
        if depth and (type(obj) is list or type(obj) is tuple):
            return any(self._contains_traced_object(item, depth - 1) for item in obj)
        return self._is_traced_object(obj)

    def _find_write(self, guard: Guard, *, in_host: bool) -> str | None:
        """Return a source line that has changed, or can change, the state of `guard`."""
        if guard.is_internal:
            return None
        for call in self._method_calls.get(id(guard.target), ()):
            if call.is_in_host == in_host:
                return format_source_line(call.filename, call.line_number)
        names: list[object] = [*list_label_names(guard.label)[-1:]]
        if isinstance(guard, ContainerGuard) and guard.is_namespace:
            names = guard.find_changed_keys(self._expected_snapshots[guard])
        for executed, access in self._iterate_accesses(in_host=in_host):
            if isinstance(guard, RngStateGuard):
                is_write = _is_draw(access, executed, guard)
            else:
                is_write = access.is_write and access.names[-1] in names
            if is_write:
                return format_source_line(executed.code.co_filename, access.line_number)
        return None

    def _iterate_accesses(self, *, in_host: bool) -> Iterator[tuple[ExecutedCode, Access]]:
        executed_code = self._observer.host_code if in_host else self._observer.traced_code
        for executed in list(executed_code.values()):
            for access in find_accesses(executed.code):
                yield executed, access

    def _undo_own_items(self, guard: Guard, snapshot: object) -> bool:
        """Revert only the function's items in a list or a dict, if they can be told apart."""
        if not (isinstance(guard, ContainerGuard) and isinstance(snapshot, tuple)):
            return False
        container = guard.target
        if isinstance(container, list):
            indices = self._find_own_indices(container)
            for index in sorted(indices, reverse=True):
                del container[index : index + 1]
            return bool(indices)
        if isinstance(container, dict) and self._find_write(guard, in_host=False):
            keys = self._find_own_keys(container, guard.find_changed_keys(snapshot))
            guard.restore_keys(snapshot, keys)
            return bool(keys)
        return False

    def _find_own_indices(self, items: list[object]) -> set[int]:
        calls = self._method_calls.get(id(items), [])
        appended = {call.appended_index for call in calls if call.appended_index is not None}
        if not calls or any(call.appended_index is None for call in calls):
            return set()
        # Another thread may have appended between the event and the call.
        traced = {i for i, item in enumerate(list(items)) if self._contains_traced_object(item)}
        return appended if traced <= appended else traced

    def _find_own_keys(self, items: dict[object, object], keys: list[object]) -> list[object]:
        names = {
            reference.name
            for executed in self._observer.traced_code.values()
            for reference in find_referenced_names(executed.code)
        }
        return [key for key in keys if key in names or self._contains_traced_object(items.get(key))]


def _resolve_access(access: Access, executed: ExecutedCode) -> object:
    """Return the object that a global and its modules' attributes refer to, or None."""
    obj = executed.namespace.get(access.names[0]) if access.is_global else None
    for name in access.names[1:]:
        if not isinstance(obj, ModuleType):
            return obj if name in _DRAW_METHODS else None
        obj = vars(obj).get(name)
    return obj


def _is_draw(access: Access, executed: ExecutedCode, guard: RngStateGuard) -> bool:
    if _DRAW_METHODS.isdisjoint(access.names):
        return False
    obj = _resolve_access(access, executed)
    if obj is not None:
        return obj is guard.target or getattr(obj, "__self__", None) is guard.target
    name = list_label_names(guard.label)[-1]
    return name != "random" and name in access.names[:-1]  # `ag.random` has that name too

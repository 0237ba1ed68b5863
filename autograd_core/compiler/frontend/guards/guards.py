"""Guards on Python state. Each takes a snapshot of its state, compares it, and restores it."""

from __future__ import annotations

import contextvars
import keyword
import operator
import pickle
import random
import re
from collections import deque
from collections.abc import Callable, Collection, Iterable, Mapping
from functools import partial
from itertools import chain
from typing import Any, ClassVar
from weakref import WeakValueDictionary

import numpy as np

from .codegen import GuardCodeBuilder

MISSING = object()  # the value of a name that is not bound
SCALAR_TYPES = (type(None), bool, int, float, complex, str, bytes, range, type(...), np.generic)
MAX_UNROLLED_ITEMS = 64  # a longer container is compared in a loop
MAX_COPIED_BYTES = 65536  # a larger array is compared in place

BindObject = Callable[[object], str]  # returns an identifier for an object in generated code
Container = list[Any] | dict[Any, Any] | set[Any] | deque[Any]
RandomGenerator = np.random.Generator | np.random.RandomState | random.Random


def is_immutable_scalar(obj: object) -> bool:
    """Return whether `obj` is a number, a string or the like. A structured scalar is mutable."""
    return isinstance(obj, SCALAR_TYPES) and not isinstance(obj, np.void)


def is_same_value(first: Any, second: object) -> bool:
    """Return whether two objects are identical, or immutable and indistinguishable."""
    if first is second:
        return True
    if type(first) is not type(second):
        return False
    if type(first) is tuple and type(second) is tuple:
        return len(first) == len(second) and all(map(is_same_value, first, second))
    if not is_immutable_scalar(first):
        return False
    if isinstance(first, float | complex | np.generic):  # NaN equals NaN, and -0.0 is not 0.0
        return repr(first) == repr(second)
    return first == second


def list_label_names(label: str) -> list[str]:
    """Return the variable and attribute names in a label such as `model.layers[0].weight`."""
    return re.sub(r"\[.*?\]", "", label).split(".")


class Guard:
    """One item of Python state.

    Attributes:
        label: Where the state is, as the user would write it.
        target: The object whose methods can change the state, if there is one.
        is_internal: Whether the state is private to another library, which may use it as a cache.
        is_thread_private: Whether only the tracing thread can change it.
    """

    label: str
    target: object = None
    is_internal = False
    is_thread_private = False

    def take_snapshot(self) -> Any:
        """Return the current state."""
        raise NotImplementedError

    def restore_snapshot(self, snapshot: Any) -> None:
        """Make `snapshot` the current state, if the state is writable."""

    def matches_snapshot(self, snapshot: object) -> bool:
        """Return whether `snapshot` is the current state."""
        return is_same_value(self.take_snapshot(), snapshot)

    def emit_checks(self, snapshot: object, bind: BindObject) -> list[str]:
        """Return fast expressions that together imply `matches_snapshot`.

        They may raise `LookupError`, `AttributeError` or `ValueError` instead of being false.
        """
        return [f"{bind(self.matches_snapshot)}({bind(snapshot)})"]


class GetterGuard(Guard):
    """The result of a function without arguments."""

    def __init__(
        self, label: str, read: Callable[[], object], write: Callable[[Any], object] | None = None
    ) -> None:
        self.label, self._read, self._write = label, read, write

    def take_snapshot(self) -> object:
        try:
            return self._read()
        except Exception as error:  # the function may catch it, as `os.environ.get` does
            return type(error)

    def restore_snapshot(self, snapshot: object) -> None:
        if self._write is not None:
            self._write(snapshot)


class CallGuard(GetterGuard):
    """The result of a call to another library's getter.

    Attributes:
        call_key: Equal for two guards that repeat the same call.
    """

    is_internal = True

    def __init__(self, label: str, function: Callable[..., object], *args: object) -> None:
        super().__init__(label, partial(function, *args))
        self.call_key = function, *[repr(x) if is_immutable_scalar(x) else id(x) for x in args]


class AttributeGuard(Guard):
    """The object that an attribute refers to."""

    def __init__(self, label: str, owner: object, name: str) -> None:
        self.label, self._owner, self._name = label, owner, name

    def take_snapshot(self) -> object:
        try:
            return getattr(self._owner, self._name)
        except (AttributeError, ValueError):  # an empty closure cell raises the second
            return MISSING

    def restore_snapshot(self, snapshot: object) -> None:
        if snapshot is MISSING:
            delattr(self._owner, self._name)
        else:
            setattr(self._owner, self._name, snapshot)

    def emit_checks(self, snapshot: object, bind: BindObject) -> list[str]:
        if snapshot is MISSING or not self._name.isidentifier() or keyword.iskeyword(self._name):
            return super().emit_checks(snapshot, bind)
        return [f"{bind(self._owner)}.{self._name} is {bind(snapshot)}"]


class NamespaceItemGuard(Guard):
    """The object that a name refers to in the `__dict__` of a module, a class or an instance."""

    def __init__(self, label: str, owner: object, namespace: Mapping[str, object], name: str):
        self.label, self._owner, self._namespace, self._name = label, owner, namespace, name

    def take_snapshot(self) -> object:
        return self._namespace.get(self._name, MISSING)

    def restore_snapshot(self, snapshot: object) -> None:
        if not isinstance(self._namespace, dict):  # that of a class is read-only
            AttributeGuard(self.label, self._owner, self._name).restore_snapshot(snapshot)
        elif snapshot is MISSING:
            del self._namespace[self._name]
        else:
            self._namespace[self._name] = snapshot

    def emit_checks(self, snapshot: object, bind: BindObject) -> list[str]:
        if snapshot is MISSING:
            return [f"{self._name!r} not in {bind(self._namespace)}"]
        return [f"{bind(self._namespace)}[{self._name!r}] is {bind(snapshot)}"]


class ClassSizeGuard(Guard):
    """The number of members of some classes. A new member may hide one of a base class."""

    def __init__(self, label: str, classes: Iterable[type]) -> None:
        self.label, self._namespaces = label, list(map(vars, classes))

    def take_snapshot(self) -> int:
        # Copying or pickling an instance caches `__slotnames__` in its class.
        return sum([len(members) - ("__slotnames__" in members) for members in self._namespaces])

    def emit_checks(self, snapshot: object, bind: BindObject) -> list[str]:
        sizes = [f"len({x}) - ('__slotnames__' in {x})" for x in map(bind, self._namespaces)]
        return [f"{' + '.join(sizes)} == {snapshot}"]


class ContainerGuard(Guard):
    """The items of a list, deque, set or dict. A dict's snapshot is its keys, then its values.

    Args:
        label: See `Guard`.
        container: The container.
        ignores_values: Whether only the keys of a dict matter.
        is_namespace: Whether the dict holds an object's attributes, whose order does not matter.
    """

    target: Container

    def __init__(
        self,
        label: str,
        container: Container,
        *,
        ignores_values: bool = False,
        is_namespace: bool = False,
    ) -> None:
        self.label, self.target = label, container
        self._ignores_values, self.is_namespace = ignores_values, is_namespace
        self._views: list[Iterable[object]] = [container]
        if isinstance(container, dict) and not ignores_values:
            self._views.append(container.values())

    def take_snapshot(self) -> tuple[object, ...]:
        return tuple(chain.from_iterable(self._views))

    def emit_checks(self, snapshot: Any, bind: BindObject) -> list[str]:
        container, item_count = bind(self.target), len(snapshot) // len(self._views)
        if not item_count:
            is_builtin = type(self.target) in (list, dict, set)
            return [f"not {container}" if is_builtin else f"not len({container})"]
        length_check = f"len({container}) == {item_count}"
        is_indexable = type(self.target) in (list, dict) and not self._ignores_values
        if not is_indexable or item_count > MAX_UNROLLED_ITEMS:
            items = container if len(self._views) == 1 else f"{bind(self.take_snapshot)}()"
            return [length_check, f"all(map({bind(operator.is_)}, {items}, {bind(snapshot)}))"]
        keys = range(item_count) if type(self.target) is list else snapshot[:item_count]
        if type(self.target) is dict and not self.is_namespace:
            length_check = f"[*{container}] == {bind(list(keys))}"
        item_checks = [
            f"{container}[{repr(key) if type(key) in (str, int) else bind(key)}] is {bind(item)}"
            for key, item in zip(keys, snapshot[-item_count:], strict=True)
        ]
        return [length_check, *item_checks]

    def find_changed_keys(self, snapshot: tuple[object, ...]) -> list[object]:
        """Return the keys of a dict that were added, removed or rebound since `snapshot`."""
        old, new = self._convert_to_dict(snapshot), self._convert_to_dict(self.take_snapshot())
        return [
            key
            for key in old | new
            if not is_same_value(old.get(key, MISSING), new.get(key, MISSING))
        ]

    def restore_keys(self, snapshot: tuple[object, ...], keys: Collection[object]) -> None:
        """Restore only `keys` of a dict."""
        assert isinstance(self.target, dict)
        old_items = self._convert_to_dict(snapshot)
        for key in keys:
            if key not in old_items:
                self.target.pop(key, None)
            elif not self._ignores_values:
                self.target[key] = old_items[key]

    def restore_snapshot(self, snapshot: tuple[object, ...]) -> None:
        container = self.target
        if isinstance(container, dict):
            self.restore_keys(snapshot, self.find_changed_keys(snapshot))
            if not self._ignores_values and not self.matches_snapshot(snapshot):
                for key in self._convert_to_dict(snapshot):  # only the order still differs
                    container[key] = container.pop(key)
            return
        container.clear()
        if isinstance(container, set):
            container.update(snapshot)
        else:
            container.extend(snapshot)

    def _convert_to_dict(self, snapshot: tuple[object, ...]) -> dict[object, object]:
        if self._ignores_values:
            return dict.fromkeys(snapshot)
        key_count = len(snapshot) // 2
        return dict(zip(snapshot[:key_count], snapshot[key_count:], strict=False))


def view_as_array(obj: Any) -> np.ndarray:
    """Return the contents of an array, a DataFrame, a buffer or another library's tensor."""
    if isinstance(obj, np.ndarray | np.void) or hasattr(type(obj), "iloc"):
        return np.asarray(obj)
    if hasattr(type(obj), "__dlpack__"):  # PyTorch exports no tensor that requires a gradient
        return np.asarray(obj.detach() if hasattr(type(obj), "detach") else obj)
    return np.asarray(memoryview(obj))


class ArrayGuard(Guard):
    """The contents of anything that `view_as_array` accepts. Any of them may have been used."""

    target: Any
    _shared_snapshots: ClassVar[WeakValueDictionary[int, np.ndarray]] = WeakValueDictionary()

    def __init__(self, label: str, array: object) -> None:
        self.label, self.target = label, array

    def take_snapshot(self) -> np.ndarray:
        snapshot = self._shared_snapshots.get(id(self.target))
        if snapshot is None or not self.matches_snapshot(snapshot):
            snapshot = self._shared_snapshots[id(self.target)] = view_as_array(self.target).copy()
        return snapshot

    def restore_snapshot(self, snapshot: np.ndarray) -> None:
        if hasattr(type(self.target), "iloc"):
            self.target.iloc[:] = snapshot
        elif isinstance(self.target, bytearray):
            self.target[:] = snapshot.tobytes()
        elif (array := view_as_array(self.target)).shape == snapshot.shape:
            array[...] = snapshot

    def matches_snapshot(self, snapshot: Any) -> bool:
        array = self.target if type(self.target) is np.ndarray else view_as_array(self.target)
        if array.shape != snapshot.shape or array.dtype != snapshot.dtype:
            return False
        if array.dtype.hasobject:
            return is_same_value(tuple(array.ravel().tolist()), tuple(snapshot.ravel().tolist()))
        if array.dtype.names:  # a copy need not preserve the padding between fields
            return all(array[x].tobytes() == snapshot[x].tobytes() for x in array.dtype.names)
        if array.nbytes > MAX_COPIED_BYTES and array.itemsize in (1, 2, 4, 8):
            bits = f"u{array.itemsize}"
            return bool((array.view(bits) == snapshot.view(bits)).all())
        return array.tobytes() == snapshot.tobytes()


class RngStateGuard(Guard):
    """The state of a random generator. A draw is rejected, so this applies only during tracing."""

    target: RandomGenerator

    def __init__(self, label: str, generator: RandomGenerator) -> None:
        self.label, self.target = label, generator

    def take_snapshot(self) -> object:
        if isinstance(self.target, np.random.Generator):
            return self.target.bit_generator.state
        if isinstance(self.target, np.random.RandomState):
            return self.target.get_state(legacy=False)
        return self.target.getstate()

    def restore_snapshot(self, snapshot: Any) -> None:
        if isinstance(self.target, np.random.Generator):
            self.target.bit_generator.state = snapshot
        elif isinstance(self.target, np.random.RandomState):
            self.target.set_state(snapshot)
        else:
            self.target.setstate(snapshot)

    def matches_snapshot(self, snapshot: object) -> bool:
        return pickle.dumps(self.take_snapshot()) == pickle.dumps(snapshot)  # states hold arrays


def find_trapped_errors() -> dict[str, str]:
    """Return the floating-point errors for which NumPy now does more than warn, with the modes."""
    modes: Mapping[str, Any] = np.geterr()
    return {error: mode for error, mode in modes.items() if mode not in ("ignore", "warn")}


def _find_error_state_variable() -> contextvars.ContextVar[object]:
    """Return the variable that `np.errstate` sets. Run this in an empty context."""
    with np.errstate():
        (variable,) = contextvars.copy_context()
    return variable


class ErrorStateGuard(Guard):
    """NumPy's handling of floating-point errors. Native code cannot trap them."""

    label = "np.geterr()"
    is_thread_private = True
    _variable = contextvars.Context().run(_find_error_state_variable)

    def __init__(self) -> None:
        self._accepted_state: object = None

    def take_snapshot(self) -> object:
        return np.geterr()

    def restore_snapshot(self, snapshot: Any) -> None:
        np.seterr(**snapshot)

    def matches_snapshot(self, snapshot: object) -> bool:
        if find_trapped_errors():
            return False
        self._accepted_state = self._variable.get()
        return True

    def emit_checks(self, snapshot: object, bind: BindObject) -> list[str]:
        (full_check,) = super().emit_checks(snapshot, bind)
        return [f"({bind(self._variable.get)}() is {bind(self)}._accepted_state or {full_check})"]


class FailingGuard(Guard):
    """Never matches. The trace then serves only the call that made it, whose effects were real."""

    def __init__(self, label: str) -> None:
        self.label = label

    def take_snapshot(self) -> object:
        return object()


class GuardSet:
    """Guards, each with the snapshot that it must match."""

    def __init__(self, snapshots: Mapping[Guard, object]) -> None:
        self.snapshots = snapshots

    def compile_check(self) -> Callable[[], bool]:
        """Return a fast test that all guards match. It first compares objects by identity."""
        builder = GuardCodeBuilder()
        are_identical = builder.build_conjunction(
            check
            for guard, snapshot in self.snapshots.items()
            for check in guard.emit_checks(snapshot, builder.bind_object)
        )

        def check_guards() -> bool:
            try:
                if are_identical():
                    return True
            except (LookupError, AttributeError, ValueError, RuntimeError):
                pass  # the last if another thread resizes a container
            return self.find_failed_guard() is None

        return check_guards

    def find_failed_guard(self) -> Guard | None:
        """Return the first guard that does not match, or None."""
        items = self.snapshots.items()
        return next((guard for guard, state in items if not guard.matches_snapshot(state)), None)

"""Discovery of the Python state reachable from a function, so that no change to it is missed.

The walk follows closures, defaults, containers, attributes, and the globals that the user's code
names. It stops at the code of other libraries, and at tensors, which are live state.
"""

from __future__ import annotations

import array
import gc
import io
import random
import sys
import threading
import weakref
from collections import defaultdict, deque
from collections.abc import Callable, Container, Iterable, Iterator, Mapping
from contextvars import ContextVar
from enum import Enum
from functools import partial
from operator import attrgetter, methodcaller
from types import (
    BuiltinFunctionType,
    CellType,
    CodeType,
    FunctionType,
    GetSetDescriptorType,
    MappingProxyType,
    MemberDescriptorType,
    MethodType,
    ModuleType,
)
from typing import Any

import numpy as np

from ....arrays.device import is_device_array, make_device_compile_error
from ....arrays.eager_kernels import EagerKernel
from ....core.tensor import Tensor
from ....rng import Random
from ....utils.source_info import format_source_line
from .bytecode import NameScope, find_referenced_names, iterate_nested_code
from .code_origin import (
    Namespace,
    Origin,
    classify_class,
    classify_code,
    classify_module,
    get_package_name,
)
from .foreign_calls import has_native_operators, is_pure_builtin, is_unknown_cython_function
from .guards import (
    MISSING,
    ArrayGuard,
    AttributeGuard,
    ClassSizeGuard,
    ContainerGuard,
    GetterGuard,
    Guard,
    NamespaceItemGuard,
    RandomGenerator,
    RngStateGuard,
    is_immutable_scalar,
    list_label_names,
    view_as_array,
)

GuardKey = tuple[int, str | None]  # the `id` of an object, and the name of its part

# Code that uses one of these can access attributes, or globals, that it does not name.
_REFLECTION_NAMES = frozenset(
    "getattr setattr hasattr vars dir __dict__ attrgetter format eval exec".split()
)
_GLOBAL_REFLECTION_NAMES = ("globals", "eval", "exec")
_INTERPRETER_ATTRIBUTES = frozenset(
    "__annotate__ __annotate_func__ __builtins__ __loader__ __slotnames__ __spec__".split()
)
_STATELESS_TYPES = (slice, np.dtype, np.ufunc, Enum, Random, EagerKernel)
# Their objects lead to much of the process. Calls to their methods are checked instead.
_UNVISITED_PACKAGES = set("logging threading _thread typing IPython ipykernel _pytest".split())
_RECORD_PACKAGES = ("types", "argparse")  # all attributes of their objects are the user's
_INERT_BASE_MODULES = ("builtins", "abc", "typing")  # their classes read no attribute
_WRAPPER_TYPES = (MethodType, BuiltinFunctionType, staticmethod, classmethod, property, partial)
_WRAPPER_ATTRIBUTES = ("__func__", "__self__", "fget", "fset", "func", "args", "keywords")
_VIEW_TYPES: tuple[type, ...] = (
    MappingProxyType,
    *map(type, ({}.keys(), {}.values(), {}.items())),
)
_ATTRIBUTE_LABEL, _ITEM_LABEL = "{}.{}", "{}[{!r}]"


class FunctionWrapper:
    """A base for the compiler's own objects. Of their attributes, only `function` is visited."""

    function: Any


class GuardCollector:
    """Creates guards for all the state that some root objects lead to.

    Args:
        executed_code: The `id`s of the code objects that ran. Other code then leads nowhere.
        root_globals: See `classify_code`.

    Attributes:
        guards: The guards, in order of discovery.
        objects: Every visited object, by `id`.
        unguardable: The labels of objects whose state cannot be read, each with a noun for it.
    """

    def __init__(
        self, executed_code: Container[int] | None = None, root_globals: object = None
    ) -> None:
        self.guards: dict[GuardKey, Guard] = {}
        self.objects: dict[int, Any] = {}
        self.unguardable: dict[str, str] = {}
        self._executed_code, self._root_globals = executed_code, root_globals
        self._visited_code: dict[int, CodeType] = {}
        self._references: dict[str, tuple[str, int]] = {}  # the first file and line of each name
        self._uses_reflection = False
        # For each name that no code has referenced yet, the attributes that have it.
        self._deferred: defaultdict[str, list[Callable[[], None]]] = defaultdict(list)
        self._deferred_exactly: defaultdict[str, list[Callable[[], None]]] = defaultdict(list)
        # Internal state is visited last, so whatever the user can also access counts as theirs.
        self._queue: deque[tuple[str, object]] = deque()
        self._internal_queue: deque[tuple[str, object]] = deque()
        self._is_internal = False

    def add_roots(self, roots: Iterable[tuple[str, object]]) -> None:
        """Guard all that can be reached from `roots`, which are pairs of a label and an object."""
        self._queue += roots
        while self._queue or self._internal_queue:
            self._is_internal = not self._queue
            label, obj = (self._queue or self._internal_queue).popleft()
            if id(obj) not in self.objects and _may_have_state(obj):
                self.objects[id(obj)] = obj
                self._visit_object(label, obj)
        self._is_internal = False

    def add_code(self, code: CodeType, namespace: Namespace) -> None:
        """Guard the globals of code that runs, even if no root leads to its function."""
        if id(code) not in self._visited_code:
            self._visit_code(code, namespace, {})
            self.add_roots(())

    def is_referenced(self, name: str) -> bool:
        """Return whether the visited code uses `name`."""
        return name in self._references

    def find_reference(self, name: str) -> str | None:
        """Return the first source line that uses `name`, or None."""
        return format_source_line(*self._references[name]) if name in self._references else None

    def is_used(self, label: str) -> bool:
        """Return whether the state at `label` is an argument, or the visited code names it."""
        name = list_label_names(label)[-1]
        return name in self._references or not name.isidentifier()

    # ---- Recording ----

    def _enqueue_object(self, label: str, obj: object, *, is_internal: bool = False) -> None:
        queue = self._internal_queue if is_internal or self._is_internal else self._queue
        queue.append((label, obj))

    def _add_guard(self, owner: object, guard: Guard, *, is_internal: bool = False) -> None:
        guard.is_internal = is_internal or self._is_internal
        self.guards[id(owner), None] = guard

    def _add_binding(self, key: GuardKey, guard: Guard, is_internal: bool) -> None:
        """Add a guard on a reference, and visit the object that it refers to."""
        if key not in self.guards:
            guard.is_internal = is_internal
            self.guards[key] = guard
            queue = self._internal_queue if is_internal else self._queue
            queue.append((guard.label, guard.take_snapshot()))

    def _guard_attribute(
        self, label: str, owner: object, name: str, *, is_internal: bool = False
    ) -> None:
        guard = AttributeGuard(label, owner, name)
        self._add_binding((id(owner), name), guard, is_internal or self._is_internal)

    def _guard_item(
        self,
        label: str,
        owner: object,
        namespace: Mapping[str, object],
        name: str,
        is_internal: bool,
    ) -> None:
        guard = NamespaceItemGuard(label, owner, namespace, name)
        self._add_binding((id(owner), name), guard, is_internal)

    # ---- Data ----

    def _visit_object(self, label: str, obj: Any) -> None:
        if isinstance(obj, Tensor):
            if hasattr(obj, "__dict__"):
                self._visit_container(label, vars(obj), _ATTRIBUTE_LABEL)
        elif is_device_array(obj):
            raise make_device_compile_error(f"`{label}`", obj)
        elif isinstance(obj, FunctionType):
            self._visit_function(label, obj)
        elif isinstance(obj, ModuleType):
            self._visit_module(label, obj)
        elif isinstance(obj, type):
            self._visit_class(obj)
        elif isinstance(obj, RandomGenerator) and not isinstance(obj, random.SystemRandom):
            self._add_guard(obj, RngStateGuard(label, obj))
        elif _is_array(obj):
            self._visit_array(label, obj)
        elif isinstance(obj, _VIEW_TYPES):
            for viewed in gc.get_referents(obj):
                self._enqueue_object(label, viewed)
        elif isinstance(obj, weakref.ref):
            self._enqueue_object(label, obj())
        elif isinstance(obj, ContextVar):
            guard = GetterGuard(label, partial(obj.get, MISSING), obj.set)
            guard.is_thread_private = True
            self._add_binding((id(obj), None), guard, self._is_internal)
        elif isinstance(obj, attrgetter | methodcaller):
            self._enable_reflection()
        elif isinstance(obj, FunctionWrapper):
            self._enqueue_object(label, obj.function)
        elif isinstance(obj, _WRAPPER_TYPES):
            self._visit_wrapper(label, obj)
        elif isinstance(obj, io.IOBase):  # its methods are checked, but iteration calls none
            if _is_readable(obj):
                self.unguardable[label] = "file"
        elif isinstance(obj, Iterator) and classify_class(type(obj)) is not Origin.USER:
            self.unguardable[label] = "iterator"
        elif isinstance(obj, threading.local):
            for name in vars(obj):
                self._guard_attribute(f"{label}.{name}", obj, name)
        elif get_package_name(type(obj).__module__) not in _UNVISITED_PACKAGES:
            self._visit_instance(label, obj)

    def _visit_array(self, label: str, obj: object) -> None:
        self._add_guard(obj, ArrayGuard(label, obj))
        for name in ("columns", "index") if hasattr(type(obj), "iloc") else ("_mask",):
            if hasattr(obj, name):
                self._guard_attribute(f"{label}.{name}", obj, name)
        if isinstance(obj, np.ndarray) and obj.dtype == object:
            for item in obj.flat:
                self._enqueue_object(f"{label}[...]", item)

    def _visit_container(self, label: str, container: Any, item_label: str = _ITEM_LABEL) -> None:
        if not isinstance(container, tuple | frozenset):
            is_namespace = item_label == _ATTRIBUTE_LABEL
            self._add_guard(container, ContainerGuard(label, container, is_namespace=is_namespace))
        # The copies are atomic, and another thread may be resizing the container.
        is_dict = isinstance(container, dict)
        for key, item in list(container.items()) if is_dict else enumerate(list(container)):
            if _may_have_state(item):
                self._enqueue_object(item_label.format(label, key), item)

    def _visit_wrapper(self, label: str, wrapper: object) -> None:
        for name in _WRAPPER_ATTRIBUTES:
            is_receiver = name == "__self__" and "." not in label
            self._enqueue_object("self" if is_receiver else label, getattr(wrapper, name, None))
        if isinstance(wrapper, partial) and isinstance(wrapper.func, BuiltinFunctionType):
            # A call from C to C raises no event that could be checked.
            receiver = wrapper.func.__self__
            if not is_pure_builtin(wrapper.func) and not _is_array(receiver):
                self.unguardable[label] = f"partial application of {wrapper.func.__qualname__} in"

    # ---- Code ----

    def _visit_function(self, label: str, function: FunctionType) -> None:
        code = function.__code__
        cells = dict(zip(code.co_freevars, function.__closure__ or (), strict=True))
        origin = classify_code(code, function.__globals__, self._root_globals)
        if origin is not Origin.USER:  # a wrapper such as `grad(f)` holds the user's function
            for name, cell in cells.items():
                contents = AttributeGuard(name, cell, "cell_contents").take_snapshot()
                self._enqueue_object(name, contents, is_internal=origin is not Origin.ENGINE)
            return
        self._is_internal = False
        for name in ("__code__", "__defaults__", "__kwdefaults__"):
            self._guard_attribute(f"{label}.{name}", function, name)
        self._guard_namespace(label, function, vars(function))
        for nested_code in iterate_nested_code(code):
            if self._executed_code is None or id(nested_code) in self._executed_code:
                self._visit_code(nested_code, function.__globals__, cells)

    def _visit_code(
        self, code: CodeType, namespace: Namespace, cells: Mapping[str, CellType]
    ) -> None:
        self._visited_code[id(code)] = code
        for scope, name, line_number in find_referenced_names(code):
            self._add_reference(name, code.co_filename, line_number)
            if scope is NameScope.CELL and name in cells:
                self._guard_attribute(name, cells[name], "cell_contents")
            elif scope is NameScope.GLOBAL:
                for key in list(namespace) if name in _GLOBAL_REFLECTION_NAMES else [name]:
                    self._guard_item(key, namespace, namespace, key, is_internal=False)
            elif scope is NameScope.IMPORT:
                for module_name in (name, get_package_name(name)):
                    self._enqueue_object(module_name, sys.modules.get(module_name))

    def _add_reference(self, name: str, filename: str, line_number: int) -> None:
        if name not in self._references:
            self._references[name] = filename, line_number
            for add_guard in self._deferred.pop(name, []) + self._deferred_exactly.pop(name, []):
                add_guard()
            if name in _REFLECTION_NAMES:
                self._enable_reflection()

    def _enable_reflection(self) -> None:
        self._uses_reflection = True
        for name in list(self._deferred):
            for add_guard in self._deferred.pop(name):
                add_guard()

    def _defer_until_referenced(self, name: str, add_guard: Callable[[], None]) -> None:
        """Call `add_guard` once the code uses `name` itself, as opposed to reflection."""
        if name in self._references:
            add_guard()
        else:
            self._deferred_exactly[name].append(add_guard)

    def _visit_module(self, label: str, module: ModuleType) -> None:
        namespace = vars(module)
        origin = classify_module(namespace)
        if origin is Origin.USER:
            self._is_internal = False
            self._guard_namespace(label, module, namespace)
        elif origin is Origin.UNKNOWN:
            for name, value in list(namespace.items()):
                if _is_module_state(name, value):
                    arguments = f"{label}.{name}", module, namespace, name, True
                    self._defer_until_referenced(name, partial(self._guard_item, *arguments))

    # ---- Classes and instances ----

    def _guard_namespace(
        self,
        label: str,
        owner: object,
        namespace: Mapping[str, object],
        implicit_names: Container[str] = (),
        *,
        is_foreign: bool = False,
    ) -> None:
        """Guard the attributes that the code names, so a trainer's `history` may grow.

        Args:
            label: The label of `owner`.
            owner: A module, class, function or instance.
            namespace: The `__dict__` of `owner`.
            implicit_names: The attributes that may be used without being named.
            is_foreign: Whether the private attributes are internal to another library.
        """
        if type(namespace) is dict and not isinstance(owner, ModuleType):
            guard = ContainerGuard(label, namespace, ignores_values=True, is_namespace=True)
            self._add_guard(namespace, guard, is_internal=is_foreign)
        for name in list(namespace):
            if name in _INTERPRETER_ATTRIBUTES or type(name) is not str:
                continue
            is_internal = self._is_internal or (is_foreign and name.startswith("_"))
            arguments = f"{label}.{name}", owner, namespace, name, is_internal
            if name in implicit_names or name in self._references:
                self._guard_item(*arguments)
            elif is_internal:
                self._deferred_exactly[name].append(partial(self._guard_item, *arguments))
            elif self._uses_reflection:
                self._guard_item(*arguments)
            else:
                self._deferred[name].append(partial(self._guard_item, *arguments))

    def _visit_class(self, cls: type) -> None:
        user_classes = [base for base in cls.__mro__ if classify_class(base) is Origin.USER]
        if not user_classes:
            return
        self._is_internal = False
        has_library_base = not _is_self_contained(cls)
        for base in user_classes:
            implicit_names = [
                name
                for name, member in list(vars(base).items())
                if self._is_used_implicitly(cls, name, member, has_library_base)
            ]
            self._guard_namespace(base.__name__, base, vars(base), implicit_names)
        self._add_guard(cls, ClassSizeGuard(cls.__name__, user_classes))

    def _is_used_implicitly(
        self, cls: type, name: str, member: object, has_library_base: bool
    ) -> bool:
        """Return whether Python or a library's base class may use a member without naming it."""
        if name == "__init__":
            return self._executed_code is not None or cls.__name__ in self._references
        if name.startswith("__"):
            return isinstance(member, FunctionType)
        return has_library_base and name != "_abc_impl"

    def _visit_instance(self, label: str, obj: object) -> None:
        cls = type(obj)
        origin = classify_class(cls)
        if origin in (Origin.USER, Origin.ENGINE):
            self._is_internal = False
        if isinstance(obj, list | tuple | dict | set | frozenset | deque):
            self._visit_container(label, obj)
        elif has_native_operators(cls) or is_unknown_cython_function(obj):
            self.unguardable[label] = f"{cls.__name__} object"
        self._enqueue_object(cls.__name__, cls)
        if isinstance(getattr(obj, "__dict__", None), dict):
            self._visit_instance_dict(label, obj, origin)
        for base in cls.__mro__[:-1]:
            self._visit_descriptors(label, obj, base)

    def _visit_instance_dict(self, label: str, obj: object, origin: Origin) -> None:
        cls, namespace = type(obj), vars(obj)
        if namespace is vars(obj):  # the guards below hold this dict, which can be replaced
            self.guards[id(obj), "__dict__"] = AttributeGuard(f"{label}.__dict__", obj, "__dict__")
        if _is_self_contained(cls):
            fields = *getattr(cls, "__dataclass_fields__", ()), *getattr(cls, "__match_args__", ())
            self._guard_namespace(label, obj, namespace, fields)
        elif origin in (Origin.USER, Origin.ENGINE) or cls.__module__ in _RECORD_PACKAGES:
            self._visit_container(label, namespace, _ATTRIBUTE_LABEL)
        else:
            # An unknown library's private state is read only by calls, which are checked.
            implicit_names = [
                name
                for name in list(namespace)
                if origin is not Origin.UNKNOWN or name[:1] != "_" or name == "__wrapped__"
            ]
            self._guard_namespace(label, obj, namespace, implicit_names, is_foreign=True)

    def _visit_descriptors(self, label: str, obj: object, base: type) -> None:
        """Guard the slots that `base` declares, or the native properties of an unknown class."""
        origin = classify_class(base)
        has_slots = "__slots__" in vars(base)
        if not has_slots and origin is not Origin.UNKNOWN:
            return
        is_foreign = origin not in (Origin.USER, Origin.ENGINE)
        for name, member in list(vars(base).items()):
            if has_slots and isinstance(member, MemberDescriptorType):
                is_internal = is_foreign and name.startswith("_")
                self._guard_attribute(f"{label}.{name}", obj, name, is_internal=is_internal)
            elif isinstance(member, MemberDescriptorType | GetSetDescriptorType) and name[0] != "_":
                guard = GetterGuard(f"{label}.{name}", partial(getattr, obj, name))
                add_guard = partial(self._add_binding, (id(obj), name), guard, True)
                self._defer_until_referenced(name, add_guard)


def _may_have_state(obj: object) -> bool:
    if isinstance(obj, _STATELESS_TYPES) or obj is MISSING:
        return False
    return not is_immutable_scalar(obj) or hasattr(obj, "__dict__")


def _is_array(obj: object) -> bool:
    """Return whether `ArrayGuard` can read the contents of `obj`."""
    if isinstance(obj, np.ndarray | np.void | array.array | bytearray | memoryview):
        return True
    if hasattr(type(obj), "iloc"):
        return True
    if type(obj).__module__ == "builtins" or classify_class(type(obj)) is Origin.ENGINE:
        return False
    try:
        return not callable(obj) and view_as_array(obj) is not None
    except Exception:  # each library has its own errors for data that NumPy cannot read
        return False


def _is_readable(file: io.IOBase) -> bool:
    try:
        return file.readable() and file not in (sys.stdout, sys.stderr)
    except ValueError:  # it is closed
        return False


def _is_module_state(name: str, value: object) -> bool:
    """Return whether a library's global is data, or a callable that raises no call event."""
    if name.startswith("__") or value is sys.modules:
        return False
    return not isinstance(value, FunctionType | BuiltinFunctionType | type)


def _is_self_contained(cls: type) -> bool:
    """Return whether `cls` is the user's, with no library code behind it to read its attributes."""
    return classify_class(cls) is Origin.USER and all(
        base.__module__ in _INERT_BASE_MODULES or classify_class(base) is Origin.USER
        for base in cls.__mro__[1:]
    )

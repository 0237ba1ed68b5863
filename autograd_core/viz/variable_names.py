"""The user's name for each node, found on request in the variables of the calling code."""

from __future__ import annotations

import re
import sys
from collections import Counter, deque
from collections.abc import Iterable, Iterator, Mapping
from itertools import count, islice
from types import FrameType, ModuleType
from typing import Any

import numpy as np

from ..arrays.device import is_device_array, to_host
from ..core.graph import CONSTANT, ArraySpec, Node, Scope
from ..core.tensor import Tensor, unwrap_tensor
from ..typing import Shape
from ..utils.source_info import is_library_file, is_own_file
from .scope_sources import ModuleIndex, is_scope_source

MAX_SEARCH_DEPTH = 4  # net.layers[0].w has depth 3
MAX_CONTAINER_ITEMS = 500
MAX_OBJECT_COUNT = 20_000
MAX_ARRAY_COMPARISONS = 20_000
# IPython's history, Python's dunders and pytest's temporaries.
IGNORED_VARIABLES = re.compile(r"_+|_i*\d*|_[dio]h|In|Out|__\w+__|@.*")

NamedObject = tuple[str, Any]  # a Python expression, and its value


class NodeNames(dict[Node, str]):
    """The name of each node that has one.

    Args:
        host_nodes: The result of `copy_graph_to_host`. Tensors refer to its keys, and names are
            stored under its values.

    Attributes:
        scopes: The graph's scopes, each after its parent.
        modules: The paths of the graph's modules and parameters.
    """

    def __init__(self, host_nodes: Mapping[Node, Node]) -> None:
        nodes, objects = host_nodes.values(), list(_search_variables())
        tensors = [(name, x) for name, x in objects if issubclass(type(x), Tensor)]
        names_by_tensor_id = {id(tensor): name for name, tensor in reversed(tensors)}
        names_by_live_node = {tensor.node: name for name, tensor in reversed(tensors)}
        # An update gives a parameter a new node, but the old node still refers to its owner.
        owner_ids = {node: id(node.owner()) for node in nodes if node.owner}
        self.scopes = _list_scopes(nodes)
        self.modules = ModuleIndex(
            [(name, x) for name, x in objects if is_scope_source(x)],
            self.scopes,
            set(owner_ids.values()),
        )
        for live_node, node in host_nodes.items():
            name = node.name or names_by_live_node.get(live_node)
            if node in owner_ids:
                path = self.modules.parameter_paths.get(owner_ids[node])
                name = path or name or names_by_tensor_id.get(owner_ids[node])
            if name:
                self[node] = str(name)
        for node, name in _match_constants(nodes, objects):
            self.setdefault(node, name)

    def make_unique(self) -> None:
        """Number the names that several nodes share, since a formula identifies a node by name."""
        used_names, occurrences = set(self.values()), Counter[str]()
        for node, name in self.items():
            if node.op is CONSTANT and not node.name:
                continue  # each use of an array has its own node, but they have equal values
            occurrences[name] += 1
            if occurrences[name] > 1:
                candidates = (f"{name}_{number}" for number in count(occurrences[name]))
                self[node] = next(x for x in candidates if x not in used_names)
                used_names.add(self[node])

    def generate_unused(self, prefix: str) -> Iterator[str]:
        """Yield v1, v2 and so on for the prefix "v", skipping the names that are in use."""
        used_names = set(self.values())
        return (name for number in count(1) if (name := f"{prefix}{number}") not in used_names)

    def choose_unused(self, name: str) -> str:
        """Return `name`, with a number if it is in use."""
        return next(self.generate_unused(name)) if name in self.values() else name


def _list_scopes(nodes: Iterable[Node]) -> list[Scope]:
    """Return the scopes of `nodes` and their ancestors, each after its parent."""
    scopes: dict[Scope, None] = {}
    for node in nodes:
        scope, new_scopes = node.scope, list[Scope]()
        while scope and scope not in scopes:
            new_scopes.append(scope)
            scope = scope.parent
        for scope in new_scopes[::-1]:
            scopes[scope] = None
    return list(scopes)


def _iterate_namespaces() -> Iterator[Mapping[str, object]]:
    """Yield the variables of the caller, and of the user's functions further up the stack."""
    frame: FrameType | None = sys._getframe()
    while frame is not None and is_own_file(frame.f_code.co_filename):
        frame = frame.f_back
    caller = frame
    while frame is not None:
        if frame is caller or not is_library_file(frame.f_code.co_filename):
            yield frame.f_locals
            yield frame.f_globals
        frame = frame.f_back


def _search_variables() -> Iterator[NamedObject]:
    """Yield the objects that the user's variables reach, breadth first. No user code runs."""
    queue = deque(
        (name, value, 0)
        for namespace in _iterate_namespaces()
        for name, value in list(namespace.items())
        if isinstance(name, str) and not IGNORED_VARIABLES.fullmatch(name)
    )
    visited_ids: set[int] = set()
    while queue:
        name, value, depth = queue.popleft()
        if id(value) not in visited_ids:
            visited_ids.add(id(value))
            yield name, value
            if depth < MAX_SEARCH_DEPTH and len(visited_ids) + len(queue) < MAX_OBJECT_COUNT:
                items = islice(_iterate_items(value), MAX_CONTAINER_ITEMS)
                queue.extend((name + suffix, item, depth + 1) for suffix, item in items)


def _iterate_items(value: Any) -> Iterator[NamedObject]:
    """Yield each item or attribute of `value`, with the suffix that selects it."""
    cls = type(value)
    if issubclass(cls, tuple) and hasattr(cls, "_fields"):
        yield from ((f".{key}", item) for key, item in zip(value._fields, value, strict=False))
    elif cls in (list, tuple):
        yield from ((f"[{index}]", item) for index, item in enumerate(value))
    elif issubclass(cls, dict):
        yield from ((f"[{key!r}]", x) for key, x in dict.items(value) if type(key) in (str, int))
    elif _is_user_class(cls) and not is_scope_source(value):
        attributes = object.__getattribute__(value, "__dict__")
        yield from ((f".{key}", item) for key, item in attributes.items())


def _is_user_class(cls: type) -> bool:
    """The instances of library classes are not searched: they are many, and hold no tensor."""
    if not cls.__dictoffset__ or issubclass(cls, type | ModuleType):
        return False
    module_name = getattr(cls, "__module__", None)  # some extension types lack one
    if module_name in ("__main__", "types"):  # a notebook's classes, and SimpleNamespace
        return True
    module = sys.modules.get(module_name) if isinstance(module_name, str) else None
    filename = getattr(module, "__file__", None)
    return isinstance(filename, str) and not is_library_file(filename)


def _match_constants(
    nodes: Iterable[Node], objects: Iterable[NamedObject]
) -> Iterator[tuple[Node, str]]:
    """A node holds a copy of a constant array, so it is matched by value, if that is unique."""
    shapes = {node.value.shape for node in nodes if node.op is CONSTANT}
    names_by_value_id, arrays_by_shape = _index_arrays(objects, shapes)
    comparison_count = 0
    for node in nodes:
        for index, parent in enumerate(node.parents):
            if parent.op is not CONSTANT:
                continue
            value = parent.value
            if type(value) is ArraySpec and type(node.saved) is list:
                value = node.saved[index]
            if id(value) in names_by_value_id:
                yield parent, names_by_value_id[id(value)]
            elif type(value) is np.ndarray and comparison_count < MAX_ARRAY_COMPARISONS:
                candidates = arrays_by_shape.get(value.shape, [])
                comparison_count += len(candidates)
                matches = [name for name, array in candidates if _has_equal_values(array, value)]
                if len(matches) == 1:
                    yield parent, matches[0]


def _index_arrays(
    objects: Iterable[NamedObject], shapes: set[Shape]
) -> tuple[dict[int, str], dict[Shape, list[NamedObject]]]:
    """Return the names of untracked tensors by the id of their value, and the arrays by shape."""
    names_by_value_id: dict[int, str] = {}
    arrays_by_shape: dict[Shape, list[NamedObject]] = {}
    for name, value in objects:
        if issubclass(type(value), Tensor) and value.node is None:
            value = unwrap_tensor(value)
            names_by_value_id.setdefault(id(value), name)
        if is_device_array(value) and value.shape in shapes:
            value = to_host(value)
        if type(value) is np.ndarray and value.ndim and value.dtype.kind in "fiub":
            arrays_by_shape.setdefault(value.shape, []).append((name, value))
    return names_by_value_id, arrays_by_shape


def _has_equal_values(array: np.ndarray, constant: np.ndarray) -> bool:
    """Compare in the constant's precision, since a layer casts its input."""
    with np.errstate(all="ignore"):
        cast = array.astype(constant.dtype, copy=False) if constant.dtype.kind == "f" else array
    return np.array_equal(cast, constant, equal_nan=True)

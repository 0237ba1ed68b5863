"""Finding the parameters, buffers and submodules among a module's attributes."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from types import FunctionType, MethodType
from typing import Any

import numpy as np

from autograd_core import Tensor, topological_order
from autograd_core.arrays.transform_state import transform_state
from autograd_core.core.context import context
from autograd_core.core.graph import VARIABLE

from ..parameter import Buffer, Parameter
from .references import (
    MAX_SEARCH_DEPTH,
    SCALAR_TYPES,
    iterate_reachable,
    join_path,
    list_named_references,
    list_references,
)

_STATE_TYPES = frozenset({Parameter, Buffer})
_FLAT_TYPES = SCALAR_TYPES | _STATE_TYPES


class MemberOwner:
    """The part of `Module` that decides which attributes are state, and keeps them so."""

    # The attributes to which a call assigned a leaf, such as its input.
    _activation_names: frozenset[str] = frozenset()

    # The attributes that were set to a variable outside a call. They stay parameters if frozen.
    _variable_names: frozenset[str] = frozenset()

    def __setattr__(self, name: str, value: object) -> None:
        previous = self.__dict__.get(name)
        is_plain = type(value) in SCALAR_TYPES and not isinstance(previous, Tensor)
        if value is not previous and not is_plain:
            forward_code = getattr(getattr(type(self), "forward", None), "__code__", None)
            is_in_call = _is_module_running() or sys._getframe(1).f_code is forward_code
            value = self._check_assignment(name, previous, value, is_in_call)
            if (is_in_call and _contains_leaf(value)) != (name in self._activation_names):
                self._activation_names ^= {name}
            if (not is_in_call and is_variable(value)) != (name in self._variable_names):
                self._variable_names ^= {name}
        super().__setattr__(name, value)

    def _is_member_attribute(self, name: str, value: object) -> bool:
        if type(value) is not Tensor:
            return isinstance(value, _MEMBER_CLASSES)
        is_activation = name in self._activation_names
        return name in self._variable_names or (is_variable(value) and not is_activation)

    def _check_assignment(
        self, name: str, previous: object, value: Any, is_in_call: bool
    ) -> object:
        """Return what to store in the attribute `name`. Raise if that would lose a parameter."""
        is_array = isinstance(value, Tensor | np.ndarray | np.number | float | int | list)
        if not is_array or isinstance(value, Parameter | Buffer):
            return value
        label = f"{type(self).__name__}.{name}"
        if isinstance(previous, Buffer):
            if isinstance(value, Tensor) and value.requires_grad:
                raise TypeError(
                    f"{label} is a Buffer, which cannot hold a tracked tensor. Assign "
                    "value.detach(), or keep the tracked value in another attribute"
                )
            return Buffer(value, name=previous.name)
        if isinstance(previous, Tensor) and self._is_member_attribute(name, previous):
            is_activation = is_in_call and name in self._activation_names
            if not is_activation and (is_in_call or not is_variable(value)):
                raise TypeError(
                    f"{label} is a parameter, and this {type(value).__name__} would be neither "
                    f"trained nor saved. To change its values, use .{name}.assign(value). To "
                    "replace it, assign nn.Parameter(value). To run the module on computed "
                    f"parameters, use nn.functional_call. To remove it, use `del module.{name}`"
                )
        elif not is_in_call and name not in self.__dict__ and _has_only_discarded_leaves(value):
            raise TypeError(
                f"{label} is computed from a variable that nothing refers to, so it would be "
                "neither trained nor saved. Wrap the whole expression in nn.Parameter(...)"
            )
        return value


Member = Tensor | MemberOwner
_MEMBER_CLASSES = MemberOwner, Parameter, Buffer


def is_variable(value: object) -> bool:
    """Return whether `value` is a leaf that requires a gradient, but no `Parameter` or `Buffer`."""
    return type(value) is Tensor and value.node is not None and value.node.op is VARIABLE


def list_members(owner: MemberOwner) -> list[tuple[str, Member]]:
    """Return the direct parameters, buffers and submodules of `owner`, with their names.

    A member of a wrapper or of a record is omitted if attributes, lists, tuples and dicts also lead
    to it, so that `self.fast = ag.compile(self.layer)` adds no key to the `state_dict`.
    """
    attributes = vars(owner).copy()
    if _FLAT_TYPES.issuperset(map(type, attributes.values())):  # as in most layers
        return [item for item in attributes.items() if type(item[1]) in _STATE_TYPES]
    search = _MemberSearch(owner)
    if not search.indirect_names:
        return search.members
    direct_ids = _collect_member_ids(owner, is_direct_only=True)
    return [
        (name, member)
        for name, member in search.members
        if name not in search.indirect_names
        or not (id(member) in direct_ids or _is_callback_owner(member, search))
    ]


class _MemberSearch:
    """The members that have a stable name, and the other objects that could hold parameters."""

    def __init__(self, owner: MemberOwner) -> None:
        self.owner = owner
        self.members: list[tuple[str, Member]] = []
        self.indirect_names: set[str] = set()  # of members inside a wrapper or a record
        self.method_owner_ids: set[int] = set()
        self.other_objects: list[tuple[str, object]] = []
        for name, value in list(vars(owner).items()):
            if type(value) in SCALAR_TYPES:
                continue
            if owner._is_member_attribute(name, value):
                self.members.append((name, value))
            else:
                self._search_value(name, value, True, ())

    def _search_value(
        self, path: str, value: object, is_direct: bool, enclosing_ids: tuple[int, ...]
    ) -> None:
        if isinstance(value, _MEMBER_CLASSES):
            self.members.append((path, value))
            if not is_direct:
                self.indirect_names.add(path)
        elif (references := list_named_references(value)) is None:
            self.other_objects.append((path, value))
        elif id(value) not in enclosing_ids:  # references may be cyclic
            if isinstance(value, MethodType):
                self.method_owner_ids.add(id(value.__self__))
            is_direct = is_direct and isinstance(value, list | tuple | dict)
            enclosing_ids = (*enclosing_ids, id(value))
            for name, item in references:
                if type(item) not in SCALAR_TYPES:
                    self._search_value(join_path(path, name), item, is_direct, enclosing_ids)


def _collect_member_ids(root: MemberOwner, *, is_direct_only: bool = False) -> set[int]:
    """Return the ids of `root` and of all its descendants."""
    member_ids, pending = {id(root)}, [root]
    while pending:
        search = _MemberSearch(pending.pop())
        for name, member in search.members:
            is_excluded = is_direct_only and name in search.indirect_names
            if not is_excluded and id(member) not in member_ids:
                member_ids.add(id(member))
                if isinstance(member, MemberOwner):
                    pending.append(member)
    return member_ids


def find_wrapped_functions(module: MemberOwner) -> set[int]:
    """Return the ids of the children without state that only a wrapper or a record holds."""
    search = _MemberSearch(module)
    direct_ids = {id(x) for name, x in search.members if name not in search.indirect_names}
    children = [x for _, x in search.members if isinstance(x, MemberOwner)]
    return {id(x) for x in children if id(x) not in direct_ids and not _MemberSearch(x).members}


def _is_ancestor(value: object, module: MemberOwner) -> bool:
    return isinstance(value, MemberOwner) and id(module) in _collect_member_ids(value)


def _is_callback_owner(member: Member, search: _MemberSearch) -> bool:
    """Return whether `member` is an ancestor, of which the searched module holds a method."""
    return id(member) in search.method_owner_ids and _is_ancestor(member, search.owner)


def reject_hidden_parameters(modules: list[tuple[str, MemberOwner]], member_ids: set[int]) -> None:
    """Raise TypeError if a module holds a trainable tensor that is not among `member_ids`.

    Args:
        modules: A model and its descendants, with their paths. The model is first.
        member_ids: The ids of those modules, and of their parameters and buffers.
    """
    model, visited_ids = modules[0][1], set(member_ids)
    for prefix, module in modules:
        candidates = [] if "_is_builtin" in vars(type(module)) else _list_class_members(module)
        if not _FLAT_TYPES.issuperset(map(type, list(vars(module).values()))):
            candidates += _MemberSearch(module).other_objects
        for path, value in candidates:
            has_variables = path.partition(".")[0] not in module._activation_names
            for _ in _find_hidden_parameters(value, model, visited_ids, has_variables, 0):
                location = f"{type(model).__name__}.{join_path(prefix, path)}"
                raise TypeError(_describe_hidden_parameter(location, value))


def _list_class_members(module: MemberOwner) -> list[tuple[str, object]]:
    """Return the tensors and modules in the class body, which all instances would share."""
    return [
        (name, value)
        for cls in type(module).__mro__
        if not vars(cls).get("_is_builtin") and cls not in MemberOwner.__mro__
        for name, value in vars(cls).items()
        if isinstance(value, Tensor | MemberOwner) and name not in vars(module)
    ]


def _find_hidden_parameters(
    value: object, model: MemberOwner, visited_ids: set[int], has_variables: bool, depth: int
) -> Iterator[Tensor]:
    """Yield trainable tensors. Variables other than parameters count only if `has_variables`."""
    if type(value) in SCALAR_TYPES or id(value) in visited_ids or depth == MAX_SEARCH_DEPTH:
        return
    if isinstance(value, Tensor):
        is_trainable = isinstance(value, Parameter) and value.requires_grad
        if is_trainable or (has_variables and is_variable(value)):
            yield value
    elif not _is_ancestor(value, model):
        visited_ids.add(id(value))
        # A variable in a closure is a free variable of the program, like a global.
        has_variables = has_variables and not isinstance(value, FunctionType)
        for _, item in list_references(value):
            yield from _find_hidden_parameters(item, model, visited_ids, has_variables, depth + 1)


def _describe_hidden_parameter(location: str, holder: object) -> str:
    if isinstance(holder, Tensor):
        return (
            f"{location} requires a gradient, but it would be neither trained nor saved. Create it "
            "with nn.Parameter in __init__, or store its .detach() if it is not a parameter"
        )
    return (
        f"{location} is a {type(holder).__name__} that holds trainable parameters, which would be "
        "neither trained nor saved. Assign the layers or each nn.Parameter to an attribute too, "
        "directly or in a list or a dict. If they are constants, set their requires_grad to False. "
        "If another model owns them, pass the object as an argument instead of storing it"
    )


def _has_only_discarded_leaves(value: object) -> bool:
    """Return whether `value` is a result such as `ag.variable(x) * 0.1`."""
    if not isinstance(value, Tensor) or transform_state.call is not None:
        return False
    owners = [node.owner for node in topological_order(value) if node.op is VARIABLE]
    return bool(owners) and all(owner is None or owner() is None for owner in owners)


def _is_module_running() -> bool:
    scope = context.scope
    while scope is not None:
        if scope.source is not None and isinstance(scope.source(), MemberOwner):
            return True
        scope = scope.parent
    return False


def _contains_leaf(value: object) -> bool:
    if isinstance(value, Tensor):
        return isinstance(value, Parameter) or is_variable(value)
    return isinstance(value, list | tuple | dict) and any(
        map(is_variable, iterate_reachable(value))
    )

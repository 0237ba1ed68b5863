"""Structural copies: new modules and containers around the same, or substituted, tensors."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable
from copy import copy
from functools import partial
from types import CellType, FunctionType, MappingProxyType, MethodType
from typing import Any

import numpy as np

from autograd_core import Tensor
from autograd_core.utils.wrappers import TransformedFunction, wrap_function

from ..hooks import Hook, HookSequence
from .members import MemberOwner
from .references import SCALAR_TYPES, get_attributes, iterate_reachable


class StructuralCopier:
    """Copies each object that leads to a member of a model, and shares all others.

    Args:
        members: The model, and its submodules, parameters and buffers.
        substitutes: The tensors to use in the copy, by the id of the tensor that each replaces.
    """

    def __init__(self, members: Iterable[object], substitutes: dict[int, Tensor]) -> None:
        self._member_ids = set(map(id, members))
        self._copies: dict[int, object] = dict(substitutes)

    def copy_value(self, value: Any) -> Any:
        """Return the counterpart of `value` in the copy."""
        if id(value) in self._copies:
            return self._copies[id(value)]
        if type(value) in SCALAR_TYPES or isinstance(value, Tensor):
            return value
        if isinstance(value, HookSequence):
            return HookSequence(map(self._copy_hook, value))
        if not any(id(x) in self._member_ids for x in iterate_reachable(value)):
            return value
        if isinstance(value, MemberOwner):
            return self._copy_module(value)
        if isinstance(value, tuple | frozenset | set):
            elements = map(self.copy_value, value)
            return getattr(type(value), "_make", type(value))(elements)  # a named tuple has `_make`
        if isinstance(value, list | deque | dict | np.ndarray):
            return self._copy_container(value)
        if isinstance(value, MappingProxyType):
            return MappingProxyType({key: self.copy_value(item) for key, item in value.items()})
        return self._copy_callable(value) if callable(value) else self._copy_object(value)

    def _copy_module(self, module: MemberOwner) -> MemberOwner:
        result = self._copies[id(module)] = object.__new__(type(module))
        for name, value in get_attributes(module).items():
            # A call may append to any container of the module, so none is shared.
            is_container = type(value) in (list, dict, deque) and id(value) not in self._copies
            copy_attribute = self._copy_container if is_container else self.copy_value
            object.__setattr__(result, name, copy_attribute(value))
        return result

    def _copy_container(self, container: Any) -> object:
        result = self._copies[id(container)] = copy(container)
        items = result.flat if isinstance(result, np.ndarray) else result
        for key in list(items) if isinstance(items, dict) else range(len(items)):
            items[key] = self.copy_value(items[key])
        return result

    def _copy_object(self, value: object) -> object:
        result = self._copies[id(value)] = copy(value)
        for name, attribute in get_attributes(value).items():
            object.__setattr__(result, name, self.copy_value(attribute))
        return result

    def _copy_callable(self, function: Any) -> object:
        if isinstance(function, FunctionType):
            return self._copy_function(function)
        if isinstance(function, MethodType):
            return MethodType(function.__func__, self.copy_value(function.__self__))
        if isinstance(function, TransformedFunction):
            return wrap_function(function.func, *map(self.copy_value, function.args))
        if isinstance(function, partial):
            keywords = {key: self.copy_value(value) for key, value in function.keywords.items()}
            return partial(
                self.copy_value(function.func), *self.copy_value(function.args), **keywords
            )
        attributes = get_attributes(function)
        if attributes.get("function", function) is attributes.get("__wrapped__"):
            # The result of `ag.compile`. A copy would be traced again on every call.
            return self.copy_value(attributes["function"])
        return self._copy_object(function)

    def _copy_function(self, function: FunctionType) -> FunctionType:
        cells = function.__closure__ or ()
        new_cells = tuple(CellType() if self._has_member(cell) else cell for cell in cells)
        result = FunctionType(function.__code__, function.__globals__, None, None, new_cells)
        self._copies[id(function)] = result
        for cell, new_cell in zip(cells, new_cells, strict=True):
            if new_cell is not cell:
                new_cell.cell_contents = self.copy_value(cell.cell_contents)
        result.__defaults__ = self.copy_value(function.__defaults__)
        result.__kwdefaults__ = self.copy_value(function.__kwdefaults__)
        vars(result).update(vars(function))
        return result

    def _has_member(self, cell: CellType) -> bool:
        try:
            return any(id(x) in self._member_ids for x in iterate_reachable(cell.cell_contents))
        except ValueError:  # the variable is not yet assigned
            return False

    def _copy_hook(self, hook: Hook) -> Hook:
        """Copy a closure or a module's method. Any other object, such as a recorder, is shared."""
        owner = getattr(hook.function, "__self__", hook.function)
        if not isinstance(owner, FunctionType | MemberOwner):
            return hook
        result = copy(hook)
        result.function = self.copy_value(hook.function)
        return result

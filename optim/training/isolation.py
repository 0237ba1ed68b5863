"""Extra calls of a user's model or loss, which must leave no trace in the run."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from inspect import isfunction, ismethod
from types import CellType
from typing import Any

import numpy as np

from autograd_core import Tensor, random
from nn import Module, Sequential

RngState = Mapping[str, Any]


def get_rng_state() -> RngState:
    """Return the state of `ag.random`."""
    return random.generator.bit_generator.state


def set_rng_state(state: RngState) -> None:
    random.generator.bit_generator.state = state


@contextmanager
def preserve_attributes(*roots: object) -> Iterator[None]:
    """Undo a `with` block's changes to the buffers, attributes and closures of `roots`."""
    with ExitStack() as stack:
        for owner in _list_owners(roots):
            for restore in _snapshot_owner(owner):
                stack.callback(restore)
        yield


@contextmanager
def use_fixed_seed(*roots: object) -> Iterator[None]:
    """Seed the global generators, and those that `roots` refer to, for a `with` block."""
    import random as python_random

    values = [value for owner in _list_owners(roots) for value in _list_referents(owner)]
    with ExitStack() as stack:
        for value in (random.generator, np.random, python_random, *values):
            if isinstance(value, np.random.Generator):
                bit_generator = value.bit_generator
                stack.callback(setattr, bit_generator, "state", bit_generator.state)
                bit_generator.state = type(bit_generator)(0).state
            elif value is np.random or isinstance(value, np.random.RandomState):
                stack.callback(value.set_state, value.get_state())
                value.seed(0)
            elif value is python_random or type(value) is python_random.Random:
                stack.callback(value.setstate, value.getstate())
                value.seed(0)
        yield


def _list_owners(roots: Iterable[object]) -> list[object]:
    """Return the modules, functions and other callables that a call of `roots` directly runs."""
    owners: dict[int, object] = {}
    pending = list(roots)
    while pending:
        owner = pending.pop()
        if owner is None or id(owner) in owners:
            continue
        if not isinstance(owner, Module) and "__wrapped__" in _get_attributes(owner):
            pending.append(_get_attributes(owner)["__wrapped__"])  # a wrapper keeps its caches
            continue
        owners[id(owner)] = owner
        if isinstance(owner, Module):
            pending += [*owner.children(), *[hook.function for hook in owner._forward_hooks]]
            pending += [type(owner).forward, *(owner if isinstance(owner, Sequential) else ())]
        elif isinstance(owner, partial):
            pending.append(owner.func)
        elif ismethod(owner):
            pending += [owner.__self__, owner.__func__]
    return list(owners.values())


def _list_cells(owner: object) -> list[tuple[CellType, object]]:
    cells = []
    for cell in (owner.__closure__ or ()) if isfunction(owner) else ():
        with suppress(ValueError):  # a variable that is not yet assigned
            cells.append((cell, cell.cell_contents))
    return cells


def _get_attributes(owner: object) -> dict[str, object]:
    attributes = getattr(owner, "__dict__", None)
    return attributes if isinstance(attributes, dict) else {}


def _list_referents(owner: object) -> list[Any]:
    values = [*_get_attributes(owner).values(), *[value for _, value in _list_cells(owner)]]
    if isfunction(owner):
        values += [owner.__globals__.get(name) for name in owner.__code__.co_names]
    return values


def _snapshot_owner(owner: object) -> Iterator[Callable[[], object]]:
    """Yield the functions that restore the current state of `owner`."""
    attributes, cells = _get_attributes(owner), _list_cells(owner)
    yield partial(_restore_dict, attributes, dict(attributes))
    for cell, value in cells:
        yield partial(setattr, cell, "cell_contents", value)
    for value in (*attributes.values(), *[value for _, value in cells]):
        if type(value) is list:
            yield partial(value.__setitem__, slice(None), list(value))
        elif type(value) is dict:
            yield partial(_restore_dict, value, dict(value))
        elif isinstance(value, Tensor) and not value.requires_grad:
            yield partial(_restore_tensor, value, value.numpy())


def _restore_dict(current: dict[Any, object], saved: dict[Any, object]) -> None:
    for key in current.keys() - saved.keys():
        del current[key]
    current.update(saved)


def _restore_tensor(tensor: Tensor, values: np.ndarray) -> None:
    if tensor.numpy().tobytes() != values.tobytes():
        tensor.assign(values)

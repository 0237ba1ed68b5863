"""Lists and tuples of tensors that NumPy's functions accept, as they accept lists of numbers.

`grad(f)([1.0, 2.0])` passes `f` a list of two tensors. If `f` calls `np.sin` on it, NumPy would
convert the list to an array, which a tracked tensor rejects. These stack themselves instead.
"""

from __future__ import annotations

from collections.abc import Callable, Collection
from typing import Any

import numpy as np

from ..core.tensor import Tensor
from ..typing import Shape
from ..utils.pytree import TransparentSequence


class Stackable(TransparentSequence):
    __slots__ = ()

    def __getitem__(self, key: object) -> Any:
        item = super().__getitem__(key)  # type: ignore[misc]
        return make_stackable(item) if type(key) is slice else item

    def __array_function__(
        self,
        function: Callable[..., Any],
        types: Collection[type],
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
    ) -> Any:
        stacked_kwargs = {key: _stack_sequences(value) for key, value in kwargs.items()}
        return function(*map(_stack_sequences, args), **stacked_kwargs)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *args: object, **kwargs: object) -> Any:
        return self.__array_function__(getattr(ufunc, method), (), args, kwargs)


class StackableList(Stackable, list[Any]):
    __slots__ = ()


class StackableTuple(Stackable, tuple[Any, ...]):
    __slots__ = ()


def make_stackable(tree: Any) -> Any:
    """Return `tree` with each sequence of equally shaped tensors made `Stackable`."""
    if type(tree) is dict:
        return {key: make_stackable(item) for key, item in tree.items()}
    if type(tree) not in (list, tuple):
        return tree
    items = [make_stackable(item) for item in tree]
    shapes = set(map(_get_stacked_shape, items))
    if len(shapes) == 1 and None not in shapes:
        return (StackableList if type(tree) is list else StackableTuple)(items)
    return type(tree)(items)


def _get_stacked_shape(item: Any) -> Shape | None:
    if isinstance(item, Tensor):
        return item.shape
    if isinstance(item, StackableList | StackableTuple):
        return (len(item), *(_get_stacked_shape(item[0]) or ()))
    return None


def _stack_sequences(item: Any) -> Any:
    if isinstance(item, StackableList | StackableTuple):
        return np.stack([_stack_sequences(x) for x in item])
    return type(item)(map(_stack_sequences, item)) if type(item) in (list, tuple) else item

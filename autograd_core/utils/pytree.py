"""Pytrees: nested lists, tuples and dicts, whose other contents are their leaves."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Callable, Collection, Iterable
from typing import Any


class TransparentSequence:
    """Marks a subclass of list or tuple that is traversed, and rebuilt, as the built-in type."""

    __slots__ = ()


def map_leaves(function: Callable[[Any], object], tree: Any) -> Any:
    """Return the structure of `tree`, with `function` applied to each leaf in order."""
    cls = type(tree)
    if cls is list or cls is tuple:
        return cls([map_leaves(function, item) for item in tree])
    if issubclass(cls, TransparentSequence):
        return map_leaves(function, list(tree) if isinstance(tree, list) else tuple(tree))
    if cls is dict or cls is OrderedDict:
        return cls({key: map_leaves(function, item) for key, item in tree.items()})
    if issubclass(cls, tuple) and hasattr(cls, "_fields"):  # a named tuple
        return cls(*[map_leaves(function, item) for item in tree])
    return function(tree)


def list_leaves(tree: object) -> list[Any]:
    """Return the leaves of `tree` in order."""
    leaves: list[Any] = []
    map_leaves(leaves.append, tree)
    return leaves


def list_matching_leaves(template: object, tree: object, argument_name: str) -> list[Any]:
    """Return the subtrees of `tree` at the positions of the leaves of `template`.

    Dicts are matched by key. A mismatch raises a ValueError that names `argument_name`.
    """
    pairs: Iterable[tuple[object, object]]
    if isinstance(template, dict):
        if not isinstance(tree, dict) or tree.keys() != template.keys():
            raise ValueError(f"{argument_name} must be a dict with the keys {list(template)}")
        pairs = [(template[key], tree[key]) for key in template]
    elif isinstance(template, list | tuple):
        if (
            not isinstance(tree, Collection)
            or getattr(tree, "ndim", 1) == 0
            or isinstance(tree, dict)
            or len(tree) != len(template)
        ):
            raise ValueError(f"{argument_name} must be a sequence of length {len(template)}")
        pairs = zip(template, tree, strict=True)
    else:
        return [tree]
    return [leaf for x, y in pairs for leaf in list_matching_leaves(x, y, argument_name)]


def replace_leaves(tree: object, new_leaves: Iterable[object]) -> Any:
    """Return the structure of `tree` with `new_leaves` as its leaves."""
    remaining = iter(new_leaves)
    return map_leaves(lambda _: next(remaining), tree)

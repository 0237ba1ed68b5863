"""Converting between a pytree and one vector, for optimizers that take vectors."""

from __future__ import annotations

from collections.abc import Callable
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from ..ops.operands import to_operand
from ..typing import ArrayLike
from ..utils import pytree


def flatten(tree: object) -> tuple[Any, Callable[[ArrayLike], Any]]:
    """Return all the numbers of a structure as one vector, and the inverse function.

    >>> vector, unflatten = flatten({"w": np.eye(2), "b": 5.0})
    >>> unflatten(vector * 2)["b"]
    np.float64(10.0)

    Args:
        tree: Numbers, arrays or tensors, in any nesting of lists, tuples and dicts.

    Returns:
        The vector, and `unflatten`, which is differentiable. It raises ValueError for a vector of
        another length.
    """
    leaves = [to_operand(leaf) for leaf in pytree.list_leaves(tree)]
    shapes = [leaf.shape for leaf in leaves]
    dtypes = [leaf.dtype if leaf.dtype.kind == "f" else np.float64 for leaf in leaves]
    offsets = [0, *accumulate(leaf.size for leaf in leaves)]
    structure = pytree.map_leaves(lambda _: None, tree)
    parts = [leaf.astype(dtype).ravel() for leaf, dtype in zip(leaves, dtypes, strict=True)]

    def unflatten_vector(vector: ArrayLike) -> Any:
        values = to_operand(vector)
        if values.shape != (offsets[-1],):
            raise ValueError(
                f"unflatten needs {offsets[-1]} numbers in a vector, not shape {values.shape}"
            )
        new_leaves = [
            (values[start:stop].reshape(shape) if shape else values[start]).astype(dtype)
            for (start, stop), shape, dtype in zip(pairwise(offsets), shapes, dtypes, strict=True)
        ]
        return pytree.replace_leaves(structure, new_leaves)

    return np.concatenate(parts or [[]]), unflatten_vector

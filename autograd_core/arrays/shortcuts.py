"""Functions that accept any array, and take a faster route when it is a concrete ndarray.

A VJP may branch on the predicates here, because they are False for tensors and traced arrays.
"""

from __future__ import annotations

from math import prod
from typing import Any

import numpy as np

from ..typing import Array, Shape

_HOST_TYPES = frozenset({np.ndarray, np.float32, np.float64})
_HOST_TYPES_OR_NONE = _HOST_TYPES | {type(None)}
MAX_FILLED_BROADCAST_SIZE = 1024
MIN_BITWISE_MASK_SIZE = 512


def are_host_arrays(*values: object) -> bool:
    """Return whether each value is an ndarray, a NumPy float or None."""
    return _HOST_TYPES_OR_NONE.issuperset(map(type, values))


def is_known_all_false(mask: object) -> bool:
    """Return whether `mask` is concrete and all false, so that a VJP can skip a rare case."""
    if type(mask) is np.bool_:
        return not mask
    return type(mask) is np.ndarray and not np.count_nonzero(mask)


def is_safe_divisor(product: Array) -> bool:
    """Return whether `product` is concrete and far from 0 and infinity in every element."""
    if type(product) not in _HOST_TYPES or not product.size:
        return False
    magnitudes, limit = abs(product), 1e15 if product.dtype == np.float32 else 1e150
    smallest, largest = magnitudes.item(magnitudes.argmin()), magnitudes.item(magnitudes.argmax())
    return 1 / limit < smallest and largest < limit


def broadcast_array(array: Array, shape: Shape) -> Any:
    """Like `np.broadcast_to`, whose view takes longer to create than a small array to fill."""
    if type(array) in _HOST_TYPES and prod(shape) <= MAX_FILLED_BROADCAST_SIZE:
        result = np.empty(shape, array.dtype)
        result[...] = array
        return result
    return np.broadcast_to(array, shape)


def apply_mask(values: Array, mask: Array) -> Any:
    """Return `np.where(mask, values, 0)`. Unlike `values * mask`, it clears infinity and NaN."""
    if type(values) is np.float64 and type(mask) is np.bool_:
        return values if mask else np.float64(0)
    if (
        type(values) is np.ndarray
        and type(mask) is np.ndarray
        and values.size > MIN_BITWISE_MASK_SIZE
        and values.dtype.kind == "f"
    ):
        # `where` branches at every element; multiplying the bits as integers does not.
        return (values.view(f"i{values.itemsize}") * mask).view(values.dtype)
    return np.where(mask, values, False)

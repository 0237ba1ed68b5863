"""The sizes at which ops run as eager kernels.

Each new shape is traced once, so the ranges are limited to where that pays. A kernel keeps its
working memory, hence the upper limits.
"""

from __future__ import annotations

import numpy as np

from ..typing import Array

MAX_KERNEL_SIZE = 1 << 22  # elements


def is_minibatch(x: Array) -> bool:
    return x.ndim == 2 and 8 <= len(x) <= 512 and x.size <= 1 << 17 and x.dtype.char in "fd"


def is_image_batch(*arrays: Array) -> bool:
    largest_size = max(map(np.size, arrays))
    return 1 << 10 <= largest_size <= MAX_KERNEL_SIZE and arrays[0].dtype.char in "fd"


def is_activation(*arrays: Array) -> bool:
    """For the few functions of a layer's float32 output that NumPy and SciPy compute slowly."""
    is_large = 1 << 12 <= max([getattr(x, "size", 1) for x in arrays]) <= MAX_KERNEL_SIZE
    return is_large and any(type(x) is np.ndarray and x.dtype.char == "f" for x in arrays)

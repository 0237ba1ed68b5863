"""Converting lists, DataFrames and arrays of any dtype to the tensors that layers compute with."""

from __future__ import annotations

from typing import Any

import numpy as np

from autograd_core import Tensor
from autograd_core.typing import Array, ArrayLike, DTypeLike

where: Any = np.where  # NumPy annotates the result as an ndarray, even for tensor operands


def as_tensor(data: ArrayLike, device_reference: object = None) -> Tensor:
    """Return a tensor unchanged, or convert `data` on the device of `device_reference`."""
    if isinstance(data, Tensor):
        return data
    if isinstance(device_reference, Tensor) and (device := device_reference.device) != "cpu":
        return Tensor(data, device=device)
    return Tensor(data)


def as_dtype(data: Any, dtype: DTypeLike) -> Array:
    """Cast array-like `data` to `dtype`. A tensor or ndarray with that dtype is not copied."""
    if (isinstance(data, Tensor) or data.__class__ is np.ndarray) and data.dtype == dtype:
        return data
    # Only a tensor is bound to a device, so other data must not become one yet.
    return data.astype(dtype) if isinstance(data, Tensor) else Tensor(data, dtype=dtype).data


def as_float_tensor(data: ArrayLike) -> Tensor:
    """Return a floating-point tensor. Integers become float64, as in NumPy."""
    x = as_tensor(data)
    return x if x.dtype.kind == "f" else x.astype(np.float64)


def cast_like(data: ArrayLike, reference: ArrayLike | None) -> Tensor:
    """Return a floating-point tensor, with the dtype and device of `reference` if there is one."""
    if reference is None:
        return as_float_tensor(data)
    return as_tensor(as_dtype(data, as_float_tensor(reference).dtype), reference)

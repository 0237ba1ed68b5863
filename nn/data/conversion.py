"""Converting and validating data sets."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from autograd_core import Tensor
from autograd_core.typing import ArrayLike

CHUNK_ELEMENTS = 1 << 18  # processed at a time, so that memory-mapped data is never fully loaded


def as_numeric_array(data: ArrayLike, name: str = "x") -> np.ndarray:
    """Convert the argument `name` to a real ndarray. An ndarray or memory map is not copied."""
    if type(data) in (np.ndarray, np.memmap):
        array = np.asarray(data)
        if array.dtype.kind in "fiub" and array.dtype.isnative:
            return array
    try:
        return (data if isinstance(data, Tensor) else Tensor(data)).numpy()
    except TypeError as error:
        raise TypeError(f"{name} must be numbers only, with no missing values: {error}") from None
    except ValueError as error:
        raise ValueError(
            f"{name} is not a rectangular array ({error}). "
            "For sequences of different lengths, use nn.data.pad_sequences"
        ) from None


def get_float_dtype(array: np.ndarray) -> type:
    """Return float64 for a float64 array, and otherwise float32, the default dtype of layers."""
    return np.float64 if array.dtype == np.float64 else np.float32


def as_float_array(data: ArrayLike) -> np.ndarray:
    """Convert `data` to an ndarray of float32, unless it is float64."""
    array = as_numeric_array(data)
    return array.astype(get_float_dtype(array), copy=False)


def as_example_arrays(data: Sequence[ArrayLike], finite: bool = True) -> list[np.ndarray]:
    """Convert `data` to non-empty arrays of equal length, with no NaN or infinity if `finite`."""
    names = ["x", "y"] if len(data) <= 2 else [f"array {index}" for index in range(len(data))]
    arrays = [as_numeric_array(item, name) for item, name in zip(data, names, strict=False)]
    for array, name in zip(arrays, names, strict=False):
        if not array.ndim:
            raise ValueError(f"{name} must have a row for each example, but is the scalar {array}")
        if len(array) != len(arrays[0]):
            raise ValueError(
                f"unequal lengths: {names[0]} has {len(arrays[0])} examples, "
                f"and {name} has {len(array)}"
            )
        if not array.size:
            raise ValueError(f"the data is empty: {name} has shape {array.shape}")
        if finite and array.dtype.kind == "f":
            _check_finite(array, name)
    return arrays


def iterate_row_chunks(array: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
    """Iterate over chunks of rows, each with the index of its first row."""
    row_count = max(1, CHUNK_ELEMENTS * len(array) // array.size)
    return ((start, array[start : start + row_count]) for start in range(0, len(array), row_count))


def _check_finite(array: np.ndarray, name: str) -> None:
    for start, chunk in iterate_row_chunks(array):
        if not np.isfinite(chunk).all():
            row, *trailing_index = np.argwhere(~np.isfinite(chunk))[0].tolist()
            index = (start + row, *trailing_index)
            value = "NaN" if np.isnan(array[index]) else "infinity"
            raise ValueError(f"{name} has {value} at {list(index)}: drop or impute that example")

"""Standardizing features to zero mean and unit variance."""

from __future__ import annotations

from typing import Self

import numpy as np

from autograd_core.typing import ArrayLike

from .conversion import (
    as_example_arrays,
    as_float_array,
    as_numeric_array,
    get_float_dtype,
    iterate_row_chunks,
)


class Standardizer:
    """A function that computes (x - mean) / std, with the statistics of the training data.

    A constant feature is only shifted.

    >>> standardize = Standardizer([[1.0, 5.0], [3.0, 5.0]])
    >>> standardize([[4.0, 6.0]])
    array([[2., 1.]])

    Args:
        x: The training data. If it is omitted, call `fit` before use.
        axis: The axes to reduce: 0 for statistics per feature or pixel, (0, 2, 3) per image
            channel, or None for global statistics.
    """

    mean: np.ndarray
    std: np.ndarray

    def __init__(self, x: ArrayLike | None = None, axis: int | tuple[int, ...] | None = 0) -> None:
        self.axis = axis
        if x is not None:
            self.fit(x)

    def fit(self, x: ArrayLike) -> Self:
        """Compute the statistics of `x`, in chunks and in float64, and return this object.

        Raises:
            ValueError: If `x` is empty or not finite, or `axis` does not include 0.
        """
        (x,) = as_example_arrays([x])
        all_axes = tuple(range(x.ndim))
        axes = (
            all_axes
            if self.axis is None
            else np.lib.array_utils.normalize_axis_tuple(self.axis, x.ndim)
        )
        if 0 not in axes:
            raise ValueError(f"axis={self.axis} must include 0, the batch axis")
        mean = x.mean(axes, np.float64, keepdims=True)
        square_sum = sum(
            np.square(chunk - mean).sum(axes, keepdims=True) for _, chunk in iterate_row_chunks(x)
        )
        std = np.sqrt(square_sum * mean.size / x.size)
        varies = x.max(axes, keepdims=True) > x.min(axes, keepdims=True)  # std has rounding errors
        self.mean, self.std = mean[0], np.where(varies, std, 1.0)[0]
        self._feature_axes = [
            (axis - x.ndim, x.shape[axis]) for axis in all_axes if axis not in axes
        ]
        return self

    def __call__(self, x: ArrayLike) -> np.ndarray:
        x = self._convert_input(x)
        z: np.ndarray = np.empty(x.shape, get_float_dtype(x))
        np.subtract(x, self.mean, out=z)  # in float64: float32 cannot resolve close timestamps
        z /= self.std.astype(z.dtype)
        return z

    def inverse(self, z: ArrayLike) -> np.ndarray:
        """Convert standardized values `z`, such as predictions, back to the original units."""
        z = as_float_array(self._convert_input(z))
        return z * self.std.astype(z.dtype) + self.mean.astype(z.dtype)

    def _convert_input(self, x: ArrayLike) -> np.ndarray:
        if not hasattr(self, "mean"):
            raise RuntimeError("this Standardizer is not fitted: call .fit(x_train) first")
        x = as_numeric_array(x)
        if x.ndim < self.mean.ndim or any(
            x.shape[axis] != size for axis, size in self._feature_axes
        ):
            raise ValueError(
                f"Standardizer: its mean has shape {self.mean.shape}, "
                f"which does not match data of shape {x.shape}"
            )
        return x

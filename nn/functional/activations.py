"""Activation functions. `relu`, `sigmoid`, `tanh` and the softmaxes come from the engine."""

from __future__ import annotations

from math import pi, sqrt

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from autograd_core import Tensor
from autograd_core.typing import ArrayLike
from autograd_core.utils.traits import declare_pure

from .._conversion import as_float_tensor, as_tensor, cast_like, where


@declare_pure
def leaky_relu(input: ArrayLike, negative_slope: float | Tensor = 0.01) -> Tensor:
    """Return max(0, input) + negative_slope · min(0, input), elementwise."""
    x = as_float_tensor(input)
    return x * where(x > 0, np.ones((), x.dtype), negative_slope)


@declare_pure
def prelu(input: ArrayLike, weight: ArrayLike) -> Tensor:
    """Apply `leaky_relu` with learnable slopes.

    Args:
        input: An array with its channels on axis 1.
        weight: One slope for all channels, or one per channel.

    Raises:
        ValueError: If the number of slopes is neither 1 nor the number of channels.
    """
    x = cast_like(input, weight)
    slopes = as_tensor(weight, x)
    if slopes.size == 1:
        return leaky_relu(x, slopes.reshape(()))
    if slopes.shape != x.shape[1:2]:
        raise ValueError(
            f"prelu: with {slopes.size} slopes, the input must have {slopes.size} channels on "
            f"axis 1, but it has shape {x.shape}"
        )
    return leaky_relu(x, slopes.reshape(-1, *[1] * (x.ndim - 2)))


@declare_pure
def elu(input: ArrayLike, alpha: float = 1.0) -> Tensor:
    """Return `input` where it is positive, and alpha · (exp(input) - 1) elsewhere."""
    x = as_float_tensor(input)
    is_positive = x > 0
    return where(is_positive, x, alpha * np.expm1(where(is_positive, 0, x)))  # avoids overflow


@declare_pure
def gelu(input: ArrayLike, approximate: str = "none") -> Tensor:
    """Return input · Φ(input), where Φ is the standard normal distribution function.

    Args:
        input: An array of any shape.
        approximate: "none" for the exact Φ, or "tanh" for the tanh approximation.

    Raises:
        ValueError: If `approximate` has another value.
    """
    x = as_float_tensor(input)
    if approximate == "tanh":
        return 0.5 * x * (1 + np.tanh(sqrt(2 / pi) * (x + 0.044715 * x * x * x)))
    if approximate != "none":
        raise ValueError(f"gelu: approximate must be 'none' or 'tanh', not {approximate!r}")
    from scipy.special import erfc

    return 0.5 * x * erfc(x * -sqrt(0.5))


@declare_pure
def silu(input: ArrayLike) -> Tensor:
    """Return input · sigmoid(input), elementwise."""
    x = as_float_tensor(input)
    return x * x.sigmoid()


@declare_pure
def softplus(input: ArrayLike, beta: float = 1.0, threshold: float = 20.0) -> Tensor:
    """Return log(1 + exp(beta · input)) / beta, or `input` where beta · input > threshold."""
    x = as_float_tensor(input)
    y = x.softplus() if beta == 1 else (beta * x).softplus() / beta
    return where(beta * x > threshold, x, y)


@declare_pure
def lecun_tanh(input: ArrayLike) -> Tensor:
    """Return 1.7159 · tanh(2 · input / 3), which maps ±1 to ±1."""
    return 1.7159 * (as_float_tensor(input) * (2 / 3)).tanh()


@declare_pure
def maxout(input: ArrayLike, pieces: int, axis: int = -1) -> Tensor:
    """Take the maximum of each group of consecutive elements.

    Args:
        input: An array of any shape.
        pieces: The size of a group.
        axis: The axis to split into groups.

    Returns:
        A tensor whose length along `axis` is divided by `pieces`.

    Raises:
        ValueError: If `pieces` does not divide that length.
    """
    x = as_float_tensor(input)
    axis = normalize_axis_index(axis, x.ndim, "maxout")
    if pieces < 1 or x.shape[axis] % pieces:
        raise ValueError(
            f"maxout: axis {axis} of shape {x.shape} does not split into groups of {pieces}"
        )
    groups = x.reshape(*x.shape[:axis], x.shape[axis] // pieces, pieces, *x.shape[axis + 1 :])
    return groups.max(axis + 1)

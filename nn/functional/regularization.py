"""Dropout and its variants. `p` is always the probability of dropping."""

from __future__ import annotations

import numpy as np

from autograd_core import Tensor, linear, random
from autograd_core.typing import ArrayLike, Shape
from autograd_core.utils.traits import declare_pure

from .._conversion import as_tensor, cast_like
from .._validation import check_drop_probability, check_feature_count


@declare_pure
def dropout(x: ArrayLike, p: float = 0.5, *, training: bool) -> Tensor:
    """Zero random elements, and divide the others by 1 - p.

    Args:
        x: An array of any shape.
        p: The probability of zeroing an element.
        training: If False, `x` is returned unchanged.

    Raises:
        ValueError: If `p` is not between 0 and 1.
    """
    x = as_tensor(x)
    return _apply_random_mask(x, x.shape, p, training)


@declare_pure
def dropout2d(x: ArrayLike, p: float = 0.5, *, training: bool) -> Tensor:
    """Apply `dropout` to entire channels of `x`, of shape (batch, channels, height, width)."""
    x = as_tensor(x)
    if x.ndim != 4:
        raise ValueError(
            f"dropout2d: x must have shape (batch, channels, height, width), not {x.shape}"
        )
    return _apply_random_mask(x, (*x.shape[:2], 1, 1), p, training)


@declare_pure
def stochastic_depth(x: ArrayLike, p: float, mode: str = "row", *, training: bool) -> Tensor:
    """Apply `dropout` to entire examples if `mode` is "row", or to the batch if it is "batch"."""
    x = as_tensor(x)
    if mode not in ("row", "batch"):
        raise ValueError(f"stochastic_depth: mode must be 'row' or 'batch', not {mode!r}")
    mask_shape = x.shape[:1] + (1,) * (x.ndim - 1) if mode == "row" else (1,) * x.ndim
    return _apply_random_mask(x, mask_shape, p, training)


@declare_pure
def drop_connect(
    x: ArrayLike,
    weight: ArrayLike,
    bias: ArrayLike | None = None,
    p: float = 0.5,
    *,
    training: bool,
) -> Tensor:
    """Apply `linear` with `dropout` on the weights, using a separate mask for each example.

    Args:
        x: Shape (..., in_features).
        weight: Shape (out_features, in_features).
        bias: Shape (out_features,).
        p: The probability of zeroing a weight.
        training: If False, no weight is dropped.

    Returns:
        A tensor of shape (..., out_features).
    """
    x = cast_like(x, weight)
    weight = as_tensor(weight, x)
    if not training or check_drop_probability(p) == 0:
        return linear(x, weight, bias)
    check_feature_count("drop_connect", x, weight)
    masked_weights = _apply_random_mask(weight, x.shape[:-1] + weight.shape, p, training)
    y = (masked_weights @ x[..., None])[..., 0]
    return y if bias is None else y + bias


def _apply_random_mask(x: Tensor, mask_shape: Shape, p: float, training: bool) -> Tensor:
    """Multiply `x` by a Bernoulli mask, scaled to preserve the expected value."""
    if check_drop_probability(p) == 0 or not training:
        return x
    masked = x * (random.random(mask_shape, np.float32) >= p)
    return masked / (1 - p) if p < 1 else masked

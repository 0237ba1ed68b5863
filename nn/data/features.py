"""Fixed feature maps, which let a linear model fit nonlinear functions of the input."""

from __future__ import annotations

import math
from itertools import combinations_with_replacement

import numpy as np

from autograd_core.typing import ArrayLike
from autograd_core.utils.optional_imports import import_optional
from autograd_core.utils.validation import check_integer

from .conversion import as_example_arrays, as_float_array, as_numeric_array

MAX_FEATURE_COUNT = 1_000_000


def polynomial(x: ArrayLike, degree: int = 2, *, bias: bool = False) -> np.ndarray:
    """Compute every monomial of the columns of `x`, up to a degree.

    >>> polynomial([[2.0, 3.0]], 2)  # a, b, a², ab, b²
    array([[2., 3., 4., 6., 9.]])

    Args:
        x: Shape (batch, columns), or (batch,) for one column. Standardize it first: high powers
            of large values make a fit ill-conditioned.
        degree: The maximum degree.
        bias: Prepend a column of ones.

    Returns:
        An array of shape (batch, features), ordered by degree.

    Raises:
        ValueError: If there would be more than a million features.
    """
    x, degree = as_numeric_array(x), check_integer("degree", degree, minimum=0 if bias else 1)
    if x.ndim not in (1, 2):
        raise ValueError(f"polynomial: x must have shape (batch, columns), not {x.shape}")
    x = x[:, None] if x.ndim == 1 else x
    skipped_count = 0 if bias else 1  # the first monomial is the constant
    count = math.comb(x.shape[1] + degree, degree) - skipped_count
    if count > MAX_FEATURE_COUNT:
        raise ValueError(
            f"polynomial: degree {degree} in {x.shape[1]} columns produces {count:,} features, "
            f"and the limit is {MAX_FEATURE_COUNT:,}"
        )
    x = x if x.dtype.kind == "f" else x.astype(np.float64)  # powers of integers would overflow
    monomials: dict[tuple[int, ...], np.ndarray] = {(): np.ones(len(x), x.dtype)}
    for power in range(1, degree + 1):
        for columns in combinations_with_replacement(range(x.shape[1]), power):
            monomials[columns] = monomials[columns[:-1]] * x[:, columns[-1]]
    return np.stack(list(monomials.values())[skipped_count:], axis=1)


def polar(x: ArrayLike) -> np.ndarray:
    """Convert points `x` of shape (..., 2) to their radius and their angle, from -π to π."""
    x = as_float_array(x)
    if x.shape[-1:] != (2,):
        raise ValueError(f"polar: x must be points in the plane, of shape (..., 2), not {x.shape}")
    return np.stack([np.hypot(x[..., 0], x[..., 1]), np.arctan2(x[..., 1], x[..., 0])], axis=-1)


def color_histogram(
    images: ArrayLike,
    bins: int = 8,
    *,
    channel_axis: int = -3,
    limits: tuple[float, float] | None = None,
) -> np.ndarray:
    """Compute the fraction of each channel's pixels in each of `bins` equal intervals.

    Args:
        images: One image (channels, height, width), or a batch.
        bins: The number of bins per channel.
        channel_axis: The channel axis. For images as Pillow loads them, pass -1.
        limits: The range of pixel values: by default 0 to 255 for integers, and otherwise 0 to 1.

    Returns:
        A vector of length channels · bins for each image.

    Raises:
        ValueError: If a pixel is outside `limits`, or there are more than 4 channels.
    """
    images, bins = (
        _move_channels_first(images, channel_axis),
        check_integer("bins", bins, minimum=1),
    )
    low, high = limits or ((0, 256) if images.dtype.kind in "iu" else (0, 1))
    if images.min() < low or images.max() > high:
        raise ValueError(
            f"color_histogram: the pixels range from {images.min()} to {images.max()}, outside "
            f"{low} to {high}. Pass their range as limits=(low, high)"
        )
    planes = images.reshape(-1, math.prod(images.shape[-2:]))
    counts = np.array([np.histogram(plane, bins, (low, high))[0] for plane in planes], np.float32)
    return counts.reshape(*images.shape[:-3], -1) / planes.shape[1]


def hog(
    images: ArrayLike,
    cell: int = 8,
    bins: int = 9,
    block: int = 1,
    *,
    channel_axis: int | None = None,
) -> np.ndarray:
    """Compute histograms of oriented gradients. It requires scikit-image.

    Args:
        images: One image (height, width), or a batch.
        cell: The side of a cell, in pixels. Each cell has one histogram.
        bins: The number of orientations.
        block: The side, in cells, of the squares that are normalized together. They overlap if it
            is above 1.
        channel_axis: The channel axis of color images.

    Returns:
        A feature vector for each image.

    Raises:
        ValueError: If the images have an unsupported shape, or are smaller than a block.
    """
    feature = import_optional("skimage.feature", "scikit-image")
    if channel_axis is None:
        grayscale = as_numeric_array(images, "images")
        if grayscale.ndim not in (2, 3) or min(grayscale.shape[-2:]) < cell * block:
            raise ValueError(
                f"hog: grayscale images must have shape (height, width) or (batch, height, width), "
                f"with at least {cell * block} pixels per axis, not {grayscale.shape}. "
                "For color images, pass channel_axis"
            )
        images, channel_axis = grayscale[..., None, :, :], -3
    images = _move_channels_first(images, channel_axis)
    cell_shape = (check_integer("cell", cell, minimum=1),) * 2
    block_shape = (check_integer("block", block, minimum=1),) * 2
    bins = check_integer("bins", bins, minimum=1)
    rows = [
        feature.hog(as_float_array(image), bins, cell_shape, block_shape, channel_axis=0)
        for image in images.reshape(-1, *images.shape[-3:])
    ]
    return np.array(rows, np.float32).reshape(*images.shape[:-3], -1)


def _move_channels_first(images: ArrayLike, channel_axis: int) -> np.ndarray:
    (images,) = as_example_arrays([images])
    if images.ndim not in (3, 4) or images.shape[channel_axis] > 4:
        raise ValueError(
            f"shape {images.shape} is not one image or a batch, with up to 4 channels on axis "
            f"{channel_axis}. Pass channel_axis, or add a channel axis: images[:, None]"
        )
    return np.moveaxis(images, channel_axis, -3)

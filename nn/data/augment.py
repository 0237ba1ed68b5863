"""Random label-preserving image transformations. Draws come from `ag.random`.

Each function takes a batch of shape (batch, height, width) or (batch, channels, height, width),
raises ValueError for any other shape, and returns a new array with the same shape and dtype. Each
example has its own draw, which its channels share.
"""

from __future__ import annotations

import numpy as np

from autograd_core import random
from autograd_core.typing import ArrayLike
from autograd_core.utils.validation import check_integer

from .conversion import as_numeric_array


def shift(images: ArrayLike, pixels: int = 2, fill: float = 0) -> np.ndarray:
    """Translate each image by a random number of pixels along each axis.

    Args:
        images: A batch of images.
        pixels: The maximum offset in either direction.
        fill: The value of the uncovered pixels.
    """
    images, pixels = _as_image_batch(images), check_integer("pixels", pixels, minimum=0)
    pad_widths = [(0, 0)] * (images.ndim - 2) + [(pixels, pixels)] * 2
    padded = np.pad(images, pad_widths, constant_values=fill)
    windows = np.lib.stride_tricks.sliding_window_view(padded, images.shape[-2:], axis=(-2, -1))
    top, left = random.integers(2 * pixels + 1, size=(2, len(images)))
    return windows[np.arange(len(images)), ..., top, left, :, :]


def rotate(images: ArrayLike, degrees: float = 15.0, fill: float = 0) -> np.ndarray:
    """Rotate each image about its center by a random angle.

    Args:
        images: A batch of images.
        degrees: The maximum angle in either direction.
        fill: The value of the uncovered pixels.
    """
    from scipy import ndimage

    images = _as_image_batch(images)
    angles = random.uniform(-abs(degrees), abs(degrees), len(images))
    rotated = np.empty(images.shape, np.result_type(images, np.float32))
    for image, angle, output in zip(images.astype(rotated.dtype), angles, rotated, strict=True):
        ndimage.rotate(
            image,
            angle,
            axes=(-2, -1),
            reshape=False,
            output=output,
            order=1,
            mode="grid-constant",
            cval=fill,
        )
    return (rotated if images.dtype.kind == "f" else np.rint(rotated)).astype(images.dtype)


def flip(images: ArrayLike, p: float = 0.5, axis: int = -1) -> np.ndarray:
    """Mirror random images.

    Args:
        images: A batch of images.
        p: The probability of mirroring an image.
        axis: -1 to mirror horizontally, or -2 vertically.
    """
    images = _as_image_batch(images)
    if axis not in (-1, -2, images.ndim - 1, images.ndim - 2):
        raise ValueError(f"flip: axis must be -1 for the width or -2 for the height, not {axis}")
    return _choose_per_example(np.flip(images, axis), images, p)


def thicken(images: ArrayLike, pixels: int = 1, p: float = 0.5) -> np.ndarray:
    """Dilate the bright strokes of random images.

    Args:
        images: A batch of images.
        pixels: The increase in stroke width.
        p: The probability of dilating an image.
    """
    from scipy import ndimage

    images, width = _as_image_batch(images), check_integer("pixels", pixels, minimum=0) + 1
    float_images = images.astype(np.result_type(images, np.float32))
    dilated = ndimage.maximum_filter(float_images, (1,) * (images.ndim - 2) + (width, width))
    return _choose_per_example(dilated.astype(images.dtype), images, p)


def _choose_per_example(transformed: np.ndarray, images: np.ndarray, p: float) -> np.ndarray:
    if not 0 <= p <= 1:
        raise ValueError(f"p must be between 0 and 1, not {p}")
    is_transformed = random.random(len(images)) < p
    return np.where(is_transformed.reshape(-1, *[1] * (images.ndim - 1)), transformed, images)


def _as_image_batch(images: ArrayLike) -> np.ndarray:
    images = as_numeric_array(images, "images")
    if images.ndim not in (3, 4):
        raise ValueError(
            "images must have shape (batch, height, width) or (batch, channels, height, "
            f"width), not {images.shape}. Reshape flattened images, and pass one image as "
            "image[None]"
        )
    return images

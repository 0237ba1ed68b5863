"""The channels-last memory format of images, whose shape is (batch, channels, ...)."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..typing import Array


def to_channels_last(images: Array) -> Any:
    """Return a view with the channel axis moved to the end."""
    return images.transpose(0, *range(2, images.ndim), 1)


def from_channels_last(images: Array) -> Any:
    """Return a view with the last axis moved to axis 1."""
    return images.transpose(0, -1, *range(1, images.ndim - 1))


def is_channels_last(value: object) -> bool:
    """Return whether `value` is a batch of images whose channels are innermost in memory."""
    if type(value) is not np.ndarray or value.ndim < 4 or value.flags.c_contiguous:
        return False
    return to_channels_last(value).flags.c_contiguous

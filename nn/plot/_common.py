"""Helpers that the plots share."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from autograd_core import Tensor
from autograd_core.typing import ArrayLike
from autograd_core.utils.optional_imports import import_optional

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.colors import Colormap


def get_or_create_axes(ax: Axes | None, width: float, height: float) -> Axes:
    """Return `ax`, or if it is None, the axes of a new figure of that size in inches."""
    if ax is None:
        pyplot = import_optional("matplotlib.pyplot")
        _, ax = pyplot.subplots(figsize=(width, height), layout="constrained")
    return ax


def get_colormap(name: str) -> Colormap:
    return import_optional("matplotlib").colormaps[name]


def to_numpy(data: ArrayLike) -> np.ndarray:
    """Convert `data`, on any device, to an ndarray."""
    if hasattr(data, "__cuda_array_interface__"):  # such as the `.grad` of a tensor on a GPU
        data = Tensor(data)
    return data.numpy() if isinstance(data, Tensor) else np.asarray(data)


def escape_label(label: object) -> str:
    """Escape dollar signs, which matplotlib would parse as a formula."""
    return str(label).replace("$", r"\$")


def compute_limits(values: np.ndarray, margin: float) -> tuple[float, float]:
    """Return axis limits that extend the range of `values` by the fraction `margin` per side."""
    low, high = values.min(), values.max()
    padding = margin * (high - low) or 1
    return low - padding, high + padding

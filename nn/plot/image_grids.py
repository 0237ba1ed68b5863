"""Grids of images: the weights of a layer, or the examples of a batch."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np

from autograd_core.typing import ArrayLike, Shape

from ..module import Module
from ._common import escape_label, get_colormap, get_or_create_axes, to_numpy

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_GAP_COLOR = "#c8ced6"


def weights(
    layer: Module | ArrayLike, shape: Shape | None = None, *, most: int = 64, ax: Axes | None = None
) -> Axes:
    """Show each unit's weights as an image, on one scale: red is positive, and blue negative.

    Three channels form a color image. Any other number of channels are shown side by side.

    Args:
        layer: A weight, or a module, whose first weight is used.
        shape: The image shape of one unit's weights. A row of a matrix is square by default.
        most: The maximum number of units to show.
        ax: The axes to draw on.

    Returns:
        The axes.

    Raises:
        ValueError: If there is no weight with two or more axes, or it does not match `shape`.
    """
    kernels = _reshape_weights(layer, shape)
    total_count, kernels = len(kernels), kernels[:most]
    scale = np.abs(kernels[np.isfinite(kernels)]).max(initial=0) or 1
    unit_count, channel_count, height, width = kernels.shape
    if channel_count == 3:
        tiles = kernels.transpose(0, 2, 3, 1) / (2 * scale) + 0.5
        grid = _tile_images(tiles, _choose_units_per_row(unit_count, 1))
    else:
        column_count = _choose_units_per_row(unit_count, channel_count) * channel_count
        grid = _tile_images(kernels.reshape(-1, height, width), column_count)

    ax = get_or_create_axes(ax, 7, min(7, 6 * grid.shape[0] / grid.shape[1] + 0.8))
    if channel_count == 3:
        ax.imshow(np.nan_to_num(grid, nan=1).clip(0, 1), interpolation="nearest")
    else:
        colormap = get_colormap("RdBu_r").with_extremes(bad=_GAP_COLOR)
        image = ax.imshow(grid, cmap=colormap, vmin=-scale, vmax=scale, interpolation="nearest")
        ax.figure.colorbar(image, ax=ax, shrink=0.8, label="weight")
    title = f"{total_count} units"
    ax.set_title(title if total_count <= most else f"The first {most} of {title}")
    ax.set_axis_off()
    return ax


def images(
    rows: ArrayLike | Mapping[str, ArrayLike],
    *,
    most: int = 12,
    cmap: str = "gray_r",
    ax: Axes | None = None,
) -> Axes:
    """Show the first images of a batch side by side, on one scale.

    Args:
        rows: A batch, or a dict of batches for labeled rows. An image has shape (height, width) or
            (channels, height, width), or is a flattened square. Three channels form a color image,
            with values from 0 to 1, or to 255 for uint8.
        most: The maximum number of images per row.
        cmap: The colormap for single-channel images.
        ax: The axes to draw on.

    Returns:
        The axes.

    Raises:
        ValueError: If the images have an unsupported shape, or different shapes.
    """
    named_rows = rows if isinstance(rows, Mapping) else {"": rows}
    batches = [_convert_image_batch(to_numpy(batch)[:most]) for batch in named_rows.values()]
    shapes = {batch.shape[1:] for batch in batches}
    if len(shapes) != 1:
        raise ValueError(f"images: all images must have one shape, not {sorted(shapes)}")
    column_count = max(map(len, batches))
    tiles = np.full((len(batches), column_count, *batches[0].shape[1:]), np.nan)
    for row, batch in zip(tiles, batches, strict=True):
        row[: len(batch)] = batch
    grid = _tile_images(np.concatenate(tiles), column_count)

    ax = get_or_create_axes(ax, 8, min(8, 7 * grid.shape[0] / grid.shape[1] + 0.4))
    if grid.ndim == 3:
        ax.imshow(np.nan_to_num(grid, nan=1).clip(0, 1))
    else:
        colormap = get_colormap(cmap).with_extremes(bad=_GAP_COLOR)
        ax.imshow(grid, cmap=colormap, interpolation="nearest")
    center = (tiles.shape[2] - 1) / 2
    row_centers = np.linspace(center, len(grid) - 1 - center, len(named_rows))
    ax.set_yticks(row_centers, map(escape_label, named_rows))
    ax.tick_params(length=0, labelbottom=False)
    ax.spines[:].set_color(_GAP_COLOR)
    return ax


def _choose_units_per_row(unit_count: int, tiles_per_unit: int) -> int:
    """Return a count that makes the grid at least as wide as high, with full rows if possible."""
    minimum = math.ceil(math.sqrt(unit_count / tiles_per_unit))
    return next((n for n in range(minimum, 2 * minimum) if unit_count % n == 0), minimum)


def _tile_images(tiles: np.ndarray, column_count: int) -> np.ndarray:
    """Arrange images in a grid, with NaN in the gaps."""
    height, width = tiles.shape[1:3]
    gap, row_count = max(1, width // 12), math.ceil(len(tiles) / column_count)
    grid_shape = row_count * (height + gap), column_count * (width + gap), *tiles.shape[3:]
    grid = np.full(grid_shape, np.nan)
    for index, tile in enumerate(tiles):
        row, column = divmod(index, column_count)
        top, left = row * (height + gap), column * (width + gap)
        grid[top : top + height, left : left + width] = tile
    return grid[:-gap, :-gap]


def _reshape_weights(layer: Module | ArrayLike, shape: Shape | None) -> np.ndarray:
    """Return the weights with shape (units, channels, height, width)."""
    if isinstance(layer, Module):
        layer = next((p for p in layer.parameters() if p.ndim > 1), ())
    weight = to_numpy(layer).astype(float)
    if weight.ndim < 2 or not weight.size:
        raise ValueError(
            "weights: layer must be a matrix, a stack of kernels, or a module that has one"
        )
    unit_size = weight[0].size
    if shape is None:
        side = math.isqrt(unit_size)
        shape = weight.shape[1:] if weight.ndim > 2 else (side, side)
    if math.prod(shape) != unit_size or len(shape) not in (2, 3):
        raise ValueError(
            f"each unit has {unit_size} weights, which do not form an image of shape {shape}: "
            "pass shape=(height, width) or (channels, height, width)"
        )
    return weight.reshape(len(weight), -1, *shape[-2:])


def _convert_image_batch(batch: np.ndarray) -> np.ndarray:
    """Return `batch` in matplotlib's layout: (batch, height, width), with any color axis last."""
    side = math.isqrt(batch.shape[-1])
    if batch.size and batch.ndim == 2 and batch.shape[1] == side**2:
        return batch.reshape(-1, side, side)
    if batch.size and batch.ndim == 3:
        return batch
    if batch.size and batch.ndim == 4 and batch.shape[1] in (1, 3):
        max_value = 255 if batch.dtype == np.uint8 else 1
        return batch[:, 0] if batch.shape[1] == 1 else batch.transpose(0, 2, 3, 1) / max_value
    raise ValueError(
        f"images: a batch must contain flattened squares, or images with 1 or 3 channels or no "
        f"channel axis, not shape {batch.shape}. Pass one image as image[None]"
    )

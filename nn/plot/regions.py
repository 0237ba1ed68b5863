"""The decision regions of a classifier of 2-D points."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from autograd_core import no_grad
from autograd_core.typing import ArrayLike

from ..training_mode import use_training_mode
from ._common import compute_limits, escape_label, get_colormap, get_or_create_axes, to_numpy

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_GRID_BATCH_SIZE = 4096  # grid points per call of the model


def decision_regions(
    model: Callable[[np.ndarray], ArrayLike],
    x: ArrayLike,
    y: ArrayLike,
    *,
    threshold: float | None = None,
    resolution: int = 300,
    legend: bool = True,
    ax: Axes | None = None,
) -> Axes:
    """Color the plane by predicted class, and plot labeled points on top.

    Args:
        model: A module or function of points of shape (n, 2). For each point it returns logits,
            an integer class, or one value that means the second class if it exceeds `threshold`.
        x: Points of shape (n, 2).
        y: Their labels, which may be one-hot.
        threshold: By default 0.5 if all outputs are between 0 and 1, and otherwise 0.
        resolution: The number of grid points per axis.
        legend: Whether to draw a legend.
        ax: The axes to draw on.

    Returns:
        The axes.

    Raises:
        ValueError: If the shapes do not match, a point is not finite, or the model returns NaN.
    """
    points, labels = _convert_labeled_points(x, y)
    xs, ys = (np.linspace(*compute_limits(column, 0.1), resolution) for column in points.T)
    outputs = _evaluate_model(model, np.stack(np.meshgrid(xs, ys), -1).reshape(-1, 2))
    data_classes = np.unique(labels)
    predicted = _predict_classes(outputs, data_classes, threshold)
    classes = np.union1d(data_classes, predicted)
    colors = get_colormap("tab10" if len(classes) <= 10 else "tab20")(np.arange(len(classes)) % 20)
    regions = colors[np.searchsorted(classes, predicted)].reshape(resolution, resolution, 4)

    ax = get_or_create_axes(ax, 5, 4.5)
    extent = xs[0], xs[-1], ys[0], ys[-1]
    ax.imshow(regions, extent=extent, origin="lower", aspect="auto", alpha=0.25)
    handles = []
    for label in data_classes:
        color = colors[np.searchsorted(classes, label)]
        x1, x2 = points[labels == label].T
        handles.append(
            ax.scatter(
                x1, x2, s=22, color=color, edgecolor="white", lw=0.5, label=escape_label(label)
            )
        )
    ax.set(xlabel="$x_1$", ylabel="$x_2$")
    if legend:  # with explicit labels, or matplotlib would skip those that start with "_"
        names = [escape_label(label) for label in data_classes]
        ax.legend(handles, names, title="class", loc="best", fontsize="small")
    return ax


def _convert_labeled_points(x: ArrayLike, y: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    points, targets = to_numpy(x).astype(float), to_numpy(y)
    is_one_hot = targets.ndim == 2 and targets.shape[1] > 1
    labels = targets.argmax(1) if is_one_hot else targets.ravel()
    if points.ndim != 2 or points.shape != (len(labels), 2) or not len(points):
        raise ValueError(
            f"decision_regions: x and y must have shapes (n, 2) and (n,), not {points.shape} and "
            f"{targets.shape}. Compute any extra features inside the model"
        )
    if not np.isfinite(points).all():
        raise ValueError("decision_regions: x contains NaN or infinity")
    return points, labels


def _evaluate_model(model: Callable[[np.ndarray], ArrayLike], grid: np.ndarray) -> np.ndarray:
    starts = range(0, len(grid), _GRID_BATCH_SIZE)
    with use_training_mode(model, training=False), no_grad():
        return np.concatenate([to_numpy(model(grid[i : i + _GRID_BATCH_SIZE])) for i in starts])


def _predict_classes(
    outputs: np.ndarray, classes: np.ndarray, threshold: float | None
) -> np.ndarray:
    if outputs.dtype.kind == "f" and np.isnan(outputs).any():
        raise ValueError("the model returned NaN: ag.detect_anomaly() finds the op that caused it")
    if outputs.ndim == 2 and outputs.shape[1] > 1:
        indices = outputs.argmax(1)
        return classes[indices] if outputs.shape[1] == len(classes) else indices
    outputs = outputs.ravel()
    if outputs.dtype.kind not in "fb":
        return outputs
    if len(classes) > 2:
        raise ValueError(
            f"the model returns one value per point, but there are {len(classes)} classes"
        )
    if threshold is None:
        threshold = 0.5 if outputs.min() >= 0 and outputs.max() <= 1 else 0
    return (classes if len(classes) == 2 else np.arange(2))[(outputs > threshold).astype(int)]

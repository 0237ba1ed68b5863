"""Contours of a loss of two parameters, and the paths of optimizers on it."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Protocol

import numpy as np

from autograd_core import Tensor, no_grad
from autograd_core.typing import ArrayLike

from ..parameter import Parameter
from ._common import compute_limits, escape_label, get_colormap, get_or_create_axes, to_numpy

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_CONTOUR_COLOR = "#566270"


class _Optimizer(Protocol):
    def zero_grad(self) -> object: ...
    def step(self) -> object: ...


def descend(
    loss: Callable[[Tensor], Tensor],
    start: ArrayLike,
    optimizer: Callable[[list[Parameter]], _Optimizer],
    steps: int = 100,
) -> np.ndarray:
    """Run an optimizer and record its path, for `loss_surface`.

    Args:
        loss: A scalar function of a point.
        start: The initial point.
        optimizer: A factory that takes a list of parameters: `lambda p: optim.SGD(p, lr=0.1)`.
        steps: The number of steps.

    Returns:
        The `steps` + 1 points, stacked on axis 0.
    """
    point = Parameter(start, dtype=np.float64)
    optimizer_instance, path = optimizer([point]), [point.numpy()]
    for _ in range(steps):
        optimizer_instance.zero_grad()
        loss(point).backward()
        optimizer_instance.step()
        path.append(point.numpy())
    return np.array(path)


def loss_surface(
    loss: Callable[[Tensor], ArrayLike],
    paths: Iterable[ArrayLike] | Mapping[str, Iterable[ArrayLike]] | None = None,
    *,
    xlim: tuple[float, float] | None = None,
    ylim: tuple[float, float] | None = None,
    resolution: int = 80,
    colorbar: bool = True,
    ax: Axes | None = None,
) -> Axes:
    """Plot the contours of a loss, with the paths of optimizers.

    Args:
        loss: A scalar function of a point of shape (2,).
        paths: One array of shape (steps, 2), or a dict of them by name.
        xlim: The horizontal range. By default it encloses the paths that did not diverge.
        ylim: The vertical range, likewise.
        resolution: The number of grid points per axis.
        colorbar: Whether to draw a color bar.
        ax: The axes to draw on.

    Returns:
        The axes.

    Raises:
        ValueError: If a path has the wrong shape, or the loss is nowhere finite.
    """
    named_paths = _convert_paths(paths)

    def evaluate_loss(point: ArrayLike) -> float:
        return to_numpy(loss(Tensor(point))).item()

    with no_grad(), np.errstate(all="ignore"):
        points = _select_visible_points(named_paths.values(), evaluate_loss)
        xlim = xlim or compute_limits(points[:, 0], 0.2)
        ylim = ylim or compute_limits(points[:, 1], 0.2)
        xs, ys = np.linspace(*xlim, resolution), np.linspace(*ylim, resolution)
        losses = np.ma.masked_invalid([[evaluate_loss([x, y]) for x in xs] for y in ys])
    if not losses.count():
        raise ValueError(f"the loss is NaN or infinite everywhere within xlim={xlim}, ylim={ylim}")

    ax = get_or_create_axes(ax, 6.5, 4.5)
    _draw_contours(ax, xs, ys, losses, colorbar)
    lines = []
    for path in named_paths.values():
        lines += ax.plot(*path.clip(-1e30, 1e30).T, marker=".", markersize=4, linewidth=1.4)
        ax.plot(*path[0], "o", color="black", markersize=5)
    if isinstance(paths, Mapping) and lines:
        ax.legend(lines, map(escape_label, named_paths))
    ax.set(xlim=xlim, ylim=ylim, xlabel="$w_1$", ylabel="$w_2$")
    return ax


def _convert_paths(
    paths: Iterable[ArrayLike] | Mapping[str, Iterable[ArrayLike]] | None,
) -> dict[str, np.ndarray]:
    if paths is None:
        return {}
    arrays = {}
    for name, path in (paths if isinstance(paths, Mapping) else {"": paths}).items():
        arrays[name] = array = np.array([to_numpy(point) for point in path], float)
        if array.shape[1:] != (2,):
            raise ValueError(f"the path {name!r} must have shape (steps, 2), not {array.shape}")
    return arrays


def _select_visible_points(
    paths: Iterable[np.ndarray], evaluate_loss: Callable[[np.ndarray], float]
) -> np.ndarray:
    """Return the points that the default limits enclose: of a diverged path, only the first few."""
    visible = [
        path if evaluate_loss(path[-1]) <= evaluate_loss(path[0]) else path[:3] for path in paths
    ]
    points = np.concatenate(visible) if visible else np.array([[-1.5, -1.5], [1.5, 1.5]])
    return points[np.isfinite(points).all(1)]


def _draw_contours(
    ax: Axes, xs: np.ndarray, ys: np.ndarray, losses: np.ma.MaskedArray, colorbar: bool
) -> None:
    # Levels at quantiles resolve a narrow minimum as well as the steep region around it.
    levels = np.unique(np.quantile(losses.compressed(), np.linspace(0, 1, 15) ** 1.5))
    if len(levels) > 1:
        colors = get_colormap("Greys")(np.linspace(0, 0.5, len(levels)))
        contours = ax.contourf(xs, ys, losses, levels, colors=colors)
        ax.contour(
            xs, ys, losses, levels[1:], colors=_CONTOUR_COLOR, linewidths=0.3, linestyles="-"
        )
        if colorbar:
            ax.figure.colorbar(contours, ax=ax, label="loss", format="%.3g")

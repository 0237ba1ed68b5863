"""The magnitude of the gradient in each layer of a model."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from autograd_core import Tensor

from ..module import Module
from ._common import escape_label, get_or_create_axes, to_numpy

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_POINT_COLOR, _WARNING_COLOR = "#1f6fb2", "#c2410c"


def gradient_flow(model: Module, *, ax: Axes | None = None) -> Axes:
    """Plot the root mean square of each unit's gradient, layer by layer.

    A unit is a row of a weight: a neuron or a channel. The scale is logarithmic, so vanishing or
    exploding gradients form a slope. Each layer is annotated with its fraction of dead units, whose
    gradient is zero.

    Args:
        model: A module, after `backward()`.
        ax: The axes to draw on.

    Returns:
        The axes.

    Raises:
        ValueError: If the model has no gradients.
    """
    layers = [(path, p) for path, p in model.named_parameters() if p.ndim > 1 and p.size]
    layers = layers or model.named_parameters()
    if all(p.grad is None for _, p in layers):
        raise ValueError("the model has no gradients: call loss.backward() first")
    ax = get_or_create_axes(ax, min(14, max(6, 0.7 * len(layers))), 4)
    medians = np.array([_draw_layer(ax, index, p) for index, (_, p) in enumerate(layers)])
    finite_medians = medians[np.isfinite(medians)]
    ax.plot(medians, "o-", color="black", markersize=4, linewidth=1.2)
    if len(finite_medians):
        ax.set_yscale("log")
        low, high = ax.get_ylim()
        ax.set_ylim(min(low / (high / low) ** 0.15, high / 1e3), high)  # a margin for annotations
    names = [escape_label(path.removesuffix(".weight")) for path, _ in layers]
    label_style: dict[str, Any] = (
        {"rotation": 45, "ha": "right"} if max(map(len, names)) > 6 else {}
    )
    ax.set_xticks(range(len(layers)), names, **label_style)
    ax.set(xlabel="layer, from input to output", ylabel="gradient of each unit (RMS)")
    ax.set(xlim=(-0.6, len(layers) - 0.4), title=_format_title(finite_medians))
    ax.grid(axis="y", alpha=0.3)
    return ax


def _draw_layer(ax: Axes, index: int, parameter: Tensor) -> float:
    """Draw one column of points, and return the median of the nonzero, finite magnitudes."""
    magnitudes = _compute_unit_magnitudes(parameter)
    nonzero = magnitudes[np.isfinite(magnitudes) & (magnitudes > 0)]
    xs = index + np.linspace(-0.2, 0.2, len(nonzero))
    ax.scatter(xs, nonzero, s=9, color=_POINT_COLOR, alpha=0.45, lw=0)
    ax.text(
        index,
        0.02,
        _format_annotation(magnitudes),
        color=_WARNING_COLOR,
        weight="bold",
        transform=ax.get_xaxis_transform(),
        ha="center",
        fontsize=8,
    )
    return float(np.median(nonzero)) if len(nonzero) else np.nan


def _compute_unit_magnitudes(parameter: Tensor) -> np.ndarray:
    if parameter.grad is None:
        return np.empty(0)
    gradient = np.atleast_1d(to_numpy(parameter.grad)).astype(float)
    rows = gradient.reshape(len(gradient), -1)
    return np.hypot.reduce(rows, axis=1, initial=0) / math.sqrt(rows.shape[1])  # squares underflow


def _format_annotation(magnitudes: np.ndarray) -> str:
    if not len(magnitudes):
        return "not\ncomputed"
    if not np.isfinite(magnitudes).all():
        return "NaN\nor ∞"
    dead_fraction = np.mean(magnitudes == 0)
    if not dead_fraction:
        return ""
    return f"{dead_fraction:.0%}\ndead" if dead_fraction >= 0.01 else "<1%\ndead"


def _format_title(medians: np.ndarray) -> str:
    """Report gradients that change by orders of magnitude with depth, or are extreme throughout."""
    exponents = np.log10(medians) if len(medians) else np.zeros(1)
    change, level = exponents[0] - exponents[-1], np.median(exponents)
    if abs(change) >= 2:
        diagnosis, comparison = ("Vanishing", "smaller") if change < 0 else ("Exploding", "larger")
        factor = f"$10^{{{abs(change):.0f}}}$"
        return f"{diagnosis} gradients: {factor} times {comparison} at the first layer"
    if not -7 < level < 4:
        diagnosis = "Vanishing" if level < 0 else "Exploding"
        return f"{diagnosis} gradients: about $10^{{{level:.0f}}}$ throughout"
    return "Gradient flow"

"""Synthetic 2-D data sets, drawn from `ag.random`.

Each function returns points `x` of shape (n, 2) and labels `y` of shape (n,). Classes are as
balanced as `n` allows, and are in random order. `noise` is the standard deviation of the Gaussian
noise added to each coordinate.
"""

from __future__ import annotations

import numpy as np

from autograd_core import random
from autograd_core.utils.validation import check_integer

LabeledData = tuple[np.ndarray, np.ndarray]


def quadrants(n: int = 200, noise: float = 0.0) -> LabeledData:
    """Class 1 fills the first and third quadrants of [-1, 1]², and class 0 the other two."""
    y = _draw_labels(n, 2)
    first_sign = random.choice([-1, 1], n)
    signs = np.stack([first_sign, first_sign * (2 * y - 1)], axis=1)
    return _add_noise(signs * random.uniform(0, 1, (n, 2)), noise), y


def ring(n: int = 200, noise: float = 0.0) -> LabeledData:
    """Class 1 is the ring 1 ≤ ‖x‖ ≤ 2. Class 0 is the rest of the disc of radius 3."""
    y = _draw_labels(n, 2)
    inner_radius = np.where(y == 1, 1, random.choice([0, 2], n))
    radius = inner_radius + random.uniform(0, 1, n)
    return _add_noise(_convert_polar(radius, random.uniform(0, 2 * np.pi, n)), noise), y


def three_modes(n: int = 200, noise: float = 0.0) -> LabeledData:
    """Class 1 is three discs of radius 0.6, at distance 1.5 from the origin.

    Class 0 is the rest of the square [-3, 3]².
    """
    y, radius = _draw_labels(n, 2), 0.6
    centers = _convert_polar(1.5, 2 * np.pi * (np.arange(3) / 3 + 1 / 4))
    offsets = _convert_polar(radius * np.sqrt(random.random(n)), random.uniform(0, 2 * np.pi, n))
    x = centers[random.integers(3, size=n)] + offsets
    is_rejected = y == 0
    while is_rejected.any():
        x[is_rejected] = random.uniform(-3, 3, (is_rejected.sum(), 2))
        is_rejected &= np.linalg.norm(x[:, None] - centers, axis=2).min(axis=1) <= radius
    return _add_noise(x, noise), y


def moons(n: int = 200, noise: float = 0.1) -> LabeledData:
    """Two interleaved half circles of radius 1."""
    y = _draw_labels(n, 2)
    arc = _convert_polar(1.0, random.uniform(0, np.pi, n))
    return _add_noise(np.where(y[:, None] == 0, arc, np.array([1, 0.5]) - arc), noise), y


def spirals(
    n: int = 300, noise: float = 0.03, classes: int = 3, turns: float = 0.75
) -> LabeledData:
    """One spiral arm for each of `classes`, with `turns` revolutions out to radius 1."""
    y = _draw_labels(n, classes)
    radius = random.uniform(0.05, 1, n)
    return _add_noise(_convert_polar(radius, 2 * np.pi * (turns * radius + y / classes)), noise), y


def blobs(n: int = 300, noise: float = 0.5, classes: int = 3) -> LabeledData:
    """One Gaussian cluster for each of `classes`, spaced evenly on a circle of radius 2."""
    y = _draw_labels(n, classes)
    return _add_noise(_convert_polar(2.0, 2 * np.pi * y / classes), noise), y


def _draw_labels(n: int, classes: int) -> np.ndarray:
    order = random.permutation(check_integer("n", n, minimum=1))
    return (order % check_integer("classes", classes, minimum=1)).astype(np.int64)


def _convert_polar(radius: float | np.ndarray, angle: np.ndarray) -> np.ndarray:
    return np.stack([radius * np.cos(angle), radius * np.sin(angle)], axis=1)


def _add_noise(x: np.ndarray, noise: float) -> np.ndarray:
    if not noise >= 0:
        raise ValueError(f"noise must be at least 0, not {noise}")
    return (x + random.normal(0, noise, x.shape)).astype(np.float32)

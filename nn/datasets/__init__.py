"""Data sets: small labeled image sets, and synthetic 2-D sets that can be plotted.

Inputs are float32 and labels are int64. Pixels range from 0 to 1.
"""

from .idx import read_idx
from .images import FASHION_CLASSES, digits, fashion_mnist, mnist
from .synthetic import blobs, moons, quadrants, ring, spirals, three_modes

__all__ = [
    "FASHION_CLASSES",
    "blobs",
    "digits",
    "fashion_mnist",
    "mnist",
    "moons",
    "quadrants",
    "read_idx",
    "ring",
    "spirals",
    "three_modes",
]

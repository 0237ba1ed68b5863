"""Plots of a model's predictions, weights and gradients. They require matplotlib.

Each plotting function draws on `ax`, or in a new figure if `ax` is None, and returns the axes.
"""

from .gradients import gradient_flow
from .image_grids import images, weights
from .regions import decision_regions
from .surfaces import descend, loss_surface

__all__ = ["decision_regions", "descend", "gradient_flow", "images", "loss_surface", "weights"]

"""Adversarial examples: small input perturbations that maximize a model's loss.

The model runs in evaluation mode. Its mode, gradients and running statistics are not changed.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

import autograd_core as ag
from autograd_core import Tensor
from autograd_core.typing import ArrayLike

from ._conversion import as_float_tensor
from .functional import cross_entropy
from .module import Module
from .training_mode import use_training_mode


def fgsm(
    model: Callable[[Tensor], object],
    x: ArrayLike,
    target: ArrayLike,
    epsilon: float,
    *,
    loss: Callable[..., Tensor] = cross_entropy,
    clip: tuple[float, float] | None = None,
    targeted: bool = False,
) -> Tensor | np.ndarray:
    """Attack with the fast gradient sign method: x + epsilon · sign(∂loss/∂x).

    This is `pgd` with one step of size `epsilon`, and has the same arguments, result and errors.
    """
    return pgd(model, x, target, epsilon, epsilon, 1, loss=loss, clip=clip, targeted=targeted)


def pgd(
    model: Callable[[Tensor], object],
    x: ArrayLike,
    target: ArrayLike,
    epsilon: float,
    step_size: float | None = None,
    steps: int = 10,
    *,
    loss: Callable[..., Tensor] = cross_entropy,
    clip: tuple[float, float] | None = None,
    random_start: bool = False,
    targeted: bool = False,
) -> Tensor | np.ndarray:
    """Attack with projected gradient descent: repeated steps along the sign of the gradient.

    Args:
        model: A module, or a function of the input.
        x: The input batch.
        target: The true targets, to move away from.
        epsilon: The maximum change of any element.
        step_size: By default 2.5 · epsilon / steps, enough to cross the allowed range.
        steps: The number of steps.
        loss: A function of the model's output and `target`.
        clip: The valid range `(low, high)` of the input.
        random_start: Start at a uniformly random point in the allowed range.
        targeted: Move towards `target` instead.

    Returns:
        The perturbed input: a tensor if `x` is a tensor, and otherwise a NumPy array.

    Raises:
        ValueError: If `epsilon` or `step_size` is negative, `steps` is below 1, or `x` is outside
            `clip`.
    """
    if not epsilon >= 0 or steps < 1 or not (step_size is None or step_size >= 0):
        raise ValueError(
            "epsilon and step_size must be at least 0, and steps at least 1, but "
            f"epsilon={epsilon}, step_size={step_size} and steps={steps}"
        )
    step_size = 2.5 * epsilon / steps if step_size is None else step_size
    signed_step = -step_size if targeted else step_size
    start: Any = as_float_tensor(x).detach()  # NumPy's annotations do not cover tensor operands
    if not isinstance(x, Tensor) and isinstance(model, Module) and model.parameters():
        start = start.to(model.parameters()[0].device)
    low, high = start - epsilon, start + epsilon
    if clip is not None:
        minimum, maximum = clip
        ag.require((start >= minimum) & (start <= maximum), f"x is not within clip={clip}")
        low, high = np.maximum(low, minimum), np.minimum(high, maximum)
    point = start
    if random_start:
        point = low + (high - low) * ag.random.random(start.shape).astype(start.dtype)
    with use_training_mode(model, training=False), ag.no_grad():
        compute_gradient = ag.grad(lambda point: loss(model(point), target).sum())
        for _ in range(steps):
            point = np.clip(point + signed_step * np.sign(compute_gradient(point)), low, high)
    return point if isinstance(x, Tensor) else point.numpy()

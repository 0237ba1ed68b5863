"""Learning-rate schedules: pass one as `lr=`.

A schedule is any function from the number of steps taken so far, 0, 1, 2, ..., to a learning rate.

>>> schedule = step(0.1, every=2, factor=0.5)
>>> [schedule(t) for t in range(5)]
[0.1, 0.1, 0.05, 0.05, 0.025]
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import numpy as np

from autograd_core.utils.validation import check_integer

from .hyperparameters import check_non_negative

__all__ = ["Formula", "cosine", "exponential", "step", "warmup"]

Schedule = Callable[[int], float]
LearningRate = float | Schedule


class Formula(partial[float]):
    """A schedule without branches, which a compiled step can therefore evaluate natively.

    Any other function is called in Python before each step, which is a little slower.
    """


def step(lr: float, every: int, factor: float = 0.1) -> Schedule:
    """Return the schedule lr · factor ^ ⌊t / every⌋.

    Args:
        lr: The initial learning rate.
        every: The number of steps between two decays.
        factor: The multiplier of each decay.

    Raises:
        ValueError: If `lr` or `factor` is negative, or `every` is not a positive integer.
    """
    lr, factor = check_non_negative("lr", lr), check_non_negative("factor", factor)
    return Formula(compute_step_decay, lr, check_integer("every", every, minimum=1), factor)


def exponential(lr: float, factor: float) -> Schedule:
    """Return the schedule lr · factor ^ t.

    Args:
        lr: The initial learning rate.
        factor: The multiplier per step.

    Raises:
        ValueError: If `lr` or `factor` is negative.
    """
    return step(lr, 1, factor)


def cosine(lr: float, steps: int, final: float = 0.0) -> Schedule:
    """Return a schedule that decays along half a cosine period, and is then constant.

    Args:
        lr: The initial learning rate.
        steps: The length of the decay.
        final: The learning rate from step `steps` on.

    Raises:
        ValueError: If `lr` or `final` is negative, or `steps` is not a positive integer.
    """
    lr, final = check_non_negative("lr", lr), check_non_negative("final", final)
    return Formula(compute_cosine_decay, lr, check_integer("steps", steps, minimum=1), final)


def warmup(lr: LearningRate, steps: int) -> Schedule:
    """Return a schedule that rises linearly, and then follows `lr`.

    Args:
        lr: The learning rate after the warm-up, or a schedule, which then starts from its step 0.
        steps: The length of the warm-up.

    Raises:
        ValueError: If `lr` is negative, or `steps` is not a non-negative integer.
    """
    main_schedule = lr if callable(lr) else exponential(lr, 1.0)
    cls = Formula if isinstance(main_schedule, Formula) else partial
    return cls(compute_warmup, main_schedule, check_integer("steps", steps, minimum=0))


# Checkpoints store the bound arguments of these functions in order, so the order must not change.


def compute_step_decay(lr: float, every: int, factor: float, t: int) -> float:
    return lr * factor ** np.floor(t / every).item()


def compute_cosine_decay(lr: float, steps: int, final: float, t: int) -> float:
    return final + (lr - final) * (1 + np.cos(np.pi * np.minimum(t / steps, 1)).item()) / 2


def compute_warmup(main_schedule: Schedule, steps: int, t: int) -> float:
    fraction = np.minimum((t + 1) / max(steps, 1), 1).item()
    return fraction * main_schedule(np.maximum(t - steps, 0).item())

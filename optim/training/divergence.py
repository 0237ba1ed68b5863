"""Recovery from a loss or a weight that is no longer finite."""

from __future__ import annotations

from typing import NoReturn

import numpy as np

from .history import History
from .run import Run

MIN_SNAPSHOT_INTERVAL = 200  # steps; snapshots are taken between epochs, which may be tiny


class Diverged(FloatingPointError):
    """The loss or a weight is no longer finite.

    Attributes:
        step: The step, from 1, at which this was detected.
        history: The metrics of the epochs before it.
    """

    step: int
    history: History


class RecoverySnapshot:
    """A recent state of a run in which all weights were finite."""

    def __init__(self, run: Run) -> None:
        self.run = run
        self._state, self._step_count = run.learned(), run.steps

    def is_stale(self) -> bool:
        return self.run.steps >= self._step_count + MIN_SNAPSHOT_INTERVAL

    def update_snapshot(self) -> None:
        self.check_weights()
        self._state, self._step_count = self.run.learned(), self.run.steps

    def restore_snapshot(self) -> None:
        self.run.restore_learned(self._state)

    def check_weights(self) -> None:
        """Raise unless all weights are finite. The loss predates a step, so it cannot show this."""
        for name, parameter in self.run.model.named_parameters():
            if not np.isfinite(parameter.numpy()).all():
                self.raise_diverged(f"{name} is not finite after step {self.run.steps}")

    def raise_diverged(self, cause: str) -> NoReturn:
        """Restore the snapshot, and raise `Diverged`."""
        self.restore_snapshot()
        moment = f"after step {self._step_count}" if self._step_count else "at the start"
        error = Diverged(
            f"{cause}, so training has stopped. The model and the optimizer are back as they were "
            f"{moment}. Try a lower learning rate, standardised inputs, or max_grad_norm="
        )
        error.step, error.history = self.run.steps, self.run.history
        raise error

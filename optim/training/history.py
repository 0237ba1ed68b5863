"""`History`, the result of `fit`."""

from __future__ import annotations

from typing import TYPE_CHECKING

from autograd_core.utils.optional_imports import import_optional

if TYPE_CHECKING:
    import numpy as np
    from matplotlib.axes import Axes

VALIDATION_PREFIX = "validation_"
MAX_MARKER_COUNT = 30  # a longer curve is drawn without markers


class History(dict[str, list[float]]):
    """One value per epoch, under "loss", "validation_loss", "accuracy" and so on.

    Attributes:
        stopped: Why the run ended: "epochs", "interrupted", "a callback", or a stopping rule.
        best_epoch: The epoch, from 1, whose weights `no_improvement` restored.
        best_weights: With `no_improvement`, the `state_dict` of the best epoch. It is kept even if
            the run was interrupted or diverged, and so did not restore it.
        compiled: Whether the steps ran as native code.
    """

    stopped: str | None = None
    best_epoch: int | None = None
    best_weights: dict[str, np.ndarray] | None = None
    compiled = False

    @property
    def epochs(self) -> int:
        """The number of finished epochs."""
        return len(self.get("loss", ()))

    def __repr__(self) -> str:
        latest = [f"{name}={values[-1]:.4g}" for name, values in self.items() if values]
        return f"History({', '.join([f'{self.epochs} epochs', *latest])})"

    def plot(self, *names: str, log: bool = False, ax: Axes | None = None) -> Axes:
        """Plot training and validation curves, with one subplot per metric.

        Args:
            *names: The metrics to plot. The default is all of them.
            log: Whether the loss has a logarithmic axis.
            ax: Existing axes, in which only the first metric is drawn.

        Returns:
            The axes of the first subplot. Its `.figure` has the others.

        Raises:
            ValueError: If there are no epochs, or a name was not recorded.
        """
        names = names or tuple(name for name in self if not name.startswith(VALIDATION_PREFIX))
        if not self.epochs or not self.keys() >= set(names):
            raise ValueError(f"cannot plot {names}: there are {self.epochs} epochs of {list(self)}")
        subplots = _create_subplots(len(names)) if ax is None else [ax]
        for name, subplot in zip(names, subplots, strict=False):
            self._plot_metric(subplot, name)
            if log and name == "loss":
                subplot.set_yscale("log")
        return subplots[0]

    def _plot_metric(self, ax: Axes, name: str) -> None:
        marker = "." if self.epochs <= MAX_MARKER_COUNT else None
        for key, label in ((name, "training"), (VALIDATION_PREFIX + name, "validation")):
            if key in self:
                ax.plot(range(1, len(self[key]) + 1), self[key], marker=marker, label=label)
        if self.best_epoch is not None:
            ax.axvline(self.best_epoch, color="grey", linestyle=":", label="best epoch")
        ax.set_xlabel("epoch")
        ax.set_ylabel(name, parse_math=False)
        ax.locator_params(axis="x", integer=True, min_n_ticks=1)
        ax.grid(alpha=0.3)
        if len(ax.lines) > 1:
            ax.legend()


def _create_subplots(count: int) -> list[Axes]:
    pyplot = import_optional("matplotlib.pyplot")
    figure = pyplot.figure(figsize=(4.8 * count, 3.4), layout="constrained")
    return list(figure.subplots(1, count, squeeze=False)[0])

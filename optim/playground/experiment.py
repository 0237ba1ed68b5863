"""`Experiment`: one classifier trained on one set of points, without widgets."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

import autograd_core as ag
import nn
from autograd_core.typing import ArrayLike
from autograd_core.utils.optional_imports import import_optional

from ..algorithms import SGD, Adam
from ..optimizer import Optimizer
from .csv_input import Labels, validate_points

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

DATASETS: dict[str, Callable[..., tuple[np.ndarray, np.ndarray]]] = {
    "ring": nn.datasets.ring,
    "quadrants": nn.datasets.quadrants,
    "three modes": nn.datasets.three_modes,
    "moons": nn.datasets.moons,
    "spirals": nn.datasets.spirals,
    "blobs": nn.datasets.blobs,
}
FEATURES: dict[str, Callable[..., np.ndarray]] = {
    "x1": lambda a, b: a,
    "x2": lambda a, b: b,
    "x1^2": lambda a, b: a * a,
    "x2^2": lambda a, b: b * b,
    "x1*x2": lambda a, b: a * b,
    "radius": np.hypot,
    "angle": lambda a, b: np.arctan2(b, a),
}
ACTIVATIONS = {
    "tanh": nn.Tanh,
    "ReLU": nn.ReLU,
    "leaky ReLU": nn.LeakyReLU,
    "ELU": nn.ELU,
    "sigmoid": nn.Sigmoid,
    "abs": nn.Abs,
    "square": nn.Square,
    "linear": nn.Identity,
}
PENALTIES = {"none": None, "L2": nn.L2, "L1": nn.L1, "elastic net": nn.ElasticNet}
OPTIMIZERS: dict[str, Callable[..., Optimizer]] = {
    "Adam": Adam,
    "momentum": lambda parameters, lr: SGD(parameters, lr, momentum=0.9),
    "SGD": SGD,
}
BATCH_SIZE = 32
RECORD_INTERVAL = 20  # steps between records in the history
MAX_EVALUATED_POINTS = 1000  # per split, so that large data sets stay responsive
FIGURE_SIZE = (9, 3.9)  # inches


@dataclass
class Settings:
    """The values of the controls. `rate`, `penalty` and `strength` can change during training.

    Attributes:
        data: The name of a synthetic data set.
        points: Its number of points.
        noise: Its noise level.
        features: The names of the input features, such as "x1*x2".
        layers: The number of hidden layers.
        units: The width of each hidden layer.
        activation: The name of the activation function.
        rule: The name of the optimizer.
        rate: The learning rate.
        penalty: The name of the weight penalty.
        strength: Its coefficient.

    Raises:
        ValueError: If a name is unknown, `features` is empty, or `layers` is negative.
    """

    data: str = "ring"
    points: int = 300
    noise: float = 0.05
    features: Sequence[str] = ("x1", "x2")
    layers: int = 2
    units: int = 8
    activation: str = "tanh"
    rule: str = "Adam"
    rate: float = 0.01
    penalty: str = "none"
    strength: float = 0.001

    def __post_init__(self) -> None:
        _check_choice("data", self.data, DATASETS)
        _check_choice("activation", self.activation, ACTIVATIONS)
        _check_choice("rule", self.rule, OPTIMIZERS)
        _check_choice("penalty", self.penalty, PENALTIES)
        for feature in self.features:
            _check_choice("a feature", feature, FEATURES)
        if not self.features:
            raise ValueError("choose at least one feature")
        if self.layers < 0:
            raise ValueError(f"layers must be at least 0, not {self.layers}")


def _check_choice(name: str, choice: str, choices: Collection[str]) -> None:
    if choice not in choices:
        raise ValueError(f"{name} must be one of {list(choices)}, not {choice!r}")


class Experiment:
    """A classifier of 2-D points, and its training history.

    30% of the points are held out for validation. `history` has the loss and the accuracy of both
    splits, and `model` maps points to logits for `classes`.

    >>> ag.seed(0)
    >>> experiment = Experiment(data="quadrants", features=["x1*x2"], layers=0).train(300)
    >>> experiment.history["validation_accuracy"][-1] > 0.8
    True

    Args:
        x: Points of shape (n, 2). The default is the synthetic set that `data=` names.
        y: Their labels, as numbers or strings.
        **settings: Fields of `Settings`.

    Raises:
        ValueError: If the points, the labels or a setting is invalid.
    """

    def __init__(
        self, x: ArrayLike | None = None, y: Labels | None = None, **settings: Any
    ) -> None:
        self.settings = Settings(**settings)
        self.is_synthetic = x is None and y is None
        if self.is_synthetic:
            x, y = DATASETS[self.settings.data](self.settings.points, self.settings.noise)
        self.x, self.y = validate_points(x, y)
        self.classes, labels = np.unique(self.y, return_inverse=True)
        self.training, self.validation = nn.data.split(self.x, labels, fraction=0.3, stratify=True)
        self.restart()

    def restart(self) -> None:
        """Keep the points, and initialize a new network with the current settings."""
        settings, x = self.settings, self.training[0]
        standardize = nn.data.Standardizer(x)
        feature_functions = [FEATURES[name] for name in settings.features]

        def compute_features(points: ArrayLike) -> np.ndarray:
            return np.stack(
                [function(*standardize(points).T) for function in feature_functions], axis=1
            )

        widths = [len(feature_functions), *[settings.units] * settings.layers, len(self.classes)]
        network = nn.MLP(widths, ACTIVATIONS[settings.activation])
        standardize_features = nn.data.Standardizer(compute_features(x))
        self.model = nn.Sequential(compute_features, standardize_features, network)
        self.optimizer = OPTIMIZERS[settings.rule](self.model.parameters(), settings.rate)
        self.steps = 0
        self.history: dict[str, list[float]] = {}
        self._record_metrics()

    @property
    def has_diverged(self) -> bool:
        return not np.isfinite(self.history["loss"][-1])

    def train(self, steps: int = RECORD_INTERVAL) -> Experiment:
        """Train on random minibatches.

        Args:
            steps: The number of steps. Training ends earlier if the loss is no longer finite.

        Returns:
            This experiment.
        """
        self.optimizer.lr = self.settings.rate
        end = self.steps + steps
        while self.steps < end and not self.has_diverged:
            with np.errstate(all="ignore"):  # users are meant to try a diverging learning rate
                self._run_step()
                if self.steps % RECORD_INTERVAL == 0 or self.steps == end:
                    self._record_metrics()
        return self

    def _run_step(self) -> None:
        x, labels = self.training
        batch = ag.random.integers(len(x), size=BATCH_SIZE)
        loss = nn.functional.cross_entropy(self.model(x[batch]), labels[batch])
        if penalty := PENALTIES[self.settings.penalty]:
            loss = loss + penalty(self.settings.strength)(self.model)
        self.optimizer.zero_grad()
        loss.backward()
        self.optimizer.step()
        self.steps += 1

    @ag.no_grad()
    def _record_metrics(self) -> None:
        metrics: dict[str, float] = {"step": self.steps}
        for prefix, (x, labels) in {"": self.training, "validation_": self.validation}.items():
            logits, labels = self.model(x[:MAX_EVALUATED_POINTS]), labels[:MAX_EVALUATED_POINTS]
            metrics[f"{prefix}loss"] = nn.functional.cross_entropy(logits, labels).item()
            metrics[f"{prefix}accuracy"] = nn.accuracy(logits, labels)
        for name, value in metrics.items():
            self.history.setdefault(name, []).append(value)

    @ag.no_grad()
    def predict(self, points: ArrayLike) -> np.ndarray:
        """Return the predicted label of each row of `points`, which has the shape (n, 2)."""
        with np.errstate(all="ignore"):
            return self.classes[self.model(points).numpy().argmax(axis=1)]

    def plot(self, figure: Figure | None = None) -> Figure:
        """Draw the decision regions and the loss curves.

        Args:
            figure: A figure to draw in. The default is a new one.

        Returns:
            The figure.
        """
        figure = figure or import_optional("matplotlib.pyplot").figure(figsize=FIGURE_SIZE)
        margins = {"left": 0.07, "right": 0.98, "bottom": 0.13, "top": 0.91, "wspace": 0.22}
        regions_ax, losses_ax = figure.axes or figure.subplots(1, 2, gridspec_kw=margins)
        self.plot_regions(regions_ax)
        self.plot_losses(losses_ax)
        return figure

    def plot_regions(self, ax: Axes) -> Axes:
        """Draw the predicted classes and the points, validation ones hollow, and return `ax`."""
        x, labels = (
            np.concatenate([a[:MAX_EVALUATED_POINTS], b[:MAX_EVALUATED_POINTS]])
            for a, b in zip(self.training, self.validation, strict=True)
        )
        ax.clear()
        nn.plot.decision_regions(
            lambda points: self.predict(points).astype(str),
            x,
            self.classes[labels].astype(str),
            resolution=140,
            legend=not self.is_synthetic,
            ax=ax,
        )
        x1, x2 = self.validation[0][:MAX_EVALUATED_POINTS].T
        ax.scatter(x1, x2, s=5, color="white", linewidth=0)
        ax.set(xlabel="x1", ylabel="x2", title=f"After {self.steps:,} steps")
        return ax

    def plot_losses(self, ax: Axes) -> Axes:
        """Draw the training and validation losses, and return `ax`."""
        history = self.history
        ax.clear()
        for prefix, name, color in ("", "training", "black"), ("validation_", "validation", "C3"):
            label = f"{name}: {history[prefix + 'accuracy'][-1]:.0%} right"
            losses = np.minimum(history[prefix + "loss"], 1e30)
            ax.plot(history["step"], losses, color=color, label=label, marker="o", markevery=[-1])
        ax.set(xlabel="step", ylabel="cross-entropy", xlim=(0, max(100, 1.03 * self.steps)))
        ax.set_ylim(0, 1.25 * ax.get_ylim()[1])  # space for the legend
        ax.set_title("Diverged: the learning rate is too high" if self.has_diverged else "Loss")
        ax.legend(loc="upper right")
        return ax

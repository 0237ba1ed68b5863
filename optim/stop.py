"""Stopping rules. Pass one to `fit` as `stop=`, and combine them with `|` and `&`.

>>> no_improvement(5) & after_epochs(20) | after_seconds(60)
((no_improvement(5) & after_epochs(20)) | after_seconds(60))

A rule is stateless: it reads the `Run`. So it can be reused, and it works on a resumed run.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Literal, NoReturn

from autograd_core.utils.validation import check_integer

from .hyperparameters import check_non_negative
from .training.run import Run

__all__ = [
    "Rule",
    "after_epochs",
    "after_seconds",
    "loss_below",
    "no_improvement",
    "weights_settled",
]

Predicate = Callable[[Run], object]


class Rule:
    """A stopping rule, evaluated after every epoch.

    Args:
        test: A function of the `Run` that returns true to stop.
        text: The rule's description in `history.stopped`. The default is the name of `test`.

    Raises:
        TypeError: If `test` is not callable.
    """

    monitor: str | None = None  # the key of the history that the rule reads
    max_epochs: int | None = None  # the epoch by which the rule is certain to stop the run

    def __init__(self, test: Predicate, text: str | None = None) -> None:
        if not callable(test):
            raise TypeError(f"a stopping rule must be a function of the run, not {test!r}")
        self.test = test
        self.text = text or getattr(test, "__name__", type(test).__name__)

    def __call__(self, run: Run) -> bool:
        return run.epoch > 0 and bool(self.test(run))

    def reason(self, run: Run) -> str:
        """Return the description of the rules whose condition `run` meets."""
        return self.text

    def parts(self) -> list[Rule]:
        """Return the elementary rules that this one combines."""
        return [self]

    def __or__(self, other: Predicate) -> Rule:
        return _CombinedRule("|", self, to_rule(other))

    def __and__(self, other: Predicate) -> Rule:
        return _CombinedRule("&", self, to_rule(other))

    __ror__, __rand__ = __or__, __and__

    def __bool__(self) -> NoReturn:
        raise TypeError("combine stopping rules with | and &: `or` and `and` would drop one")

    def __repr__(self) -> str:
        return self.text


def to_rule(predicate: Predicate) -> Rule:
    if isinstance(predicate, type):
        raise TypeError(f"a stopping rule needs its argument, as in {predicate.__name__}(5)")
    return predicate if isinstance(predicate, Rule) else Rule(predicate)


class _CombinedRule(Rule):
    def __init__(self, operator: Literal["|", "&"], left: Rule, right: Rule) -> None:
        self.operator, self.rules = operator, (left, right)
        self.text = f"({left} {operator} {right})"
        limits = [rule.max_epochs for rule in self.rules if rule.max_epochs is not None]
        if operator == "|":
            self.max_epochs = min(limits, default=None)
        elif len(limits) == len(self.rules):
            self.max_epochs = max(limits)

    def __call__(self, run: Run) -> bool:
        combine = any if self.operator == "|" else all
        return combine(rule(run) for rule in self.rules)

    def reason(self, run: Run) -> str:
        return " & ".join(rule.reason(run) for rule in self.rules if rule(run))

    def parts(self) -> list[Rule]:
        return [part for rule in self.rules for part in rule.parts()]


class after_epochs(Rule):
    """Stop after a number of epochs.

    Args:
        epochs: The total number of epochs, including those before a checkpoint.

    Raises:
        ValueError: If `epochs` is not a positive integer.
    """

    max_epochs: int

    def __init__(self, epochs: int) -> None:
        self.max_epochs = check_integer("epochs", epochs, minimum=1)
        self.text = f"after_epochs({epochs})"

    def __call__(self, run: Run) -> bool:
        return run.epoch >= self.max_epochs


class after_seconds(Rule):
    """Stop at a time limit, even in the middle of an epoch.

    Args:
        seconds: The total training time, including that before a checkpoint.

    Raises:
        ValueError: If `seconds` is negative or not finite.
    """

    def __init__(self, seconds: float) -> None:
        self.seconds = check_non_negative("seconds", seconds)
        self.text = f"after_seconds({seconds})"

    def __call__(self, run: Run) -> bool:
        return run.steps > 0 and run.seconds >= self.seconds


class loss_below(Rule):
    """Stop when an epoch's training loss, or another metric, is below a threshold.

    Args:
        value: The threshold.
        monitor: The key of the history to compare with it.
    """

    monitor: str

    def __init__(self, value: float, monitor: str = "loss") -> None:
        self.value, self.monitor = float(value), monitor
        self.text = f"loss_below({value})"

    def __call__(self, run: Run) -> bool:
        return run.epoch > 0 and run.history[self.monitor][-1] < self.value


class weights_settled(Rule):
    """Stop when the weights have converged.

    Args:
        tolerance: The largest change of any weight over an epoch that counts as converged.

    Raises:
        ValueError: If `tolerance` is negative or not finite.
    """

    def __init__(self, tolerance: float = 1e-4) -> None:
        self.tolerance = check_non_negative("tolerance", tolerance)
        self.text = f"weights_settled({tolerance})"

    def __call__(self, run: Run) -> bool:
        return run.weight_change <= self.tolerance


class no_improvement(Rule):
    """Early stopping: stop when a metric has stopped improving.

    Args:
        patience: The number of consecutive epochs without improvement that ends the run.
        monitor: The key of the history to read.
        min_delta: An improvement counts only if it is greater than this.
        mode: "min" if lower is better, or "max" if higher is. It is inferred if `monitor` ends in
            "loss", "error" or "accuracy".
        restore_best: Whether to load the weights of the best epoch when the run ends.

    Raises:
        ValueError: If `mode` cannot be inferred, or `patience` or `min_delta` is out of range.
    """

    monitor: str

    def __init__(
        self,
        patience: int,
        monitor: str = "validation_loss",
        *,
        min_delta: float = 0.0,
        mode: str | None = None,
        restore_best: bool = True,
    ) -> None:
        if mode is None and monitor.endswith(("loss", "error", "accuracy")):
            mode = "max" if monitor.endswith("accuracy") else "min"
        if mode not in ("min", "max"):
            raise ValueError(f"monitor={monitor!r} needs mode='min' or 'max', not {mode!r}")
        self.patience = check_integer("patience", patience, minimum=1)
        self.min_delta = check_non_negative("min_delta", min_delta)
        self.monitor, self.restore_best = monitor, restore_best
        self.sign = 1 if mode == "min" else -1
        self.text = f"no_improvement({patience})"

    def __call__(self, run: Run) -> bool:
        return run.epoch - run.best_epoch(self.monitor, self.sign, self.min_delta) >= self.patience

    def find_best_epoch(self, run: Run) -> int:
        return run.best_epoch(self.monitor, self.sign)

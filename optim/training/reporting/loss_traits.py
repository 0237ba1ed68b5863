"""What a loss declares about its reduction, as a module, a function or a `partial` of either."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

import nn
from autograd_core import Tensor
from nn import functional

_LABEL_LOSS_FUNCTIONS = functional.cross_entropy, functional.nll_loss
_BUILTIN_LOSS_FUNCTIONS = (
    *_LABEL_LOSS_FUNCTIONS,
    functional.binary_cross_entropy,
    functional.binary_cross_entropy_with_logits,
    functional.hinge_loss,
    functional.huber_loss,
    functional.kl_div,
    functional.l1_loss,
    functional.mse_loss,
)


class LossTraits:
    """A view of a loss. It reads the current options, which a callback may change."""

    def __init__(self, loss: Callable[..., Tensor]) -> None:
        self.loss = self._function = loss
        self._keywords: dict[str, object] = {}
        if isinstance(loss, partial) and not loss.args:
            self._function, self._keywords = loss.func, loss.keywords
        self.takes_labels = (
            isinstance(self._function, nn.CrossEntropyLoss | nn.NLLLoss)
            or self._function in _LABEL_LOSS_FUNCTIONS
        )

    def get_option(self, name: str) -> Any:
        return self._keywords.get(name, getattr(self._function, name, None))

    @property
    def is_separable(self) -> bool:
        """Whether the loss is a mean or a sum of terms that each depend on one example."""
        return any(getattr(x, "is_separable", False) for x in (self.loss, self._function))

    @property
    def is_summed(self) -> bool:
        return bool(self.get_option("reduction") == "sum")

    @property
    def is_elementwise_mean(self) -> bool:
        """Whether the number of terms in the mean is proportional to the size of the targets."""
        function = self._function
        is_builtin = function in _BUILTIN_LOSS_FUNCTIONS or (
            isinstance(function, nn.losses.Loss) and function.is_separable and function.is_pure
        )
        return is_builtin and self.get_option("reduction") in (None, "mean")

    @property
    def ignore_index(self) -> int | None:
        value = self.get_option("ignore_index")
        return int(value) if isinstance(value, int | np.integer) else None

    @property
    def has_label_weights(self) -> bool:
        """Whether, for targets that are labels, the mean divides by the sum of their weights."""
        has_weights = self.get_option("weight") is not None or self.ignore_index is not None
        return self.takes_labels and has_weights and self.is_separable and not self.is_summed

    def needs_outputs(self, targets_ndim: int | None) -> bool:
        """Return whether the loss of the data set can be derived only with the model's outputs."""
        # Targets with several axes are probabilities if the outputs have the same shape.
        is_ambiguous = self.has_label_weights and self.ignore_index is None and targets_ndim != 1
        return is_ambiguous or not self.is_separable

    def compute_label_weights(self, labels: np.ndarray) -> np.ndarray:
        """Return each label's term of the denominator of the mean."""
        weights = np.ones_like(labels, np.float64)
        if (weight := self.get_option("weight")) is not None:
            class_weights = (weight if isinstance(weight, Tensor) else Tensor(weight)).numpy()
            # The loss itself reports a label that is out of range.
            indices = np.clip(labels, 0, len(class_weights) - 1).astype(np.intp)
            weights = weights * np.take(class_weights, indices)
        return weights if self.ignore_index is None else weights * (labels != self.ignore_index)

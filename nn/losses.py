"""Losses as modules. The formulas are in `functional`."""

from __future__ import annotations

from typing import Any

from autograd_core import Tensor

from . import functional
from .module import Buffer, Module


class Loss(Module, builtin=True):
    """`reduction` is "mean" or "sum" over the examples, or "none" for one loss each."""

    is_separable = True
    _reductions: tuple[str, ...] = ("mean", "sum", "none")

    def __init_subclass__(cls, builtin: bool = False, **kwargs: object) -> None:
        super().__init_subclass__(builtin, **kwargs)
        cls.is_separable = vars(cls).get("is_separable", builtin)

    def __init__(self, *, reduction: str = "mean") -> None:
        if reduction not in self._reductions:
            raise ValueError(
                f"{type(self).__name__}: reduction is one of {self._reductions}, not {reduction!r}"
            )
        self.reduction = reduction


class _Weighted(Loss, builtin=True):
    def __init__(self, weight: Any = None, *, reduction: str = "mean") -> None:
        super().__init__(reduction=reduction)
        self.weight = None if weight is None else Buffer(weight, name="weight")


class CrossEntropyLoss(_Weighted, builtin=True):
    """-log softmax(scores)[label], for scores (examples, classes) and labels (examples,).

    The target may instead be probabilities of the scores' shape, such as one-hot rows, and both may
    have more axes at the end. `weight` has a factor for each class. Examples labelled
    `ignore_index` count for nothing. `label_smoothing` is the share of the target that is spread
    evenly over the classes.
    """

    def __init__(
        self,
        weight: Any = None,
        *,
        ignore_index: int | None = None,
        reduction: str = "mean",
        label_smoothing: float = 0.0,
    ) -> None:
        super().__init__(weight, reduction=reduction)
        self.ignore_index, self.label_smoothing = ignore_index, label_smoothing

    def forward(self, input: Any, target: Any) -> Tensor:
        return functional.cross_entropy(
            input,
            target,
            self.weight,
            ignore_index=self.ignore_index,
            reduction=self.reduction,
            label_smoothing=self.label_smoothing,
        )


class NLLLoss(_Weighted, builtin=True):
    """-input[label], for log-probabilities (examples, classes) and labels (examples,).

    After `LogSoftmax`, it is `CrossEntropyLoss`, and has the same settings.
    """

    def __init__(
        self, weight: Any = None, *, ignore_index: int | None = None, reduction: str = "mean"
    ) -> None:
        super().__init__(weight, reduction=reduction)
        self.ignore_index = ignore_index

    def forward(self, input: Any, target: Any) -> Tensor:
        return functional.nll_loss(
            input, target, self.weight, ignore_index=self.ignore_index, reduction=self.reduction
        )


class BCELoss(_Weighted, builtin=True):
    """-t log p - (1 - t) log(1 - p), for probabilities p and targets t of one shape.

    No log goes below -100. `weight` multiplies the losses.
    """

    def forward(self, input: Any, target: Any) -> Tensor:
        return functional.binary_cross_entropy(input, target, self.weight, reduction=self.reduction)


class BCEWithLogitsLoss(_Weighted, builtin=True):
    """pos_weight · t · softplus(-x) + (1 - t) · softplus(x), for scores and targets of one shape.

    This is `BCELoss` after `Sigmoid`, but exact even where the sigmoid rounds to 0 or 1.
    """

    def __init__(
        self, weight: Any = None, *, reduction: str = "mean", pos_weight: Any = None
    ) -> None:
        super().__init__(weight, reduction=reduction)
        self.pos_weight = None if pos_weight is None else Buffer(pos_weight, name="pos_weight")

    def forward(self, input: Any, target: Any) -> Tensor:
        return functional.binary_cross_entropy_with_logits(
            input, target, self.weight, reduction=self.reduction, pos_weight=self.pos_weight
        )


class HingeLoss(Loss, builtin=True):
    """Σ max(0, margin + score - the right class's score), over the wrong classes.

    Scores have shape (examples, classes), and labels (examples,).
    """

    def __init__(self, margin: float = 1.0, *, reduction: str = "mean") -> None:
        super().__init__(reduction=reduction)
        self.margin = margin

    def forward(self, input: Any, target: Any) -> Tensor:
        return functional.hinge_loss(input, target, self.margin, reduction=self.reduction)


class MSELoss(Loss, builtin=True):
    """(prediction - target)², for two arrays of one shape."""

    def forward(self, input: Any, target: Any) -> Tensor:
        return functional.mse_loss(input, target, reduction=self.reduction)


class L1Loss(Loss, builtin=True):
    """|prediction - target|, for two arrays of one shape."""

    def forward(self, input: Any, target: Any) -> Tensor:
        return functional.l1_loss(input, target, reduction=self.reduction)


class HuberLoss(Loss, builtin=True):
    """½ e² for an error e within ±delta, and delta · (|e| - ½ delta) beyond.

    The error is prediction - target, for two arrays of one shape.
    """

    def __init__(self, reduction: str = "mean", delta: float = 1.0) -> None:
        super().__init__(reduction=reduction)
        self.delta = delta

    def forward(self, input: Any, target: Any) -> Tensor:
        return functional.huber_loss(input, target, self.reduction, self.delta)


class KLDivLoss(Loss, builtin=True):
    """P · (log P - log Q), for an input log Q and a target P, or log P, of one shape.

    `reduction="batchmean"` gives KL(P ‖ Q), averaged over the examples. As in PyTorch, the default
    divides that by the number of classes too.
    """

    _reductions = (*Loss._reductions, "batchmean")

    def __init__(self, *, reduction: str = "mean", log_target: bool = False) -> None:
        super().__init__(reduction=reduction)
        self.log_target = log_target

    def forward(self, input: Any, target: Any) -> Tensor:
        return functional.kl_div(
            input, target, reduction=self.reduction, log_target=self.log_target
        )

"""Classification metrics."""

from __future__ import annotations

from math import log

import numpy as np

import autograd_core as ag
from autograd_core import Tensor
from autograd_core.typing import ArrayLike
from autograd_core.utils.traits import declare_pure

from ._conversion import as_float_tensor, as_tensor, where
from ._traits import declare_separable


@declare_pure
@declare_separable
def accuracy(
    predictions: ArrayLike, labels: ArrayLike, *, ignore_index: int | None = None
) -> float:
    """Compute the fraction of examples whose largest logit is their label's.

    Args:
        predictions: Logits of shape (batch, classes, ...), or one predicted class per example,
            such as `probabilities > 0.5`. An example with a NaN logit counts as wrong.
        labels: Class indices. With logits, they may also be one-hot.
        ignore_index: A label whose examples are not counted.

    Returns:
        A number from 0 to 1.

    Raises:
        ValueError: If the batch is empty, the shapes do not match, or a label is not a class.
    """
    predicted, expected, _ = _get_class_indices("accuracy", predictions, labels, ignore_index)
    return _compute_fraction("accuracy", predicted == expected, expected, ignore_index)


@declare_pure
@declare_separable
def zero_one_loss(
    predictions: ArrayLike, labels: ArrayLike, *, ignore_index: int | None = None
) -> float:
    """Compute the fraction of misclassified examples: `1 - accuracy(predictions, labels)`."""
    predicted, expected, _ = _get_class_indices("zero_one_loss", predictions, labels, ignore_index)
    return _compute_fraction("zero_one_loss", predicted != expected, expected, ignore_index)


@declare_pure
def confusion_matrix(
    predictions: ArrayLike,
    labels: ArrayLike,
    classes: int | None = None,
    *,
    ignore_index: int | None = None,
) -> np.ndarray:
    """Count the examples of each class by their predicted class.

    Args:
        predictions: As for `accuracy`.
        labels: As for `accuracy`.
        classes: The number of classes, by default inferred from the logits or the largest index.
        ignore_index: As for `accuracy`.

    Returns:
        A square matrix whose element (i, j) counts the examples of class i predicted as class j.

    Raises:
        ValueError: As for `accuracy`, and if a prediction is NaN.
    """
    name = "confusion_matrix"
    ag.require(~np.isnan(as_tensor(predictions)), f"{name}: a prediction is NaN")
    predicted, expected, logit_count = _get_class_indices(name, predictions, labels, ignore_index)
    if ignore_index is not None:
        is_included = expected != ignore_index
        predicted, expected = predicted[is_included], expected[is_included]
    classes = classes or logit_count or int(max(predicted.max().item(), expected.max().item())) + 1
    rows, columns = (ag.checked_indices(x, classes, name).ravel() for x in (expected, predicted))
    return np.bincount(rows * classes + columns, minlength=classes**2).reshape(classes, classes)


@declare_pure
def entropy(probabilities: ArrayLike, axis: int = -1, base: float | None = None) -> Tensor:
    """Compute H(P) = -Σ P log P, with 0 log 0 = 0.

    Args:
        probabilities: Distributions along `axis`.
        axis: The axis to sum over.
        base: The base of the logarithm: None for nats, or 2 for bits.

    Returns:
        The entropies, with `axis` removed.

    Raises:
        ValueError: If a probability is negative, or a distribution does not sum to 1.
    """
    p = as_float_tensor(probabilities)
    ag.require(~(p < 0), "entropy: a probability is negative. Apply softmax to logits first")
    ag.require(
        ~(abs(p.sum(axis) - 1) > 0.01),
        f"entropy: the probabilities along axis {axis} must sum to 1",
    )
    nats = 0 - (p * np.log(where(p == 0, 1, p))).sum(axis)
    return nats if base is None else nats / log(base)


def _compute_fraction(
    metric_name: str, is_counted: Tensor, labels: Tensor, ignore_index: int | None
) -> float:
    if ignore_index is None:
        return is_counted.mean().item()
    is_included = labels != ignore_index
    ag.require(is_included.any(), f"{metric_name}: every label is ignore_index={ignore_index}")
    return ((is_counted & is_included).sum() / is_included.sum()).item()


def _get_class_indices(
    metric_name: str, predictions: ArrayLike, labels: ArrayLike, ignore_index: int | None
) -> tuple[Tensor, Tensor, int | None]:
    """Return the predicted classes, the true classes, and the class count if there are logits."""
    x, y = (as_tensor(data).detach().to("cpu") for data in (predictions, labels))
    if not y.size:
        raise ValueError(f"{metric_name}: there are no examples: labels has shape {y.shape}")
    if x.shape[1:] == (1,) and y.ndim == 1:  # a model with one output returns a column
        x = x[:, 0]
    if x.shape == y.shape and (x.ndim < 2 or x.shape[1] == 1):
        ag.require(
            (x == np.floor(x)) & (y == np.floor(y)),
            f"{metric_name}: with one value per example, predictions and labels must be class "
            "indices. For two classes, pass `probabilities > 0.5` or `logits > 0`",
        )
        return x, y, None
    if x.shape == y.shape:
        ag.require(
            abs(y.sum(axis=1) - 1) < 0.01,
            f"{metric_name}: labels with the shape of the logits must be one-hot along axis 1. To "
            "compare predicted classes elementwise, as for multi-label data, .ravel() both",
        )
        y = y.argmax(axis=1)
    if x.ndim < 2 or y.shape != x.shape[:1] + x.shape[2:]:
        raise ValueError(
            f"{metric_name}: logits of shape {x.shape} and labels of shape {y.shape} do not "
            "match: the shapes must be (batch, classes) and (batch,)"
        )
    included_labels = y if ignore_index is None else where(y == ignore_index, 0, y)
    ag.checked_indices(included_labels, x.shape[1], metric_name)
    return where(np.isnan(x).any(axis=1), -1, x.argmax(axis=1)), y, x.shape[1]

"""Loss functions.

`reduction` is "mean" or "sum" for a scalar, or "none" for the unreduced losses. Each function
records its ops in a name scope that has the function's name.
"""

from __future__ import annotations

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from math import exp
from typing import Any

import numpy as np

import autograd_core as ag
from autograd_core import Tensor, name_scope, pick, relu
from autograd_core.typing import Array, ArrayLike
from autograd_core.utils.traits import declare_pure

from .._conversion import as_dtype, as_float_tensor, as_tensor, cast_like, where
from .._traits import declare_separable

NO_MEAN_MESSAGE = "every label is ignored or has weight 0, so there is no mean"
_MIN_LOG = -100.0  # `binary_cross_entropy` clamps logarithms to this, as PyTorch does


class _BatchScope(threading.local):
    is_active = False


_batch_scope = _BatchScope()

_CROSS_ENTROPY_SCOPE = name_scope("cross_entropy")


@contextmanager
def allow_ignored_batches(is_allowed: bool = True) -> Iterator[None]:
    """Declare that this thread's losses are those of batches of a larger data set.

    A batch whose labels are all ignored, or have weight 0, then has loss 0 instead of no mean.
    """
    was_active, _batch_scope.is_active = _batch_scope.is_active, is_allowed
    try:
        yield
    finally:
        _batch_scope.is_active = was_active


def _reduce_losses(losses: Tensor, reduction: str, loss_name: str) -> Tensor:
    if reduction == "mean":
        if not losses.size:
            raise ValueError(f"{loss_name}: the batch is empty, so it has no mean")
        return losses.mean()
    if reduction == "sum":
        return losses.sum()
    if reduction == "none":
        return losses
    raise ValueError(f"{loss_name}: reduction must be 'mean', 'sum' or 'none', not {reduction!r}")


# ---- Multiclass losses ----


@declare_pure
@declare_separable
def cross_entropy(
    input: ArrayLike,
    target: ArrayLike,
    weight: ArrayLike | None = None,
    *,
    ignore_index: int | None = None,
    reduction: str = "mean",
    label_smoothing: float = 0.0,
) -> Tensor:
    """Compute -log softmax(input)[target].

    Args:
        input: Logits of shape (batch, classes, ...), or (classes,) for one example.
        target: Labels of shape (batch, ...), or probabilities with the shape of `input`.
        weight: A factor for each class.
        ignore_index: A label whose examples contribute nothing.
        reduction: "mean", "sum" or "none".
        label_smoothing: The fraction of the target that is spread uniformly over the classes.

    Raises:
        ValueError: If the shapes do not match, a target is out of range, or a mean has no terms.
    """
    name, logits = "cross_entropy", as_tensor(input)
    if weight is None and ignore_index is None and not label_smoothing and reduction != "none":
        labels = target if hasattr(target, "ndim") else as_tensor(target, logits)
        if labels.ndim == 1 and logits.ndim == 2 and reduction in ("mean", "sum"):
            with _CROSS_ENTROPY_SCOPE:  # the common case is a single op
                return ag.cross_entropy(logits, labels, reduction == "mean")
    if not 0 <= label_smoothing <= 1:
        raise ValueError(f"{name}: label_smoothing must be from 0 to 1, not {label_smoothing}")
    target = as_tensor(target, logits)
    with name_scope(name):
        log_probs = _move_class_axis_last(name, logits).log_softmax()
        if target.shape != logits.shape:
            return _compute_label_loss(
                name, log_probs, target, weight, ignore_index, reduction, label_smoothing
            )
        if ignore_index is not None:
            raise ValueError(f"{name}: ignore_index requires labels, but target is probabilities")
        probabilities = _convert_soft_target(name, target, log_probs)
        factors = (1 - label_smoothing) * probabilities + label_smoothing / log_probs.shape[-1]
        if weight is not None:
            factors = factors * _convert_class_weights(name, weight, log_probs)
        return _reduce_losses(-_multiply_log(factors, log_probs).sum(-1), reduction, name)


@declare_pure
@declare_separable
def nll_loss(
    input: ArrayLike,
    target: ArrayLike,
    weight: ArrayLike | None = None,
    *,
    ignore_index: int | None = None,
    reduction: str = "mean",
) -> Tensor:
    """Compute the negative log-likelihood -input[target].

    Args:
        input: Log-probabilities of shape (batch, classes, ...), or (classes,) for one example.
        target: Labels of shape (batch, ...).
        weight: A factor for each class.
        ignore_index: A label whose examples contribute nothing.
        reduction: "mean", "sum" or "none".

    Raises:
        ValueError: If the shapes do not match, a label is out of range, or a mean has no terms.
    """
    name, x = "nll_loss", as_float_tensor(input)
    labels = as_tensor(target, x)
    with name_scope(name):
        log_probs = _move_class_axis_last(name, x)
        return _compute_label_loss(name, log_probs, labels, weight, ignore_index, reduction, 0.0)


@declare_pure
@declare_separable
def hinge_loss(
    input: ArrayLike, target: ArrayLike, margin: float = 1.0, *, reduction: str = "mean"
) -> Tensor:
    """Compute Σ max(0, margin + input[j] - input[target]) over the classes j ≠ target.

    The sum is not divided by the number of classes.

    Args:
        input: Logits of shape (batch, classes), or (classes,) for one example.
        target: Labels of shape (batch,).
        margin: The amount by which the label's logit should exceed each other logit.
        reduction: "mean", "sum" or "none".

    Raises:
        ValueError: If the shapes do not match, or a label is out of range.
    """
    name, logits = "hinge_loss", as_float_tensor(input)
    labels = as_tensor(target, logits)
    with name_scope(name):
        is_unbatched = logits.ndim == 1 and not labels.ndim
        if is_unbatched:
            logits, labels = logits[None], labels[None]
        label_logits = pick(logits, labels, name=name)
        is_other_class = labels[:, None] != np.arange(logits.shape[1])
        violations = where(is_other_class, relu(logits - label_logits[:, None] + margin), 0)
        loss = _reduce_losses(violations.sum(axis=1), reduction, name)
        return loss.reshape(()) if is_unbatched else loss


def _move_class_axis_last(loss_name: str, x: Tensor) -> Tensor:
    if not x.ndim or not x.shape[min(1, x.ndim - 1)]:
        raise ValueError(
            f"{loss_name}: the input must have a non-empty class axis, but it has shape {x.shape}"
        )
    return x.transpose(0, *range(2, x.ndim), 1) if x.ndim > 2 else x


def _convert_soft_target(loss_name: str, target: Tensor, log_probs: Tensor) -> Tensor:
    """Validate a target of probabilities. Binary labels passed by mistake have the same shape."""
    hint = "For one binary logit per example, use BCEWithLogitsLoss"
    if log_probs.shape[-1] == 1:
        raise ValueError(f"{loss_name}: with one class, the loss would always be 0. {hint}")
    target = cast_like(target, log_probs)
    _check_probabilities(loss_name, "target", target)
    if target.ndim == 1:
        ag.require(
            abs(target.sum() - 1) < 0.01,
            f"{loss_name}: logits with one axis are one example, so target must sum to 1. {hint}",
        )
    return _move_class_axis_last(loss_name, target)


def _convert_class_weights(loss_name: str, weight: ArrayLike, log_probs: Tensor) -> Tensor:
    weight = cast_like(weight, log_probs)
    if weight.shape != log_probs.shape[-1:]:
        raise ValueError(
            f"{loss_name}: weight has shape {weight.shape}, but there are "
            f"{log_probs.shape[-1]} classes"
        )
    return weight


def _compute_label_loss(
    loss_name: str,
    log_probs: Tensor,
    labels: Tensor,
    weight: ArrayLike | None,
    ignore_index: int | None,
    reduction: str,
    smoothing: float,
) -> Tensor:
    """Reduce -log_probs[..., label]. A mean divides by the class weights of the included labels."""
    batch_shape, class_count = log_probs.shape[:-1], log_probs.shape[-1]
    if labels.shape != batch_shape:
        input_shape = (*batch_shape[:1], class_count, *batch_shape[1:])
        raise ValueError(
            f"{loss_name}: labels of shape {labels.shape} do not match an input of shape "
            f"{input_shape} with {class_count} classes: the labels must have shape {batch_shape}"
        )
    rows, row_labels = log_probs.reshape(-1, class_count), labels.ravel()
    if ignore_index is None:
        is_included = np.ones(row_labels.shape, bool)
    else:
        is_included = row_labels != ignore_index
        row_labels = where(is_included, row_labels, 0)
    weight = np.ones(class_count) if weight is None else weight
    class_weights = _convert_class_weights(loss_name, weight, log_probs)
    row_weights = pick(np.broadcast_to(class_weights, rows.shape), row_labels, name=loss_name)
    losses = -row_weights * pick(rows, row_labels, name=loss_name)
    if smoothing:
        losses = (1 - smoothing) * losses - smoothing * (rows * class_weights).mean(1)
    losses = where(is_included, losses, 0).reshape(labels.shape)
    if reduction != "mean" or not losses.size:
        return _reduce_losses(losses, reduction, loss_name)
    total_weight = (row_weights * is_included).sum()
    if _batch_scope.is_active:
        return losses.sum() / (total_weight + (total_weight == 0))
    ag.require(total_weight != 0, f"{loss_name}: {NO_MEAN_MESSAGE}")
    return losses.sum() / total_weight


# ---- Elementwise losses ----


@declare_pure
@declare_separable
def mse_loss(input: ArrayLike, target: ArrayLike, *, reduction: str = "mean") -> Tensor:
    """Compute (input - target)².

    Args:
        input: The predictions.
        target: The targets, with the shape of `input`.
        reduction: "mean", "sum" or "none".

    Raises:
        ValueError: If the shapes differ.
    """
    name = "mse_loss"
    prediction, target = _convert_operands(name, input, target)
    with name_scope(name):
        squared_errors: Any = np.square(prediction - target)
        return _reduce_losses(squared_errors, reduction, name)


@declare_pure
@declare_separable
def l1_loss(input: ArrayLike, target: ArrayLike, *, reduction: str = "mean") -> Tensor:
    """Compute |input - target|. The arguments and errors are those of `mse_loss`."""
    name = "l1_loss"
    prediction, target = _convert_operands(name, input, target)
    with name_scope(name):
        return _reduce_losses(abs(prediction - target), reduction, name)


@declare_pure
@declare_separable
def huber_loss(
    input: ArrayLike, target: ArrayLike, reduction: str = "mean", delta: float = 1.0
) -> Tensor:
    """Compute ½ e² for an error e within ±delta, and delta · (|e| - ½ delta) beyond.

    Args:
        input: The predictions.
        target: The targets, with the shape of `input`.
        reduction: "mean", "sum" or "none".
        delta: The error at which the loss changes from quadratic to linear.

    Raises:
        ValueError: If the shapes differ, or `delta` is not positive.
    """
    name = "huber_loss"
    if not delta > 0:
        raise ValueError(f"{name}: delta must be positive, not {delta}")
    prediction, target = _convert_operands(name, input, target)
    with name_scope(name):
        error = prediction - target
        clipped_error = np.clip(error, -delta, delta)
        return _reduce_losses(clipped_error * (error - 0.5 * clipped_error), reduction, name)


@declare_pure
@declare_separable
def binary_cross_entropy(
    input: ArrayLike, target: ArrayLike, weight: ArrayLike | None = None, *, reduction: str = "mean"
) -> Tensor:
    """Compute -t log p - (1 - t) log(1 - p), with logarithms clamped at -100.

    Args:
        input: The predicted probabilities p.
        target: The target probabilities t, with the shape of `input`.
        weight: Factors that broadcast to that shape.
        reduction: "mean", "sum" or "none".

    Raises:
        ValueError: If the shapes do not match, or a probability is outside 0 to 1.
    """
    name = "binary_cross_entropy"
    p, t = _convert_operands(name, input, target)
    with name_scope(name):
        _check_probabilities(name, "input", p, ". For logits, use BCEWithLogitsLoss")
        _check_probabilities(name, "target", t)
        is_zero, is_one = p < max(exp(_MIN_LOG), np.finfo(p.dtype).tiny), p == 1
        log_positive = where(is_zero, _MIN_LOG, np.log(where(is_zero, 1, p)))
        log_negative = where(is_one, _MIN_LOG, np.log1p(-where(is_one, 0, p)))
        losses = (t - 1) * log_negative - t * log_positive
        return _reduce_losses(_apply_weight(name, losses, weight), reduction, name)


@declare_pure
@declare_separable
def binary_cross_entropy_with_logits(
    input: ArrayLike,
    target: ArrayLike,
    weight: ArrayLike | None = None,
    *,
    reduction: str = "mean",
    pos_weight: ArrayLike | None = None,
) -> Tensor:
    """Compute t · softplus(-x) + (1 - t) · softplus(x): a stable cross-entropy of sigmoid(x).

    Args:
        input: The logits x.
        target: The target probabilities t, with the shape of `input`.
        weight: Factors that broadcast to that shape.
        reduction: "mean", "sum" or "none".
        pos_weight: Factors for the first term, which broadcast likewise.

    Raises:
        ValueError: If the shapes do not match, or a target is outside 0 to 1.
    """
    name = "binary_cross_entropy_with_logits"
    x, t = _convert_operands(name, input, target)
    with name_scope(name):
        _check_probabilities(name, "target", t)
        positive_term = _multiply_log(t, (-x).softplus())
        negative_term = _multiply_log(1 - t, x.softplus())
        losses = _apply_weight(name, positive_term, pos_weight) + negative_term
        return _reduce_losses(_apply_weight(name, losses, weight), reduction, name)


@declare_pure
@declare_separable
def kl_div(
    input: ArrayLike, target: ArrayLike, *, reduction: str = "mean", log_target: bool = False
) -> Tensor:
    """Compute P · (log P - log Q).

    Args:
        input: log Q.
        target: P, with the shape of `input`.
        reduction: "mean", "sum", "none", or "batchmean" for KL(P ‖ Q) averaged over the batch.
        log_target: Whether `target` is log P.

    Raises:
        ValueError: If the shapes differ, or an element of P is negative.
    """
    name = "kl_div"
    log_q, target = _convert_operands(name, input, target)
    with name_scope(name):
        p: Array
        if log_target:
            p, log_p = np.exp(target), target
        else:
            ag.require(
                ~(target < 0), "kl_div: a target is negative. For logarithms, pass log_target=True"
            )
            p, log_p = target, np.log(where(target == 0, 1, target))
        terms = _multiply_log(p, log_p) - _multiply_log(p, log_q)
        if reduction == "batchmean":
            return _reduce_losses(terms.sum(tuple(range(1, terms.ndim))), "mean", name)
        return _reduce_losses(terms, reduction, name)


def _convert_operands(loss_name: str, input: ArrayLike, target: ArrayLike) -> tuple[Tensor, Array]:
    """Return `input` as a floating-point tensor, and `target` with the same dtype and shape."""
    prediction = as_float_tensor(input)
    target = as_dtype(target, prediction.dtype)
    if prediction.shape != target.shape:
        raise ValueError(
            f"{loss_name}: input has shape {prediction.shape} and target has shape {target.shape}. "
            "They must be equal, or broadcasting would compare every row with every other"
        )
    return prediction, target


def _check_probabilities(loss_name: str, argument_name: str, p: Array, hint: str = "") -> None:
    # NaN passes the check and makes the loss NaN, which is how a trainer detects divergence.
    ag.require(
        ~((p < 0) | (p > 1)),
        f"{loss_name}: {argument_name} must be probabilities, from 0 to 1{hint}",
    )


def _multiply_log(p: Array, logs: Array) -> Tensor:
    """Return p · logs, with 0 · infinity = 0."""
    return p * where((p == 0) & np.isinf(logs), 0, logs)


def _apply_weight(loss_name: str, losses: Tensor, weight: ArrayLike | None) -> Tensor:
    if weight is None:
        return losses
    weight = cast_like(weight, losses)
    size_pairs = zip(weight.shape[::-1], losses.shape[::-1], strict=False)
    if weight.ndim > losses.ndim or any(size not in (1, expected) for size, expected in size_pairs):
        raise ValueError(
            f"{loss_name}: a weight of shape {weight.shape} does not broadcast to losses of shape "
            f"{losses.shape}"
        )
    return losses * weight

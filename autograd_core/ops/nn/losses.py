"""The ops of classification losses: selection by label, and cross-entropy."""

from __future__ import annotations

from typing import Any

import numpy as np

from ...arrays.eager_kernels import make_eager_kernel
from ...arrays.primitives import take
from ...arrays.shortcuts import apply_mask
from ...core.gradients import MaskedGradient
from ...core.op import Op
from ...typing import Array, ArrayLike, Shape
from ...utils.traits import declare_pure
from ..casting import as_float
from ..kernel_thresholds import is_minibatch
from ..operands import get_host_values, to_operand
from ..validation import checked_indices
from .activations import log_softmax_op, softmax_op


def _make_one_hot(labels: Array, shape: Shape) -> Array:
    return labels[:, None] == np.arange(shape[1])


def _validate_labels(scores: Array, labels: ArrayLike, name: str) -> Array:
    """Return `labels` as an index array with one class of `scores` for each row."""
    values = get_host_values(labels) if type(scores) is np.ndarray else to_operand(labels)
    shape = scores.shape
    if len(shape) != 2 or values.shape != shape[:1]:
        raise ValueError(
            f"{name}: scores of shape {shape} and labels of shape {values.shape} do not match: "
            "the shapes must be (batch, classes) and (batch,)"
        )
    return checked_indices(values, shape[1], name)


def _pick_vjp(g: Array | MaskedGradient, labels: Array, x_shape: Shape) -> MaskedGradient:
    is_picked = _make_one_hot(labels, x_shape)
    if isinstance(g, MaskedGradient):
        is_picked = is_picked & np.broadcast_to(g.mask, g.shape)[:, None]
        g = g.values
    return MaskedGradient(np.where(is_picked, g[:, None], 0), is_picked)


pick_op = Op("pick", lambda x, labels: take(x, (np.arange(len(x)), labels)), _pick_vjp, None)
pick_op.accepts_masked_gradient = True


@declare_pure
def pick(scores: ArrayLike, labels: ArrayLike, *, name: str = "pick") -> Any:
    """Select each row's score for its label: `scores[i, labels[i]]` for every i.

    Args:
        scores: Values of shape (batch, classes).
        labels: Integer values of any dtype, of shape (batch,). Unlike indices, they cannot be
            negative.
        name: The prefix of error messages, so that a loss can report its own name.

    Returns:
        The selected scores, of shape (batch,).

    Raises:
        ValueError: If the shapes do not match, or a label is not in `range(classes)`.
    """
    operand = to_operand(scores)
    return pick_op(operand, _validate_labels(operand, labels, name))


def _cross_entropy_forward(x: Array, labels: Array, weight: float) -> Array:
    return -weight * apply_mask(log_softmax_op(x, (1,)), _make_one_hot(labels, x.shape)).sum()


def _cross_entropy_vjp(x: Array, labels: Array, weight: float, g: Array) -> Array:
    return (softmax_op(x, (1,)) - _make_one_hot(labels, x.shape)) * (g * weight)


_forward_kernel = make_eager_kernel(_cross_entropy_forward, lambda x, *others: is_minibatch(x))
_vjp_kernel = make_eager_kernel(_cross_entropy_vjp, lambda x, *others: is_minibatch(x))
cross_entropy_op = Op(
    "cross_entropy",
    lambda x, labels, weight: _forward_kernel(x, labels, weight)[()],
    lambda g, x, labels, weight: _vjp_kernel(x, labels, weight, g),
    None,
)


@declare_pure
def cross_entropy(scores: ArrayLike, labels: ArrayLike, mean: bool = True) -> Any:
    """Reduce -log softmax(scores)[label] over the batch, as a single op.

    Args:
        scores: Logits of shape (batch, classes).
        labels: Integer values of any dtype, of shape (batch,).
        mean: Whether to return the mean over the batch, or else the sum.

    Returns:
        The scalar loss.

    Raises:
        ValueError: If the shapes do not match, a label is not in `range(classes)`, or the mean of
            an empty batch is requested.
    """
    scores = as_float(to_operand(scores))
    labels = _validate_labels(scores, labels, "cross_entropy")
    if mean and not len(labels):
        raise ValueError("cross_entropy: the batch is empty, so it has no mean")
    return cross_entropy_op(scores, labels, 1 / len(labels) if mean else 1.0)

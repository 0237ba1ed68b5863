"""Gradient clipping, to be called between `backward()` and `step()`."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import reduce
from typing import Any, Protocol
from weakref import WeakValueDictionary

import numpy as np

from autograd_core import Tensor, is_traced

from .parameter_lists import list_unique_leaves


class GradientAverager(Protocol):
    def average_gradients(self) -> None: ...


# On several ranks, the `DataParallel` of each parameter, by the parameter's id.
_averagers: WeakValueDictionary[int, GradientAverager] = WeakValueDictionary()


def register_averager(averager: GradientAverager, parameters: Iterable[Tensor]) -> None:
    """Make clipping average the gradients of `parameters` first, while `averager` is alive."""
    _averagers.update(dict.fromkeys(map(id, parameters), averager))


def clip_grad_norm(
    parameters: Tensor | Iterable[Tensor], max_norm: float, norm_type: float = 2.0
) -> float | Tensor:
    """Scale all gradients by one factor, so that their total norm is at most `max_norm`.

    Under `DataParallel`, the gradients are first averaged over the ranks.

    Args:
        parameters: The tensors whose `grad` is scaled in place.
        max_norm: The upper bound of the norm.
        norm_type: The p of the p-norm, or `np.inf`.

    Returns:
        The norm before clipping: a float, or on a GPU a tensor.

    Raises:
        ValueError: If `max_norm` or `norm_type` is not positive.
    """
    return clip_local_grad_norm(_average_over_ranks(parameters), max_norm, norm_type)


def clip_local_grad_norm(
    parameters: Sequence[Tensor], max_norm: float, norm_type: float = 2.0
) -> float | Tensor:
    """Do what `clip_grad_norm` does, without averaging over the ranks."""
    _check_positive("max_norm", max_norm)
    _check_positive("norm_type", norm_type)
    gradients = [p.grad for p in parameters if p.grad is not None and p.size]
    if not gradients:
        return 0.0
    is_on_gpu = all(p.device == "cuda" for p in parameters)

    def to_scalar(value: np.ndarray | np.generic) -> Any:
        return value if is_on_gpu else value.item()  # item() would synchronize the GPU

    magnitudes = (np.abs(g.astype(np.float64)) for g in gradients)  # squares can overflow float32
    if norm_type == np.inf:
        maxima = [to_scalar(magnitude.max()) for magnitude in magnitudes]
        norm = to_scalar(reduce(np.maximum, maxima, np.float64(0)))
    else:
        total = sum(to_scalar((magnitude**norm_type).sum()) for magnitude in magnitudes)
        norm = total ** (1 / norm_type)
    scale = to_scalar(np.minimum(max_norm / (norm + 1e-6), 1.0))
    for g in gradients:
        g *= scale
    return Tensor(norm) if is_on_gpu else norm


def clip_grad_value(parameters: Tensor | Iterable[Tensor], clip_value: float) -> None:
    """Clamp every element of every gradient to [-clip_value, clip_value].

    Under `DataParallel`, the gradients are first averaged over the ranks.

    Args:
        parameters: The tensors whose `grad` is clamped.
        clip_value: The largest magnitude that an element may keep.

    Raises:
        ValueError: If `clip_value` is not positive.
    """
    _check_positive("clip_value", clip_value)
    for parameter in _average_over_ranks(parameters):
        if parameter.grad is not None:
            parameter.grad = np.clip(parameter.grad, -clip_value, clip_value)


def _average_over_ranks(parameters: Tensor | Iterable[Tensor]) -> list[Tensor]:
    """Return the parameters with averaged gradients: clipping and averaging do not commute."""
    leaves = list_unique_leaves(parameters)
    if _averagers:
        for averager in dict.fromkeys(filter(None, map(_averagers.get, map(id, leaves)))):
            averager.average_gradients()
    return leaves


def _check_positive(name: str, value: float) -> None:
    if not is_traced(value) and not value > 0:
        raise ValueError(f"{name} must be greater than 0, not {value}")

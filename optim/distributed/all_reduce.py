"""One all-reduce for many arrays, in an eager step or a compiled one."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

import autograd_core as ag
from autograd_core import is_traced

from ..parameter_buckets import compute_spans, split_vector
from .communicator import get_communicator


class Reduced(NamedTuple):
    means: list[np.ndarray]
    sums: list[np.ndarray]


def reduce_across_ranks(
    example_count: float,
    parameters: Sequence[ag.Tensor] = (),
    means: Sequence[np.ndarray] = (),
    sums: Sequence[np.ndarray] = (),
) -> Reduced:
    """Average the gradients of `parameters` in place, average `means`, and add up `sums`.

    Averages are weighted by each rank's `example_count`. A missing gradient counts as zero, and
    stays None only if it is missing on every rank.
    """
    trainable = [p for p in parameters if p.requires_grad or p.grad is not None]
    has_gradient = np.array([p.grad is not None for p in trainable], np.float32)
    summed = [np.ones(1, np.float32) * example_count, has_gradient, *sums]
    arrays = [*summed, *means, *map(_get_host_gradient, trainable)]
    buffer = np.concatenate([array.reshape(-1) for array in arrays if array.size])
    action = "is averaging gradients" if parameters else "is averaging a value"
    reduce = partial(_reduce_buffer, action, mean_offset=sum(array.size for array in summed))
    is_compiled = is_traced(buffer)
    buffer = _trace_all_reduce(reduce, buffer, has_gradient) if is_compiled else reduce(buffer)

    pairs = zip(split_vector(buffer, compute_spans(arrays)), arrays, strict=True)
    _, gradient_counts, *results = [x.astype(array.dtype, copy=False) for x, array in pairs]
    gradient_offset = len(sums) + len(means)
    is_present = has_gradient if is_compiled else gradient_counts
    for parameter, gradient, count in zip(
        trainable, results[gradient_offset:], is_present, strict=True
    ):
        parameter.grad = gradient if count else None
    return Reduced(means=results[len(sums) : gradient_offset], sums=results[: len(sums)])


def _get_host_gradient(parameter: ag.Tensor) -> np.ndarray:
    """Not every MPI implementation can read GPU memory."""
    if parameter.grad is None:
        return np.zeros(parameter.shape, parameter.dtype)
    return parameter.grad if parameter.device == "cpu" else ag.Tensor(parameter.grad).numpy()


def _reduce_buffer(action: str, buffer: np.ndarray, mean_offset: int) -> np.ndarray:
    """In place: sum the elements before `mean_offset`, and average the rest with weight [0]."""
    if buffer[0]:
        buffer[mean_offset:] *= buffer[0]
    else:
        buffer[mean_offset:] = 0  # multiplying would keep a NaN
    get_communicator().sum_in_place(action, buffer)
    if not buffer[0] > 0:
        raise ValueError("no rank has any examples, so there is no average")
    buffer[mean_offset:] /= buffer[0]
    return buffer


def _trace_all_reduce(
    reduce: Callable[[np.ndarray], np.ndarray], buffer: np.ndarray, has_gradient: np.ndarray
) -> np.ndarray:
    """Add the all-reduce to a compiled program, as a Python call between two native segments.

    Tracing must not communicate, because one rank may trace while the others only run.
    """
    is_tracing = True

    def all_reduce(local: np.ndarray) -> np.ndarray:
        if is_tracing:
            return np.concatenate([np.ones(1, local.dtype), local[1:]])
        total = reduce(local.copy())
        if ((total[1 : 1 + len(has_gradient)] > 0) != has_gradient).any():
            raise ag.CompileError(
                "a parameter has a gradient on another rank, but none on rank "
                f"{get_communicator().rank}, which a compiled step does not support. Add "
                "0 * parameter.sum() to the loss on the ranks that do not use it, or run this "
                "step eagerly"
            )
        return total

    total = ag.define_op(all_reduce, None)(buffer)
    is_tracing = False
    # A check is never dead code, so this rank takes part even if it ignores the result.
    ag.require(total[0] > 0, "no rank has any examples")
    return total

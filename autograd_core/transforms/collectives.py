"""Differentiable communication between the ranks of a data-parallel job."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from ..arrays.tracing import is_compiling
from ..core.op import Op
from .custom_ops import define_op


def define_all_reduce(reduce: Callable[[np.ndarray, np.ndarray], np.ndarray]) -> Op:
    """Define the op `(x, weight)` that returns the sum of weight · x over all ranks.

    The job's objective is the mean of the ranks' losses under the same weights. So each rank holds
    its gradients divided by its weight, and in that scale the op is its own VJP.

    Args:
        reduce: Computes that sum from this rank's `x` and scalar `weight`. A trace never calls it.
    """
    is_tracing = False

    def all_reduce(x: np.ndarray, weight: np.ndarray) -> np.ndarray:
        # One rank may trace while the others only run, so a trace assumes two equal ranks.
        return 2 * x * np.maximum(weight, 1) if is_tracing else reduce(x, weight)

    op: Op = define_op(all_reduce, lambda g, weight: op(g, weight), None)
    call_or_record = op.forward

    def run_forward(*operands: object) -> object:
        nonlocal is_tracing
        is_tracing = is_compiling()  # which `all_reduce` cannot tell: the trace is suspended there
        try:
            return call_or_record(*operands)
        finally:
            is_tracing = False

    op.forward = run_forward
    return op

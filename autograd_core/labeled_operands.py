"""pandas operands under a transform.

In the plain function `series * x` is a Series, but under a transform it is a tensor. The two agree
for arithmetic, sums and means, as long as all labels match and nothing is missing. This module
follows the values that would be labeled, and raises for anything in which pandas differs.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NoReturn

import numpy as np

from .arrays.transform_state import TransformedCall, remember_error, transform_state
from .core.context import Interceptor, context
from .core.op import ElementwiseOp, Op
from .core.tensor import Tensor
from .ops.gather import gather
from .ops.indexing import assign_in_place_op, assign_op
from .ops.matmul import matmul

_DISPATCH_EVERY_OP = Interceptor()  # with any interceptor, no op takes a fast path


def is_labeled(value: object) -> bool:
    """Return whether `value` is a container with labeled axes, of pandas or of xarray."""
    return not isinstance(value, Tensor) and hasattr(type(value), "loc")


def _raise_difference(difference: str) -> NoReturn:
    message = (
        f"a pandas object meets a value that is being differentiated, and {difference}, which a "
        "tensor would not do. Convert it first, with .to_numpy()"
    )
    raise remember_error(TypeError(message))


def _find_labels(call: TransformedCall, value: Any) -> Any:
    """Return the row labels that `value` would have in the plain function, or None."""
    if not is_labeled(value):
        return call.labels[id(value)][1] if call.labels and id(value) in call.labels else None
    if not hasattr(value, "index"):
        _raise_difference("it would broadcast by dimension name")
    if value.isna().any(axis=None):
        _raise_difference("pandas would skip its missing values")
    return value.index


def _set_labels(call: TransformedCall, tensor: Tensor, labels: object) -> None:
    if call.labels is None:
        call.labels = {}
    if _DISPATCH_EVERY_OP not in context.interceptors:  # the transform removes it again
        context.interceptors += (_DISPATCH_EVERY_OP,)
    call.labels[id(tensor)] = tensor, labels  # holding the tensor keeps its id unique


def _check_alignment(all_labels: Sequence[Any]) -> Any:
    """Return the labels that all labeled operands have, or None if no operand is labeled."""
    first, *others = [labels for labels in all_labels if labels is not None] or [None]
    if any(not labels.equals(first) for labels in others):
        _raise_difference("pandas would align their different indexes")
    return first


def _find_product_labels(call: TransformedCall, left: Any, right: Any) -> Any:
    """A matrix product aligns its contracted axes, and keeps the labels of the other one."""
    left_labels, right_labels = _find_labels(call, left), _find_labels(call, right)
    if is_labeled(left) and left.ndim == 2:
        _check_alignment([left.columns, right_labels])
        return left_labels
    labels = _check_alignment([left_labels, right_labels])
    return right.columns if is_labeled(right) and right.ndim == 2 else labels


def track_labels(call: TransformedCall, tensor: Tensor, labeled: object) -> None:
    """Record that `tensor` stands for the argument `labeled`."""
    if tensor.ndim > 1:
        _raise_difference("pandas would treat that argument as a table of columns")
    _set_labels(call, tensor, _find_labels(call, labeled))


def check_labeled_operands(op: Op, operands: Sequence[Any], result: Tensor) -> None:
    """Follow the labels through one op, if a transform is running a function of arrays."""
    call = transform_state.call
    if call is None or not call.has_array_arguments:
        return
    all_labels = [_find_labels(call, operand) for operand in operands]
    if all(labels is None for labels in all_labels):
        return
    if op is gather and not result.shape and _are_positions(all_labels[0]):
        return
    if op in (gather, assign_op, assign_in_place_op) and all_labels[0] is not None:
        _raise_difference("pandas would index the result by label")
    labels = _find_product_labels(call, *operands) if op is matmul else _check_alignment(all_labels)
    if isinstance(op, ElementwiseOp) or op is matmul:
        if result.ndim > 1:
            _raise_difference("pandas would treat the result as a table of columns")
        if type(result._value) is np.ndarray and np.isnan(result._value).any():
            _raise_difference("pandas would skip the NaN in the result")
    if result.shape == (len(labels),):
        _set_labels(call, result, labels)


def _are_positions(labels: Any) -> bool:
    """Return whether selecting one element by label and by position are the same."""
    return np.array_equal(labels, np.arange(len(labels)))


def reject_labeled_variance(tensor: Tensor, method_name: str) -> None:
    """Raise if `tensor` stands for a Series, whose `var` and `std` have another default."""
    call = transform_state.call
    if call is not None and _find_labels(call, tensor) is not None:
        _raise_difference(f"pandas would compute .{method_name}() with ddof=1")

"""What the transform that is running in this thread has to know about its function's call."""

from __future__ import annotations

import threading
from collections.abc import Collection, Mapping
from types import MappingProxyType
from typing import Any, TypeVar

ErrorT = TypeVar("ErrorT", bound=Exception)


class TransformedCall:
    """One call of a function with tensors in place of its arguments."""

    sources: Collection[object] = ()  # the graph nodes of its arguments, and of enclosing calls
    has_array_arguments = False  # whether tensors stand in for NumPy arrays or numbers
    error: Exception | None = None  # the first that was passed to `remember_error`
    # By a tensor's id: the tensor, and the class of the Python number that it stands for.
    number_classes: Mapping[int, tuple[object, type]] = MappingProxyType({})
    # By a tensor's id: the tensor, and its pandas index. None until a pandas object is involved.
    labels: dict[int, tuple[object, Any]] | None = None


class _TransformState(threading.local):
    call: TransformedCall | None = None


transform_state = _TransformState()


def remember_error(error: ErrorT) -> ErrorT:
    """Return `error`, which the function would not have met without the transform.

    If the function catches it, and so takes another path, the transform raises it again.
    """
    call = transform_state.call
    if call is not None and call.error is None:
        call.error = error
    return error

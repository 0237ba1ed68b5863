"""NumPy's constructors, returning tensors, so that tracked values can be assigned into them."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from ..arrays.device import get_device
from ..core.tensor import Tensor
from ..typing import Array, ArrayLike, DTypeLike, Shape
from ..utils.traits import declare_pure
from .operands import to_operand
from .registry import UnsupportedArgumentsError, implements

_CONSTRUCTOR_DOCSTRING = """Return the result of `np.{name}` as a tensor.

Args:
    *args: As for `np.{name}`.
    requires_grad: Whether to record ops on the tensor.
    device: "cpu" (the default) or "cuda".
    **kwargs: As for `np.{name}`.
"""


def _make_constructor(numpy_constructor: Callable[..., Any]) -> Callable[..., Tensor]:
    def construct_tensor(
        *args: object, requires_grad: bool = False, device: str | None = None, **kwargs: object
    ) -> Tensor:
        return Tensor(numpy_constructor(*args, **kwargs), requires_grad, device=device)

    construct_tensor.__name__ = numpy_constructor.__name__
    construct_tensor.__doc__ = _CONSTRUCTOR_DOCSTRING.format(name=numpy_constructor.__name__)
    return declare_pure(construct_tensor)


zeros = _make_constructor(np.zeros)
ones = _make_constructor(np.ones)
full = _make_constructor(np.full)
eye = _make_constructor(np.eye)
arange = _make_constructor(np.arange)


@declare_pure
def array(data: ArrayLike, dtype: DTypeLike | None = None) -> Tensor:
    """Like `np.array`, but for nested lists that may contain tensors.

    Args:
        data: Numbers, arrays or tensors, in lists or tuples of any depth.
        dtype: The dtype of the result, by default that of the stacked elements.

    Returns:
        A tensor, through which gradients reach the tensors in `data`.
    """
    operand = to_operand(data)
    if isinstance(operand, Tensor):
        return operand.astype(dtype or operand.dtype)
    return Tensor(operand, dtype=dtype)


def _make_filled_like(
    template: Any, fill_value: ArrayLike, dtype: DTypeLike | None, shape: Shape | None
) -> Array:
    """Return a new array of the class of `template`, which is a tracer or a traced array."""
    dtype = template.dtype if dtype is None else dtype
    if np.dtype(dtype).kind not in "fiub":
        raise UnsupportedArgumentsError(f"dtype={dtype}")
    shape = template.shape if shape is None else shape
    device = get_device(getattr(template, "_value", None))
    result = template._wrap_constant(device.zeros(shape, dtype))
    result._origin = "user"  # an array even if 0-d, so `+=` modifies it
    if type(fill_value) is int and fill_value == 0:
        return result
    return (result + fill_value).astype(dtype, copy=False)


@implements(np.zeros_like, np.empty_like)
def zeros_like(
    a: Array, dtype: DTypeLike | None = None, order: str = "K", *, shape: Shape | None = None
) -> Array:
    return _make_filled_like(a, 0, dtype, shape)


@implements(np.ones_like)
def ones_like(
    a: Array, dtype: DTypeLike | None = None, order: str = "K", *, shape: Shape | None = None
) -> Array:
    return _make_filled_like(a, 1, dtype, shape)


@implements(np.full_like)
def full_like(
    a: Array,
    fill_value: ArrayLike,
    dtype: DTypeLike | None = None,
    order: str = "K",
    *,
    shape: Shape | None = None,
) -> Array:
    return _make_filled_like(a, fill_value, dtype, shape)

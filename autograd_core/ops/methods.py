"""The methods that a tracer has beyond an ndarray's."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np

from ..arrays.methods import ArrayMethods, make_method, make_unary_method
from ..arrays.transform_state import remember_error
from ..core.op import Op
from ..typing import DTypeLike
from . import elementwise
from .nn import activations


def _make_op_method(op: Op) -> Callable[[Any], Any]:
    return lambda self: self._process_op(op, (self,))


def _make_pytorch_hint(replacement: str, is_ndarray_attribute: bool = False) -> Any:
    def raise_hint(self: object) -> NoReturn:
        error = AttributeError(f"a tensor spells this as NumPy does: use {replacement}")
        raise remember_error(error) if is_ndarray_attribute else error

    return property(raise_hint)


class OpMethods(ArrayMethods):
    __slots__ = ()

    __neg__, abs = _make_op_method(elementwise.negative), _make_op_method(elementwise.absolute)
    exp, log = _make_op_method(elementwise.exp), _make_op_method(elementwise.log)
    sqrt, tanh = _make_op_method(elementwise.sqrt), _make_op_method(elementwise.tanh)
    relu = _make_op_method(activations.relu_op)
    sigmoid = make_unary_method(activations.sigmoid)
    softplus = make_unary_method(activations.softplus)
    softmax, log_softmax = make_method(activations.softmax), make_method(activations.log_softmax)
    logsumexp = make_method(activations.logsumexp)

    def astype(self: Any, dtype: DTypeLike, copy: bool = True) -> Any:
        """Return the values in another dtype. A gradient passes between the float dtypes.

        Args:
            dtype: The dtype of the result.
            copy: If False and the dtype already matches, return this tensor itself.
        """
        if not copy and self.dtype == dtype:
            return self
        return elementwise.astype(self, np.dtype(dtype))

    view = _make_pytorch_hint("t.reshape(shape)", is_ndarray_attribute=True)
    permute = _make_pytorch_hint("t.transpose(axes)")
    unsqueeze = _make_pytorch_hint("np.expand_dims(t, axis)")
    expand = _make_pytorch_hint("np.broadcast_to(t, shape)")
    dim, numel = _make_pytorch_hint("t.ndim"), _make_pytorch_hint("t.size")
    clone, clamp = _make_pytorch_hint("t.copy()"), _make_pytorch_hint("t.clip(low, high)")
    pow, matmul = _make_pytorch_hint("t ** exponent"), _make_pytorch_hint("t @ other")
    zero_, fill_ = _make_pytorch_hint("t.assign(0)"), _make_pytorch_hint("t.assign(value)")
    copy_ = _make_pytorch_hint("t.assign(values)")
    requires_grad_ = _make_pytorch_hint("t.requires_grad = True")
    add_, sub_, mul_ = map(_make_pytorch_hint, ["t += x", "t -= x", "t *= x"])
    float = _make_pytorch_hint("t.astype(np.float32)")
    double = _make_pytorch_hint("t.astype(np.float64)")
    long = _make_pytorch_hint("t.astype(np.int64)")
    cpu, cuda = _make_pytorch_hint('t.to("cpu")'), _make_pytorch_hint('t.to("cuda")')
    grad_fn = _make_pytorch_hint("t.node")

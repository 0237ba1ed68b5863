"""Operators and `backward`: the entry points to the forward and backward passes."""

from __future__ import annotations

from collections.abc import Callable
from typing import Self

from ..arrays.conversion import move_like
from ..arrays.device import resolve_device, wrap_device_array
from ..arrays.primitives import copy_array
from ..core.backward import make_no_graph_error, make_unit_seed
from ..core.op import Op
from ..core.tensor import Tensor, check_gradient_shape, unwrap_tensor
from ..dispatch import transfer_op
from ..fast_paths.backward import backward_fast
from ..fast_paths.forward import apply_fast
from ..fast_paths.scalar import make_binary_operator
from ..ops import elementwise
from ..ops.matmul import matmul
from ..ops.methods import OpMethods
from ..typing import ArrayLike
from .binding import extend_tensor

extend_tensor(OpMethods)


def _make_operators(op: Op) -> tuple[Callable[[Tensor, object], Tensor], ...]:
    """Return the operator and the reflected operator, which bypass NumPy's slower dispatch."""
    return make_binary_operator(op), lambda self, other: apply_fast(op, (other, self))


@extend_tensor
class _Operators(Tensor):
    __slots__ = ()

    _process_op = staticmethod(apply_fast)

    __add__, __radd__ = _make_operators(elementwise.add)
    __sub__, __rsub__ = _make_operators(elementwise.subtract)
    __mul__, __rmul__ = _make_operators(elementwise.multiply)
    __truediv__, __rtruediv__ = _make_operators(elementwise.divide)
    __pow__, __rpow__ = _make_operators(elementwise.power)

    def __matmul__(self, other: object) -> Tensor:
        if getattr(other, "__array_ufunc__", True) is None:  # NumPy's way to opt out of ufuncs
            return NotImplemented
        return apply_fast(matmul, (self, other))

    def __rmatmul__(self, other: object) -> Tensor:
        return apply_fast(matmul, (other, self))

    def to(self, device: str) -> Self:
        """Return this tensor if it is on `device`, or else a differentiable copy there.

        Args:
            device: "cpu" or "cuda".

        Raises:
            ValueError: If there is no such device.
            RuntimeError: If CuPy or a GPU is missing.
        """
        resolve_device(device)
        return self if device == self.device else transfer_op(self, self.device, device)

    def backward(self, gradient: ArrayLike | None = None, retain_graph: bool = False) -> None:
        """Add this tensor's gradient to the `.grad` of every variable that it depends on.

        Args:
            gradient: The weight of each element, in this tensor's shape. A scalar needs none.
            retain_graph: Whether to keep the saved values, for another backward pass.

        Raises:
            RuntimeError: If this tensor is not tracked, or an earlier pass has freed its graph.
            ValueError: If `gradient` is needed and missing, or has another shape.
        """
        if self._node is None:
            raise make_no_graph_error()
        if gradient is None:
            seed = make_unit_seed(self, "backward()")
        else:
            seed = check_gradient_shape("backward", unwrap_tensor(gradient), self)
            seed = copy_array(seed, self.dtype)
        seed = wrap_device_array(move_like(seed, self._value))
        backward_fast(self._node, seed, retain_graph)

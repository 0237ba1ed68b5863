"""NumPy's protocols: how `np.exp(t)` and `np.sum(t)` reach the registered ops."""

from __future__ import annotations

from collections.abc import Callable, Collection
from typing import Any

import numpy as np

from ..arrays.conversion import make_read_only, move_like
from ..arrays.device import (
    find_common_device,
    is_device_array,
    reject_if_tracing,
    unwrap_device_array,
    wrap_device_array,
)
from ..arrays.transform_state import remember_error
from ..core.op import Op
from ..core.storage import reject_lost_write
from ..core.tensor import Tensor, wrap_array
from ..core.tracer import find_top_tracer
from ..fast_paths.forward import apply_fast
from ..ops.operands import check_tensors_on_device, to_operand
from ..ops.registry import (
    IMPLEMENTATIONS,
    NON_DIFFERENTIABLE_FUNCTIONS,
    UnsupportedArgumentsError,
    call_implementation,
    get_implementation,
)
from ..utils.pytree import list_leaves, map_leaves
from ..views.functions import VIEW_FUNCTIONS, link_results, unlink_results
from .binding import extend_tensor
from .view_methods import apply_memory_order

Function = Callable[..., Any]
# The functions that make a new array like their first argument, and the position of their `order`.
_ORDER_POSITIONS: dict[Function, int] = {
    np.copy: 1, np.empty_like: 2, np.zeros_like: 2, np.ones_like: 2, np.full_like: 3,
}  # fmt: skip
_LAYOUT_FUNCTIONS = {*VIEW_FUNCTIONS, *_ORDER_POSITIONS}


@extend_tensor
class _NumpyProtocols(Tensor):
    __slots__ = ()
    __pandas_priority__ = 5000  # above a DataFrame's, so that `frame * t` calls the tensor

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *operands: Any, **kwargs: Any) -> Any:
        function = ufunc if method == "__call__" else getattr(ufunc, method)
        op = IMPLEMENTATIONS.get(function) or get_implementation(function)
        if isinstance(op, Op) and not kwargs:
            return apply_fast(op, operands)
        if isinstance(op, Op) and kwargs.keys() == {"dtype"}:  # the precision to compute in
            return op(*[to_operand(x).astype(kwargs["dtype"] or self.dtype) for x in operands])
        return self.__array_function__(function, (), operands, kwargs)

    def __array_function__(
        self,
        function: Function,
        types: Collection[type],
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
    ) -> Any:
        if kwargs and kwargs.get("out") is not None:
            return _call_with_out(function, args, **kwargs)
        implementation = IMPLEMENTATIONS.get(function) or get_implementation(function)
        reason = ", which has no gradient rule,"
        if kwargs and isinstance(implementation, Op):
            reason = f" with {'=, '.join(kwargs)}="
        elif implementation is not None:
            try:
                result = call_implementation(implementation, args, kwargs)
            except UnsupportedArgumentsError as unsupported:
                reason = f" with {unsupported}"
            else:
                if function in _LAYOUT_FUNCTIONS:
                    _apply_layout_rules(function, args, kwargs, result)
                elif type(result) is not Tensor or result._aliases is not None:
                    unlink_results(result, args)
                return result
        return _call_on_values(function, args, kwargs, reason)


def _apply_layout_rules(
    function: Function, args: tuple[Any, ...], kwargs: dict[str, Any], result: Any
) -> None:
    if (position := _ORDER_POSITIONS.get(function)) is None:
        link_results(function, args, kwargs, result)
    elif type(result) is Tensor and args and isinstance(args[0], Tensor):
        order = args[position] if len(args) > position else kwargs.get("order")
        apply_memory_order(result, args[0], order)
        result._origin = "array"


def _call_with_out(function: Function, args: tuple[Any, ...], out: Any, **kwargs: object) -> Any:
    (target,) = out if isinstance(out, tuple) else (out,)
    mask: Any = kwargs.pop("where", None) if isinstance(function, np.ufunc) else None
    result = function(*args, **kwargs)
    if mask is not None:
        result = np.where(mask, result, target)
    if isinstance(target, Tensor):
        reject_lost_write(target, "out=")
        target[...] = result
    else:
        values = result._unwrap_untracked("writing into a NumPy array (`array += t`, or out=)")
        np.copyto(target, move_like(values, target))
    return target


def _call_on_values(
    function: Function, args: tuple[Any, ...], kwargs: dict[str, Any], reason: str
) -> Any:
    """Run a function without recording it, which is safe if there is no gradient to lose."""
    leaves = list_leaves((args, kwargs))
    if not isinstance(find_top_tracer(leaves), Tensor | None):
        return NotImplemented
    owner = getattr(function, "__self__", None)
    name = f"{owner.__name__}." if isinstance(owner, np.ufunc) else ""
    name += function.__name__

    def unwrap_leaf(leaf: object) -> object:
        if not isinstance(leaf, Tensor):
            return wrap_device_array(leaf)
        if function not in NON_DIFFERENTIABLE_FUNCTIONS:
            leaf._unwrap_untracked(name + reason)
        if is_device_array(leaf._value):
            return wrap_device_array(leaf._value)
        return make_read_only(leaf._value)  # so that a write to it fails, and is not lost

    args, kwargs = map_leaves(unwrap_leaf, (args, kwargs))
    if not (device := find_common_device(list_leaves((args, kwargs)))).is_host:
        reject_if_tracing(device)
        check_tensors_on_device(name, leaves, device)
    try:
        return map_leaves(_wrap_result, function(*args, **kwargs))
    except ValueError as error:
        if "read-only" not in str(error):
            raise
        message = f"{name}{reason} cannot write to a tensor. Assign instead: t[index] = values"
        raise remember_error(ValueError(f"{message} ({error})")) from None


def _wrap_result(leaf: Any) -> object:
    is_array = isinstance(leaf, np.ndarray | np.generic) or is_device_array(leaf)
    if is_array and leaf.dtype.kind in "fiub":
        return wrap_array(unwrap_device_array(leaf.copy()))
    return leaf

"""Which of NumPy's functions return a view of an argument."""

from __future__ import annotations

from collections.abc import Callable
from copy import copy
from typing import Any, NamedTuple

import numpy as np

from ..core.tensor import Tensor
from ..typing import Shape
from .layout import is_c_contiguous, to_axis_order
from .tracking import ViewLink, get_item, get_layout, link_view

Function = Callable[..., Any]

_ALWAYS_VIEWS = {
    np.array_split, np.broadcast_to, np.diagonal, np.dsplit, np.expand_dims, np.flip, np.fliplr,
    np.flipud, np.hsplit, np.matrix_transpose, np.moveaxis, np.real, np.real_if_close,
    np.rollaxis, np.rot90, np.split, np.squeeze, np.swapaxes, np.transpose, np.unstack, np.vsplit,
    np.linalg.diagonal, np.linalg.matrix_transpose, np.lib.stride_tricks.sliding_window_view,
}  # fmt: skip
# These return a view or a copy, depending on the arguments or on the memory order.
_SOMETIMES_VIEWS = {np.reshape, np.ravel, np.diag, np.einsum}
# Result i is a view of argument i.
_ARGUMENTWISE_VIEWS = {np.atleast_1d, np.atleast_2d, np.atleast_3d, np.broadcast_arrays}
# These return their argument itself if this parameter, the second, has this value.
_IDENTITY_ARGUMENTS: dict[Function, tuple[str, int]] = {
    np.diff: ("n", 0), np.polyder: ("m", 0), np.polyint: ("m", 0), np.linalg.matrix_power: ("n", 1),
}  # fmt: skip
VIEW_FUNCTIONS = {
    *_ALWAYS_VIEWS, *_SOMETIMES_VIEWS, *_ARGUMENTWISE_VIEWS, *_IDENTITY_ARGUMENTS, np.meshgrid,
    np.trim_zeros,
}  # fmt: skip
_ARRAY_ORIGINS = ("user", "array")
_ARRAY_PARAMETERS = {"a", "array", "ary", "m", "v", "val", "x"}


class _ViewCall(NamedTuple):
    """A call with one argument left open."""

    function: Function
    leading_args: tuple[Any, ...]
    trailing_args: tuple[Any, ...]
    kwargs: dict[str, Any]
    result_index: int | None  # if the function returns several views


def _call_view_function(base: object, call: _ViewCall) -> Any:
    result = call.function(*call.leading_args, base, *call.trailing_args, **call.kwargs)
    return result if call.result_index is None else result[call.result_index]


def _reshape_view(base: Any, shape: tuple[int, ...]) -> Any:
    return base.reshape(shape)


def transpose_view(base: Any, axes: Shape | None) -> Any:
    return base.transpose(axes)


def link_results(
    function: Function, args: tuple[Any, ...], kwargs: dict[str, Any], result: Any
) -> None:
    """Link the results of one of the `VIEW_FUNCTIONS` to its arguments, where NumPy would."""
    if function in _ARGUMENTWISE_VIEWS:
        _link_argumentwise(args, result)
    elif function is np.meshgrid:
        _link_grids(args, kwargs, result)
    elif function in _IDENTITY_ARGUMENTS:
        _link_if_identity(function, args, kwargs, result)
    elif function is np.einsum and len(args) != 2 + (len(args) == 3 and type(args[0]) is not str):
        unlink_results(result, args)
    elif function is not np.trim_zeros:  # whose result is a slice, and so is linked already
        _link_to_first_operand(function, args, kwargs, result)


def _link_to_first_operand(
    function: Function, args: tuple[Any, ...], kwargs: dict[str, Any], result: Any
) -> None:
    if not args:  # the array was passed by keyword
        name = next(key for key, value in kwargs.items() if key in _ARRAY_PARAMETERS)
        args, kwargs = (kwargs[name],), {key: x for key, x in kwargs.items() if key != name}
    position = int(function is np.einsum and isinstance(args[0], str))
    base = args[position]
    if not isinstance(base, Tensor) or result is base or is_scalar(base):
        unlink_results(result, args)
    elif function is np.reshape and len(args) == 2 and not kwargs:
        link_reshaped(result, base)
    elif function is np.ravel and len(args) == 1 and not kwargs and _is_dense_root(base):
        link_view(result, base, _reshape_view, result._value.shape)
    else:
        trailing_args = tuple(map(_snapshot_argument, args[position + 1 :]))
        kwargs = kwargs and {key: _snapshot_argument(value) for key, value in kwargs.items()}
        _link_call(_ViewCall(function, args[:position], trailing_args, kwargs, None), base, result)


def _is_dense_root(tensor: Tensor) -> bool:
    """Return whether `tensor` owns an array in C order, so that any reshape of it is a view."""
    value, aliases = tensor._value, tensor._aliases
    return (aliases is None or type(aliases) is dict) and value.ndim > 0 and is_c_contiguous(value)


def link_reshaped(result: Tensor, base: Tensor) -> None:
    """Link `result`, which is `base` reshaped in C order, unless NumPy would have copied."""
    if _is_dense_root(base):
        link_view(result, base, _reshape_view, result._value.shape)
    elif not is_scalar(base):
        _link_call(_ViewCall(np.reshape, (), (result.shape,), {}, None), base, result)


def _link_if_identity(
    function: Function, args: tuple[Any, ...], kwargs: dict[str, Any], result: Any
) -> None:
    name, identity_value = _IDENTITY_ARGUMENTS[function]
    value = args[1] if len(args) > 1 else kwargs.get(name)
    if not (args and isinstance(args[0], Tensor) and value == identity_value):
        unlink_results(result, args)
    elif result is not args[0]:
        link_view(result, args[0], get_item, (...,))


def _link_grids(args: tuple[Any, ...], kwargs: dict[str, Any], grids: Any) -> None:
    unlink_results(grids, args)
    if not kwargs.get("copy", True):
        blanks = tuple([np.empty(np.size(vector), bool) for vector in args])
        for index, (base, grid) in enumerate(zip(args, grids, strict=True)):
            if isinstance(base, Tensor) and base.ndim == 1:
                call = _ViewCall(np.meshgrid, blanks[:index], blanks[index + 1 :], kwargs, index)
                link_view(grid, base, _call_view_function, call)


def _link_call(call: _ViewCall, base: Tensor, result: Any) -> None:
    if call.function in _SOMETIMES_VIEWS and not _returns_view(call, base):
        unlink_results(result, ())
        if call.function is np.ravel or call.function is np.reshape:
            _make_dense(result, call)
    elif call.function is np.unstack and base.ndim == 1:
        for element in result:
            element._unlink_from_root()
            element._origin = "element"
    elif isinstance(result, Tensor):
        link_view(result, base, _call_view_function, call)
    else:
        for index, view in enumerate(result):
            view_call = _ViewCall(
                call.function, call.leading_args, call.trailing_args, call.kwargs, index
            )
            link_view(view, base, _call_view_function, view_call)


def _make_dense(result: Tensor, call: _ViewCall) -> None:
    """Give a reshaped copy NumPy's memory order. Its op may have returned a view of another one."""
    axes = tuple(range(result.ndim))
    is_fortran = "F" in [x for x in (*call.trailing_args, *call.kwargs.values()) if type(x) is str]
    result._value = to_axis_order(result._value, axes[::-1] if is_fortran else axes)


def _link_argumentwise(args: tuple[Any, ...], result: Any) -> None:
    for base, view in zip(args, [result] if isinstance(result, Tensor) else result, strict=True):
        if isinstance(base, Tensor) and view is not base and not is_scalar(base):
            function = _reshape_view if view.size == base.size else np.broadcast_to
            link_view(view, base, function, view.shape)


def is_scalar(tensor: Tensor) -> bool:
    """A 0-d result stands for a NumPy scalar, which has no views."""
    return (
        not tensor._value.ndim and tensor._origin not in _ARRAY_ORIGINS and tensor._aliases is None
    )


def _returns_view(call: _ViewCall, base: Tensor) -> bool:
    if call.function is np.diag:
        return base.ndim == 2
    template = get_layout(base)
    if call.function is np.reshape and not call.kwargs.get("copy"):
        try:  # without the copy that finding out would otherwise make
            _call_view_function(template, call._replace(kwargs=call.kwargs | {"copy": False}))
        except ValueError:
            return False
        return True
    if call.function is np.ravel and not call.trailing_args and not call.kwargs:
        return template.flags.c_contiguous
    return np.may_share_memory(_call_view_function(template, call), template)


def _snapshot_argument(value: object) -> object:
    if isinstance(value, Tensor):
        return value.tolist()
    return copy(value) if isinstance(value, (list, np.ndarray)) else value


def unlink_results(result: Any, args: tuple[Any, ...]) -> None:
    """Make the results of any other function values, even if its last step was a view."""
    # `isinstance` would call a tensor's `__class__` property for each class that does not match.
    for item in result if issubclass(type(result), (tuple, list)) else (result,):
        is_view = isinstance(item, Tensor) and type(item._aliases) is ViewLink
        if is_view and not any(item is argument for argument in args):
            item._unlink_from_root()

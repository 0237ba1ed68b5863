"""NumPy functions as IR values.

A lowering rule takes the trace, NumPy's result for the examples, and the function's arguments. It
returns a value or a traced array, or NotImplemented for arguments that it does not support.
"""

from __future__ import annotations

import sys
from collections.abc import Callable, Mapping, Sequence
from functools import cache, partial
from inspect import signature
from math import prod
from types import NotImplementedType
from typing import Any, TypeVar

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from ...arrays.conversion import as_array, convert_container
from ...arrays.indices import find_invalid_labels, get_view, is_basic_index
from ...arrays.primitives import (
    check_condition,
    check_labels,
    copy_array,
    make_contiguous,
    put,
    scatter_add_arrays,
    take,
)
from ...ops import einsum
from ...typing import Array, ArrayLike, Axis, DType, DTypeLike, Index, Shape
from ...utils import pytree
from ..ir import Layout, Opcode, Value, opcodes
from ..ir.attributes import Combiner, Contraction, Reduction, Update
from . import index_lowering
from .python_numbers import raise_if
from .recorder import Recorder
from .traced_array import Traced

Function = Callable[..., object]
RuleT = TypeVar("RuleT", bound=Function)

METADATA_FUNCTIONS = {
    np.shape, np.ndim, np.size, np.result_type, np.can_cast, np.iscomplexobj, np.isrealobj,
}  # fmt: skip
VIEW_FUNCTIONS = {
    np.reshape, np.ravel, np.transpose, np.swapaxes, np.moveaxis, np.rollaxis, np.matrix_transpose,
    np.squeeze, np.expand_dims, np.broadcast_to, np.flip, np.fliplr, np.flipud, np.rot90,
    np.diagonal, np.split, np.array_split, np.hsplit, np.vsplit, np.dsplit, np.unstack, np.real,
    np.lib.stride_tricks.sliding_window_view,
}  # fmt: skip
_DATA_DEPENDENT_FUNCTIONS = {np.nonzero, np.flatnonzero, np.argwhere, np.unique, np.trim_zeros}
_IN_PLACE_FUNCTIONS = {np.copyto, np.put, np.place, np.putmask, np.fill_diagonal, np.put_along_axis}

_RULES: dict[Function, Function] = {
    put: index_lowering.lower_put,
    scatter_add_arrays: index_lowering.lower_scatter_add,
}


def register_lowering(*functions: Function) -> Callable[[RuleT], RuleT]:
    """Return a decorator that makes its function the lowering rule of `functions`."""

    def register_rule(rule: RuleT) -> RuleT:
        _RULES.update(dict.fromkeys(functions, rule))
        return rule

    return register_rule


def is_in_place_function(function: Function) -> bool:
    """Return whether `function` writes to its first argument."""
    owner = getattr(function, "__self__", None)
    return function in _IN_PLACE_FUNCTIONS or (isinstance(owner, np.ufunc) and function == owner.at)


def has_data_dependent_shape(function: Function, args: Sequence[object]) -> bool:
    """Return whether the shape of `function(*args)` depends on the elements of `args`."""
    return function in _DATA_DEPENDENT_FUNCTIONS or (function is np.where and len(args) == 1)


def lower_call(
    trace: Recorder,
    function: Function,
    example: Any,
    args: Sequence[Any],
    kwargs: Mapping[str, object],
) -> Any:
    """Return the traced result of a call, or NotImplemented if no rule supports it."""
    if not all(
        opcodes.is_arithmetic_dtype(x.dtype)
        for x in pytree.list_leaves((args, example))
        if isinstance(x, np.ndarray | np.generic)
    ):
        return NotImplemented
    rule = _RULES.get(function)
    if rule is None and isinstance(function, np.ufunc) and not kwargs:
        result = _lower_ufunc(trace, function, example, args)
    elif rule is not None and (not kwargs or kwargs.keys() <= signature(rule).parameters.keys()):
        result = rule(trace, example, *args, **kwargs)
    else:
        return NotImplemented
    return trace.wrap_value(result, example) if type(result) is Value else result


def lower_view(trace: Recorder, data: object, take_view: Callable[[Any], Any]) -> Any:
    """Let NumPy take the view of the example, and read the layout from its strides."""
    array = trace.ensure_traced(data)
    if isinstance(array.example, np.generic) and isinstance(take_view(array.example), np.generic):
        return array
    if not isinstance(array.example, np.ndarray):
        array = trace.wrap_value(array.value, np.array(array.example))
    base = array if array.base is None else array.base

    def wrap_view(example: np.ndarray) -> Traced:
        if not example.size:
            return trace.ensure_traced(example)
        if isinstance(example, np.ndarray) and np.may_share_memory(example, base.example):
            return Traced(trace, None, example, base)
        # NumPy made a copy. The same call on the elements' flat indices tells of which elements.
        if not base.size == example.size == 1:
            indices = take_view(np.arange(array.size).reshape(array.shape))
            if not np.array_equal(np.ravel(indices), np.arange(array.size)):
                offsets, layout = (
                    trace.lift_value(indices),
                    Layout(example.shape, (0,) * example.ndim),
                )
                gathered = trace.builder.emit_gather(array.value, offsets, layout)
                return trace.wrap_value(gathered, example)
        reshaped = trace.builder.emit_view(array.value, Layout.from_shape(example.shape))
        return trace.wrap_value(reshaped, example)

    return pytree.map_leaves(wrap_view, take_view(array.example))


# ---- Elementwise functions ----


def _get_promotion_type(operand: object) -> Any:
    """A Python number takes on the other operand's dtype."""
    cls = operand.__class__
    return cls if cls in (int, float) else as_array(operand).dtype


@cache
def _index_ufuncs(has_scipy: bool) -> dict[np.ufunc, Opcode]:
    """Return opcodes by ufunc identity, since another library's ufunc may have any name."""
    modules = [np, sys.modules["scipy.special"]] if has_scipy else [np]
    return {
        getattr(module, name): opcode
        for module in modules
        for name, opcode in opcodes.UFUNC_OPCODES.items()
        if hasattr(module, name)
    }


def _lower_ufunc(
    trace: Recorder, ufunc: np.ufunc, example: np.ndarray, operands: Sequence[Any]
) -> object:
    if ufunc.nout != 1 or ufunc.signature:
        return NotImplemented
    types = list(map(_get_promotion_type, operands))
    if all(cls is int or cls is float for cls in types):  # there is no dtype to take on
        types = list(map(np.dtype, types))
    *dtypes, _ = ufunc.resolve_dtypes((*types, None))
    if ufunc is np.power:
        base, exponent = operands
        if base.__class__ not in (int, float) and isinstance(exponent, int | float):
            result = _expand_constant_power(base.astype(dtypes[0], copy=False), exponent)
            if result is not None:
                return result.value
    opcode = _index_ufuncs(hasattr(sys.modules.get("scipy.special"), "erfc")).get(ufunc)
    if len(set(dtypes)) > 1 or opcode is None or not opcode.accepts_dtype(dtypes[0]):
        return NotImplemented
    if dtypes[0].kind in "iu" and any(cls is int for cls in types):
        if example.dtype != bool:
            _check_integer_operands(trace, operands, dtypes[0])
        elif dtypes[0] == np.uint64:
            return NotImplemented
        else:
            dtypes = [np.dtype(np.int64)] * len(dtypes)  # uint8 may be compared with -1
    return _emit_elementwise(trace, opcode, example, operands, dtypes)


def _check_integer_operands(trace: Recorder, operands: Sequence[object], dtype: DType) -> None:
    """NumPy raises for a Python integer that `dtype` cannot hold, but a cast would wrap it."""
    for operand in operands:
        if type(operand) is Traced and type(operand.example) is int and dtype != np.int64:
            limits = np.iinfo(dtype)
            highest = min(limits.max, np.iinfo(np.int64).max)
            is_invalid = np.less(operand, limits.min) | np.greater(operand, highest)
            raise_if(trace, is_invalid, OverflowError, f"Python integer out of bounds for {dtype}")


def _emit_elementwise(
    trace: Recorder,
    opcode: Opcode,
    example: np.ndarray,
    operands: Sequence[object],
    dtypes: Sequence[DType],
) -> Value:
    values = [trace.lift_value(x, dtype) for x, dtype in zip(operands, dtypes, strict=True)]
    broadcast_values = [trace.builder.emit_broadcast(value, example.shape) for value in values]
    return trace.builder.emit_elementwise(opcode, broadcast_values, example.dtype)


def _expand_constant_power(x: Array, exponent: float) -> Any:
    """Return a small constant power as products, which are faster than pow, or else None."""
    if type(exponent) is Traced:
        return None
    if exponent == 0.5:
        return np.sqrt(x)
    if exponent not in (-1, 1, 2, 3, 4):
        return None
    factors: list[Any] = [x] * int(exponent)
    return 1 / x if exponent == -1 else prod(factors[1:], start=factors[0])


@register_lowering(np.where)
def _lower_where(
    trace: Recorder, example: np.ndarray, condition: ArrayLike, x: ArrayLike, y: ArrayLike
) -> Value:
    dtypes = np.dtype(bool), example.dtype, example.dtype
    return _emit_elementwise(trace, opcodes.WHERE, example, (condition, x, y), dtypes)


@register_lowering(copy_array, np.copy, convert_container)
def _lower_copy(
    trace: Recorder, example: np.ndarray, array: Any, dtype: DTypeLike | None = None
) -> Any:
    if type(array) is Traced:
        return trace.wrap_value(trace.lift_value(array, example.dtype), example.copy())
    if not np.ndim(example):
        return array
    # Nested lists of traced numbers.
    return np.stack([_lower_copy(trace, example[row], item) for row, item in enumerate(array)])


@register_lowering(make_contiguous)
def _lower_make_contiguous(trace: Recorder, example: np.ndarray, array: Traced) -> Value:
    return trace.builder.emit_copy(array.value)


@register_lowering(np.zeros_like, np.empty_like, np.ones_like)
def _lower_constant_like(
    trace: Recorder,
    example: np.ndarray,
    a: Array,
    dtype: DTypeLike | None = None,
    order: str = "K",
    shape: Shape | None = None,
) -> Value:
    return trace.lift_value(example)


@register_lowering(np.full_like)
def _lower_full_like(
    trace: Recorder,
    example: np.ndarray,
    a: Array,
    fill_value: ArrayLike,
    dtype: DTypeLike | None = None,
    shape: Shape | None = None,
) -> Value:
    return trace.builder.emit_broadcast(trace.lift_value(fill_value, example.dtype), example.shape)


@register_lowering(np.clip)
def _lower_clip(
    trace: Recorder,
    example: np.ndarray,
    a: Array,
    a_min: Array | float | None = None,
    a_max: Array | float | None = None,
) -> Value | NotImplementedType:
    if example.dtype.kind != "f":  # a bound may be outside the range of the dtype
        return NotImplemented
    a = a if a_min is None else np.maximum(a, a_min)
    return trace.lift_value(a if a_max is None else np.minimum(a, a_max), example.dtype)


# ---- Reductions ----


def _lower_reduce(
    combiner: Combiner,
    trace: Recorder,
    example: np.ndarray,
    a: Array,
    axis: Axis = 0,
    dtype: DTypeLike | None = None,
    keepdims: bool = False,
) -> Value:
    if not a.size:
        return trace.lift_value(example)
    axes = range(a.ndim) if axis is None or not a.ndim else normalize_axis_tuple(axis, a.ndim)
    reduction = Reduction.from_dtype(combiner, tuple(sorted(axes)), example.dtype)
    total = trace.builder.emit_reduce(trace.lift_value(a, example.dtype), reduction)
    return trace.builder.emit_reshape(total, example.shape)


def _lower_logical_reduce(
    ufunc: np.ufunc,
    trace: Recorder,
    example: np.ndarray,
    a: Array,
    axis: tuple[int, ...] | int | None = None,
    keepdims: bool = False,
) -> Any:
    return ufunc.reduce(a, axis, keepdims=keepdims)


def _lower_arg_extremum(
    extremum: np.ufunc,
    trace: Recorder,
    example: np.ndarray,
    a: np.ndarray,
    axis: int | None = None,
    out: None = None,
    keepdims: bool = False,
) -> Value:
    a = a.ravel() if axis is None or not a.ndim else np.moveaxis(a, axis, -1)
    is_extremum = (a == extremum.reduce(a, -1, keepdims=True)) | (a != a)  # the first NaN wins
    length = a.shape[-1]
    first_index = np.minimum.reduce(np.where(is_extremum, np.arange(length), length), -1)
    return trace.builder.emit_view(first_index.value, Layout.from_shape(example.shape))


_RULES |= {
    np.add.reduce: partial(_lower_reduce, Combiner.SUM),
    np.multiply.reduce: partial(_lower_reduce, Combiner.PROD),
    np.maximum.reduce: partial(_lower_reduce, Combiner.MAX),
    np.minimum.reduce: partial(_lower_reduce, Combiner.MIN),
    np.logical_or.reduce: partial(_lower_reduce, Combiner.MAX),
    np.logical_and.reduce: partial(_lower_reduce, Combiner.MIN),
    np.any: partial(_lower_logical_reduce, np.logical_or),
    np.all: partial(_lower_logical_reduce, np.logical_and),
    np.argmax: partial(_lower_arg_extremum, np.maximum),
    np.argmin: partial(_lower_arg_extremum, np.minimum),
}


# ---- Contractions ----


@register_lowering(einsum.contract_arrays)
def _lower_contraction(
    trace: Recorder,
    example: np.ndarray,
    a: Array,
    b: Array,
    a_labels: Sequence[int],
    b_labels: Sequence[int],
    result_labels: Sequence[int],
) -> Value | NotImplementedType:
    contraction = Contraction.from_labels(a_labels, b_labels, result_labels)
    return _emit_dot_general(trace, example, a, b, contraction)


@register_lowering(np.matmul)
def _lower_matmul(
    trace: Recorder, example: np.ndarray, a: ArrayLike, b: ArrayLike
) -> Value | NotImplementedType:
    lhs, rhs = trace.ensure_traced(a), trace.ensure_traced(b)
    return _emit_dot_general(trace, example, lhs, rhs, Contraction.from_matmul(lhs.ndim, rhs.ndim))


def _emit_dot_general(
    trace: Recorder, example: np.ndarray, a: Array, b: Array, contraction: Contraction
) -> Value | NotImplementedType:
    if not a.size or not b.size:
        return trace.lift_value(example)
    if example.dtype.kind != "f":
        return NotImplemented
    lhs, rhs = trace.lift_value(a, example.dtype), trace.lift_value(b, example.dtype)
    return trace.builder.emit_dot_general(lhs, rhs, contraction)


# ---- Concatenation and indexing ----


@register_lowering(np.concatenate)
def _lower_concatenate(
    trace: Recorder,
    example: np.ndarray,
    parts: Sequence[ArrayLike],
    axis: int | None = 0,
    dtype: DTypeLike | None = None,
) -> Value:
    arrays = list(map(trace.ensure_traced, parts))
    strides = Layout.from_shape(example.shape).strides
    result, start = trace.builder.emit_empty(example.shape, example.dtype), 0
    for part in arrays:
        if axis is None:
            region = Layout.from_shape(part.shape, start)
            start += part.size
        else:
            region = Layout(part.shape, strides, start * strides[axis])
            start += part.shape[axis]
        if part.size:
            source = trace.lift_value(part, example.dtype)
            result = trace.builder.emit_write(result, source, Update(region))
    return result


@register_lowering(np.stack)
def _lower_stack(
    trace: Recorder,
    example: np.ndarray,
    parts: Sequence[Array],
    axis: int = 0,
    dtype: DTypeLike | None = None,
) -> Value:
    return _lower_concatenate(trace, example, [np.expand_dims(x, axis) for x in parts], axis)


@register_lowering(take)
def _lower_take(trace: Recorder, example: np.ndarray, array: Array, index: Index) -> Any:
    if not is_basic_index(index):
        return index_lowering.lower_advanced_take(trace, example, array, index)
    view = lower_view(trace, array, lambda x: get_view(x, index))
    return view if isinstance(example, np.ndarray) else view.value  # a scalar is not a view


# ---- Checks ----


@register_lowering(check_labels)
def _lower_check_labels(
    trace: Recorder, example: None, labels: Array, class_count: int, *names: str
) -> None:
    failed = find_invalid_labels(labels, class_count).any()
    trace.add_check(failed, labels, lambda actual: check_labels(actual, class_count, *names))


@register_lowering(check_condition)
def _lower_check_condition(
    trace: Recorder, example: object, condition: Array, message: str
) -> Array:
    trace.add_check(~condition.all(), condition, lambda actual: check_condition(actual, message))
    return condition

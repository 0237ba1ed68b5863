"""A CuPy array that accepts NumPy's operands, keywords and indices, and returns NumPy's results."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator
from functools import partial
from operator import attrgetter
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple
from numpy.lib.mixins import NDArrayOperatorsMixin
from numpy.lib.stride_tricks import sliding_window_view

from ...arrays.device import (
    DeviceArray,
    is_device_array,
    resolve_device,
    to_device,
    to_host,
    wrap_device_array,
)
from ...core.tracer import Tracer
from ...typing import Array, ArrayLike, Axis, DTypeLike, IndexLike, Shape
from ...utils.pytree import map_leaves
from .indexing import find_last_writers, is_integer_array, prepare_index
from .runtime import load_cupy

# CuPy has these with NumPy's meaning, and none of them waits for the GPU.
_KEYWORDS = {"axis", "keepdims", "dtype", "copy", "shape"}
_REDUCTIONS = {np.add: "sum", np.multiply: "prod", np.maximum: "max", np.minimum: "min"}
_COMMON = "all any argmax argmin cumprod cumsum max mean min prod ravel squeeze sum swapaxes"
_METHODS = {*f"{_COMMON} astype clip copy flatten reshape transpose".split()}
_FUNCTIONS = {
    getattr(np, name): name
    for name in f"""
        {_COMMON} broadcast_to concatenate dot expand_dims moveaxis ones_like round sinc stack
        zeros_like
    """.split()
}
_METADATA_FUNCTIONS = {np.shape, np.ndim, np.size, np.result_type, np.iscomplexobj, np.isrealobj}


class CudaArray(DeviceArray, NDArrayOperatorsMixin):
    """What CuPy lacks, or does differently, runs in NumPy on a copy."""

    __slots__ = ()

    shape = property(attrgetter("native.shape"))
    size = property(attrgetter("native.size"))
    base = property(attrgetter("native.base"))
    flags = property(attrgetter("native.flags"))
    T = property(lambda self: self.transpose())
    mT = property(lambda self: self.swapaxes(-1, -2))

    def __getattr__(self, name: str) -> Any:
        method = None if name.startswith("_") else getattr(np.ndarray, name, None)
        if not callable(method):
            raise AttributeError(f"an array on the GPU has no attribute {name!r}")
        return partial(self._call_method, name)

    def _call_method(self, name: str, *args: object, **kwargs: object) -> Any:
        if name in _METHODS and kwargs.keys() <= _KEYWORDS:
            return _call_on_gpu(getattr(self.native, name), *args, **kwargs)
        return _call_on_host(getattr(np.ndarray, name), self, *args, **kwargs)

    def argsort(
        self, axis: int | None = -1, kind: str | None = None, *, stable: bool | None = None
    ) -> CudaArray:
        return CudaArray(self.native.argsort(axis))  # CuPy's only algorithm is stable

    def __array_ufunc__(
        self, ufunc: np.ufunc, method: str, *operands: object, **kwargs: Any
    ) -> Any:
        if any(isinstance(operand, Tracer) for operand in operands):
            return NotImplemented
        if "out" in kwargs:  # as in `x += y`
            (target,) = kwargs.pop("out")
            values = getattr(ufunc, method)(*operands, **kwargs)
            np.copyto(target, values, where=kwargs.get("where", True))
            return target
        if method == "reduce" and ufunc in _REDUCTIONS:  # CuPy has `reduce` only for + and *
            return getattr(self, _REDUCTIONS[ufunc])(**{"axis": 0, **kwargs})
        if method == "__call__" and not kwargs:
            result = _call_on_gpu(partial(self.native.__array_ufunc__, ufunc, method), *operands)
            if result is not NotImplemented:
                return result
        return _call_on_host(getattr(ufunc, method), *operands, **kwargs)

    def __array_function__(
        self,
        function: Callable[..., Any],
        types: Collection[type],
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
    ) -> Any:
        if any(issubclass(cls, Tracer) for cls in types):
            return NotImplemented
        if function in _REIMPLEMENTED_FUNCTIONS:
            return _REIMPLEMENTED_FUNCTIONS[function](*args, **kwargs)
        if function in _METADATA_FUNCTIONS:
            args, kwargs = map_leaves(_make_placeholder, (args, kwargs))
            return function(*args, **kwargs)
        if function in _FUNCTIONS and kwargs.keys() <= _KEYWORDS:
            return _call_on_gpu(getattr(load_cupy(), _FUNCTIONS[function]), *args, **kwargs)
        return _call_on_host(function, *args, **kwargs)

    def __getitem__(self, key: IndexLike) -> CudaArray:
        return CudaArray(self.native[prepare_index(key, self.shape)])

    def __setitem__(self, key: IndexLike, values: ArrayLike) -> None:
        index, source = prepare_index(key, self.shape), _to_cupy_argument(values)
        if any(map(is_integer_array, index)) and np.ndim(source):
            # In CuPy any of the writes to one element may win, so give them all the last value.
            last_writers = find_last_writers(self.shape, index)
            source = source.reshape(source.shape[max(source.ndim - last_writers.ndim, 0) :])
            source = load_cupy().broadcast_to(source, last_writers.shape).ravel()[last_writers]
        self.native[index] = source

    def __len__(self) -> int:
        return len(self.native)

    def __iter__(self) -> Iterator[CudaArray]:
        return map(CudaArray, self.native)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(to_host(self), dtype)

    def __bool__(self) -> bool:
        return bool(to_host(self))

    def __float__(self) -> float:
        return float(to_host(self))


def _to_cupy(array: Array) -> Any:
    return to_device(array, resolve_device("cuda"))


def _to_cupy_argument(value: object) -> Any:
    """CuPy accepts scalars as they are, but no host arrays."""
    if isinstance(value, DeviceArray):
        return value.native
    return _to_cupy(value) if isinstance(value, np.ndarray) else value


def _call_on_gpu(function: Callable[..., Any], *args: object, **kwargs: object) -> Any:
    return map_leaves(wrap_device_array, function(*map_leaves(_to_cupy_argument, args), **kwargs))


def _call_on_host(function: Callable[..., Any], *args: object, **kwargs: object) -> Any:
    def download_leaf(leaf: object) -> object:
        if not is_device_array(leaf):
            return leaf
        copy = to_host(leaf)
        copy.flags.writeable = False  # so that a write to the copy fails, and is not lost
        return copy

    def upload_leaf(leaf: object) -> object:
        is_numeric = isinstance(leaf, np.ndarray | np.generic) and leaf.dtype.kind in "fiub"
        return CudaArray(load_cupy().array(leaf)) if is_numeric else leaf

    args, kwargs = map_leaves(download_leaf, (args, kwargs))
    return map_leaves(upload_leaf, function(*args, **kwargs))


def _make_placeholder(value: Any) -> Any:
    """Return a host array with the same shape and dtype, which takes no memory."""
    if not is_device_array(value):
        return value
    return np.broadcast_to(np.zeros((), value.dtype), value.shape)


def _select_elements(condition: Array, *choices: object) -> Any:
    if not choices:
        return _call_on_host(np.where, condition)
    return _call_on_gpu(load_cupy().where, _to_cupy(condition), *choices)  # even a scalar


def _copy_into(target: Any, values: Array, where: Array | bool = True) -> None:
    values = values if where is True else np.where(where, values, target)
    if is_device_array(target):
        load_cupy().copyto(target.native, _to_cupy_argument(values))
    else:
        np.copyto(target, to_host(values))


def _view_windows(x: CudaArray, window_shape: Shape, axis: Axis = None) -> CudaArray:
    """CuPy's own `sliding_window_view` waits for the GPU, to check the window's shape."""
    axes = tuple(range(x.ndim)) if axis is None else normalize_axis_tuple(axis, x.ndim, None, True)
    shape = sliding_window_view(_make_placeholder(x), window_shape, axes).shape
    strides = x.native.strides + tuple([x.native.strides[axis] for axis in axes])
    return CudaArray(load_cupy().lib.stride_tricks.as_strided(x.native, shape, strides))


_REIMPLEMENTED_FUNCTIONS: dict[object, Callable[..., Any]] = {
    np.argsort: CudaArray.argsort,
    np.where: _select_elements,
    np.copyto: _copy_into,
    sliding_window_view: _view_windows,
}

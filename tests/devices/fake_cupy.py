"""A module to use as `cupy` where there is no GPU. It computes with NumPy, by CuPy 14's rules.

It has only the functions that the library and these tests call, each with CuPy's parameters. So a
call that CuPy would reject fails here, and so does one that nobody has checked against CuPy yet.
As in CuPy:

- no array converts to an ndarray implicitly, and no function mixes host and device arrays;
- results are 0-d arrays, never scalars, and there are no warnings of overflow or NaN;
- an array of indices wraps around, and of several writes to one element the last need not win.

`synchronizations` records each point at which the host would synchronize with a real GPU.
"""

import operator
import sys
from functools import partial
from types import SimpleNamespace

import numpy as np
from scipy import special

synchronizations = []
cuda = SimpleNamespace(is_available=lambda: True)

_SCALAR_TYPES = (bool, int, float, np.generic)
_REDUCTION_PARAMETERS = "axis dtype out keepdims"
# The parameters of each method after the array, in CuPy's order.
_METHODS = {
    **dict.fromkeys(["sum", "prod", "mean"], _REDUCTION_PARAMETERS),
    **dict.fromkeys(["max", "min", "all", "any"], "axis out keepdims"),
    **dict.fromkeys(["argmax", "argmin"], "axis out dtype keepdims"),
    **dict.fromkeys(["cumsum", "cumprod"], "axis dtype out"),
    **dict.fromkeys(["ravel", "flatten", "copy"], "order"),
    "argsort": "axis kind",
    "astype": "dtype order casting subok copy",
    "clip": "min max out",
    "squeeze": "axis",
    "swapaxes": "axis1 axis2",
}
_FUNCTIONS = {
    **{name: _METHODS[name] for name in "sum prod mean max min all any cumsum cumprod".split()},
    **{name: _METHODS[name] for name in "ravel squeeze swapaxes".split()},
    **dict.fromkeys(["argmax", "argmin"], "axis dtype out keepdims"),
    **dict.fromkeys(["zeros_like", "ones_like"], "dtype order subok shape"),
    **dict.fromkeys(["concatenate", "stack"], "axis out dtype casting"),
    **dict.fromkeys(["sinc", "shape", "ndim"], ""),
    "broadcast_to": "shape",
    "clip": "a_min a_max out",
    "dot": "b out",
    "expand_dims": "axis",
    "moveaxis": "source destination",
    "round": "decimals out",
    "where": "x y",
}
_MISSING_UFUNCS = {"spacing", "vecdot", "matvec", "vecmat", "isnat"}


def _unwrap_argument(value):
    """Return `value` with fake arrays replaced by their memory. Reject host arrays."""
    if isinstance(value, np.ndarray):
        raise TypeError(f"Unsupported type {type(value)}")
    if isinstance(value, list | tuple):
        return type(value)(map(_unwrap_argument, value))
    return value._memory if isinstance(value, ndarray) else value


def _unwrap_operand(value):
    if not isinstance(value, (ndarray, *_SCALAR_TYPES)):
        raise TypeError(f"Unsupported type {type(value)}")
    return _unwrap_argument(value)


def _wrap_result(result, source=None):
    """Return NumPy's `result` as a fake array, which may be a view of `source`."""
    if isinstance(result, tuple):
        return tuple(map(_wrap_result, result))
    if source is not None and result is source._memory:
        result = result.view()
    is_view = source is not None and _find_memory_owner(result) is _find_memory_owner(
        source._memory
    )
    base = (source if source.base is None else source.base) if is_view else None
    return ndarray(np.asarray(result), base)


def _find_memory_owner(memory):
    while getattr(memory, "base", None) is not None:
        memory = memory.base
    return memory


def _call_checked(name, function, parameters, first, *args, **kwargs):
    names = parameters.split()
    if len(args) > len(names) or kwargs.keys() - set(names):
        raise TypeError(f"CuPy's {name} takes {names}, not {args} and {kwargs}")
    arrays = first if name in ("concatenate", "stack") else [first]
    if not _is_all_true(isinstance(x, ndarray) for x in arrays):
        raise TypeError(f"{name} takes CuPy's arrays, not {[type(x) for x in arrays]}")
    if name in ("where", "dot", "clip"):
        [_unwrap_operand(x) for x in args if x is not None]
    with np.errstate(all="ignore"):
        result = function(_unwrap_argument(first), *_unwrap_argument(args), **kwargs)
    if name in ("shape", "ndim"):
        return result
    if name == "astype" and result is first._memory:
        return first
    return _wrap_result(result, first if isinstance(first, ndarray) else None)


def _is_all_true(conditions):  # this module's `all` is CuPy's
    return False not in [bool(condition) for condition in conditions]


def _run_ufunc(ufunc, *operands, out=None):
    with np.errstate(all="ignore"):
        if out is None:
            return _wrap_result(ufunc(*map(_unwrap_operand, operands)))
        ufunc(*map(_unwrap_operand, operands), out=_unwrap_operand(out))
    return out


def _convert_index(memory, key):
    """Return the NumPy index that selects as CuPy does. Index arrays may be on either device."""
    items = [
        x._memory if isinstance(x, ndarray) else np.array(x) if type(x) is list else x
        for x in (key if type(key) is tuple else [key])
    ]
    is_mask = [isinstance(x, np.ndarray | bool) and np.result_type(x).kind == "b" for x in items]
    axis_counts = [
        np.ndim(x) if mask else int(x is not None and x is not ...)
        for x, mask in zip(items, is_mask, strict=True)
    ]
    axis = 0
    for position, item in enumerate(items):
        if is_mask[position]:
            synchronizations.append("mask count")
        elif isinstance(item, np.ndarray) and item.dtype.kind in "iu" and item.size:
            items[position] = np.asarray(item.astype(np.int64) % memory.shape[axis])
        axis += memory.ndim - int(np.sum(axis_counts)) if item is ... else axis_counts[position]
    has_ellipsis = not _is_all_true(item is not ... for item in items)
    return tuple(items) if has_ellipsis else (*items, ...)  # one element is a view too


def _is_advanced(index):
    return not _is_all_true(not isinstance(item, np.ndarray | bool) for item in index)


class ndarray:
    __slots__ = ("_memory", "base")
    __array_priority__ = 100
    __hash__ = None

    def __init__(self, memory, base=None):
        self._memory, self.base = memory, base

    shape = property(lambda self: self._memory.shape)
    dtype = property(lambda self: self._memory.dtype)
    ndim = property(lambda self: self._memory.ndim)
    size = property(lambda self: self._memory.size)
    strides = property(lambda self: self._memory.strides)
    __cuda_array_interface__ = None
    flags = property(lambda self: SimpleNamespace(c_contiguous=self._memory.flags.c_contiguous))
    T = property(lambda self: self if self.ndim < 2 else self.transpose())

    def get(self):
        synchronizations.append("get")
        return self._memory.copy()

    def reshape(self, *shape):
        return _wrap_result(self._memory.reshape(*shape), self)

    def transpose(self, *axes):
        return _wrap_result(self._memory.transpose(*axes), self)

    def __array__(self, dtype=None, copy=None):
        raise TypeError("Implicit conversion to a NumPy array is not allowed: use .get()")

    def __array_ufunc__(self, ufunc, method, *operands, out=(), **kwargs):
        if not _is_all_true(
            isinstance(x, (ndarray, np.ndarray, *_SCALAR_TYPES)) for x in (*operands, *out)
        ):
            return NotImplemented
        name = ufunc.__name__
        if name in _MISSING_UFUNCS or not (hasattr(np, name) or hasattr(special, name)):
            return NotImplemented
        if method != "__call__" or kwargs:
            raise NotImplementedError(f"{name}.{method} with {kwargs}")
        return _run_ufunc(ufunc, *operands, out=out[0] if out else None)

    def __array_function__(self, function, types, args, kwargs):
        implementation = getattr(sys.modules[__name__], function.__name__, None)
        if implementation is None or not _is_all_true(
            issubclass(cls, ndarray | np.ndarray) for cls in types
        ):
            return NotImplemented
        return implementation(*args, **kwargs)

    def __getitem__(self, key):
        return _wrap_result(self._memory[_convert_index(self._memory, key)], self)

    def __setitem__(self, key, values):
        index = _convert_index(self._memory, key)
        if isinstance(values, ndarray):
            values = values._memory
            while values.shape[:1] == (1,):
                values = values[0]
        elif not _is_advanced(index) and np.ndim(values):
            raise ValueError("non-scalar numpy.ndarray cannot be used for fill")
        flat_indices = np.arange(self.size).reshape(self.shape)[index]
        values = np.broadcast_to(values, flat_indices.shape).flatten()
        self._memory.flat[flat_indices.ravel()[::-1]] = values[::-1]  # so the first write wins

    def __len__(self):
        return len(self._memory)

    def __iter__(self):
        return (self[row] for row in range(len(self)))

    def __reduce__(self):
        return array, (self.get(),)

    def __format__(self, spec):
        return format(self.get(), spec)

    def __neg__(self):
        return np.negative(self)

    def __abs__(self):
        return np.absolute(self)

    def __invert__(self):
        return np.invert(self)


def _make_operator(ufunc, is_reflected=False):
    def apply_operator(self, other):
        if getattr(other, "__array_ufunc__", True) is None:
            return NotImplemented
        return ufunc(other, self) if is_reflected else ufunc(self, other)

    return apply_operator


def _make_method(function):
    return lambda self, *args, **kwargs: function(self, *args, **kwargs)


def _make_in_place_operator(ufunc):
    return lambda self, other: _run_ufunc(ufunc, self, other, out=self)


for _name, _ufunc in {
    **{"add": np.add, "sub": np.subtract, "mul": np.multiply, "truediv": np.divide},
    **{"pow": np.power, "mod": np.remainder, "matmul": np.matmul},
    **{"and": np.bitwise_and, "or": np.bitwise_or},
}.items():
    setattr(ndarray, f"__{_name}__", _make_operator(_ufunc))
    setattr(ndarray, f"__r{_name}__", _make_operator(_ufunc, is_reflected=True))
    setattr(ndarray, f"__i{_name}__", _make_in_place_operator(_ufunc))
for _name, _ufunc in {
    **{"lt": np.less, "le": np.less_equal, "gt": np.greater, "ge": np.greater_equal},
    **{"eq": np.equal, "ne": np.not_equal},
}.items():
    setattr(ndarray, f"__{_name}__", _make_operator(_ufunc))
for _name in "item tolist tobytes __bool__ __int__ __float__ __repr__".split():
    setattr(ndarray, _name, lambda self, read=operator.methodcaller(_name): read(self.get()))
for _name, _parameters in _METHODS.items():
    setattr(
        ndarray,
        _name,
        _make_method(partial(_call_checked, _name, getattr(np.ndarray, _name), _parameters)),
    )
for _name, _parameters in _FUNCTIONS.items():
    globals()[_name] = partial(_call_checked, _name, getattr(np, _name), _parameters)


def array(obj, dtype=None, copy=True, order="K"):
    return ndarray(np.array(obj._memory if isinstance(obj, ndarray) else obj, dtype, order=order))


def asarray(a, dtype=None):
    return a if isinstance(a, ndarray) and dtype is None else array(a, dtype)


def zeros(shape, dtype=float):
    return ndarray(np.zeros(shape, dtype))


def arange(stop):
    return ndarray(np.arange(stop))


def copyto(dst, src):
    np.copyto(_unwrap_operand(dst), _unwrap_operand(src))


def _run_ufunc_at(ufunc, a, indices, b):
    index = _convert_index(a._memory, indices)
    if _is_advanced(index) and a.dtype.name not in "int32 int64 float16 float32 float64".split():
        raise TypeError(f"{ufunc.__name__}.at does not support {a.dtype}")
    with np.errstate(all="ignore"):
        ufunc.at(a._memory, index, _unwrap_operand(b))


def _make_strided_view(x, shape=None, strides=None):
    return ndarray(
        np.lib.stride_tricks.as_strided(_unwrap_operand(x), shape, strides)
    )  # with no base


logical_not = partial(_run_ufunc, np.logical_not)
add, maximum = (SimpleNamespace(at=partial(_run_ufunc_at, ufunc)) for ufunc in (np.add, np.maximum))
lib = SimpleNamespace(stride_tricks=SimpleNamespace(as_strided=_make_strided_view))

"""An ndarray's operators and methods, each forwarded to the equivalent NumPy function.

Tensors and traced arrays inherit them, and receive those calls through NumPy's protocols.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import wraps
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from ..typing import ArrayLike, IndexLike, Shape

_PYTORCH_KEYWORDS = {"dim": "axis", "keepdim": "keepdims", "unbiased": "ddof"}
BinaryOperator = Callable[[Any, object], Any]


def make_method(function: Callable[..., Any]) -> Callable[..., Any]:
    """Wrap a NumPy function so that a PyTorch keyword raises an error that names NumPy's."""

    @wraps(function)
    def call_function(*args: object, **kwargs: object) -> Any:
        for keyword in kwargs.keys() & _PYTORCH_KEYWORDS.keys() if kwargs else ():
            expected = _PYTORCH_KEYWORDS[keyword]
            raise TypeError(f"{function.__name__}() takes {expected}=, not {keyword}=")
        return function(*args, **kwargs)

    return call_function


def make_unary_method(function: Callable[..., Any]) -> Callable[[Any], Any]:
    return lambda self: function(self)


def _make_operator(ufunc: Callable[..., Any]) -> BinaryOperator:
    def apply_operator(self: ArrayMethods, other: object) -> Any:
        if getattr(other, "__array_ufunc__", True) is None:  # NumPy's way to opt out of ufuncs
            return NotImplemented
        return ufunc(self, other)

    return apply_operator


def _make_operators(ufunc: Callable[..., Any]) -> tuple[BinaryOperator, BinaryOperator]:
    """Return the operator and the reflected operator."""
    return _make_operator(ufunc), lambda self, other: ufunc(other, self)


def _make_in_place_operator(ufunc: np.ufunc) -> BinaryOperator:
    return lambda self, other: self._apply_in_place(ufunc, other)


def _make_equality_operator(ufunc: Callable[..., Any]) -> BinaryOperator:
    """`t == None` and `t == "mean"` are False, as they are for other objects."""
    return lambda self, other: (
        NotImplemented if isinstance(other, str | None) else ufunc(self, other)
    )


class _FlatIterator:
    """An array's elements in C order, to read or to write: `matrix.flat[:: n + 1] += noise`."""

    def __init__(self, array: ArrayMethods) -> None:
        self.array: Any = array

    def __iter__(self) -> Iterator[Any]:
        return map(self.__getitem__, range(self.array.size))

    def __getitem__(self, key: IndexLike) -> Any:
        if isinstance(key, int | np.integer):
            return self.array[self._unravel_index(key)]
        return self.array.flatten()[key]

    def __setitem__(self, key: IndexLike, values: ArrayLike) -> None:
        if isinstance(key, int | np.integer):
            self.array[self._unravel_index(key)] = values
        else:
            indices: Any = np.arange(self.array.size)
            np.put(self.array, indices[key], values)

    def _unravel_index(self, flat_index: int | np.integer[Any]) -> Shape:
        index = np.unravel_index(range(self.array.size)[flat_index], self.array.shape)
        return tuple(map(int, index))


class ArrayMethods:
    """The interface of an ndarray, for a class that implements NumPy's protocols."""

    __slots__ = ()

    if TYPE_CHECKING:  # a subclass provides these

        @property
        def shape(self) -> Shape: ...
        def __array__(self) -> np.ndarray: ...
        def __getitem__(self, key: IndexLike) -> Any: ...
        def __setitem__(self, key: IndexLike, values: ArrayLike) -> None: ...

    __add__, __radd__ = _make_operators(np.add)
    __sub__, __rsub__ = _make_operators(np.subtract)
    __mul__, __rmul__ = _make_operators(np.multiply)
    __truediv__, __rtruediv__ = _make_operators(np.divide)
    __floordiv__, __rfloordiv__ = _make_operators(np.floor_divide)
    __mod__, __rmod__ = _make_operators(np.remainder)
    __divmod__, __rdivmod__ = _make_operators(np.divmod)
    __pow__, __rpow__ = _make_operators(np.power)
    __matmul__, __rmatmul__ = _make_operators(np.matmul)
    __and__, __rand__ = _make_operators(np.bitwise_and)
    __or__, __ror__ = _make_operators(np.bitwise_or)
    __xor__, __rxor__ = _make_operators(np.bitwise_xor)
    __neg__, __pos__ = make_unary_method(np.negative), make_unary_method(np.positive)
    __abs__, __invert__ = make_unary_method(np.absolute), make_unary_method(np.invert)

    __iadd__ = _make_in_place_operator(np.add)
    __isub__ = _make_in_place_operator(np.subtract)
    __imul__ = _make_in_place_operator(np.multiply)
    __itruediv__ = _make_in_place_operator(np.divide)
    __ifloordiv__ = _make_in_place_operator(np.floor_divide)
    __imod__ = _make_in_place_operator(np.remainder)
    __ipow__ = _make_in_place_operator(np.power)
    __imatmul__ = _make_in_place_operator(np.matmul)
    __iand__ = _make_in_place_operator(np.bitwise_and)
    __ior__ = _make_in_place_operator(np.bitwise_or)
    __ixor__ = _make_in_place_operator(np.bitwise_xor)

    __lt__, __le__ = _make_operator(np.less), _make_operator(np.less_equal)
    __gt__, __ge__ = _make_operator(np.greater), _make_operator(np.greater_equal)
    __eq__, __ne__ = _make_equality_operator(np.equal), _make_equality_operator(np.not_equal)
    __hash__ = object.__hash__

    sum, mean, prod = make_method(np.sum), make_method(np.mean), make_method(np.prod)
    max, min = make_method(np.max), make_method(np.min)
    var, std = make_method(np.var), make_method(np.std)
    argmax, argmin = make_method(np.argmax), make_method(np.argmin)
    any, all = make_method(np.any), make_method(np.all)
    cumsum, cumprod = make_method(np.cumsum), make_method(np.cumprod)
    ravel, squeeze = make_method(np.ravel), make_method(np.squeeze)
    swapaxes, diagonal = make_method(np.swapaxes), make_method(np.diagonal)
    dot, trace = make_method(np.dot), make_method(np.trace)
    take, repeat, round = make_method(np.take), make_method(np.repeat), make_method(np.round)
    argsort, nonzero = make_method(np.argsort), make_method(np.nonzero)
    searchsorted, choose = make_method(np.searchsorted), make_method(np.choose)

    @property
    def T(self) -> Self:
        return self.transpose()

    @property
    def mT(self) -> Self:
        return self.swapaxes(-1, -2)

    @property
    def real(self) -> Self:
        return self

    @property
    def flat(self) -> _FlatIterator:
        return _FlatIterator(self)

    def conj(self) -> Self:
        return self

    conjugate = conj
    imag = property(make_unary_method(np.imag))

    def reshape(self, *shape: int | Sequence[int], order: str = "C") -> Any:
        return _reshape(self, shape[0] if len(shape) == 1 else shape, order=order)

    def transpose(self, *axes: int | Sequence[int] | None) -> Any:
        return _transpose(self, axes[0] if len(axes) == 1 else axes or None)

    def flatten(self, order: str = "C") -> Self:
        if not isinstance(order, str):
            raise TypeError(
                "flatten() returns one axis. To keep the first axis, use t.reshape(len(t), -1)"
            )
        return self.ravel(order).copy()

    def copy(self, order: str = "C") -> Any:
        return _copy(self, order=order)

    def clip(self, min: ArrayLike | None = None, max: ArrayLike | None = None) -> Any:
        return _clip(self, min, max)

    def compress(self, condition: ArrayLike, axis: int | None = None) -> Any:
        return _compress(condition, self, axis)

    def fill(self, value: ArrayLike) -> None:
        self._check_write_is_kept("fill")
        self[...] = value

    def sort(self, axis: int = -1, **kwargs: Any) -> None:
        """Sort in place along `axis`, as `ndarray.sort` does."""
        self._check_write_is_kept("sort")
        self[...] = np.sort(self, axis, **kwargs)

    def _check_write_is_kept(self, operation: str) -> None:
        """Raise if the in-place `operation` would not reach the array that this one came from."""

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("a 0-d tensor has no length, and cannot be iterated over")
        return self.shape[0]

    def __iter__(self) -> Iterator[Self]:
        return (self[row] for row in range(len(self)))

    def __contains__(self, value: object) -> bool:
        return bool((self == value).any())


# NumPy's stubs know nothing of `__array_function__`, so they would reject these calls.
_reshape: Callable[..., Any] = np.reshape
_transpose: Callable[..., Any] = np.transpose
_copy: Callable[..., Any] = np.copy
_clip: Callable[..., Any] = np.clip
_compress: Callable[..., Any] = np.compress

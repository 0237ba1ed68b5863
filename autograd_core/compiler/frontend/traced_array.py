"""A traced array: it behaves as an ndarray, and records the operations on it.

Each carries an example, the concrete NumPy value from the call being traced. NumPy computes the
next example, so shapes, dtypes, errors and aliasing are all exactly NumPy's.
"""

from __future__ import annotations

import operator
import sys
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, NoReturn, Protocol, TypeGuard

import numpy as np

from ...arrays.indices import has_only_scalar_arrays, is_basic_index
from ...arrays.methods import ArrayMethods
from ...arrays.primitives import copy_array, put, take
from ...arrays.tracing import tracing_state
from ...core.tracer import Tracer
from ...errors import CompileError
from ...ops.gather import normalize_index
from ...typing import ArrayLike, DType, DTypeLike, IndexLike, Shape
from ...utils import pytree
from ...utils.source_info import is_own_file
from ...views.layout import ExampleBackedArray, get_axis_order
from ...views.runtime_slice import RuntimeSlice, reread_slices
from ..ir import Builder, Layout, Opcode, Value
from ..ir.attributes import Update
from ..ir.opcodes import UFUNC_OPCODES, WHERE
from . import python_numbers
from .effects.printing import TEXT_FUNCTIONS, format_traced
from .python_numbers import INT64_RANGE, INTEGER_OVERFLOW_MESSAGE, PYTHON_NUMBER_TYPES

REPR_PREFIX = "<traced "
_FLOAT64 = np.dtype(np.float64)
_EXAMPLE_TYPES = (np.ndarray, np.float64, np.int64, float, int)
_SCALAR_CONSTANT_TYPES = (float, np.float64, int, bool)
_allocate_object = object.__new__
# The ufuncs that `_emit_scalar_op` records.
_SCALAR_OPCODES = {
    getattr(np, name): UFUNC_OPCODES[name]
    for name in (
        "add subtract multiply divide negative exp log tanh maximum minimum greater less".split()
    )
}


class OwnerTrace(python_numbers.CheckRecorder, Protocol):
    """What a traced array needs from the trace that created it."""

    builder: Builder

    def call(
        self,
        function: Callable[..., object],
        args: Sequence[object],
        kwargs: Mapping[str, object] | None = None,
    ) -> Any: ...

    def evaluate_example(
        self, function: Callable[..., object], args: Sequence[object], kwargs: Mapping[str, object]
    ) -> Any: ...

    def make_unsupported_error(self, problem: str, hint: str) -> CompileError: ...


def _make_unsupported_method(problem: str, hint: str) -> Any:
    def raise_unsupported(self: Traced, *args: object, **kwargs: object) -> NoReturn:
        raise self._get_active_trace().make_unsupported_error(problem, hint)

    return raise_unsupported


def _make_operator(
    python_operator: Callable[..., Any], ufunc: np.ufunc, is_reflected: bool = False
) -> Callable[..., Any]:
    """Return an operator with NumPy's semantics, or Python's if all operands are Python numbers."""
    opcode = _SCALAR_OPCODES.get(ufunc)

    def apply_operator(self: Traced, *other: object) -> Any:
        operands = (*other, self) if is_reflected else (self, *other)
        result = opcode and _emit_scalar_op(self, opcode, python_operator, operands)
        if result is not None:
            return result
        if all(x.__class__ in PYTHON_NUMBER_TYPES for x in operands):
            # This library's formulas validate their hyperparameters, so they need no checks.
            is_checked = not is_own_file(sys._getframe(1).f_code.co_filename)
            return _apply_python_operator(self, python_operator, ufunc, operands, is_checked)
        if other and getattr(other[0], "__array_ufunc__", True) is None:  # it opts out of ufuncs
            return NotImplemented
        return ufunc(*operands)

    return apply_operator


def _make_operators(
    python_operator: Callable[..., Any], ufunc: np.ufunc
) -> tuple[Callable[..., Any], Callable[..., Any]]:
    """Return the operator and the reflected operator."""
    return _make_operator(python_operator, ufunc), _make_operator(python_operator, ufunc, True)


def _make_equality_operator(
    python_operator: Callable[..., Any], ufunc: np.ufunc
) -> Callable[..., Any]:
    """`x == None` and `x == "mean"` are False, as they are for other objects."""
    compare = _make_operator(python_operator, ufunc)
    return lambda self, other: (
        NotImplemented if isinstance(other, str | None) else compare(self, other)
    )


class Traced(ArrayMethods, ExampleBackedArray):
    """A value of the graph, in an array that can be written to and viewed, as NumPy's can.

    Attributes:
        example: The concrete array, NumPy scalar or Python number.
        base: The array that owns the memory, if this is a view.
        owner_trace: The trace that created it.
    """

    __slots__ = (
        "__weakref__",
        "_layout",
        "_runtime_slice",
        "_value",
        "base",
        "dtype",
        "example",
        "ndim",
        "owner_trace",
        "shape",
        "size",
    )

    _runtime_slice: RuntimeSlice  # set only on such a slice

    def __init__(
        self, trace: OwnerTrace, value: Value | None, example: Any, base: Traced | None = None
    ) -> None:
        self.owner_trace = trace
        self.example = example
        self.base = base
        self._value: Any = value  # None for a view
        self._layout: Any = None if base is None else Layout.from_view(example, base.example)
        template = value or example
        self.dtype: DType = template.dtype
        self.shape: Shape = template.shape
        self.ndim, self.size = len(self.shape), template.size

    @property  # type: ignore[misc]
    def __class__(self) -> type:  # so that `isinstance` answers as it does in the eager call
        return type(self.example)

    @property
    def value(self) -> Value:
        """The current contents. A view follows writes to its base."""
        if self.base is None:
            return self._value
        return self._get_active_trace().builder.emit_view(self.base.value, self._layout)

    @property
    def memory_owner(self) -> Traced:
        """The base of a view, or else the array itself."""
        return self if self.base is None else self.base

    def _get_active_trace(self) -> OwnerTrace:
        active_trace: object = tracing_state.trace
        if active_trace is not self.owner_trace:
            raise CompileError(
                "a traced array is being used outside the compiled function that made it, or "
                "inside ag.host. Return it from the function, or store it in a tensor with "
                ".assign()"
            )
        return self.owner_trace

    def _overwrite_contents(self, source: Traced) -> None:
        self.example[...] = source.example  # NumPy raises here if the array is read-only
        if self.base is None:
            self._value = source.value
        else:
            builder, update = self.owner_trace.builder, Update(self._layout)
            self.base._value = builder.emit_write(self.base.value, source.value, update)
        root = self._get_root()
        if (origin := getattr(root, "_runtime_slice", None)) is not None:
            origin.base[origin.index] = root
        else:
            root._refresh_runtime_slices()

    def _refresh_runtime_slices(self) -> None:
        for array, current in reread_slices(self):
            array.example[...], array._value = current.example, current.value
            array._refresh_runtime_slices()

    # ---- Operations, which the trace records ----

    def __array_ufunc__(
        self, ufunc: np.ufunc, method: str, *operands: object, **kwargs: Any
    ) -> Any:
        opcode = _SCALAR_OPCODES.get(ufunc) if method == "__call__" and not kwargs else None
        if opcode and (result := _emit_scalar_op(self, opcode, ufunc, operands)) is not None:
            return result
        if any(isinstance(operand, Tracer) for operand in (*operands, *kwargs.get("out", ()))):
            return NotImplemented  # the tensor records the op, and then calls it with its value
        function = ufunc if method == "__call__" else getattr(ufunc, method)
        return self._get_active_trace().call(function, operands, kwargs)

    def __array_function__(
        self,
        function: Callable[..., object],
        types: Collection[type],
        args: Sequence[object],
        kwargs: Mapping[str, object],
    ) -> Any:
        if function in TEXT_FUNCTIONS and args:
            return format_traced(self, lambda value: str(function(value, *args[1:], **kwargs)))
        if function is np.where and args[0] is self and len(args) == 3 and not self.shape:
            result = _emit_scalar_op(self, WHERE, function, args) if self.dtype == bool else None
            if result is not None:
                return result
        if any(issubclass(cls, Tracer) for cls in types):
            return NotImplemented
        return self._get_active_trace().call(function, args, kwargs)

    def __getitem__(self, key: IndexLike) -> Any:
        index = normalize_index(key)
        result = self._get_active_trace().call(take, (self, index))
        if result.shape and not is_basic_index(index) and has_only_scalar_arrays(key, index):
            result._runtime_slice = RuntimeSlice(result, self, index, self._get_root())
        return result

    def _get_root(self) -> Traced:
        return self if self.base is None else self.base

    def __setitem__(self, key: IndexLike, values: ArrayLike) -> None:
        if isinstance(values, Tracer):
            values = values._unwrap_untracked("writing into a NumPy array")
        result = self._get_active_trace().call(put, (self, values, normalize_index(key)))
        self._overwrite_contents(result)

    __add__, __radd__ = _make_operators(operator.add, np.add)
    __sub__, __rsub__ = _make_operators(operator.sub, np.subtract)
    __mul__, __rmul__ = _make_operators(operator.mul, np.multiply)
    __truediv__, __rtruediv__ = _make_operators(operator.truediv, np.divide)
    __floordiv__, __rfloordiv__ = _make_operators(operator.floordiv, np.floor_divide)
    __mod__, __rmod__ = _make_operators(operator.mod, np.remainder)
    __pow__, __rpow__ = _make_operators(operator.pow, np.power)
    __and__, __rand__ = _make_operators(operator.and_, np.bitwise_and)
    __or__, __ror__ = _make_operators(operator.or_, np.bitwise_or)
    __xor__, __rxor__ = _make_operators(operator.xor, np.bitwise_xor)
    __neg__ = _make_operator(operator.neg, np.negative)
    __pos__ = _make_operator(operator.pos, np.positive)
    __abs__ = _make_operator(operator.abs, np.absolute)
    __invert__ = _make_operator(operator.invert, np.invert)
    __lt__ = _make_operator(operator.lt, np.less)
    __le__ = _make_operator(operator.le, np.less_equal)
    __gt__ = _make_operator(operator.gt, np.greater)
    __ge__ = _make_operator(operator.ge, np.greater_equal)
    __eq__ = _make_equality_operator(operator.eq, np.equal)
    __ne__ = _make_equality_operator(operator.ne, np.not_equal)

    def __divmod__(self, other: object) -> Any:
        return _apply_divmod(self, self, other)

    def __rdivmod__(self, other: object) -> Any:
        return _apply_divmod(self, other, self)

    def _apply_in_place(self, ufunc: np.ufunc, other: object) -> Any:
        if isinstance(self.example, np.ndarray):
            return ufunc(self, other, out=(self,))
        return NotImplemented  # a scalar is immutable, so Python uses the binary operator

    def astype(self, dtype: DTypeLike, copy: bool = True) -> Any:
        if not copy and self.dtype == dtype:
            return self
        result = self._get_active_trace().call(copy_array, (self, np.dtype(dtype)))
        return result if isinstance(self.example, np.ndarray) else result[()]

    def copy(self, order: str = "C") -> Any:
        if self.ndim < 2 or order == "C":
            return self.astype(self.dtype)
        axes = get_axis_order(self.example.copy(order))
        if axes == tuple(range(self.ndim)):
            return self.astype(self.dtype)
        return self.transpose(axes).astype(self.dtype).transpose(np.argsort(axes).tolist())

    def __copy__(self) -> Any:
        return self.copy()

    def __deepcopy__(self, memo: dict[int, object]) -> Any:
        return self.copy()

    def item(self) -> Any:
        """Return the only element as a traced Python number."""
        trace, number = self.owner_trace, np.asarray(self.example).item()
        if self.dtype == np.uint64:
            is_too_large = np.any(self > INT64_RANGE[-1])
            python_numbers.raise_if(trace, is_too_large, CompileError, INTEGER_OVERFLOW_MESSAGE)
        scalar = trace.builder.emit_view(self.value, Layout((), ()))
        return Traced(trace, trace.builder.emit_cast(scalar, np.dtype(type(number))), number)

    def tolist(self) -> Any:
        return [row.tolist() for row in self] if self.ndim else self.item()

    # ---- Operations that need concrete values ----

    __bool__ = _make_unsupported_method(
        "Python branches on a traced value here",
        "Use np.where, or decide outside the compiled function",
    )
    __float__ = __int__ = __index__ = __complex__ = __round__ = __hash__ = _make_unsupported_method(
        "a traced value is needed as a plain Python number here",
        "Use NumPy's functions on it, or return it. To index an array with it, make that array "
        "a Tensor",
    )
    __array__ = tobytes = __reduce_ex__ = _make_unsupported_method(
        "a traced value is turned into a plain NumPy array here",
        "Leave out np.asarray, and join with np.stack. An array that it indexes, or is written "
        "into, must be a Tensor or an argument",
    )

    def __repr__(self) -> str:
        return format_traced(self, repr)

    def __str__(self) -> str:
        return format_traced(self, str)

    def __format__(self, spec: str) -> str:
        return format_traced(self, lambda value: format(value, spec))


def _make_unsupported_attribute(name: str) -> property:
    def raise_unsupported(self: Traced) -> NoReturn:
        if not hasattr(self.example, name):
            raise AttributeError(
                f"{type(self.example).__name__!r} object has no attribute {name!r}"
            )
        raise self._get_active_trace().make_unsupported_error(
            f"a traced array has no .{name}", "Use the NumPy function for it"
        )

    return property(raise_unsupported)


def _add_unsupported_attributes() -> None:
    """A `__getattr__` method would slow the lookup of every other attribute too."""
    names = {name for cls in _EXAMPLE_TYPES for name in dir(cls) if not name.startswith("_")}
    for name in names.difference(dir(Traced)):
        setattr(Traced, name, _make_unsupported_attribute(name))


_add_unsupported_attributes()


def is_traced_array(obj: object) -> TypeGuard[Traced]:
    """Return whether `obj` is a `Traced`, whatever class it reports."""
    return type(obj) is Traced


def get_examples(tree: object) -> Any:
    """Return `tree` with each traced array replaced by its example."""
    return pytree.map_leaves(lambda leaf: leaf.example if type(leaf) is Traced else leaf, tree)


def _emit_scalar_op(
    first: Traced, opcode: Opcode, function: Callable[..., Any], operands: Sequence[object]
) -> Traced | None:
    """The fast path for graphs of very many float64 scalars. Return None for other operands."""
    trace = first.owner_trace
    active_trace: object = tracing_state.trace
    if first.shape or active_trace is not trace:
        return None
    values: list[Value] = []
    examples = []
    has_float64 = False
    for x in operands:
        if type(x) is Traced:
            if x.shape or x.base is not None or x.owner_trace is not trace:
                return None
            if x.dtype is _FLOAT64 and type(x.example) is not float:
                has_float64 = True
            elif opcode is not WHERE or values:  # only a condition may have another dtype
                return None
            values.append(x._value)
            examples.append(x.example)
        elif type(x) in _SCALAR_CONSTANT_TYPES:
            values.append(trace.builder.emit_constant(np.array(x, _FLOAT64)))
            examples.append(x)
        else:
            return None
    if not has_float64:
        return None
    example = function(*examples)
    result = _allocate_object(Traced)  # `Traced.__init__`, inlined
    result.owner_trace, result.example, result.dtype = trace, example, example.dtype
    result._value = trace.builder.emit_value(opcode, tuple(values), (), result.dtype)
    result.base = result._layout = None
    result.shape, result.ndim, result.size = (), 0, 1
    return result


def _apply_python_operator(
    first: Traced,
    python_operator: Callable[..., object],
    ufunc: np.ufunc,
    operands: Sequence[Any],
    is_checked: bool = True,
) -> Traced:
    """Operators on Python numbers return Python numbers, which promote unlike NumPy's scalars."""
    trace = first._get_active_trace()
    expected = trace.evaluate_example(python_operator, operands, {})
    result_type = type(expected)
    if result_type is complex or (result_type is int and expected not in INT64_RANGE):
        raise trace.make_unsupported_error(
            "a traced Python number is complex, or does not fit in a 64-bit integer, here",
            "Use real floats, or do the arithmetic inside ag.host",
        )
    with np.errstate(all="ignore"):  # Python has already raised whatever it raises
        if is_checked:
            return python_numbers.apply_checked(trace, ufunc, operands, result_type).item()
        return ufunc(*python_numbers.convert_operands(operands, result_type)).item()


def _apply_divmod(first: Traced, *operands: object) -> Any:
    if not all(x.__class__ in PYTHON_NUMBER_TYPES for x in operands):
        numpy_divmod: np.ufunc = np.divmod
        return numpy_divmod(*operands)
    return (
        _apply_python_operator(first, operator.floordiv, np.floor_divide, operands),
        _apply_python_operator(first, operator.mod, np.remainder, operands),
    )

"""The memory layouts of the CPython and NumPy objects that native code reads.

The executor reads these fields directly, as the C API's macros do. No other module assumes a field
offset, and `verify_object_layouts` checks each one before any native code runs.
"""

from __future__ import annotations

import ctypes
import sys
from collections.abc import Iterator

import numpy as np

from ....errors import CompileError

WORD_BYTES = 8  # the size of a pointer, a `Py_ssize_t` and a kernel argument
_HEADER_BYTES = object.__basicsize__  # `PyObject`, which is larger in free-threaded builds

TYPE_OFFSET = _HEADER_BYTES - WORD_BYTES  # `PyObject.ob_type`
TUPLE_LENGTH_OFFSET = _HEADER_BYTES  # `PyVarObject.ob_size`
TUPLE_ITEMS_OFFSET = tuple.__basicsize__  # `PyTupleObject.ob_item`
SCALAR_VALUE_OFFSET = _HEADER_BYTES  # `PyFloatObject.ob_fval`, and `obval` of a NumPy scalar

# `PyArrayObject_fields`: data, nd, dimensions, strides, base, descr, flags.
ARRAY_DATA_OFFSET = _HEADER_BYTES
ARRAY_NDIM_OFFSET = _HEADER_BYTES + WORD_BYTES
ARRAY_SHAPE_OFFSET = _HEADER_BYTES + 2 * WORD_BYTES
ARRAY_DTYPE_OFFSET = _HEADER_BYTES + 5 * WORD_BYTES
ARRAY_FLAGS_OFFSET = _HEADER_BYTES + 6 * WORD_BYTES
C_CONTIGUOUS_FLAG = 0x1  # `NPY_ARRAY_C_CONTIGUOUS`
WRITEABLE_FLAG = 0x400  # `NPY_ARRAY_WRITEABLE`

_FieldCheck = tuple[str, int | None, int | None]  # the field, its actual and its expected value


def verify_object_layouts() -> None:
    """Compare every field that native code reads with its value in real objects.

    Raises:
        CompileError: If this interpreter or this NumPy stores a field elsewhere.
    """
    for field, actual, expected in _read_fields():
        if actual != expected:
            raise CompileError(
                f"the CPU backend does not support the memory layout of objects in "
                f"{sys.implementation.name} {sys.version.split()[0]} with NumPy {np.__version__}: "
                f"{field} is {actual}, expected {expected}. Use a released 64-bit CPython and "
                "NumPy 2, or run the function without compiling it"
            )


def _read_fields() -> Iterator[_FieldCheck]:
    """Yield lazily, so that no address is dereferenced unless the earlier checks have passed."""
    yield "`id` is an address", sys.implementation.name == "cpython", True
    yield "the pointer size", ctypes.sizeof(ctypes.c_void_p), WORD_BYTES

    items = (None, int, str)
    yield "the type of a tuple", _read_integer(items, TYPE_OFFSET), id(tuple)
    yield "the length of a tuple", _read_integer(items, TUPLE_LENGTH_OFFSET), len(items)
    for index, item in enumerate(items):
        offset = TUPLE_ITEMS_OFFSET + index * WORD_BYTES
        yield f"item {index} of a tuple", _read_integer(items, offset), id(item)

    for scalar in 0.1, np.float64(0.1), np.float32(0.1), np.int64(-7), np.uint8(7), np.True_:
        data = np.asarray(scalar).tobytes()
        actual = _read_integer(scalar, SCALAR_VALUE_OFFSET, len(data))
        yield f"the value of a {type(scalar).__name__}", actual, int.from_bytes(data, sys.byteorder)

    matrix = np.empty((3, 5), np.float32)
    for array in matrix, matrix[1:, ::2], np.broadcast_to(matrix, (1, 3, 5)):
        yield from _read_array_fields(array)


def _read_array_fields(array: np.ndarray) -> Iterator[_FieldCheck]:
    yield "the type of an array", _read_integer(array, TYPE_OFFSET), id(np.ndarray)
    yield "ndarray.data", _read_integer(array, ARRAY_DATA_OFFSET), array.ctypes.data
    yield "ndarray.ndim", _read_integer(array, ARRAY_NDIM_OFFSET, 4), array.ndim
    yield "ndarray.dtype", _read_integer(array, ARRAY_DTYPE_OFFSET), id(array.dtype)
    flags = _read_integer(array, ARRAY_FLAGS_OFFSET, 4)
    yield "ndarray.flags", flags, array.flags.num
    yield "flags.c_contiguous", bool(array.flags.num & C_CONTIGUOUS_FLAG), array.flags.c_contiguous
    yield "flags.writeable", bool(array.flags.num & WRITEABLE_FLAG), array.flags.writeable
    # NumPy allocates the shape and the strides as one block. The pointers are compared first,
    # since reading through one that is not the shape's could crash.
    shape_address = _read_integer(array, ARRAY_SHAPE_OFFSET) or 0
    strides_address = _read_integer(array, ARRAY_SHAPE_OFFSET + WORD_BYTES) or 0
    yield "the size of ndarray.shape", strides_address - shape_address, array.ndim * WORD_BYTES
    shape = (ctypes.c_int64 * array.ndim).from_address(shape_address)
    for axis, length in enumerate(array.shape):
        yield f"ndarray.shape[{axis}]", shape[axis], length


def _read_integer(obj: object, offset: int, byte_count: int = WORD_BYTES) -> int | None:
    """Return the unsigned field at `offset`, or None if that is outside `obj`."""
    item_bytes = len(obj) * WORD_BYTES if isinstance(obj, tuple) else 0
    if not 0 <= offset <= type(obj).__basicsize__ + item_bytes - byte_count:
        return None
    return int.from_bytes(ctypes.string_at(id(obj) + offset, byte_count), sys.byteorder)

"""The operations of the IR. A backend may define further `Opcode`s for its own passes.

| Opcode          | Operands                | Result                                              |
|-----------------|-------------------------|-----------------------------------------------------|
| input, constant |                         | an array from the caller, or from the attributes    |
| empty           |                         | an uninitialized array                              |
| view            | source                  | the elements that a layout selects                  |
| elementwise     | arrays of equal shape   | as the NumPy function of that name                  |
| gather          | source, indices         | element i is source.flat[indices[i] + layout(i)]    |
| reduce          | operand                 | the reduced axes remain, with length 1              |
| dot_general     | lhs, rhs                | a contraction: matmul, einsum or convolution        |
| write           | target, values          | the target, with values[i] at layout(i)             |
| scatter         | target, values, indices | the same, at indices[i] + layout(i), in C order     |
| slice_sum       | any number of terms     | zeros, plus each term in its region                 |
| call_*          | any number              | none: each `result` value selects one               |

A reduction over axis 0 alone may also drop that axis.

A layout indexes its array as if that were C-contiguous. Broadcasts and casts are explicit. Where
the indices of a scatter repeat, all values are accumulated, or else the last one is stored.
"""

from __future__ import annotations

from dataclasses import dataclass
from types import NoneType

from ...typing import DType
from .attributes import Constant, Contraction, Input, Reduction, ResultIndex, SliceSum, Update
from .external_call import NumpyCall, SubprogramCall
from .layout import Layout


@dataclass(frozen=True, eq=False, slots=True)
class Opcode:
    """An operation, with the traits by which target-independent passes handle it.

    Attributes:
        name: The name in printed graphs.
        operand_count: The number of operands, or None if that varies.
        attribute_type: The class of `Value.attributes`.
        needs_kernel: Whether a kernel computes the result.
        first_loop_operand: If the operation is a loop, the index of the first operand that it reads
            one element per iteration. It reads all later operands likewise.
        is_elementwise: Whether each element depends only on the same element of each operand.
        is_fusible: Whether the loop of a consumer can compute the result.
        overwrites_target: Whether the result is stored in the buffer of the first operand.
        is_call: Whether it has `Call` attributes, and `RESULT` values select its results.
        dtype_kinds: For an elementwise operation, the `dtype.kind`s that its operands may have.
        returns_bool: Whether an elementwise operation returns bool for every operand dtype.
    """

    name: str
    operand_count: int | None
    attribute_type: type = NoneType
    needs_kernel: bool = True
    first_loop_operand: int | None = None
    is_elementwise: bool = False
    is_fusible: bool = False
    overwrites_target: bool = False
    is_call: bool = False
    dtype_kinds: str = ""
    returns_bool: bool = False

    def __repr__(self) -> str:
        return self.name

    def accepts_dtype(self, dtype: DType) -> bool:
        """Return whether this elementwise operation is defined for operands of `dtype`."""
        return dtype.kind in self.dtype_kinds and is_arithmetic_dtype(dtype)


def is_arithmetic_dtype(dtype: DType) -> bool:
    """Return whether `dtype` is bool, an integer, float32 or float64. Others can only be moved."""
    return dtype.kind in "iub" or dtype.char in "fd"


INPUT = Opcode("input", 0, Input, needs_kernel=False)
CONSTANT = Opcode("constant", 0, Constant, needs_kernel=False)
EMPTY = Opcode("empty", 0, needs_kernel=False)
VIEW = Opcode("view", 1, Layout, needs_kernel=False)
GATHER = Opcode("gather", 2, Layout, first_loop_operand=1, is_fusible=True)
REDUCE = Opcode("reduce", 1, Reduction, first_loop_operand=0)
DOT_GENERAL = Opcode("dot_general", 2, Contraction)
WRITE = Opcode("write", 2, Update, first_loop_operand=1, overwrites_target=True)
SCATTER = Opcode("scatter", 3, Update, first_loop_operand=1, overwrites_target=True)
SLICE_SUM = Opcode("slice_sum", None, SliceSum)
CALL_NUMPY = Opcode("call_numpy", None, NumpyCall, is_call=True)
CALL_SUBPROGRAM = Opcode("call_subprogram", None, SubprogramCall, is_call=True)
RESULT = Opcode("result", 1, ResultIndex, needs_kernel=False)


def _define_elementwise(
    name: str, operand_count: int, dtype_kinds: str, returns_bool: bool = False
) -> Opcode:
    return Opcode(
        name,
        operand_count,
        first_loop_operand=0,
        is_elementwise=True,
        is_fusible=True,
        dtype_kinds=dtype_kinds,
        returns_bool=returns_bool,
    )


COPY = _define_elementwise("copy", 1, "fiub")  # the result is C-contiguous
CAST = _define_elementwise("cast", 1, "fiub")
WHERE = _define_elementwise("where", 3, "fiub")

# Names, operand count, dtype kinds (float, signed, unsigned, bool), whether the result is bool.
_UFUNC_SIGNATURES = [
    ("add multiply maximum minimum", 2, "fiub", False),
    ("subtract", 2, "fiu", False),
    ("negative positive conjugate square absolute sign", 1, "fiu", False),
    ("divide power hypot arctan2 copysign", 2, "f", False),
    ("reciprocal fabs sqrt cbrt floor ceil trunc rint", 1, "f", False),
    ("exp exp2 expm1 log log2 log10 log1p erf erfc", 1, "f", False),
    ("sin cos tan arcsin arccos arctan sinh cosh tanh arcsinh arccosh arctanh", 1, "f", False),
    ("less less_equal greater greater_equal equal not_equal", 2, "fiub", True),
    ("logical_and logical_or logical_xor", 2, "fiub", True),
    ("logical_not isnan", 1, "fiub", True),
    ("isinf isfinite", 1, "f", True),
    ("bitwise_and bitwise_or bitwise_xor", 2, "iub", False),
    ("invert", 1, "iub", False),
]

# The opcodes that equal the ufunc of the same name in NumPy or, for erf and erfc, in SciPy.
UFUNC_OPCODES = {
    name: _define_elementwise(name, operand_count, dtype_kinds, returns_bool)
    for names, operand_count, dtype_kinds, returns_bool in _UFUNC_SIGNATURES
    for name in names.split()
}
ADD, MULTIPLY, MAXIMUM = (UFUNC_OPCODES[name] for name in ("add", "multiply", "maximum"))

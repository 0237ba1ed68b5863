"""A builder of textual LLVM IR for vector arithmetic, loops, loads and stores.

It emits only syntax that LLVM 15 and all later versions accept.
"""

from __future__ import annotations

import struct
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TypeAlias

import numpy as np

from .....typing import DType

BOOL, UINT8 = np.dtype(bool), np.dtype(np.uint8)
INT32, INT64 = np.dtype(np.int32), np.dtype(np.int64)

Integer: TypeAlias = int | str  # an i64: a constant, or the name of a register
VectorLike: TypeAlias = "Vector | float"  # a scalar stands for a constant in every lane
_BinaryMethod: TypeAlias = Callable[["Vector", VectorLike], "Vector"]


def format_scalar_type(dtype: DType) -> str:
    """Return the LLVM type of an element in memory, where a boolean is an i8."""
    return {"f": "float", "d": "double"}.get(dtype.char) or f"i{8 * dtype.itemsize}"


def format_vector_type(dtype: DType, lane_count: int) -> str:
    """Return the LLVM type of a vector in a register, where a boolean is an i1."""
    return f"<{lane_count} x {'i1' if dtype == BOOL else format_scalar_type(dtype)}>"


def _format_intrinsic_suffix(dtype: DType, lane_count: int) -> str:
    bit_count = 1 if dtype == BOOL else 8 * dtype.itemsize
    return f"v{lane_count}{'f' if dtype.kind == 'f' else 'i'}{bit_count}"


def _make_arithmetic_method(
    float_opcode: str | None, integer_opcode: str | None, is_reflected: bool = False
) -> _BinaryMethod:
    def emit_arithmetic(self: Vector, other: VectorLike) -> Vector:
        lhs, rhs = self, self.coerce_operand(other)
        if is_reflected:
            lhs, rhs = rhs, lhs
        opcode = float_opcode if self.dtype.kind == "f" else integer_opcode
        return self.emit_instruction(f"{opcode} {lhs}, {rhs.name}")

    return emit_arithmetic


def _make_comparison_method(predicate: str) -> _BinaryMethod:
    def emit_comparison(self: Vector, other: VectorLike) -> Vector:
        if self.dtype.kind == "f":  # with a NaN, only "not equal" is true
            opcode = "fcmp une" if predicate == "ne" else f"fcmp o{predicate}"
        elif predicate in ("eq", "ne"):
            opcode = f"icmp {predicate}"
        else:
            opcode = f"icmp {'s' if self.dtype.kind == 'i' else 'u'}{predicate}"
        return self.emit_instruction(f"{opcode} {self}, {self.coerce_operand(other).name}", BOOL)

    return emit_comparison


class Vector:
    """A vector register or constant. Operators emit instructions, and `str` gives an operand."""

    def __init__(
        self, builder: LlvmFunctionBuilder, name: str, dtype: DType, lane_count: int
    ) -> None:
        self.builder, self.name, self.dtype, self.lane_count = builder, name, dtype, lane_count
        self.llvm_type = format_vector_type(dtype, lane_count)

    def __str__(self) -> str:
        return f"{self.llvm_type} {self.name}"

    def emit_instruction(self, instruction: str, dtype: DType | None = None) -> Vector:
        """Return the result of `instruction`, which has these lanes and by default this dtype."""
        name = self.builder.emit_value(instruction)
        return Vector(self.builder, name, self.dtype if dtype is None else dtype, self.lane_count)

    def coerce_operand(self, other: VectorLike) -> Vector:
        """Return `other`, as a constant of this type if it is a scalar."""
        if isinstance(other, Vector):
            return other
        return self.builder.make_constant(other, self.dtype, self.lane_count)

    __add__ = _make_arithmetic_method("fadd", "add")
    __radd__ = _make_arithmetic_method("fadd", "add", is_reflected=True)
    __sub__ = _make_arithmetic_method("fsub", "sub")
    __rsub__ = _make_arithmetic_method("fsub", "sub", is_reflected=True)
    __mul__ = _make_arithmetic_method("fmul", "mul")
    __rmul__ = _make_arithmetic_method("fmul", "mul", is_reflected=True)
    __truediv__ = _make_arithmetic_method("fdiv", None)
    __rtruediv__ = _make_arithmetic_method("fdiv", None, is_reflected=True)
    __and__ = _make_arithmetic_method(None, "and")
    __or__ = _make_arithmetic_method(None, "or")
    __xor__ = _make_arithmetic_method(None, "xor")
    __lshift__ = _make_arithmetic_method(None, "shl")
    __rshift__ = _make_arithmetic_method(None, "ashr")
    __lt__ = _make_comparison_method("lt")
    __le__ = _make_comparison_method("le")
    __gt__ = _make_comparison_method("gt")
    __ge__ = _make_comparison_method("ge")
    is_equal = _make_comparison_method("eq")
    is_not_equal = _make_comparison_method("ne")

    def __neg__(self) -> Vector:
        return self.emit_instruction(f"fneg {self}") if self.dtype.kind == "f" else 0 - self

    def __invert__(self) -> Vector:
        return self ^ (True if self.dtype == BOOL else ~0)

    def select_lanes(self, if_true: VectorLike, if_false: VectorLike) -> Vector:
        """Return `np.where(self, if_true, if_false)`. One of the two must be a vector."""
        typed = if_true if isinstance(if_true, Vector) else if_false
        assert isinstance(typed, Vector)
        if_true, if_false = typed.coerce_operand(if_true), typed.coerce_operand(if_false)
        return typed.emit_instruction(f"select {self}, {if_true}, {if_false}")

    def call_intrinsic(self, name: str, *others: VectorLike) -> Vector:
        """Return `llvm.<name>(self, *others)`, whose operands and result all have this type."""
        operands = [str(self.coerce_operand(operand)) for operand in (self, *others)]
        function = f"llvm.{name}.{_format_intrinsic_suffix(self.dtype, self.lane_count)}"
        result = self.builder.emit_call(self.llvm_type, function, operands)
        return Vector(self.builder, result, self.dtype, self.lane_count)

    def multiply_add(self, factor: VectorLike, addend: VectorLike) -> Vector:
        """Return `self * factor + addend`, with one rounding if the processor has FMA."""
        return self.call_intrinsic("fmuladd", factor, addend)

    def bitcast_to(self, dtype: DType) -> Vector:
        """Return the same bits as elements of `dtype`."""
        return self._emit_conversion("bitcast", dtype)

    def cast_to(self, dtype: DType) -> Vector:
        """Return the elements converted to `dtype`, as by `ndarray.astype`."""
        source = self.dtype
        is_widening = dtype.itemsize > source.itemsize
        if dtype == source:
            return self
        if dtype == BOOL:
            return self.is_not_equal(0)
        if dtype.kind == "f":
            if source.kind == "f":
                return self._emit_conversion("fpext" if is_widening else "fptrunc", dtype)
            return self._emit_conversion("sitofp" if source.kind == "i" else "uitofp", dtype)
        if source.kind == "f":
            opcode, wide_dtype = ("fptoui", dtype) if dtype == np.uint64 else ("fptosi", INT64)
            integers = self._emit_conversion(opcode, wide_dtype)
            # A NaN converts to poison, which would make later bounds checks undefined.
            return integers.emit_instruction(f"freeze {integers}").cast_to(dtype)
        if source == BOOL or is_widening:
            return self._emit_conversion("sext" if source.kind == "i" else "zext", dtype)
        is_narrowing = dtype.itemsize < source.itemsize
        return self._emit_conversion("trunc" if is_narrowing else "bitcast", dtype)

    def _emit_conversion(self, opcode: str, dtype: DType) -> Vector:
        result_type = format_vector_type(dtype, self.lane_count)
        return self.emit_instruction(f"{opcode} {self} to {result_type}", dtype)

    def extract_lane(self, lane: int) -> str:
        """Return a scalar register with the element in `lane`."""
        return self.builder.emit_value(f"extractelement {self}, i32 {lane}")

    def shuffle_lanes(self, lanes: Sequence[int], other: Vector | None = None) -> Vector:
        """Return the elements at the indices `lanes` of this vector concatenated with `other`."""
        indices = ", ".join([f"i32 {lane}" for lane in lanes])
        second = f"{self.llvm_type} poison" if other is None else other
        instruction = f"shufflevector {self}, {second}, <{len(lanes)} x i32> <{indices}>"
        return Vector(self.builder, self.builder.emit_value(instruction), self.dtype, len(lanes))


class Variable:
    """A mutable vector on the stack. LLVM promotes it to a register, unless it `is_volatile`."""

    def __init__(self, initial: Vector, is_volatile: bool = False) -> None:
        self._initial = initial
        self._qualifier = "volatile " if is_volatile else ""
        self._address = initial.builder.allocate_local(initial.llvm_type)
        self.store_value(initial)

    def load_value(self) -> Vector:
        """Return the current value."""
        instruction = f"load {self._qualifier}{self._initial.llvm_type}, ptr {self._address}"
        return self._initial.emit_instruction(instruction)

    def store_value(self, vector: Vector) -> None:
        """Replace the value."""
        vector.builder.emit_statement(f"store {self._qualifier}{vector}, ptr {self._address}")


class LlvmFunctionBuilder:
    """The body of one kernel, `void kernel(ptr %arguments)`, where each argument is 8 bytes.

    Pointers and scalars are represented by the names of their registers.

    Attributes:
        declarations: The declarations of the functions that it calls, as an ordered set.
    """

    def __init__(self) -> None:
        self.declarations: dict[str, None] = {}
        self._prologue: list[str] = []
        self._body: list[str] = []
        self._argument_count = 0
        self._name_count = 0
        self._current_label = "entry"

    def format_definition(self, name: str) -> str:
        """Return the LLVM IR that defines the function as `name`."""
        signature = f"define void @{name}(ptr %arguments) nounwind {{"
        return "\n".join([signature, "entry:", *self._prologue, *self._body, "ret void", "}"])

    def _make_name(self) -> str:
        self._name_count += 1
        return f"r{self._name_count}"

    def emit_statement(self, instruction: str) -> None:
        """Append an instruction that has no result."""
        self._body.append(instruction)

    def emit_value(self, instruction: str) -> str:
        """Append an instruction, and return the register of its result."""
        register = f"%{self._make_name()}"
        self._body.append(f"{register} = {instruction}")
        return register

    def _emit_prologue_value(self, instruction: str) -> str:
        register = f"%{self._make_name()}"
        self._prologue.append(f"{register} = {instruction}")
        return register

    def allocate_local(self, llvm_type: str) -> str:
        """Return the address of a new stack variable."""
        return self._emit_prologue_value(f"alloca {llvm_type}")

    def load_argument(self, llvm_type: str) -> str:
        """Return the next argument of the kernel, a "ptr" or an "i64"."""
        index = self._argument_count
        self._argument_count += 1
        address = self._emit_prologue_value(f"getelementptr i64, ptr %arguments, i64 {index}")
        return self._emit_prologue_value(f"load {llvm_type}, ptr {address}")

    def emit_call(self, result_type: str, function: str, operands: Sequence[str]) -> str:
        """Declare and call `function` on typed `operands`. Return its result, or "" if void."""
        types = [x[: x.index(">") + 1] if x.startswith("<") else x.split()[0] for x in operands]
        self.declarations[f"declare {result_type} @{function}({', '.join(types)})"] = None
        instruction = f"call {result_type} @{function}({', '.join(operands)})"
        if result_type != "void":
            return self.emit_value(instruction)
        self.emit_statement(instruction)
        return ""

    # ---- Control flow and addresses ----

    def _start_block(self, label: str) -> None:
        self._body.append(f"{label}:")
        self._current_label = label

    @contextmanager
    def emit_loop(self, stop: Integer, step: int = 1) -> Iterator[str]:
        """Yield the index of `for index in range(0, stop, step)`, where `stop` is at least 1."""
        header, predecessor = self._make_name(), self._current_label
        index, next_index = f"%{self._make_name()}", f"%{self._make_name()}"
        self.emit_statement(f"br label %{header}")
        self._start_block(header)
        phi_line = len(self._body)
        self.emit_statement("")  # the phi names the last block of the body, which is not yet known
        yield index
        latch = self._current_label
        self._body[phi_line] = f"{index} = phi i64 [0, %{predecessor}], [{next_index}, %{latch}]"
        self.emit_statement(f"{next_index} = add nuw nsw i64 {index}, {step}")
        has_next = self.emit_value(f"icmp slt i64 {next_index}, {stop}")
        exit_label = self._make_name()
        self.emit_statement(f"br i1 {has_next}, label %{header}, label %{exit_label}")
        self._start_block(exit_label)

    @contextmanager
    def emit_tile_loop(self, length: Integer, tile_length: int) -> Iterator[str]:
        """Yield the start of each tile. The last overlaps the previous one, to end at `length`."""
        with self.emit_loop(length, tile_length) as start:
            if tile_length == 1:
                yield start
            else:
                yield self.emit_minimum(start, self.emit_value(f"sub i64 {length}, {tile_length}"))

    @contextmanager
    def emit_if_any(self, mask: Vector) -> Iterator[None]:
        """Enclose code that runs only if some lane of `mask` is true."""
        function = f"llvm.vector.reduce.or.{_format_intrinsic_suffix(BOOL, mask.lane_count)}"
        condition = self.emit_call("i1", function, [str(mask)])
        then_label, exit_label = self._make_name(), self._make_name()
        self.emit_statement(f"br i1 {condition}, label %{then_label}, label %{exit_label}")
        self._start_block(then_label)
        yield
        self.emit_statement(f"br label %{exit_label}")
        self._start_block(exit_label)

    def offset_pointer(
        self, pointer: str, dtype: DType, index: Integer, stride: Integer = 1
    ) -> str:
        """Return `pointer` advanced by `index * stride` elements of `dtype`."""
        if index == 0 or stride == 0:
            return pointer
        if isinstance(index, int) and isinstance(stride, int):
            index *= stride
        elif stride != 1:
            index = self.emit_value(f"mul nsw i64 {index}, {stride}")
        element_type = format_scalar_type(dtype)
        return self.emit_value(f"getelementptr {element_type}, ptr {pointer}, i64 {index}")

    def emit_minimum(self, lhs: Integer, rhs: Integer) -> str:
        """Return the smaller of two signed integers."""
        return self.emit_call("i64", "llvm.smin.i64", [f"i64 {lhs}", f"i64 {rhs}"])

    # ---- Vectors ----

    def make_constant(self, value: float, dtype: DType, lane_count: int) -> Vector:
        """Return a constant with `value` in every lane."""
        element_type = "i1" if dtype == BOOL else format_scalar_type(dtype)
        if dtype.kind == "f":  # LLVM's exact notation for either width is that of a double
            element = f"{element_type} 0x{struct.pack('>d', dtype.type(value)).hex()}"
        else:
            element = f"{element_type} {int(value)}"
        return Vector(self, f"<{', '.join([element] * lane_count)}>", dtype, lane_count)

    def broadcast_scalar(self, scalar: Integer, dtype: DType, lane_count: int) -> Vector:
        """Return a vector with the register or constant `scalar` in every lane."""
        vector_type, element_type = format_vector_type(dtype, 1), format_scalar_type(dtype)
        name = self.emit_value(
            f"insertelement {vector_type} poison, {element_type} {scalar}, i32 0"
        )
        return Vector(self, name, dtype, 1).shuffle_lanes([0] * lane_count)

    def _make_lane_indices(self, dtype: DType, lane_count: int) -> Vector:
        elements = ", ".join([f"{format_scalar_type(dtype)} {lane}" for lane in range(lane_count)])
        return Vector(self, f"<{elements}>", dtype, lane_count)

    def _emit_lane_offsets(self, stride: Integer, lane_count: int) -> Vector:
        lanes = self._make_lane_indices(INT64, lane_count)
        return lanes * self.broadcast_scalar(stride, INT64, lane_count)

    def emit_prefix_mask(self, active_count: Integer, lane_count: int) -> Vector:
        """Return a mask whose first `active_count` lanes are true."""
        limit = self.emit_value(f"trunc i64 {active_count} to i32")
        lanes = self._make_lane_indices(INT32, lane_count)
        return lanes < self.broadcast_scalar(limit, INT32, lane_count)

    def _emit_even_lane_mask(self, lane_count: int, mask: Vector | None) -> Vector:
        """Return a mask of twice the length, with a false lane after each lane of `mask`."""
        lanes = [index for lane in range(lane_count) for index in (lane, lane_count)]
        mask = mask or self.make_constant(True, BOOL, lane_count)
        return mask.shuffle_lanes(lanes, self.make_constant(False, BOOL, lane_count))

    def load_vector(
        self,
        pointer: str,
        dtype: DType,
        lane_count: int,
        stride: Integer = 1,
        mask: Vector | None = None,
    ) -> Vector:
        """Return elements that are `stride` apart. Lanes outside `mask` access no other memory."""
        if dtype == BOOL:
            return self.load_vector(pointer, UINT8, lane_count, stride, mask).cast_to(BOOL)
        if stride == 0 or lane_count == 1:
            scalar = self.emit_value(f"load {format_scalar_type(dtype)}, ptr {pointer}, align 1")
            return self.broadcast_scalar(scalar, dtype, lane_count)
        if stride == 2:  # as in pooling; a load of twice the length is faster than a gather
            even_mask = self._emit_even_lane_mask(lane_count, mask)
            pairs = self.load_vector(pointer, dtype, 2 * lane_count, 1, even_mask)
            return pairs.shuffle_lanes(range(0, 2 * lane_count, 2))
        if stride != 1:
            offsets = self._emit_lane_offsets(stride, lane_count)
            return self.gather_vector(pointer, dtype, offsets, mask)
        vector_type = format_vector_type(dtype, lane_count)
        if mask is None:
            name = self.emit_value(f"load {vector_type}, ptr {pointer}, align 1")
        else:
            function = f"llvm.masked.load.{_format_intrinsic_suffix(dtype, lane_count)}.p0"
            operands = [f"ptr {pointer}", "i32 1", str(mask), f"{vector_type} zeroinitializer"]
            name = self.emit_call(vector_type, function, operands)
        return Vector(self, name, dtype, lane_count)

    def gather_vector(
        self, pointer: str, dtype: DType, offsets: Vector, mask: Vector | None
    ) -> Vector:
        """Return the elements at `offsets` from `pointer`, and zero outside `mask`."""
        if dtype == BOOL:
            return self.gather_vector(pointer, UINT8, offsets, mask).cast_to(BOOL)
        lane_count = offsets.lane_count
        vector_type = format_vector_type(dtype, lane_count)
        suffix = _format_intrinsic_suffix(dtype, lane_count)
        operands = self._emit_address_operands(pointer, dtype, offsets, mask)
        name = self.emit_call(
            vector_type,
            f"llvm.masked.gather.{suffix}.v{lane_count}p0",
            [*operands, f"{vector_type} zeroinitializer"],
        )
        return Vector(self, name, dtype, lane_count)

    def _emit_address_operands(
        self, pointer: str, dtype: DType, offsets: Vector, mask: Vector | None
    ) -> list[str]:
        """Return the pointers, alignment and mask of a gather or a scatter."""
        element_type = format_scalar_type(dtype)
        pointers = self.emit_value(f"getelementptr {element_type}, ptr {pointer}, {offsets}")
        mask = mask or self.make_constant(True, BOOL, offsets.lane_count)
        return [f"<{offsets.lane_count} x ptr> {pointers}", "i32 1", str(mask)]

    def store_vector(
        self, pointer: str, vector: Vector, stride: Integer = 1, mask: Vector | None = None
    ) -> None:
        """Store the lanes within `mask` to elements that are `stride` apart."""
        if vector.dtype == BOOL:
            vector = vector.cast_to(UINT8)
        lane_count = vector.lane_count
        suffix = _format_intrinsic_suffix(vector.dtype, lane_count)
        if stride == 2 and lane_count > 1:
            pairs = vector.shuffle_lanes([lane // 2 for lane in range(2 * lane_count)])
            self.store_vector(pointer, pairs, 1, self._emit_even_lane_mask(lane_count, mask))
        elif stride != 1 and lane_count > 1:
            offsets = self._emit_lane_offsets(stride, lane_count)
            addresses = self._emit_address_operands(pointer, vector.dtype, offsets, mask)
            function = f"llvm.masked.scatter.{suffix}.v{lane_count}p0"
            self.emit_call("void", function, [str(vector), *addresses])
        elif mask is None:
            self.emit_statement(f"store {vector}, ptr {pointer}, align 1")
        else:
            operands = [str(vector), f"ptr {pointer}", "i32 1", str(mask)]
            self.emit_call("void", f"llvm.masked.store.{suffix}.p0", operands)

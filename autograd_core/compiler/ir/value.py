"""The node of a graph: an immutable array, defined by one operation on earlier values."""

from __future__ import annotations

from collections.abc import Hashable
from math import prod
from typing import Any, NoReturn, TypeVar

import numpy as np

from ...typing import DType, Shape
from .attributes import ArrayType, Constant
from .layout import Layout
from .opcodes import CONSTANT, VIEW, Opcode

AttributesT = TypeVar("AttributesT")


class _ValueFields:
    """The fields of a `Value`, which can be assigned only until it has that class."""

    __slots__ = ("attributes", "dtype", "opcode", "operands", "shape", "size")

    opcode: Opcode
    operands: tuple[Value, ...]
    shape: Shape
    dtype: DType
    attributes: Hashable
    size: int


class Value(_ValueFields):
    """The result of applying `opcode` to `operands`. Values compare by identity.

    Attributes:
        opcode: The operation.
        operands: The values that it reads.
        shape: The shape of the result.
        dtype: The dtype of the result.
        attributes: The static arguments, an instance of `opcode.attribute_type`.
        size: The number of elements.
    """

    __slots__ = ()

    def __new__(
        cls,
        opcode: Opcode,
        operands: tuple[Value, ...],
        shape: Shape,
        dtype: DType,
        attributes: Hashable = None,
    ) -> Value:
        return make_value(opcode, operands, shape, dtype, attributes)

    def __setattr__(self, name: str, value: object) -> NoReturn:
        raise AttributeError(f"cannot set {name!r} of {self!r}: a Value is immutable")

    def __delattr__(self, name: str) -> NoReturn:
        raise AttributeError(f"cannot delete {name!r} of {self!r}: a Value is immutable")

    def __repr__(self) -> str:
        return f"<{self.opcode.name} {self.array_type}>"

    @property
    def array_type(self) -> ArrayType:
        """The shape and dtype."""
        return ArrayType(self.shape, self.dtype)

    @property
    def base(self) -> Value:
        """The operand of a view, or else this value. In a lowered graph, it is never a view."""
        return self.operands[0] if self.opcode is VIEW else self

    @property
    def layout(self) -> Layout:
        """The layout within `base`."""
        attributes = self.attributes
        if self.opcode is VIEW and type(attributes) is Layout:
            return attributes
        return Layout.from_shape(self.shape)

    def get_attributes(self, attribute_type: type[AttributesT]) -> AttributesT:
        """Return `attributes`, typed as `attribute_type`.

        Raises:
            TypeError: If they are of another class.
        """
        if not isinstance(self.attributes, attribute_type):
            raise TypeError(
                f"{self!r} has attributes of type {type(self.attributes).__name__}, "
                f"not {attribute_type.__name__}"
            )
        return self.attributes

    def read_constant(self) -> np.ndarray:
        """Return the elements of a `CONSTANT` as a read-only array."""
        return np.ndarray(self.shape, self.dtype, self.get_attributes(Constant).data)

    def is_filled_with(self, scalar: int) -> bool:
        """Return whether every element is known at compile time to equal `scalar`."""
        value = self
        while value.opcode is VIEW:
            value = value.operands[0]
        return value.opcode is CONSTANT and not value.shape and value.read_constant() == scalar


def make_value(
    opcode: Opcode, operands: tuple[Value, ...], shape: Shape, dtype: DType, attributes: Hashable
) -> Value:
    """Return `Value(...)`, with the least overhead, since a graph can have millions of values."""
    value: Any = _ValueFields()
    value.opcode, value.operands, value.attributes = opcode, operands, attributes
    value.shape, value.dtype, value.size = shape, dtype, prod(shape) if shape else 1
    value.__class__ = Value
    return value

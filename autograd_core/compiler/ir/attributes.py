"""The static arguments of operations. Each opcode names its class in `Opcode.attribute_type`.

Attributes are immutable and hashable, since they are part of the key by which `Builder`
eliminates common subexpressions. `VIEW` and `GATHER` take a `Layout`; calls are in `external_call`.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Sequence
from enum import StrEnum
from typing import NamedTuple

import numpy as np

from ...typing import DType, Shape
from .layout import Layout


class ArrayType(NamedTuple):
    """The shape and dtype of an array."""

    shape: Shape
    dtype: DType

    def __str__(self) -> str:
        return f"{self.dtype.name}{list(self.shape)}"


class Input(NamedTuple):
    """A graph input. A Python float promotes differently from a float64, so it is marked."""

    is_python_float: bool = False


class Constant(NamedTuple):
    """The elements of a constant, in C order and native byte order."""

    data: bytes


class Combiner(StrEnum):
    """The associative operation of a reduction. The values are names of elementwise opcodes."""

    SUM = "add"
    PROD = "multiply"
    MAX = "maximum"
    MIN = "minimum"


class Reduction(NamedTuple):
    """A reduction over `axes` in any order, computed in `accumulator_dtype` and rounded once."""

    combiner: Combiner
    axes: tuple[int, ...]
    accumulator_dtype: DType

    @classmethod
    def from_dtype(cls, combiner: Combiner, axes: Iterable[int], dtype: DType) -> Reduction:
        """Return the reduction of an operand of `dtype`, with the default accumulator.

        A float32 sum accumulates in float64, to be at least as accurate as NumPy's pairwise sum.
        """
        is_float32_sum = combiner is Combiner.SUM and dtype == np.float32
        return cls(combiner, tuple(sorted(axes)), np.dtype(np.float64) if is_float32_sum else dtype)


class Contraction(NamedTuple):
    """The dimension that each axis of each operand of a `DOT_GENERAL` iterates over.

    Dimension i < `result_rank` is axis i of the result: a batch dimension if both operands have
    it, and otherwise a free one. An operand of length 1 is broadcast along it. Both operands have
    each higher dimension, which is summed over. A matrix product is `((0, 2), (2, 1), 2)`.
    """

    lhs_dimensions: tuple[int, ...]
    rhs_dimensions: tuple[int, ...]
    result_rank: int

    @classmethod
    def from_labels(
        cls, lhs: Sequence[Hashable], rhs: Sequence[Hashable], result: Sequence[Hashable]
    ) -> Contraction:
        """Return the contraction whose axes have these einsum labels."""
        labels = [*result, *[label for label in lhs if label not in result]]
        return cls(tuple(map(labels.index, lhs)), tuple(map(labels.index, rhs)), len(result))

    @classmethod
    def from_matmul(cls, lhs_rank: int, rhs_rank: int) -> Contraction:
        """Return the contraction that `np.matmul` computes for operands of these ranks."""
        rows, columns = ["row"] if lhs_rank > 1 else [], ["column"] if rhs_rank > 1 else []
        return cls.from_labels(
            [*range(-lhs_rank, -2), *rows, "inner"],
            [*range(-rhs_rank, -2), "inner", *columns],
            [*range(-max(lhs_rank, rhs_rank), -2), *rows, *columns],
        )

    def infer_shape(self, lhs_shape: Shape, rhs_shape: Shape) -> Shape:
        """Return the shape of the result for operands of these shapes."""
        shape = [1] * self.result_rank
        dimensions = self.lhs_dimensions + self.rhs_dimensions
        for dimension, length in zip(dimensions, lhs_shape + rhs_shape, strict=True):
            if dimension < self.result_rank and length != 1:
                shape[dimension] = length
        return tuple(shape)


class Update(NamedTuple):
    """The region of its target that a `WRITE` or `SCATTER` overwrites, or adds to."""

    region: Layout
    accumulate: bool = False


class SliceSum(NamedTuple):
    """The region of the result that each operand of a `SLICE_SUM` is added to."""

    regions: tuple[Layout, ...]


class ResultIndex(NamedTuple):
    """Selects one result of a call."""

    position: int

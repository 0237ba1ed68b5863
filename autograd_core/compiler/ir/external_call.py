"""The attributes of calls to code outside the graph: Python functions, and compiled graphs."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from ...errors import CompileError
from ...utils import pytree
from .attributes import ArrayType


def restore_python_type(array: np.ndarray, python_type: type) -> object:
    """Convert a 0-d `array` to a NumPy or Python scalar, unless `python_type` is `np.ndarray`."""
    if python_type is np.ndarray:
        return array
    return array[()] if issubclass(python_type, np.generic) else array.item()


@dataclass(frozen=True)
class Placeholder:
    """Marks an operand among the arguments of a `NumpyCall`."""

    operand_index: int
    python_type: type = np.ndarray


@dataclass(frozen=True, eq=False)
class Call:
    """The attributes that all calls have. Calls compare by identity, so none is merged."""

    result_types: tuple[ArrayType, ...]


@dataclass(frozen=True, eq=False)
class SubprogramCall(Call):
    """A call of `executable`, which the caller's backend built. It has no checks or updates.

    Its launches are copied into the caller, which costs far less than tracing and fusing them
    again. So the compile time of a long recurrence grows slowly with its length.
    """

    executable: object

    def __str__(self) -> str:
        return f"result_count={len(self.result_types)}"


@dataclass(frozen=True, eq=False)
class NumpyCall(Call):
    """A call of `function`, whose `args` and `kwargs` hold a `Placeholder` for each operand."""

    function: Callable[..., object]
    args: Sequence[object]
    kwargs: Mapping[str, object]
    source_line: str = ""

    @property
    def name(self) -> str:
        """The name of the function."""
        return getattr(self.function, "__name__", repr(self.function))

    def __str__(self) -> str:
        return f"function={self.name}"

    def call_function(self, operands: Sequence[np.ndarray], outputs: Sequence[np.ndarray]) -> None:
        """Call the function on `operands`, and write its results to `outputs`.

        Raises:
            CompileError: If the results differ in shape or dtype from `result_types`.
        """

        def substitute_operand(leaf: object) -> object:
            if type(leaf) is Placeholder:
                return restore_python_type(operands[leaf.operand_index], leaf.python_type)
            return leaf

        args, kwargs = pytree.map_leaves(substitute_operand, (self.args, self.kwargs))
        if isinstance(self.function, np.ufunc) and not kwargs:  # no temporary is needed
            self.function(*args, out=tuple(outputs))
            return
        results = [np.asarray(leaf) for leaf in pytree.list_leaves(self.function(*args, **kwargs))]
        if tuple([(result.shape, result.dtype) for result in results]) != self.result_types:
            actual = ", ".join(str(ArrayType(result.shape, result.dtype)) for result in results)
            raise CompileError(
                f"{self.name} returned {actual}, but returned "
                f"{', '.join(map(str, self.result_types))} during tracing. Call it outside the "
                f"compiled function if its shape or dtype depends on values.\n{self.source_line}"
            )
        for output, result in zip(outputs, results, strict=True):
            output[...] = result

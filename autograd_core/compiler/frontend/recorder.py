"""The state of a trace, and the conversions between arrays and the values of its graph."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from ...arrays.conversion import as_array
from ...arrays.tracing import activate_trace
from ...errors import CompileError
from ...typing import Array, DType
from ...utils.source_info import get_user_line
from ..ir import Builder, Check, Value
from .python_numbers import INT64_RANGE
from .traced_array import Traced, get_examples


class Recorder(ABC):
    """The part of a `Trace` that lowering rules use.

    Attributes:
        builder: The values so far.
        checks: The assertions to evaluate in every run.
        unsupported_error: The first error for unsupported code.
        caught_error: The error to raise if the function returns although an example raised.
    """

    def __init__(self) -> None:
        self.builder = Builder()
        self.checks: list[Check] = []
        self.unsupported_error: CompileError | None = None
        self.caught_error: CompileError | None = None

    @abstractmethod
    def call(
        self,
        function: Callable[..., object],
        args: Sequence[object],
        kwargs: Mapping[str, object] | None = None,
    ) -> Any:
        """Record `function(*args, **kwargs)`, and return its traced result."""

    def make_unsupported_error(self, problem: str, hint: str) -> CompileError:
        """Return the error for code that cannot be compiled. It stands even if it is caught."""
        error = CompileError(f"{problem}. {hint}.\n{get_user_line()}")
        self.unsupported_error = self.unsupported_error or error
        return error

    def evaluate_example(
        self, function: Callable[..., object], args: Sequence[object], kwargs: Mapping[str, object]
    ) -> Any:
        """Return the result of `function` for the examples of its arguments."""
        try:
            with activate_trace(None):
                return function(*get_examples(args), **get_examples(kwargs))
        except (ArithmeticError, IndexError, ValueError) as error:
            self.caught_error = CompileError(
                f"the function catches an error that may depend on traced values ({error}), so its "
                f"control flow would differ from call to call. Catch it outside.\n{get_user_line()}"
            )
            raise

    def wrap_value(self, value: Value, example: object) -> Traced:
        """Return a traced array that owns its memory. It takes ownership of `example`."""
        if isinstance(example, np.ndarray):
            example = np.require(example, value.dtype, ["C", "OWNDATA", "WRITEABLE"])
        return Traced(self, value, example)

    def add_input(self, example: Array | float) -> Traced:
        """Return a new input with the type, shape and dtype of `example`."""
        data: Any = np.array(example, order="C") if isinstance(example, np.ndarray) else example
        if type(data) is int and data not in INT64_RANGE:
            raise self.make_unsupported_error(
                f"the integer {data} does not fit in 64 bits", "Convert it to a float"
            )
        dtype = np.result_type(data)
        if dtype.kind not in "fiub":
            raise self.make_unsupported_error(
                f"an array of {dtype} cannot be compiled", "Use real numbers"
            )
        value = self.builder.emit_input(np.shape(data), dtype, type(data) is float)
        return self.wrap_value(value, data)

    def lift_value(self, data: object, dtype: DType | None = None) -> Value:
        """Return the value of a traced array, or a constant for any other array-like."""
        if type(data) in (list, tuple):  # perhaps of traced numbers
            data = as_array(data)
        if type(data) is not Traced:
            return self.builder.emit_constant(np.asarray(data, dtype))
        if data.owner_trace is not self:
            raise self.make_unsupported_error(
                "a traced array from an earlier trace is used here", "Pass it as an argument"
            )
        return data.value if dtype is None else self.builder.emit_cast(data.value, dtype)

    def ensure_traced(self, data: object) -> Traced:
        """Return any array-like as a traced array."""
        if type(data) is Traced:
            return data
        return self.wrap_value(self.lift_value(data), np.array(get_examples(data)))

    def add_check(
        self, failed: Array, checked_value: Array, raise_error: Callable[[np.ndarray], object]
    ) -> None:
        """Call `raise_error(checked_value)` after each run in which `failed` is true."""
        check = Check(self.lift_value(failed), self.lift_value(checked_value), raise_error)
        self.checks.append(check)

"""Tracing: running a function on traced arrays, to record its graph."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np

from ...arrays.conversion import make_read_only
from ...arrays.tracing import activate_trace
from ...core.op import Op
from ...core.tracer import Tracer
from ...errors import CompileError
from ...ops import registry
from ...ops.registry import UnsupportedArgumentsError, get_implementation
from ...typing import Array
from ...utils import pytree
from ...utils.source_info import get_user_line
from ..ir import Graph, Value
from ..ir.attributes import ArrayType
from ..ir.external_call import NumpyCall, Placeholder
from ..ir.opcodes import CALL_NUMPY
from . import numpy_lowering
from .recorder import Recorder
from .traced_array import Traced, get_examples, is_traced_array

T = TypeVar("T")
Function = Callable[..., object]
Kwargs = Mapping[str, object]


class InputBinding(NamedTuple):
    """An input of a graph, and its contents at the end of the function."""

    initial: Value
    final: Value


class Reshape(NamedTuple):
    """A reshape of `owner` or of its view. If `result` is a copy, it was `copy_value` at first."""

    owner: Traced
    result: Traced
    copy_value: Value | None

    def is_copy_written(self) -> bool:
        return self.copy_value is not None and self.result.value is not self.copy_value


class Trace(Recorder):
    """Records each NumPy call on traced arrays. It implements `arrays.tracing.Trace`.

    Args:
        record_host_call: Implements `host`. Without it, host callbacks are unsupported.
        create_state: Returns `state` for this trace.

    Attributes:
        state: The tensors that the function has captured, if it may use tensors.
        captured_inputs: The graph's inputs other than the function's arguments.
        reshapes: The calls that return a view or a copy, depending on the memory order.
        memo: Data that other modules keep for the duration of this trace.
    """

    def __init__(
        self,
        record_host_call: Callable[[Callable[[], Any]], Any] | None = None,
        create_state: Callable[[Trace], object] | None = None,
    ) -> None:
        super().__init__()
        self.captured_inputs: list[InputBinding] = []
        self.reshapes: list[Reshape] = []
        self.memo: dict[Hashable, Any] = {}
        self._record_host_call = record_host_call
        self._functions_being_decomposed: set[Function] = set()
        self.state: Any = create_state and create_state(self)

    @property
    def value_count(self) -> int:
        """The number of values recorded so far."""
        return len(self.builder)

    def host(self, function: Callable[[], T]) -> T:
        """Record a callback that runs before each execution, and return its traced result."""
        if self._record_host_call is None:
            raise CompileError(
                "a fused or accelerated function cannot use ag.random or ag.host: pass their "
                "values to it"
            )
        return self._record_host_call(function)

    def depends_on_trace(self, tree: object) -> bool:
        """Return whether any leaf of `tree` is known only when the executable runs."""
        return any(type(x) is Traced or isinstance(x, Tracer) for x in pytree.list_leaves(tree))

    def call(self, function: Function, args: Sequence[object], kwargs: Kwargs | None = None) -> Any:
        """Record a call as IR values, or as a composition of other calls, or as a NumPy call."""
        kwargs = dict(kwargs or {})
        out = kwargs.pop("out", None)
        if out is not None:
            return self._call_into(out[0] if type(out) is tuple else out, function, args, kwargs)
        if not _has_traced_leaf((args, kwargs)):
            with activate_trace(None):
                return function(*args, **kwargs)
        if function in numpy_lowering.METADATA_FUNCTIONS:
            return function(*get_examples(args), **get_examples(kwargs))
        if function in numpy_lowering.VIEW_FUNCTIONS and not _has_traced_leaf((args[1:], kwargs)):
            return self._call_view_function(function, args, kwargs)
        if numpy_lowering.is_in_place_function(function):
            return self._call_in_place(function, args, kwargs)
        if numpy_lowering.has_data_dependent_shape(function, args):
            raise self.make_unsupported_error(
                f"the shape that {_get_name(function)} returns depends on traced values",
                "Use np.where(c, a, b)",
            )
        example = self.evaluate_example(function, args, kwargs)
        result = numpy_lowering.lower_call(self, function, example, args, kwargs)
        if result is NotImplemented:
            result = self._decompose_call(function, example, args, kwargs)
        if result is NotImplemented:
            result = self._record_numpy_call(function, example, args, kwargs)
        return result

    def _call_view_function(self, function: Function, args: Sequence[Any], kwargs: Kwargs) -> Any:
        source = args[0]
        result = numpy_lowering.lower_view(
            self, source, lambda array: function(array, *args[1:], **kwargs)
        )
        if function in (np.reshape, np.ravel) and type(source) is Traced and source.ndim > 1:
            copy_value = result.value if result.base is None else None
            self.reshapes.append(Reshape(source.memory_owner, result, copy_value))
        return result

    def _call_in_place(self, function: Function, args: Sequence[object], kwargs: Kwargs) -> Any:
        implementation = get_implementation(function)
        if type(args[0]) is not Traced or implementation is None:
            raise self.make_unsupported_error(
                "an array is written in place here", "Assign to an argument, or a Tensor"
            )
        return implementation(*args, **kwargs)

    def _call_into(
        self, target: object, function: Function, args: Sequence[object], kwargs: dict[str, Any]
    ) -> Traced:
        if type(target) is not Traced:
            raise self.make_unsupported_error(
                "a traced value is written into a plain NumPy array here",
                "Write `a = a + b`, not `a += b`, or keep that state in a Tensor",
            )
        mask = kwargs.pop("where", True) if isinstance(function, np.ufunc) else True
        result = self.call(function, args, kwargs)
        if not np.can_cast(result.dtype, target.dtype, kwargs.get("casting", "same_kind")):
            raise TypeError(
                f"cannot write a result of {result.dtype} into an array of {target.dtype}"
            )
        target[...] = result if mask is True else np.where(mask, result, target)
        return target

    def _decompose_call(
        self, function: Function, example: object, args: Sequence[object], kwargs: dict[str, Any]
    ) -> Any:
        """Trace the engine's definition of `function` in terms of other NumPy functions."""
        composition, active_functions = (
            get_implementation(function),
            self._functions_being_decomposed,
        )
        if composition is None or isinstance(composition, Op) or function in active_functions:
            return NotImplemented
        active_functions.add(function)  # an op whose forward is `function` itself returns here
        try:
            result = registry.call_implementation(composition, args, kwargs)
        except UnsupportedArgumentsError:
            return NotImplemented
        finally:
            active_functions.remove(function)
        actual, expected = pytree.list_leaves(result), pytree.list_leaves(example)
        if _list_array_types(actual) != _list_array_types(expected):
            return NotImplemented
        return self._wrap_results(map(self.lift_value, actual), example)

    def _record_numpy_call(
        self, function: Function, example: object, args: Sequence[object], kwargs: Kwargs
    ) -> Any:
        operands: list[Value] = []

        def capture_leaf(leaf: object) -> object:
            if type(leaf) is Traced:
                operands.append(self.lift_value(leaf))
                return Placeholder(len(operands) - 1, type(leaf.example))
            return make_read_only(leaf.copy()) if isinstance(leaf, np.ndarray) else leaf

        args, kwargs = pytree.map_leaves(capture_leaf, (args, kwargs))
        leaves = pytree.list_leaves(example)
        for leaf in leaves:
            is_numeric = isinstance(leaf, np.ndarray | np.generic | int | float)
            if not is_numeric or np.result_type(leaf).kind not in "fiub":
                raise self.make_unsupported_error(
                    f"{_get_name(function)} returns a {type(leaf).__name__} of traced values",
                    "Use arrays of real numbers",
                )
        call = NumpyCall(_list_array_types(leaves), function, args, kwargs, get_user_line())
        return self._wrap_results(self.builder.emit_call(CALL_NUMPY, operands, call), example)

    def _wrap_results(self, values: Iterable[Value], example: object) -> Any:
        """Return `values` as traced arrays with the structure and the types of `example`."""
        results = [
            self.wrap_value(value, leaf.copy() if isinstance(leaf, np.ndarray) else leaf)
            for value, leaf in zip(values, pytree.list_leaves(example), strict=True)
        ]
        return pytree.replace_leaves(example, results)


def trace_function(
    function: Callable[..., Iterable[object]],
    inputs: Sequence[Array | float],
    trace: Trace | None = None,
) -> Graph:
    """Call `function` once on traced arrays, and return the graph of that call.

    Args:
        function: Takes a traced array for each of `inputs`, which it may update in place, and
            returns the outputs.
        inputs: Examples of the arguments. They are not modified.
        trace: A new trace, if `function` uses tensors or host callbacks.

    Returns:
        A graph whose inputs are the arguments, and then `trace.captured_inputs`.
    """
    trace = trace or Trace()
    with activate_trace(trace):
        arguments = list(map(trace.add_input, inputs))
        initial_values = [argument.value for argument in arguments]
        outputs = list(map(trace.lift_value, function(*arguments)))
    bindings = [
        *map(InputBinding, initial_values, [argument.value for argument in arguments]),
        *trace.captured_inputs,
    ]
    updates = {index: x.final for index, x in enumerate(bindings) if x.final is not x.initial}
    return trace.builder.build_graph([x.initial for x in bindings], outputs, updates, trace.checks)


def _has_traced_leaf(tree: object) -> bool:
    return any(map(is_traced_array, pytree.list_leaves(tree)))


def _list_array_types(arrays: Iterable[Array]) -> tuple[ArrayType, ...]:
    return tuple([ArrayType(np.shape(array), np.result_type(array)) for array in arrays])


def _get_name(function: Function) -> str:
    return getattr(function, "__name__", repr(function))

"""`fused`: a formula of many ops as one op, which eager mode runs natively in both directions.

Its derivative is not written by hand. The formula and its backward pass are traced together, once
for each signature, and the graph is split where the passes meet.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import wraps
from typing import Any, ParamSpec, TypeVar

from ..arrays.device import devices_by_type
from ..arrays.eager_kernels import are_eager_kernels_enabled
from ..arrays.memory_format import is_channels_last
from ..arrays.tracing import Trace, is_traced, tracing_state
from ..core.context import context
from ..core.op import Op
from ..core.tensor import Tensor, wrap_array
from ..fast_paths.forward import apply_fast
from ..utils import pytree
from .executable_cache import KeyedCache
from .fused_op import FusedCall, FusedKey, FusedOp, FusedSpecialization, OperandSignature

P = ParamSpec("P")
R = TypeVar("R")

FUSED_SIZES = range(1 << 10, 1 << 22)  # of the largest operand; a smaller formula keeps its nodes
MIN_SUBPROGRAM_VALUE_COUNT = 100  # `compile` reuses the code of a formula this long, if it recurs
MAX_SPECIALIZATION_COUNT = 256

# It is not in the wrappers' closures, where a compiled function would guard its contents.
_specializations = KeyedCache[FusedSpecialization](MAX_SPECIALIZATION_COUNT)


def fused(formula: Callable[P, R]) -> Callable[P, R]:
    """Run a function of tensors, and its derivative, natively as one op.

    The results and gradients, to any order, are the formula's. It runs unfused on small tensors,
    under `recompute`, on a GPU, and while eager kernels are off or unavailable. So it does under
    `compile`, unless it is long and recurs. If a Python value that it reads changes, it is traced
    again, and after 8 such values it runs unfused. It also does if it calls an impure function,
    such as `time.time`.

    Args:
        formula: Takes tensors or None by position, and immutable static arguments by keyword. It
            writes to none of them, and returns a tensor, or several of which it has detached all
            but the first. Any other function runs unfused.

    Returns:
        A function with the signature of `formula`. It raises `CompileError` if the formula uses a
        tensor that is not an argument, `ag.random` or `ag.host`.
    """
    op = FusedOp(formula.__name__.lstrip("_"))

    @wraps(formula)
    def call_fused(*args: Any, **kwargs: Any) -> Any:
        operands = [x for x in args if x is not None]
        is_fusible = not (context.interceptors or any(map(_is_mutable, kwargs.values())))
        if not is_fusible or not _should_fuse(operands):
            return formula(*args, **kwargs)
        signatures = tuple(map(_get_operand_signature, args))
        key = formula, signatures, tuple(map(_make_argument_key, kwargs.items()))
        if (trace := tracing_state.trace) is None:
            specialization = _specializations.get_or_create(key, _specialize_formula, key, operands)
            if specialization is None or specialization.program is None:
                return formula(*args, **kwargs)
        else:
            specialization = _get_traced_specialization(trace, key, operands)
            if specialization.program is None or not specialization.program.can_inline:
                initial_count = trace.value_count
                result = formula(*args, **kwargs)  # as ops, which can be fused with their neighbors
                specialization.traced_value_count = trace.value_count - initial_count
                return result
        call = FusedCall(specialization, specialization.program, operands)
        leaves = apply_fast(op, (*operands, call)), *map(wrap_array, call.detached_results)
        return pytree.replace_leaves(specialization.structure, leaves)

    return call_fused


def _specialize_formula(key: FusedKey, operands: Sequence[Tensor]) -> FusedSpecialization:
    specialization = FusedSpecialization(key)
    specialization.compile_passes(operands)
    return specialization


def _get_traced_specialization(
    trace: Trace, key: FusedKey, operands: Sequence[Tensor]
) -> FusedSpecialization:
    """Compile a formula only if it is long and recurs, as a chunk of a long sequence does."""
    specialization = trace.memo.get(key)
    if specialization is None or not specialization.is_valid():
        specialization = trace.memo[key] = FusedSpecialization(key)
    elif specialization.traced_value_count >= MIN_SUBPROGRAM_VALUE_COUNT:
        specialization.compile_passes(operands)
    return specialization


def _get_operand_signature(x: Tensor | None) -> OperandSignature | None:
    if x is None:
        return None
    value, needs_gradient = x._value, x._node is not None and context.grad_enabled
    return value.shape, value.dtype, needs_gradient, value.ndim >= 4 and is_channels_last(value)


def _is_mutable(argument: object) -> bool:
    """Return whether a static argument can change. A trace would also give it no gradient."""
    if argument is None or type(argument) in (float, int, bool, str):
        return False
    if isinstance(argument, tuple):
        return any(map(_is_mutable, argument))
    if is_traced(argument) or isinstance(argument, Tensor):
        return True
    is_function = isinstance(argument, Op) or (callable(argument) and hasattr(argument, "__name__"))
    return type(argument).__hash__ in (None, object.__hash__) and not is_function


def _make_argument_key(argument: tuple[str, object]) -> tuple[str, object, str]:
    """2 equals 2.0, and 0.0 equals -0.0, yet each needs a trace of its own."""
    name, value = argument
    return name, value, "" if callable(value) else repr(value)


def _should_fuse(operands: Sequence[Tensor]) -> bool:
    max_size = 0
    for x in operands:
        if not isinstance(x, Tensor) or not devices_by_type[type(x._value)].is_host:
            return False
        if (size := x._value.size) > max_size:
            max_size = size
    if tracing_state.trace is not None:
        return max_size > 1
    return max_size in FUSED_SIZES and are_eager_kernels_enabled()

"""The op that stands for a fused formula, and its backward pass."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from operator import is_
from threading import get_ident
from typing import TYPE_CHECKING, Any

import numpy as np

from ..arrays.tracing import tracing_state
from ..core.backward import propagate_to_parents
from ..core.gradients import MaskedGradient, SparseGradient, is_known_all_true
from ..core.graph import Node
from ..core.op import SAVE_ALL, Op, PerOperand
from ..core.tensor import Tensor, unwrap_tensor, wrap_array
from ..errors import CompileError
from ..transforms.graph_gradients import get_saved_tensors
from ..transforms.linearization import Linearization
from ..typing import Array, DType, Shape
from ..utils import pytree

if TYPE_CHECKING:
    from .partition import Backward, PartitionedProgram

OperandSignature = tuple[Shape, DType, bool, bool]  # also: needs a gradient, is channels-last
# The formula, its operands, and the name, value and text of each static argument.
FusedKey = tuple[
    Callable[..., object], tuple[OperandSignature | None, ...], tuple[tuple[str, object, str], ...]
]
Formula = Callable[..., object]
Gradient = Array | MaskedGradient


class FusedOp(Op):
    """An op of any number of operands, and then a `FusedCall`, which does the work."""

    accepts_masked_gradient = True

    def __init__(self, name: str) -> None:
        self.name, self.static_argument_count = name, 1
        self.forward = lambda *arguments: arguments[-1].run_forward(arguments[:-1])
        self.vjps = PerOperand(
            lambda index: lambda g, saved: saved[-2].take_gradient(g, saved[:-2], index)
        )
        self.saved_value_masks = PerOperand(lambda index: SAVE_ALL)


class _NotFusibleError(Exception):
    """A formula does more than one op can."""


class FusedSpecialization:
    """A formula for one signature of its operands, and one set of static arguments.

    Attributes:
        tracked_indices: The indices of the operands that need a gradient.
        program: Both passes, or None if they are not compiled.
        structure: The pytree structure of the result.
        traced_value_count: Under `compile`, the number of values that an unfused call added.
    """

    def __init__(self, key: FusedKey) -> None:
        self.formula, signatures, static_arguments = key
        self._kwargs = {name: value for name, value, _ in static_arguments}
        self._are_present = [signature is not None for signature in signatures]
        self.tracked_indices = [
            index
            for index, (_, _, needs_gradient, _) in enumerate(filter(None, signatures))
            if needs_gradient
        ]
        self.program: PartitionedProgram | None = None
        self.allocations: dict[int, int] = {}
        self.check_guards: Callable[[], bool] | None = None
        self.structure: object = None
        self.traced_value_count = 0
        self._is_compilation_attempted = False
        self._masked_program: PartitionedProgram | None = None
        self._has_masks: list[bool] = []  # for each gradient of `_masked_program`

    def is_valid(self) -> bool:
        """Return whether the Python values that the formula reads are as they were traced."""
        return self.check_guards is None or self.check_guards()

    def compile_passes(self, operands: Sequence[Tensor]) -> None:
        """Set `program`, unless the formula cannot be fused. Only the first call has an effect."""
        from .function_guard import FunctionGuard, ImpureCallError  # these load the compiler
        from .partition import PartitionedProgram

        if self._is_compilation_attempted:
            return
        self._is_compilation_attempted = True
        guard = FunctionGuard([self.formula, *self._kwargs.values()])
        if not guard.is_complete:
            return
        trace_forward = partial(
            self._trace_forward,
            lambda *args, **kwargs: guard.call_checked(self.formula, args, kwargs),
        )
        try:
            program = PartitionedProgram(trace_forward, list(map(unwrap_tensor, operands)))
        except (_NotFusibleError, ImpureCallError):
            return
        self.program, self.check_guards = program, guard.finish_trace()
        self.allocations.update(program.allocations)

    def _trace_forward(
        self, formula: Formula, *arrays: Array
    ) -> tuple[list[Array], Backward | None]:
        linearization = self._linearize_formula(formula, list(map(wrap_array, arrays)))
        self.structure = pytree.map_leaves(lambda leaf: None, linearization.result)

        def trace_backward(g: Array) -> list[Array]:
            seeds = [g] + [None] * (len(linearization.outputs) - 1)
            return list(map(unwrap_tensor, linearization.compute_vjp(seeds)))

        results = list(map(unwrap_tensor, linearization.outputs))
        return results, trace_backward if self.tracked_indices else None

    def _linearize_formula(self, formula: Formula, operands: Sequence[Tensor]) -> Linearization:
        def call_with_tracked(tracked_operands: Sequence[Tensor]) -> object:
            replacements = dict(zip(self.tracked_indices, tracked_operands, strict=True))
            return self._call_formula(
                formula, [replacements.get(i, x) for i, x in enumerate(operands)]
            )

        return Linearization(call_with_tracked, tuple([operands[i] for i in self.tracked_indices]))

    def _call_formula(self, formula: Formula, operands: Sequence[Tensor]) -> object:
        """An op changes no operand, and only one of its results has a gradient."""
        initial_arrays, remaining = list(map(unwrap_tensor, operands)), iter(operands)
        args = [next(remaining) if is_present else None for is_present in self._are_present]
        result = formula(*args, **self._kwargs)
        leaves = pytree.list_leaves(result)
        are_tensors = leaves and all(isinstance(x, Tensor) for x in leaves)
        is_pure = all(map(is_, initial_arrays, map(unwrap_tensor, operands)))
        if not (are_tensors and is_pure) or any(x.requires_grad for x in leaves[1:]):
            raise _NotFusibleError
        return result

    def differentiate_unfused(self, operands: Sequence[Any], g: Gradient) -> list[Gradient]:
        """Run the formula again, op by op, and return the gradients with their masks.

        If `operands` and `g` are tensors, so are the gradients, and they are recorded.
        """
        if not self.is_valid():
            raise CompileError(
                f"this gradient of the fused function {self.formula.__name__} must run it again, "
                "but a Python value that it reads has changed since the forward pass. Pass that "
                "value as a keyword argument, or remove ag.fused"
            )
        is_recorded = isinstance(g.values if isinstance(g, MaskedGradient) else g, Tensor)
        with np.errstate(all="ignore"):  # as in the native forward pass
            linearization = self._linearize_formula(
                self.formula, operands if is_recorded else list(map(wrap_array, operands))
            )
        gradients = _backpropagate_to_sources(linearization, g, is_recorded)
        for position, index in enumerate(self.tracked_indices):
            if gradients[position] is None:  # the result does not depend on this operand
                zeros = np.zeros(operands[index].shape, operands[index].dtype)
                gradients[position] = wrap_array(zeros) if is_recorded else zeros
        return gradients

    def run_masked_backward(
        self, operands: Sequence[Array], g: MaskedGradient, gradients: Sequence[Array] | None
    ) -> list[Gradient]:
        """Return what `differentiate_unfused` does, from an executable that is compiled once.

        Args:
            operands: The arrays of the forward pass.
            g: The gradient of the result.
            gradients: The gradients, if only their masks are needed. All calls must agree in this.
        """
        from .partition import PartitionedProgram

        inputs = [*operands, g.values, np.broadcast_to(g.mask, g.shape)]
        if self._masked_program is None:
            trace_pass = partial(self._trace_masked_backward, gradients is None)
            self._masked_program = PartitionedProgram(trace_pass, inputs)
            self.allocations.update(self._masked_program.allocations)
        if gradients is not None and not any(self._has_masks):
            return list(gradients)
        if tracing_state.trace is not None and not self._masked_program.can_inline:
            return self.differentiate_unfused(operands, g)
        (_, *outputs), _ = self._masked_program.run_forward(inputs)
        remaining = iter(outputs)
        gradients = gradients or [next(remaining) for _ in self._has_masks]
        return [
            MaskedGradient(values, next(remaining)) if has_mask else values
            for values, has_mask in zip(gradients, self._has_masks, strict=True)
        ]

    def _trace_masked_backward(self, needs_values: bool, *inputs: Array) -> tuple[list[Any], None]:
        """Return a placeholder, since a program needs a result, the gradients and their masks."""
        *operands, values, mask = inputs
        gradients = self.differentiate_unfused(operands, MaskedGradient(values, mask))
        self._has_masks = [isinstance(x, MaskedGradient) for x in gradients]
        arrays = [x.values if isinstance(x, MaskedGradient) else x for x in gradients]
        masks = [
            np.broadcast_to(x.mask, x.shape) for x in gradients if isinstance(x, MaskedGradient)
        ]
        return [np.zeros(()), *(arrays if needs_values else ()), *masks], None


def _backpropagate_to_sources(
    linearization: Linearization, seed: Gradient, is_recorded: bool
) -> list[Any]:
    """Unlike `compute_vjp`, keep the mask of each gradient, for the ops before the formula."""
    get_saved_values = get_saved_tensors if is_recorded else Node.get_saved_values
    root = linearization.outputs[0].node
    pending: dict[Node, Any] = {root: seed} if root else {}
    for node in reversed(linearization.nodes):
        if node.parents and node in pending and node not in linearization.sources:
            gradient, mask = _materialize_gradient(pending.pop(node))
            propagate_to_parents(node, gradient, mask, get_saved_values(node), pending, None)
    gradients = [_materialize_gradient(pending.get(node)) for node in linearization.sources]
    return [values if mask is None else MaskedGradient(values, mask) for values, mask in gradients]


def _materialize_gradient(gradient: object) -> tuple[Any, Any]:
    return gradient.materialize() if isinstance(gradient, SparseGradient) else (gradient, None)


class FusedCall:
    """One call: the residuals of its forward pass, and the gradients that no VJP has taken yet."""

    def __init__(
        self,
        specialization: FusedSpecialization,
        program: PartitionedProgram,
        operands: Sequence[Tensor],
    ) -> None:
        self._operand_nodes = [x._node for x in operands]
        self._specialization, self._program = specialization, program
        self._is_traced = tracing_state.trace is not None
        # By thread, since several may differentiate one graph: the seed, and its gradients.
        self._pending: dict[int, tuple[object, dict[int, Gradient]]] = {}

    def run_forward(self, arrays: Sequence[Array]) -> Array:
        """Return the first result, and keep the others as `detached_results`."""
        (result, *self.detached_results), self._residuals = self._program.run_forward(arrays)
        return result

    def take_gradient(self, g: Gradient, operands: Sequence[Array], index: int) -> Gradient:
        """One pass computes the gradients of all operands, and each VJP then takes one."""
        seed = g.values if isinstance(g, MaskedGradient) else g  # each VJP gets a new wrapper
        thread_id = get_ident()
        pending_seed, gradients = self._pending.pop(thread_id, (None, {}))
        if seed is not pending_seed or index not in gradients:
            indices = self._specialization.tracked_indices
            gradients = dict(zip(indices, self._compute_gradients(g, seed, operands), strict=True))
        gradient = gradients.pop(index)
        if gradients:
            self._pending[thread_id] = seed, gradients
        return gradient

    def _compute_gradients(
        self, g: Gradient, seed: Array, operands: Sequence[Array]
    ) -> Sequence[Gradient]:
        specialization = self._specialization
        # An eager program shares an arena, and may call NumPy, so it cannot be a subprogram.
        if isinstance(seed, Tensor) or (tracing_state.trace is not None and not self._is_traced):
            return specialization.differentiate_unfused(operands, g)
        if not isinstance(g, MaskedGradient):
            return self._program.run_backward(operands, self._residuals, g)
        if self._is_traced:
            return specialization.run_masked_backward(operands, g, None)
        # A mask only clears elements that are zero unless a NaN or an infinity reaches them.
        gradients = self._program.run_backward(operands, self._residuals, seed)
        if not all(map(is_known_all_true, map(np.isfinite, gradients))):
            return specialization.differentiate_unfused(operands, g)
        nodes = [self._operand_nodes[index] for index in specialization.tracked_indices]
        may_have_discarded_elements = any(  # a leaf has no use for a mask
            node and node.parents and not is_known_all_true(gradient != 0)
            for node, gradient in zip(nodes, gradients, strict=True)
        )
        if not may_have_discarded_elements or not specialization.is_valid():
            return gradients
        return specialization.run_masked_backward(operands, g, gradients)

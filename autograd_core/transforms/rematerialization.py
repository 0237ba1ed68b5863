"""Rematerialization: free a function's intermediate arrays, and recompute them when needed.

The function runs once, and records the usual graph. Its nodes then keep only a list of steps, which
is replayed when the backward pass first needs a saved value. None of the user's Python runs twice,
so random draws, running statistics and later changes to parameters need no special care.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, ParamSpec, TypeVar

from ..arrays.device import unwrap_device_array
from ..core.context import Interceptor, context, intercept_ops
from ..core.graph import MAX_SNAPSHOT_SIZE, Node, Released
from ..core.op import Op
from ..core.storage import read_operand
from ..core.tensor import Tensor
from ..ops.gather import gather
from ..ops.indexing import assign_in_place_op, assign_op
from ..utils import pytree
from ..utils.wrappers import wrap_function

P = ParamSpec("P")
T = TypeVar("T")


def recompute(function: Callable[P, T]) -> Callable[P, T]:
    """Trade time for memory: keep the inputs of `function`, but not its intermediate values.

    Args:
        function: A function or a module.

    Returns:
        A function with the same results and gradients, whose ops run again in the backward pass.
    """
    return wrap_function(_call_and_release, function)


def _call_and_release(function: Callable[..., T], /, *args: object, **kwargs: object) -> T:
    if not context.grad_enabled or any(type(x) is _Tape for x in context.interceptors):
        return function(*args, **kwargs)
    tape = _Tape()
    with intercept_ops(tape):
        result = function(*args, **kwargs)
    outputs = [y.node for y in pytree.list_leaves(result) if isinstance(y, Tensor)]
    _release_activations(tape, outputs)
    return result


class _Tape(Interceptor):
    """Collects each recorded node with all of its arguments and its result."""

    def __init__(self) -> None:
        self.values: dict[Node, list[Any]] = {}
        self.nodes: list[Node] = []
        self.untaped_nodes: set[Node] = set()

    def after_op(self, op: Op, arguments: Sequence[Any], result: Tensor) -> None:
        node = result._node
        if node is None:
            return
        self.nodes.append(node)
        # Element writes, and the views and reads between them, save no arrays. Taping them would
        # keep every version of the array alive, and force each write to copy it.
        is_write = op in (assign_op, assign_in_place_op) and result.size > MAX_SNAPSHOT_SIZE
        is_read = (op is gather or op.is_data_movement) and node.parents[0] in self.untaped_nodes
        if is_write or is_read:
            self.untaped_nodes.add(node)
        else:
            operands, static_arguments = op.split_arguments(arguments)
            values = [*map(read_operand, operands), *static_arguments, result._value]
            self.values[node] = values


class _StepResult(NamedTuple):
    """A placeholder for the result of an earlier step."""

    step_index: int


class _Replay:
    def __init__(self) -> None:
        self.steps: list[tuple[Op, list[Any]]] = []
        self._saved_values: dict[int, list[Any]] = {}

    def pop_saved_values(self, step_index: int) -> list[Any]:
        """Hand over one step's values, so that they are freed once its VJPs have run."""
        if step_index not in self._saved_values:
            results: list[Any] = []
            for index, (op, arguments) in enumerate(self.steps):
                values = [results[x.step_index] if type(x) is _StepResult else x for x in arguments]
                results.append(op.forward(*values))
                self._saved_values[index] = [*values, results[-1]]
        return self._saved_values.pop(step_index)


class RematerializedValues(NamedTuple):
    """The `SavedValueLoader` of a node whose saved values are recomputed."""

    replay: _Replay
    step_index: int

    def load_values(self, node: Node) -> list[Any]:
        return self.replay.pop_saved_values(self.step_index)

    def get_static_arguments(self) -> Sequence[Any]:
        op, arguments = self.replay.steps[self.step_index]
        return op.split_arguments(arguments)[1]


def _release_activations(tape: _Tape, outputs: list[Node | None]) -> None:
    live_nodes = set(outputs)
    for node in reversed(tape.nodes):
        if node in live_nodes:
            live_nodes.update(node.parents)
    replay = _Replay()
    results: dict[int, _StepResult] = {}  # by the array's id; the tape keeps the arrays alive
    for node, (*arguments, out) in tape.values.items():
        if node in live_nodes and not isinstance(node.saved, Released):
            step_index = len(replay.steps)
            arguments = [results.get(id(unwrap_device_array(x)), x) for x in arguments]
            replay.steps.append((node.op, arguments))
            results[id(unwrap_device_array(out))] = _StepResult(step_index)
            node.saved = RematerializedValues(replay, step_index)

"""`detect_anomaly`: an interceptor that stops at the first NaN or infinity."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from ..arrays.device import to_host
from ..arrays.tracing import tracing_state
from ..core.context import Interceptor, NodeGradients, context
from ..core.graph import ArraySpec, Node, sort_nodes
from ..core.op import ElementwiseOp, Op
from ..core.tensor import Tensor, unwrap_tensor
from ..typing import Array, Shape
from ..utils.source_info import get_user_line
from .host_copy import copy_graph_to_host
from .replay import reconstruct_saved_values, replay_backward_pass

MAX_DESCRIBED_OPERANDS = 6
ElementIndex = tuple[int, ...]


@contextmanager
def detect_anomaly(*, allow_infinity: bool = False) -> Iterator[None]:
    """Raise at the first NaN or infinity that this thread computes, forward or backward.

    Use it as `with detect_anomaly():` or `@detect_anomaly()`. Inside, ops are slower, and compiled
    functions run eagerly. Other threads are not affected.

    Args:
        allow_infinity: Raise only for NaN, in code that uses infinities on purpose, as masks do.

    Raises:
        FloatingPointError: With the op, the user's line and the inputs.
    """
    if (trace := tracing_state.trace) is not None:
        raise trace.make_unsupported_error(
            "detect_anomaly() is entered here", "Put it around the call"
        )
    outer_interceptors = context.interceptors
    detector = _AnomalyDetector(allow_infinity)
    others = []
    for interceptor in outer_interceptors:
        if isinstance(interceptor, _AnomalyDetector):  # the inner block's setting replaces it
            detector.source_lines = interceptor.source_lines
        else:
            others.append(interceptor)
    context.interceptors = (*others, detector)
    try:
        with np.errstate(all="ignore"):  # NumPy's warning would come sooner, and say less
            yield
    finally:
        context.interceptors = outer_interceptors


class _AnomalyDetector(Interceptor):
    def __init__(self, allow_infinity: bool) -> None:
        self.allow_infinity = allow_infinity
        self.source_lines: dict[int, str] = {}  # by the node's id, so as to keep no graph alive
        self.is_in_vjp = False  # then a NaN may yet be discarded, so only the gradient counts

    def find_anomaly(self, values: np.ndarray) -> ElementIndex | None:
        """Return the index of the first element that is not allowed."""
        is_anomaly = np.isnan(values) if self.allow_infinity else ~np.isfinite(values)
        if not is_anomaly.any():
            return None
        return tuple(map(int, np.unravel_index(is_anomaly.argmax(), is_anomaly.shape)))

    def after_op(self, op: Op, arguments: Sequence[Any], result: Tensor) -> None:
        line, out = get_user_line(), _read_on_host(result)
        if result.node is not None:
            self.source_lines[id(result.node)] = line
        index = None if self.is_in_vjp else self.find_anomaly(out)
        if index is None:
            return
        operands, _ = op.split_arguments(arguments)
        values = [_read_on_host(operand) for operand in operands]
        names = [getattr(operand, "name", None) for operand in operands]
        inputs = _describe_inputs(op, values, names, index, out.shape)
        if any(self.find_anomaly(value) is not None for value in values):
            inputs += "\nAn input was already non-finite: check the data, or the last update."
        raise FloatingPointError(
            f"{op.name} gave {_describe_element(out, index)} in the forward pass, at\n"
            f"{line}\n{inputs}"
        )

    def wrap_backward_pass(
        self, order: Sequence[Node], seed: Array, gradients: NodeGradients
    ) -> NodeGradients:
        while True:
            was_in_vjp, self.is_in_vjp = self.is_in_vjp, True
            try:
                node, gradient = next(gradients, (None, None))
            finally:
                self.is_in_vjp = was_in_vjp
            if node is None:
                return
            # The root of several outputs has a list of seeds.
            is_checked = not was_in_vjp and type(gradient) is not list
            if is_checked and self.find_anomaly(_read_on_host(gradient)) is not None:
                raise FloatingPointError(self._find_cause(order, _read_on_host(seed), node))
            yield node, gradient

    def _find_cause(self, order: Sequence[Node], seed: np.ndarray, target: Node) -> str:
        """Replay the pass, to find which consumer's contribution spoiled `target`'s gradient."""
        if target is order[-1]:
            return "the gradient that the backward pass starts from is not finite"
        edges = [
            (node, operand_index)
            for node in reversed(order)
            for operand_index, parent in enumerate(node.parents)
            if parent is target
        ]
        host_nodes = copy_graph_to_host(sort_nodes(order[-1]))
        host_order = [host_nodes[node] for node in order[order.index(target) :]]
        gradients = replay_backward_pass(host_order, seed, lambda n: n is host_order[0], np.array)
        for node, operand_index in edges:
            host_node = host_nodes[node]
            contribution = np.asarray(gradients.get((host_node, operand_index), 0.0))
            if (index := self.find_anomaly(contribution)) is not None:
                operands, _ = node.op.split_arguments(reconstruct_saved_values(host_node)[:-1])
                values = [*operands, gradients[host_node]]
                names = [parent.name for parent in node.parents]
                return (
                    f"{node.op.name} gave {_describe_element(contribution, index)} in the backward "
                    f"pass, as the gradient of its input {operand_index + 1}. "
                    f"{self._describe_origin(node)}\n"
                    + _describe_inputs(node.op, values, names, index, contribution.shape)
                )
        first_consumer, _ = edges[0]
        return (
            f"a gradient overflowed in the backward pass, as {len(edges)} finite contributions "
            f"were summed. The first came from {first_consumer.op.name}. "
            + self._describe_origin(first_consumer)
        )

    def _describe_origin(self, node: Node) -> str:
        if id(node) in self.source_lines:
            return f"The op ran at\n{self.source_lines[id(node)]}"
        return "To see the op's line, run the forward pass inside detect_anomaly() too."


def _read_on_host(data: Any) -> np.ndarray:
    return to_host(unwrap_tensor(data))


def _describe_element(values: np.ndarray, index: ElementIndex) -> str:
    return f"{values[index]} at {list(index)}" if index else f"{values[index]}"


def _describe_inputs(
    op: Op, values: Sequence[Any], names: Sequence[str | None], index: ElementIndex, shape: Shape
) -> str:
    """Return a line for each input. A value beyond `names` is the gradient of the op's result."""
    titles = [f"input {n} ({name})" if name else f"input {n}" for n, name in enumerate(names, 1)]
    lines = []
    for title, value in zip([*titles, "gradient of the result"], values, strict=False):
        is_aligned = isinstance(op, ElementwiseOp) and getattr(value, "shape", ()) == shape
        lines.append(f"  {title}: {_describe_value(value, index if is_aligned else ())}")
    if len(lines) > MAX_DESCRIBED_OPERANDS:
        lines[MAX_DESCRIBED_OPERANDS:] = [f"  and {len(lines) - MAX_DESCRIBED_OPERANDS} more"]
    return "\n".join(lines)


def _describe_value(value: np.ndarray | ArraySpec, index: ElementIndex) -> str:
    if isinstance(value, ArraySpec) or not np.size(value):
        return f"shape {value.shape}"
    if not np.ndim(value):
        return str(value)
    finite = value[np.isfinite(value)]
    text = (f"{_describe_element(value, index)}; " if index else "") + f"shape {value.shape}"
    if finite.size:
        text += f", from {finite.min():.6g} to {finite.max():.6g}"
    if finite.size < value.size:
        text += f", {value.size - finite.size} not finite"
    return text

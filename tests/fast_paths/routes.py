"""Runs a program on the fast and the generic route, and compares everything that is observable."""

from contextlib import nullcontext
from typing import NamedTuple

import numpy as np

import autograd_core as ag
from autograd_core.core.backward import backpropagate
from autograd_core.core.context import Interceptor, intercept_ops
from autograd_core.core.forward import apply
from autograd_core.core.graph import ArraySpec, Released
from autograd_core.fast_paths import scalar
from autograd_core.utils import pytree

from ..core.measurement import count_python_calls


class CallCounts(NamedTuple):
    generic_forward: int
    generic_backward: int
    fast_forward: int
    fast_backward: int


def describe_value(value):
    """Return a form of `value` that compares equal only if its dtype and all its bits are equal."""
    if isinstance(value, ag.Tensor):
        return "Tensor", value.requires_grad, value.name, describe_value(value.numpy())
    if isinstance(value, ArraySpec):
        return "ArraySpec", value.shape, value.dtype
    if isinstance(value, np.ndarray | np.generic):
        return (
            type(value).__name__,
            value.shape,
            value.dtype,
            value.tobytes(),
        )  # a scalar equals a 0-d array
    if isinstance(value, list | tuple):
        return [describe_value(item) for item in value]
    return type(value).__name__, None if callable(value) else repr(value)


def describe_graph(tensor):
    """Return the fields of each node that `tensor` depends on, with indices for its parents."""
    order = ag.topological_order(tensor)
    node_indices = {node: index for index, node in enumerate(order)}
    return [
        {
            "op": node.op.name,
            "parents": [node_indices[parent] for parent in node.parents],
            "name": node.name,
            "scope": _list_scope_names(node.scope),
            "value": describe_value(node.value),
            "grad": describe_value(node.grad),
            "has_owner": node.owner is not None,
            "is_released": isinstance(node.saved, Released),
            "saved": describe_value(
                node.saved if isinstance(node.saved, Released) else node.get_saved_values()
            ),
        }
        for node in order
    ]


def _list_scope_names(scope):
    return [] if scope is None else [*_list_scope_names(scope.parent), scope.name]


def describe_results(results):
    """Describe each leaf of the pytree `results`, and the graph of each tensor."""
    return [
        (describe_value(leaf), describe_graph(leaf) if isinstance(leaf, ag.Tensor) else None)
        for leaf in pytree.list_leaves(results)
    ]


def describe_outcome(function):
    """Describe the results of `function()`, or the class and message of its error."""
    try:
        return describe_results(function())
    except (ArithmeticError, IndexError, RuntimeError, TypeError, ValueError) as error:
        return type(error), str(error)


def run_on_route(program, is_generic):
    """Return `program()` and its call counts. Any interceptor selects the generic route."""
    results = []
    with intercept_ops(Interceptor()) if is_generic else nullcontext(), np.errstate(all="ignore"):
        calls = count_python_calls(lambda: results.append(program()))
    entry_count = calls[scalar.apply_fast.__code__] + calls[ag.Tensor.__mul__.__code__]
    return results[0], CallCounts(
        generic_forward=calls[apply.__code__],
        generic_backward=calls[backpropagate.__code__],
        fast_forward=entry_count - calls[apply.__code__],
        fast_backward=calls[scalar._visit_nodes.__code__],
    )


def assert_routes_match(program, has_backward_pass=True):
    """Assert that `program()` returns equal descriptions on both routes, and that each one ran."""
    actual, fast_counts = run_on_route(program, is_generic=False)
    expected, generic_counts = run_on_route(program, is_generic=True)
    assert actual == expected
    assert fast_counts.fast_forward > 0
    assert generic_counts.generic_forward > fast_counts.generic_forward
    assert generic_counts.fast_backward == 0
    if has_backward_pass:
        assert fast_counts.fast_backward > 0
        assert generic_counts.generic_backward > fast_counts.generic_backward

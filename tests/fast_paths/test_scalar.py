"""The scalar operators and `backpropagate_fast` against the generic passes."""

import operator
import random

import numpy as np
import pytest

import autograd_core as ag
from autograd_core.core.backward import backpropagate
from autograd_core.core.graph import Node
from autograd_core.fast_paths.scalar import ScalarBinaryNode, backpropagate_fast

from .routes import (
    assert_routes_match,
    describe_outcome,
    describe_results,
    describe_value,
    run_on_route,
)

OPERATORS = [operator.add, operator.sub, operator.mul, operator.truediv, operator.pow]
UNARY_FUNCTIONS = [
    np.tanh,
    ag.relu,
    lambda x: np.where(x > 0, np.sqrt(x) * x, 0),
    lambda x: x.astype(np.float32),
    lambda x: x.detach(),
]


def build_random_graph(seed):
    """Return the leaves and all the tensors of a scalar graph. The last depends on all others."""
    generator = random.Random(seed)
    leaves = [ag.variable(generator.uniform(0.5, 2), f"leaf{index}") for index in range(3)]
    tensors = [*leaves, ag.Tensor(1.25, name="constant")]
    for step in range(25):
        x, y, choice = generator.choice(tensors), generator.choice(tensors), generator.random()
        with ag.name_scope(f"scope{step % 3}"):
            if choice < 0.65:
                tensors.append(generator.choice(OPERATORS[:4])(x, y))
            elif choice < 0.7:
                tensors.append(abs(x) ** np.tanh(y))
            elif choice < 0.8:
                constant = generator.choice([2, 0.5, True, np.float32(3), np.float64(0.25)])
                tensors.append(generator.choice(OPERATORS[:4])(constant, x))
            elif choice < 0.95:
                tensors.append(generator.choice(UNARY_FUNCTIONS)(x))
            else:
                generator.choice(leaves).data += 0.125
    tensors.append(sum(tensors[1:], tensors[0]))
    return leaves, tensors


@pytest.mark.parametrize("seed", range(40))
def test_random_scalar_program_is_bitwise_equal_on_both_routes(seed):
    def run_program():
        leaves, tensors = build_random_graph(seed)
        y = tensors[-1]
        forward_description = describe_results(y)
        partial_gradients = ag.gradients(y, leaves[:1])
        (first_order,) = ag.gradients(y, leaves[1:2], create_graph=True)
        second_order = ag.gradients(first_order * y, leaves)
        y.backward()
        results = [y, partial_gradients, second_order, [x.grad for x in tensors]]
        return forward_description, describe_results(results), describe_outcome(y.backward)

    assert_routes_match(run_program)


@pytest.mark.parametrize("has_inactive_nodes", [False, True])
@pytest.mark.parametrize("seed", range(10))
def test_backpropagate_fast_yields_same_gradients_in_same_order(seed, has_inactive_nodes):
    with np.errstate(all="ignore"):
        order = ag.topological_order(build_random_graph(seed)[1][-1])
        assert any(type(node) is ScalarBinaryNode for node in order)
        active_nodes = set(order) - set(order[:-1:5]) if has_inactive_nodes else None
        actual, expected = (
            [(node, describe_value(g)) for node, g in run_pass(order, np.float64(1), active_nodes)]
            for run_pass in (backpropagate_fast, backpropagate)
        )
    assert actual == expected


@pytest.mark.parametrize("apply_operator", OPERATORS)
def test_only_fast_route_records_scalar_nodes(apply_operator):
    def get_node_class():
        return type(apply_operator(ag.variable(2.0), ag.Tensor(3.0)).node)

    assert run_on_route(get_node_class, is_generic=False)[0] is ScalarBinaryNode
    assert run_on_route(get_node_class, is_generic=True)[0] is Node


@pytest.mark.parametrize("apply_operator", OPERATORS)
def test_special_values_are_bitwise_equal_on_both_routes(apply_operator):
    special_values = [0.0, -0.0, -1.5, 2.0, np.inf, np.nan]

    def run_program():
        results = []
        for left in special_values:
            for right in special_values:
                x, y = ag.variable(left), ag.variable(right)
                z = apply_operator(x, y)
                z.backward()
                results += [z, x.grad, y.grad]
        return describe_results(results)

    assert_routes_match(run_program)


def test_scalar_operator_uses_current_value_of_overwritten_result():
    def run_program():
        x = ag.variable(2.0)
        y = x * x
        y.data = 10.0
        (z := y * x).backward()
        assert (z.item(), x.grad) == (20, 18)
        return describe_results(z)

    assert_routes_match(run_program)


def test_scalar_operator_records_nothing_under_no_grad():
    x = ag.variable(2.0)
    with ag.no_grad():
        assert (x * x).node is None


def test_scalar_matmul_error_is_equal_on_both_routes():
    x = ag.variable(2.0)
    actual, expected = (
        run_on_route(lambda: describe_outcome(lambda: x @ x), is_generic)[0]
        for is_generic in (False, True)
    )
    assert actual == expected

"""Random programs with sharing, broadcasting, mutation and repeated passes.

The reference is naive forward mode: each array carries its whole Jacobian
with respect to the leaves, and nothing is ever shared. tests/views covers views.
"""

from itertools import pairwise

import numpy as np
from hypothesis import HealthCheck, given, settings, strategies as st
from numpy.testing import assert_allclose

import autograd_core as ag

KEYS = [
    0,
    -1,
    slice(1, None),
    slice(None, None, -1),
    [1, 0, 1],
    (..., None),
    (..., 0),
    (..., [0, 0]),
]
ACTIONS = """
    add multiply tanh sum transpose read where constant recompute
    assign assign_scalar add_in_place scale_leaf scale_result export backward zero_grad
""".split()
programs = st.lists(
    st.tuples(st.sampled_from(ACTIONS), *[st.integers(0, 99)] * 3), min_size=5, max_size=30
)
deterministic = settings(
    derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)


class Dual:
    """A value and its Jacobian, whose axis 0 has one index for each element of the leaves."""

    def __init__(self, value, jacobian):
        self.value, self.jacobian = np.array(value), np.array(jacobian)

    def apply_linear(self, linear):
        return Dual(linear(self.value), [linear(row) for row in self.jacobian])

    def broadcast_to(self, shape):
        return self.apply_linear(lambda x: np.broadcast_to(x, shape))


def make_initial_values(width):
    rng = np.random.default_rng(0)
    return [rng.normal(size=shape) for shape in [(), (width,), (2, 1), (2, width)]]


def can_evaluate(function):
    try:
        function()
    except (ValueError, IndexError):
        return False
    return True


class ProgramState:
    """A program's state: its tensors, and the `Dual` of each."""

    def __init__(self, leaves, values):
        self.leaves, self.tensors, self.exported_arrays = leaves, list(leaves), []
        offsets = np.cumsum([0] + [value.size for value in values])
        self.spans = [slice(start, stop) for start, stop in pairwise(offsets)]
        identity = np.eye(offsets[-1])
        self.duals = [
            Dual(v, identity[:, span].reshape(-1, *v.shape))
            for v, span in zip(values, self.spans, strict=True)
        ]
        self.expected_gradient = np.zeros(offsets[-1])

    def add_result(self, tensor, dual):
        self.tensors.append(tensor)
        self.duals.append(dual)

    def run_action(self, action, i, j, k):
        i, j = len(self.tensors) - 1 - i % len(self.tensors) // 2, j % len(self.tensors)
        x, y, a, b, key = (
            self.tensors[i],
            self.tensors[j],
            self.duals[i],
            self.duals[j],
            KEYS[k % len(KEYS)],
        )
        if action in ("add", "multiply", "where", "recompute"):
            if can_evaluate(lambda: a.value + b.value) and np.size(a.value + b.value) < 400:
                shape = np.shape(a.value + b.value)
                self.apply_binary_op(action, x, y, a.broadcast_to(shape), b.broadcast_to(shape))
        elif action == "tanh":
            self.add_result(
                np.tanh(x), Dual(np.tanh(a.value), a.jacobian * (1 - np.tanh(a.value) ** 2))
            )
        elif action == "constant":
            array = np.full(x.shape, 0.5)
            self.add_result(x * array, a.apply_linear(lambda v: v * 0.5))
            array[...] = 7
        elif action in ("sum", "transpose", "read"):
            linear = {
                "sum": lambda v: v.sum(-1) / 4,
                "transpose": lambda v: v.T,
                "read": lambda v: v[key],
            }[action]
            if can_evaluate(lambda: linear(a.value)):
                self.add_result(linear(x).copy(), a.apply_linear(linear))
        elif action in ("assign", "assign_scalar", "add_in_place"):
            if i >= len(self.leaves) and x.ndim:
                self.write_elements(action, x, y, a, b, key)
        else:
            self.run_unrecorded_action(action, i, j % len(self.leaves), k)

    def apply_binary_op(self, action, x, y, a, b):
        if action == "add":
            self.add_result(x + y, Dual(a.value + b.value, a.jacobian + b.jacobian))
        elif action == "where":
            mask = np.arange(a.value.size).reshape(a.value.shape) % 3 == 0
            self.add_result(
                np.where(mask, x, y),
                Dual(np.where(mask, a.value, b.value), np.where(mask, a.jacobian, b.jacobian)),
            )
        else:
            product = lambda x, y: np.sin(x) * y
            jacobian = np.cos(a.value) * a.jacobian * b.value + np.sin(a.value) * b.jacobian
            self.add_result(
                (ag.recompute(product) if action == "recompute" else product)(x, y),
                Dual(product(a.value, b.value), jacobian),
            )

    def write_elements(self, action, x, y, a, b, key):
        if action == "assign_scalar":
            y, b = y.sum(), b.apply_linear(np.sum)
        if not can_evaluate(lambda: np.broadcast_to(b.value, a.value[key].shape)):
            return
        b = b.apply_linear(np.copy)
        if action == "add_in_place":
            x[key] += y
        else:
            x[key] = y
        for target, source in [(a.value, b.value), *zip(a.jacobian, b.jacobian, strict=True)]:
            target[key] = target[key] + source if action == "add_in_place" else source

    def run_unrecorded_action(self, action, i, leaf_index, k):
        if action.startswith("scale"):
            target_index = leaf_index if action == "scale_leaf" else i
            self.tensors[target_index].data *= 0.5
            self.duals[target_index].value *= 0.5
        elif action == "export":
            self.exported_arrays.append(self.tensors[i if k % 2 else leaf_index].data)
        elif action == "zero_grad":
            self.leaves[leaf_index].grad, self.expected_gradient[self.spans[leaf_index]] = None, 0
        else:
            weights = np.cos(np.arange(self.tensors[i].size)).reshape(self.tensors[i].shape)
            self.tensors[i].backward(weights, retain_graph=True)
            self.expected_gradient += (
                (self.duals[i].jacobian * weights).reshape(len(self.expected_gradient), -1).sum(1)
            )


def run_program(program, leaves, values):
    state = ProgramState(leaves, values)
    for step in [*program, ("backward", 0, 0, 0), ("backward", 3, 0, 0)]:
        state.run_action(*step)
    return state


def concatenate_gradients(leaves):
    return np.concatenate(
        [np.zeros(x.shape) if x.grad is None else x.grad for x in leaves], axis=None
    )


@settings(deterministic, max_examples=250)
@given(programs, st.sampled_from([2, 3, 35]))
def test_gradients_match_naive_forward_mode(program, width):
    values = make_initial_values(width)
    state = run_program(program, [ag.variable(value) for value in values], values)
    for tensor, dual in zip(state.tensors, state.duals, strict=True):
        assert_allclose(tensor.numpy(), dual.value, atol=1e-12)
    assert_allclose(concatenate_gradients(state.leaves), state.expected_gradient, atol=1e-9)


@settings(deterministic, max_examples=40)
@given(programs, st.sampled_from([2, 3, 35]))
def test_compiled_program_matches_eager(program, width):
    values = make_initial_values(width)

    def compute_results(leaves):
        return run_program(program, leaves, values).tensors[len(leaves) :]

    compiled = ag.compile(compute_results)
    compiled_leaves, eager_leaves = ([ag.variable(value) for value in values] for _ in range(2))
    for _ in range(3):
        for a, b in zip(
            [*compiled(compiled_leaves), *compiled_leaves],
            [*compute_results(eager_leaves), *eager_leaves],
            strict=True,
        ):
            assert_allclose(a.numpy(), b.numpy(), atol=1e-9)
        assert_allclose(
            concatenate_gradients(compiled_leaves), concatenate_gradients(eager_leaves), atol=1e-9
        )

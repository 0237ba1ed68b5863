"""`apply_fast` against `core.forward.apply`."""

import operator
import random

import numpy as np
import pytest

import autograd_core as ag

from .routes import (
    assert_routes_match,
    describe_outcome,
    describe_results,
    describe_value,
    run_on_route,
)

CONSTANTS = {
    "float": 1.5,
    "int": 2,
    "big_int": 2**70,
    "bool": True,
    "float32": np.float32(1.5),
    "float64": np.float64(1.5),
    "int8": np.int8(2),
    "numpy_bool": np.True_,
    "0d_array": np.array(1.5),
    "array": np.array([1.5]),
    "float32_array": np.array([1.5], np.float32),
    "int_array": np.array([2]),
    "large_array": np.linspace(1, 2, 70)[:, None],
    "list": [1.5],
    "tuple": (2,),
    "range": range(2, 3),
    "named_tensor": ag.Tensor(1.5, name="constant"),
    "int_tensor": ag.Tensor([2]),
}
BINARY_FUNCTIONS = [
    operator.add,
    operator.sub,
    operator.mul,
    operator.truediv,
    operator.pow,
    np.maximum,
]
INDICES = [0, -1, slice(1, None), slice(None, None, -1), [1, 0, 1], (..., None), (..., [0, 0])]


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("shape", [(), (3,), (70,)])
@pytest.mark.parametrize("constant", CONSTANTS.values(), ids=CONSTANTS)
def test_constant_operand_is_recorded_equally_on_both_routes(constant, shape, dtype):
    def run_program():
        x = ag.variable(np.full(shape, 0.75, dtype), "x")
        results = [y for f in BINARY_FUNCTIONS for y in (f(x, constant), f(constant, x))]
        description = describe_results(results)
        outcomes = [describe_outcome(y.sum().backward) for y in results]
        return description, outcomes, describe_results([x.grad, results])

    assert_routes_match(run_program)


@pytest.mark.parametrize(
    "function, error_class",
    [
        (lambda x: x + np.ones(4), ValueError),
        (lambda x: np.ones((4, 4)) @ x, ValueError),
        (lambda x: x.reshape(5), ValueError),
        (lambda x: x[7], IndexError),
        (lambda x: x.sum(3), np.exceptions.AxisError),
        (lambda x: np.concatenate([x] * 9 + [np.ones((1, 2))]), ValueError),
        (lambda x: np.linalg.inv(x[:, :2] * 0), np.linalg.LinAlgError),
        (lambda x: x.astype(np.float16), TypeError),
        (lambda x: x * 1j, TypeError),
        (lambda x: x * "text", TypeError),
        (lambda x: x * None, TypeError),
        (lambda x: x * np.ma.masked_array([1.0], [True]), TypeError),
        (lambda x: (x * 2).backward(), ValueError),
    ],
)
def test_errors_are_equal_on_both_routes(function, error_class):
    def run_program():
        return describe_outcome(lambda: function(ag.variable(np.ones((2, 3))) * 1))

    assert_routes_match(run_program, has_backward_pass=False)
    assert run_program()[0] is error_class


def test_untracked_results_are_equal_on_both_routes():
    def run_program():
        x, constant = ag.variable([1.5, -2.0]), ag.Tensor([1.0, 2.0])
        with ag.no_grad():
            unrecorded = x * x
        results = [unrecorded, constant * 2, x > 0, x.astype(np.int64), x.argmax()]
        assert not any(y.requires_grad for y in results)
        return describe_results(results)

    assert_routes_match(run_program, has_backward_pass=False)


@pytest.mark.parametrize("size", [4, 100])
def test_only_views_see_writes_to_exported_data(size):
    def run_program():
        x = ag.variable(np.ones(size))
        exported = x.data
        results = [x.reshape(2, -1), x[1:], x.T, +x]
        exported[...] = 9
        assert [np.unique(y.numpy()).item() for y in results] == [9, 9, 9, 1]
        return describe_results(results)

    assert_routes_match(run_program, has_backward_pass=False)


@pytest.mark.parametrize("layout", ["transposed", "reversed"])
def test_non_contiguous_array_operand_is_bitwise_equal_on_both_routes(layout, rng):
    values, weights = rng.normal(size=(2, 40, 40))
    weights = weights.T if layout == "transposed" else weights[::-1, ::-1]

    def run_program():
        x = ag.variable(values[0])
        return describe_results([x @ weights, (x[0] * weights).sum(0), (x[0] * weights).sum()])

    assert_routes_match(run_program, has_backward_pass=False)


@pytest.mark.parametrize(
    "is_generic, weights_index",
    [
        (False, 1),
        (True, 1),
        (False, 0),
    ],
)
def test_data_that_user_no_longer_holds_is_not_copied(is_generic, weights_index):
    def is_saved_without_copy():
        operands = ag.variable(np.ones(100)), ag.variable(np.ones(100))
        operands[weights_index].data -= 0.5
        y = operands[0] * operands[1]
        return y.node.saved[weights_index] is operands[weights_index]._value

    assert run_on_route(is_saved_without_copy, is_generic)[0]


class RandomArrayProgram:
    """Applies random ops and writes to a growing list of tensors, and logs what is observable."""

    def __init__(self, seed):
        self.random, generator = random.Random(seed), np.random.default_rng(seed)
        width = self.random.choice([2, 3, 40])
        dtype = self.random.choice([np.float64, np.float64, np.float32])
        self.leaves = [
            ag.variable(generator.normal(size=shape).astype(dtype), f"leaf{index}")
            for index, shape in enumerate([(), (width,), (2, 1), (2, width)])
        ]
        self.tensors, self.exported_arrays, self.log = list(self.leaves), [], []

    def run_actions(self):
        actions = [self.apply_op] * 6 + [self.write_elements] * 2
        actions += [self.export_data, self.write_data, self.run_backward_pass]
        for step in range(30):
            action = self.random.choice(actions)
            with ag.name_scope(f"scope{step % 3}"):
                self.log.append(describe_outcome(action))
        self.tensors.append(sum(x.sum() for x in self.tensors))
        self.tensors[-1].backward()
        return self.log, describe_results([self.tensors[-1], [x.grad for x in self.tensors]])

    def choose_tensor(self):
        return self.random.choice(self.tensors)

    def apply_op(self):
        x, y, index = self.choose_tensor(), self.choose_tensor(), self.random.choice(INDICES)
        constant = self.random.choice([2, 0.5, True, np.float32(3), np.full(x.shape, 0.5), [2.0]])
        function = self.random.choice(
            [
                lambda: x + y,
                lambda: x * y,
                lambda: constant - x * constant,
                lambda: np.tanh(x),
                lambda: x.sum(-1),
                lambda: x[index],
                lambda: x[x > 0],
                lambda: np.where(x > 0, np.log(x), y),
                lambda: np.stack([x, y]),
                lambda: x.astype(np.float32),
                lambda: x.detach() * y,
                lambda: x.reshape(-1),
            ]
        )
        result = function()
        if result.size < 400:
            self.tensors.append(result)
        return result

    def write_elements(self):
        x, y, index = self.choose_tensor(), self.choose_tensor(), self.random.choice(INDICES)
        if self.random.random() < 0.5:
            x[index] = y.sum()
        else:
            x *= y
        return x

    def export_data(self):
        self.exported_arrays.append(self.choose_tensor().data)

    def write_data(self):
        self.choose_tensor().data *= 0.5
        for array in self.exported_arrays:
            array += 0.25
        self.log.append(describe_value(self.exported_arrays))

    def run_backward_pass(self):
        y = self.choose_tensor()
        y.backward(np.cos(np.arange(y.size)).reshape(y.shape), retain_graph=True)
        return y, [x.grad for x in self.leaves]


@pytest.mark.parametrize("seed", range(60))
def test_random_array_program_is_bitwise_equal_on_both_routes(seed):
    assert_routes_match(lambda: RandomArrayProgram(seed).run_actions())

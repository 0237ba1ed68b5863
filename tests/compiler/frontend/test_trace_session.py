"""A call that cannot be replayed raises CompileError, and changes nothing."""

import copy
import random
import types

import numpy as np
import pytest

import autograd_core as ag
import optim

from .guard_assertions import X, assert_rejected


class TestRejections:
    def test_rejected_branch_leaves_state_unchanged(self):
        w = ag.variable(np.ones(3))
        optimizer = optim.Adam([w])
        expected_generator = copy.deepcopy(ag.random.generator)

        def step(x):
            loss = (w * x * ag.random.random(3)).sum()
            loss.backward()
            optimizer.step()
            if loss > 0:  # here
                return loss

        assert_rejected(step, X, match="branches")
        assert w.tolist() == [1, 1, 1] and w.grad is None
        assert ag.random.random() == expected_generator.random()

    def test_caught_compile_error_is_raised_again(self):
        def function(x):
            try:
                return float(x[0])  # here
            except Exception:
                return 0.0

        assert_rejected(function, X, match="Python number")

    def test_rejects_caught_value_dependent_error(self):
        def function(a):
            try:
                return np.linalg.cholesky(a)  # here
            except np.linalg.LinAlgError:
                return a * 0

        assert_rejected(function, -np.eye(2), match="catches")

    def test_rejects_read_of_written_alias(self):
        w = ag.variable(X)
        alias = w.data
        with pytest.raises(ag.CompileError, match="shares memory"):
            ag.compile(lambda: w.assign(w + 1) * alias)()

    def test_changes_to_python_state_are_undone(self):
        history, counts, holder, buffer = [], {"n": 0}, types.SimpleNamespace(), np.zeros(2)

        def append_result(x):
            y = x * 2
            history.append(y)  # here
            return y

        def count_calls(x):
            counts["n"] += 1  # here

        def store_argument(x):
            holder.last = x  # here

        def write_buffer(x):
            buffer[0] += 1  # here

        for function, name in [
            (append_result, "history"),
            (count_calls, "counts"),
            (store_argument, "holder"),
            (write_buffer, "buffer"),
        ]:
            assert_rejected(function, X, match=f"changes `{name}")
        assert (history, counts, vars(holder), buffer.sum()) == ([], {"n": 0}, {}, 0)

    def test_rejects_change_to_list_argument(self):
        def function(x, log):
            log.append(1)  # here

        assert_rejected(function, X, [], match="an argument")

    def test_rejects_draws_from_other_generators(self, rng):
        state = rng.bit_generator.state
        assert_rejected(lambda x: x * rng.normal(), X, match="ag.random")  # here
        assert_rejected(lambda x: x * np.random.rand(), X, match="np.random")  # here
        assert_rejected(lambda x: x * random.random(), X, match="ag.random")  # here
        assert_rejected(lambda x: np.random.default_rng().normal(), X, match="ag.random")  # here
        assert_rejected(lambda x: x * random.Random().random(), X, match="ag.random")  # here
        assert rng.bit_generator.state == state

    def test_rejects_iterator(self):
        numbers = iter(range(5))
        assert_rejected(lambda x: x * next(numbers), X, match="iterator")  # here
        assert next(numbers) == 0

    def test_rejects_operations_that_need_concrete_values(self):
        assert_rejected(lambda x: x[x > 0], X, match="np.where")  # here
        assert_rejected(lambda x: np.asarray(x), X, match="plain NumPy array")  # here
        assert_rejected(lambda i: X[i], np.array([0]), match="must be a Tensor")  # here
        assert_rejected(lambda x: np.add(X, x, out=np.zeros(3)), X, match="Tensor")  # here

    @pytest.mark.parametrize(
        "function", [lambda x: f"{x[0]:.1f}", lambda x: types.SimpleNamespace(x=x)]
    )
    def test_rejects_results_that_cannot_be_rebuilt(self, function):
        with pytest.raises(ag.CompileError, match="returns"):
            ag.compile(function)(X)

    def test_rejects_iterator_argument(self):
        with pytest.raises(ag.CompileError, match="iterator"):
            ag.compile(lambda x, numbers: x * next(numbers))(X, iter(range(5)))

    def test_rejects_trapping_error_state_inside(self):
        def function(x):
            with np.errstate(all="raise"):  # here
                return 1 / (x + 1)

        assert_rejected(function, X, match="errstate")
        with pytest.raises(ag.CompileError, match="errstate"):
            ag.compile(np.errstate(divide="raise")(lambda x: 1 / (x + 1)))(X)
        with pytest.raises(ag.CompileError, match="geterr"):
            ag.compile(lambda: np.seterr(over="raise") and None)()
        assert np.geterr()["over"] == "warn"

    def test_rejects_trapping_error_state_around_later_call(self):
        compiled = ag.compile(lambda x: 1 / (x + 1))
        compiled(X)
        with np.errstate(all="ignore"):
            compiled(X)
        with np.errstate(divide="raise"), pytest.raises(ag.CompileError, match="divide='raise'"):
            compiled(X - 1)
        assert compiled(X)[1] == 0.5 and compiled.traces == 1

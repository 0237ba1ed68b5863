"""Tensors from outside a compiled function are its live state."""

import gc
import threading
import weakref

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import autograd_core as ag
import nn
from autograd_core.utils.pytree import map_leaves

from .guard_assertions import X


class TestBoundary:
    def test_later_calls_overwrite_nothing_that_the_user_holds(self):
        w = ag.variable(np.ones(3))

        @ag.compile
        def step(x):
            w.grad = None
            y = w * x
            y.sum().backward()
            w.data -= 1
            return y, w.grad

        results = [(step(X + k), w.grad, w.detach()) for k in range(4)]
        for k, ((y, returned), grad, weights) in enumerate(results):
            assert_array_equal(y.data, (1 - k) * (X + k))
            assert_array_equal([returned, grad], [X + k] * 2)
            assert_array_equal(weights.data, [-k] * 3)

    def test_update_preserves_values_saved_by_eager_graph(self):
        w = ag.variable(np.full(100, 3.0))
        shift = ag.compile(lambda: w.assign(w + 1))
        shift(), shift()
        loss = (w * w).sum()
        shift()
        loss.backward()
        assert (w.grad == 10).all() and (w.data == 6).all()

    def test_gradients_accumulate_unless_zeroed(self):
        w = ag.variable(np.ones(3))
        step = ag.compile(lambda x: (w * x).sum().backward())
        for _ in range(4):
            step(X)
        assert_array_equal(w.grad, 4 * X)

    def test_tensor_arguments_may_alias(self):
        shared = ag.Tensor([1.0])

        def increment_first(a, b):
            a += 1
            return a + b + shared

        compiled = ag.compile(increment_first)
        a, b = ag.Tensor([10.0]), ag.Tensor([100.0])
        calls = [(a, b), (b, a), (a, a), (shared, a), (a, shared), (a, b)]
        assert [compiled(*call).item() for call in calls] == [112, 113, 25, 16, 17, 117]

    def test_array_arguments_are_written_as_numpy_would(self):
        @ag.compile
        def swap_arrays(a, b):
            a[...], b[...] = b.copy(), a * 2

        a, b = np.arange(6.0)[::2], np.ones(3)
        swap_arrays(a, b)
        assert (a.tolist(), b.tolist()) == ([1, 1, 1], [0, 4, 8])
        with pytest.raises(ag.CompileError, match="shares memory"):
            swap_arrays(b, b)
        with pytest.raises(ValueError, match="read-only"):
            swap_arrays(np.broadcast_to(1.0, 3), b)

    def test_backward_from_compiled_result_raises(self):
        model = nn.Linear(3, 1)
        y = ag.compile(model)(X)
        for run_backward in (
            y.sum().backward,
            lambda: ag.grad(lambda x: ag.compile(np.exp)(x).sum())(X),
        ):
            with pytest.raises(ag.CompileError, match="whole step"):
                run_backward()
        with pytest.raises(ag.CompileError, match="whole step"):
            ag.compile(lambda y: y.sum().backward())(model(X))
        assert model.weight.grad is None

    def test_results_keep_their_types(self):
        def function(x):
            return {
                "array": x,
                "scalar": x.sum(),
                "numbers": (x.sum().item(), 3, None),
                "t": [ag.Tensor(x)],
            }

        map_types = lambda tree: map_leaves(type, tree)
        assert map_types(ag.compile(function)(X)) == map_types(function(X))

    @pytest.mark.parametrize("index_value", [3, -4, 2**40])
    def test_indices_are_checked(self, index_value):
        table = ag.Tensor(X)

        @ag.compile
        def function(index):
            table[index] += 1

        function(np.array([0, -1]))
        with pytest.raises(IndexError, match=f"index {index_value} is out of bounds"):
            function(np.array([1, index_value]))
        assert table.tolist() == [1, 1, 3]

    def test_dropping_the_function_frees_its_code(self):
        function = ag.compile(lambda x: np.tanh(x * 7) - np.exp(x) * x * x)
        function(np.ones(37))
        kernels = [weakref.ref(m) for m in function.get_executable().machine_code.values()]
        del function
        gc.collect()
        assert kernels and not any(kernel() for kernel in kernels)


class TestThreads:
    def test_two_threads_share_one_step(self):
        total = ag.Tensor(np.zeros(3))
        add = ag.compile(lambda x: total.assign(total + x))
        threads = [threading.Thread(target=lambda: [add(X) for _ in range(500)]) for _ in range(2)]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
        assert_array_equal(total.data, 1000 * X)

    def test_another_thread_sees_real_tensors_during_a_trace(self):
        w, started, finished = ag.variable(3.0), threading.Event(), threading.Event()

        def function(x):
            y = x * w
            started.set()
            assert finished.wait(10)
            return y

        thread = threading.Thread(target=ag.compile(function), args=(X,))
        thread.start()
        assert started.wait(10)
        (w * w).backward()
        finished.set()
        thread.join()
        assert w.grad == 6

    def test_threads_share_eager_native_code(self, rng):
        layer, errors = nn.Linear(40, 30), []
        batches = [rng.normal(size=(rows, 40)).astype("f4") for rows in (16, 16, 17)]

        def run_layer(x):
            expected = x @ layer.weight.numpy().T + layer.bias.numpy()
            for strided in [False, True] * 300:
                y = layer(np.asfortranarray(x) if strided else x)
                errors.extend([] if np.allclose(y.numpy(), expected, atol=1e-5) else [y])

        threads = [threading.Thread(target=run_layer, args=(x,)) for x in batches]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
        assert errors == []

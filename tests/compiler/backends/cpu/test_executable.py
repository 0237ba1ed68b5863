import numpy as np
import pytest

import autograd_core as ag
import nn
import optim
from autograd_core.compiler.backends.cpu import CpuBackend
from autograd_core.compiler.pipeline import compile_graph

from ...assertions import assert_compiled_matches_eager
from ...graphs import trace_graph


@pytest.mark.parametrize(("length", "is_parallel"), [(100, False), (300_000, True)])
def test_only_large_kernels_run_in_parallel(length, is_parallel):
    executable = assert_compiled_matches_eager(np.exp, np.ones(length)).get_executable()
    assert bool(executable.parallel_kernels) == is_parallel


def test_run_rejects_resized_and_read_only_inputs():
    executable = compile_graph(trace_graph(lambda x: np.exp(x, out=x), np.ones(3)), CpuBackend())
    with pytest.raises(ValueError, match=r"shapes \[\(4,\)\], but were traced with \[\(3,\)\]"):
        executable.run([np.ones(4)])
    with pytest.raises(ValueError, match=r"shape \(3,\) is updated in place, but is read-only"):
        executable.run([np.broadcast_to(1.0, (3,))])


def test_batched_run_stops_before_a_call_that_would_raise():
    histogram = ag.variable(np.zeros(4))

    @ag.compile
    def count_indices(indices):
        histogram.data += ag.grad(lambda x: x[indices].sum())(histogram.data)
        return histogram.data.sum(), indices * 2

    batch = np.array([[0, 1], [1, 2], [1, 4], [3, 3]])
    assert count_indices.many(batch) is None
    count_indices(np.array([3, 3]))
    totals, doubled = count_indices.many(batch)
    assert (totals.tolist(), doubled.tolist()) == ([4, 6], [[0, 2], [2, 4]])
    assert histogram.tolist() == [1, 2, 1, 2]
    for unusable_batch in batch[2:], batch[:, :1], batch[:0]:
        assert count_indices.many(unusable_batch) is None
    assert count_indices.many(batch[::-3])[1].tolist() == [[6, 6], [0, 2]]


def test_batched_run_rejects_unequal_row_counts():
    add = ag.compile(lambda x, y: x + y)
    add(np.ones(2), np.ones(2))
    with pytest.raises(ValueError, match=r"as many rows each, not \[3, 4\]"):
        add.many(np.ones((3, 2)), np.ones((4, 2)))


@pytest.mark.parametrize("dropout", [0.0, 0.2])
def test_batched_fit_is_bitwise_equal_to_single_steps(dropout, rng):
    data = rng.normal(size=(1003, 4)), rng.integers(3, size=1003)

    class StepCallback:
        def after_step(self, run):
            pass

    def train_model(callbacks):
        ag.seed(0)
        model = nn.MLP([4, 9, 3], dropout=dropout)
        args = model, nn.CrossEntropyLoss(), optim.Adam(model.parameters()), data
        kwargs = {"metrics": [nn.accuracy], "compile": True, "progress": False}
        history = optim.fit(*args, epochs=2, batch_size=10, callbacks=callbacks, **kwargs)
        return dict(history), [(p.tolist(), p.grad.tolist()) for p in model.parameters()]

    assert train_model([]) == train_model([StepCallback()])


def test_unsupported_functions_run_as_numpy_calls(rng):
    x = rng.normal(size=(4, 4))
    assert_compiled_matches_eager(
        lambda x: np.linalg.solve(x * 2, np.sort(x + 1)[0]) * np.linalg.slogdet(x)[1],
        x,
        numpy_calls=["argsort", "slogdet", "solve"],
    )


def test_memory_bytes_counts_the_arena_and_the_constants():
    constant = np.arange(10_000.0).reshape(100, 100)
    compiled = ag.compile(lambda x: np.exp(x) @ constant)
    compiled(np.ones((100, 100)))
    executable = compiled.get_executable()
    assert executable.memory.plan.arena_bytes >= constant.nbytes
    assert executable.memory_bytes == executable.memory.plan.arena_bytes + constant.nbytes

"""A second backend, written against the protocols alone, agrees with the CPU backend."""

import numpy as np
import pytest

import autograd_core as ag
import nn
import optim
from autograd_core.compiler import host_target
from autograd_core.compiler.backends.cpu import CpuBackend
from autograd_core.compiler.pipeline import compile_graph

from ..assertions import assert_arrays_match
from ..graphs import trace_graph
from ..random_programs import draw_array, draw_shape, make_pure_program, make_updating_program
from .reference_backend import ReferenceBackend, ReferenceExecutable


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("make_program", [make_pure_program, make_updating_program])
def test_backends_agree_on_random_programs(make_program, seed):
    rng = np.random.default_rng([seed, 1])
    arrays = [draw_array(rng, draw_shape(rng), ["f4", "f8"]) for _ in range(3)]
    graph = trace_graph(make_program(seed), *arrays)

    def run_graph(backend):
        inputs = [array.copy() for array in arrays]
        with np.errstate(all="ignore"):
            return compile_graph(graph, backend).run(inputs) + inputs

    expected = run_graph(CpuBackend())
    assert_arrays_match(run_graph(ReferenceBackend()), expected)
    assert_arrays_match(run_graph(ReferenceBackend(unsupported_ops={"add"})), expected)


def test_backends_agree_on_training_steps(monkeypatch, rng):
    images, labels = rng.normal(size=(4, 2, 6, 6)).astype("f4"), np.array([0, 1, 2, 1])

    def train_model():
        ag.seed(0)
        layers = nn.Conv2d(2, 3, 3), nn.ReLU(), nn.MaxPool2d(2), nn.Flatten(), nn.Linear(12, 3)
        model = nn.Sequential(*layers)
        optimizer = optim.Adam(model.parameters())

        @ag.compile
        def run_step(images, labels):
            optimizer.zero_grad()
            nn.functional.cross_entropy(model(images), labels).backward()
            optimizer.step()

        for _ in range(3):
            run_step(images, labels)
        with pytest.raises((IndexError, ValueError), match="3"):
            run_step(images, labels + 1)
        return run_step.get_executable(), [parameter.numpy() for parameter in model.parameters()]

    _, expected = train_model()
    monkeypatch.setattr(host_target, "CpuBackend", lambda workspace=None: ReferenceBackend())
    executable, actual = train_model()
    assert isinstance(executable, ReferenceExecutable)
    assert_arrays_match(actual, expected, tolerance=1e-5)

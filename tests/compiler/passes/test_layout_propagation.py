import numpy as np

import nn
from autograd_core.compiler.passes.layout_propagation import propagate_layouts

from ..assertions import assert_compiled_matches_eager, list_root_opcodes
from ..graphs import trace_graph, trace_lowered_graph


def test_ops_on_a_transposed_array_copy_nothing(rng):
    x = rng.normal(size=(40, 50))
    compiled = assert_compiled_matches_eager(lambda x: (np.tanh(x.T) * 2 + x.T).sum(0), x)
    assert list_root_opcodes(compiled) == ["reduce"]


def test_op_on_a_broadcast_array_is_computed_once():
    compiled = assert_compiled_matches_eager(
        lambda x, y: np.exp(np.broadcast_to(x, y.shape)) * y, np.ones(9), np.eye(9)
    )
    assert [kernel.root.shape for kernel in compiled.get_executable().kernels] == [(1, 9), (9, 9)]


def test_result_follows_the_order_of_its_earliest_source():
    graph = trace_lowered_graph(lambda x: x.T @ np.eye(2) + np.exp(x.T), np.ones((2, 3)))
    assert graph.outputs[0].layout.strides == (1, 3)


def test_channels_stay_innermost_between_convolutions(rng):
    model = nn.Sequential(
        *(nn.Conv2d(3, 16, 3), nn.BatchNorm2d(16).eval(), nn.ReLU(), nn.MaxPool2d(2)),
        nn.Conv2d(16, 16, 3, padding=1),
    )
    x = rng.normal(size=(4, 3, 18, 18)).astype("f4")
    kernels = assert_compiled_matches_eager(lambda x: model(x).numpy(), x).get_executable().kernels
    shapes = [kernel.root.shape for kernel in kernels if kernel.root.size >= 4096]
    assert {shape[-1] for shape in shapes[:-1]} == {16}


def test_scalar_values_are_not_rebuilt():
    graph = trace_graph(lambda x, y: np.tanh(x * y + 2), np.float64(1), np.float64(2))
    assert propagate_layouts(graph).values == graph.values


def test_update_that_restores_its_input_is_dropped():
    def transpose_twice(x):
        x[...] = x.T.copy().T

    graph = trace_graph(transpose_twice, np.ones((2, 3)))
    assert graph.updates and not propagate_layouts(graph).updates

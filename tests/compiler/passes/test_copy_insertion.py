import numpy as np
import pytest

from autograd_core.compiler.ir import verify_graph
from autograd_core.compiler.passes.copy_insertion import (
    append_update_copies,
    copy_aliased_outputs,
    copy_shared_write_targets,
)

from ..graphs import list_opcodes, trace_lowered_graph


@pytest.mark.parametrize(
    ("function", "copy_count"),
    [
        (lambda x: np.exp(x).reshape(-1), 0),
        (lambda x: x.reshape(-1), 1),
        (lambda x: np.exp(x).T, 1),
        (lambda x: [np.exp(x), np.exp(x), np.arange(3.0)], 2),
    ],
)
def test_outputs_are_copied_only_if_aliased(function, copy_count):
    graph = trace_lowered_graph(function, np.ones((2, 3)))
    result = copy_aliased_outputs(graph)
    verify_graph(result)
    assert list_opcodes(result.values).count("copy") == copy_count
    assert [x.shape for x in result.outputs] == [x.shape for x in graph.outputs]
    assert (result is graph) == (copy_count == 0)


@pytest.mark.parametrize(
    ("is_shared", "expected"), [(False, ["exp", "write"]), (True, ["exp", "copy", "write"])]
)
def test_write_target_is_copied_only_if_shared(is_shared, expected):
    def overwrite_element(x):
        target = np.exp(x)
        previous = target.copy()
        target[0] = 7
        return (target, previous) if is_shared else target

    graph = copy_shared_write_targets(trace_lowered_graph(overwrite_element, np.ones(3)))
    verify_graph(graph)
    assert list_opcodes(graph.values) == expected


def test_update_becomes_the_last_value():
    graph = append_update_copies(trace_lowered_graph(lambda x: np.exp(x, out=x) * 2, np.ones(3)))
    verify_graph(graph)
    assert list_opcodes(graph.values) == ["exp", "multiply", "copy"]
    assert graph.updates == {0: graph.values[-1]}

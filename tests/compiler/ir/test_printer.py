import numpy as np

from autograd_core.compiler.ir import format_graph

from ..graphs import trace_graph


def test_printer_shows_types_and_attributes():
    graph = trace_graph(lambda x, w: np.maximum(x @ w.T, 0).sum(1), *np.ones((2, 2, 3), "f4"))
    assert format_graph(graph).split("\n  ") == [
        "graph(%0: float32[2, 3], %1: float32[2, 3]):",
        "%2: float32[3, 2] = view(%1, strides=[1, 3], offset=0)",
        "%3: float32[2, 2] = dot_general(%0, %2, lhs_dimensions=[0, 2], rhs_dimensions=[2, 1], "
        "result_rank=2)",
        "%4: float32[] = constant(0.0)",
        "%5: float32[2, 2] = view(%4, strides=[0, 0], offset=0)",
        "%6: float32[2, 2] = maximum(%3, %5)",
        "%7: float32[2, 1] = reduce(%6, combiner=add, axes=[1], accumulator_dtype=float64)",
        "%8: float32[2] = view(%7, strides=[1], offset=0)",
        "return %8",
    ]


def test_printer_shows_calls_checks_and_updates():
    def update_array(x, indices):
        x[...] = x[np.argsort(indices)]

    text = format_graph(trace_graph(update_array, np.ones(2), np.arange(2)))
    for expected in ["= call_numpy(%1, function=argsort)", "\n  check(%", "\n  update %0 <- %"]:
        assert expected in text

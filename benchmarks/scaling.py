"""How the time and memory of the backward pass grow when a graph has ten times the nodes."""

import gc
import time
import tracemalloc

import numpy as np

import autograd_core as ag

from .reporting import print_header, print_row

NODE_COUNTS = 10**5, 10**6


def build_chain(node_count):
    x = y = ag.variable(1.0)
    for _ in range(node_count):
        y = y + x
    return y


def build_wide_sum(node_count):
    x = ag.variable(1.0)
    return np.stack([x * x for _ in range(node_count)]).sum()


def build_element_reads(node_count):
    x = ag.variable(np.ones(node_count // 2))
    return sum(x[i] for i in range(node_count // 2))


def build_element_writes(node_count):
    y, x = ag.ones(node_count // 3), ag.variable(1.0)
    for i in range(1, node_count // 3):
        y[i] = y[i - 1] * x
    return y.sum()


GRAPH_BUILDERS = {
    "a chain of additions": build_chain,
    "one wide sum": build_wide_sum,
    "elements read one by one": build_element_reads,
    "elements written one by one": build_element_writes,
}


def time_backward(build_graph, node_count):
    output = build_graph(node_count)
    gc.collect()
    start = time.perf_counter()
    output.backward()
    return time.perf_counter() - start


def measure_peak_bytes(build_graph, node_count):
    tracemalloc.start()
    build_graph(node_count).backward()
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return peak_bytes


def main():
    small_count, large_count = NODE_COUNTS
    time_columns = [f"Backward, {small_count:,} nodes", f"{large_count:,} nodes"]
    print_header(["Graph"], [*time_columns, "Time ratio", "Peak memory ratio"])
    for title, build_graph in GRAPH_BUILDERS.items():
        small_seconds, large_seconds = (
            min(time_backward(build_graph, node_count) for _ in range(3))
            for node_count in NODE_COUNTS
        )
        large_bytes = measure_peak_bytes(build_graph, large_count)
        small_bytes = measure_peak_bytes(build_graph, small_count)
        print_row(
            title,
            f"{small_seconds:.2f} s",
            f"{large_seconds:.2f} s",
            f"{large_seconds / small_seconds:.1f}×",
            f"{large_bytes / small_bytes:.1f}×",
        )


if __name__ == "__main__":
    main()

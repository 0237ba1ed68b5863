"""The time to draw a diagram, from `ag.draw` to rendered SVG: `python -m benchmarks.diagrams`."""

import time
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

import autograd_core as ag

from .reporting import print_missed_targets


def build_neuron(input_count):
    """Return the output of a graph with `4 * input_count + 2` nodes."""
    weights = [ag.variable(w) for w in np.linspace(-1, 1, input_count)]
    return ag.tanh(sum(w * ag.variable(0.5) for w in weights))


def build_recurrence(step_count):
    """Return the output of a graph with eight nodes per step."""
    W, U, h, loss = ag.variable(np.eye(8) / 2), ag.variable(np.ones((4, 8))), np.zeros(8), 0
    for x in ag.random.normal(size=(step_count, 4)):
        h = ag.tanh(h @ W + x @ U)
        loss = loss + np.square(h).sum()
    return loss


class Case(NamedTuple):
    title: str
    build_graph: Callable
    target_seconds: float


CASES = [
    Case("a neuron, including loading Graphviz", lambda: build_neuron(12), 0.3),
    Case("a neuron", lambda: build_neuron(12), 0.3),
    Case("a recurrence of 5,000 steps", lambda: build_recurrence(5000), 5),
]


def time_drawing(output):
    """Run the backward pass from `output`, and return the seconds to draw its graph."""
    output.backward()
    start = time.perf_counter()
    ag.draw(output).render("svg")
    return time.perf_counter() - start


def main():
    missed_targets = []
    for case in CASES:
        output = case.build_graph()
        seconds = time_drawing(output)
        node_count = len(ag.topological_order(output))
        print(f"{case.title:<40}{node_count:>7,} nodes {seconds:6.2f} s")
        if seconds > case.target_seconds:
            missed_targets.append(f"{case.title}: {seconds:.2f} s, above {case.target_seconds} s")
    print_missed_targets(missed_targets)


if __name__ == "__main__":
    main()

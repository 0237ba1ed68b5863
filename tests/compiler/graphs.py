"""Small graphs for tests. This module does not load the CPU backend."""

import numpy as np

from autograd_core.compiler.frontend.tracer import trace_function
from autograd_core.compiler.passes.dead_code import eliminate_dead_code
from autograd_core.compiler.passes.layout_propagation import propagate_layouts
from autograd_core.utils import pytree


def trace_graph(function, *arrays):
    """Return the graph of a function of arrays, which may update them in place."""

    def list_outputs(*arguments):
        return [leaf for leaf in pytree.list_leaves(function(*arguments)) if leaf is not None]

    with np.errstate(all="ignore"):
        return trace_function(list_outputs, arrays)


def trace_lowered_graph(function, *arrays):
    """Return the graph with target-neutral layouts, and without dead values."""
    return eliminate_dead_code(propagate_layouts(trace_graph(function, *arrays)))


def list_opcodes(values):
    """Return the opcode names of the values that kernels compute."""
    return [value.opcode.name for value in values if value.opcode.needs_kernel]

import numpy as np

from autograd_core.compiler.passes.buffer_assignment import CACHE_LINE_BYTES, BufferLocation
from autograd_core.compiler.pipeline import compile_graph

from ..backends.reference_backend import ReferenceBackend
from ..graphs import trace_graph


def compile_function(function, *arrays):
    return compile_graph(trace_graph(function, *arrays), ReferenceBackend())


def test_inputs_and_outputs_need_no_arena():
    executable = compile_function(np.exp, np.ones(4))
    assert executable.buffers.arena_bytes == 0
    assert executable.buffers.locate_element(executable.graph.outputs[0], 2) == BufferLocation(
        1, 16
    )


def test_chain_of_products_alternates_between_two_aligned_buffers():
    executable = compile_function(lambda x: x @ x @ x @ x @ x @ x, np.eye(3))
    locations = [executable.buffers.locate_element(kernel.root) for kernel in executable.kernels]
    buffer_bytes = 2 * CACHE_LINE_BYTES
    assert [x.byte_offset for x in locations[:-1]] == [0, buffer_bytes, 0, buffer_bytes]
    assert executable.buffers.arena_bytes == 2 * buffer_bytes


def test_loop_overwrites_a_dying_operand_unless_it_reads_a_view():
    x = np.eye(4)
    assert compile_function(lambda x: np.exp(x @ x) @ x, x).buffers.arena_bytes == x.nbytes
    reversing = compile_function(lambda x: np.exp((x @ x)[::-1]) @ x, x)
    assert reversing.buffers.arena_bytes == 2 * x.nbytes

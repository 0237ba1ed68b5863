import numpy as np

from autograd_core.compiler.passes.fusion import fuse_values

from ..graphs import list_opcodes, trace_lowered_graph


def fuse_function(function, can_fuse=lambda producer, kernel: True):
    return fuse_values(trace_lowered_graph(function, np.ones(4)), can_fuse)


def list_kernel_opcodes(kernels):
    return [list_opcodes(kernel.values) for kernel in kernels]


def test_elementwise_chain_fuses_into_a_reduction():
    (kernel,) = fuse_function(lambda x: np.exp(np.sin(x)).sum())
    assert (list_opcodes(kernel.values), kernel.stored) == (["sin", "exp", "reduce"], [])


def test_fused_value_is_stored_if_it_is_an_output():
    (kernel,) = fuse_function(lambda x: (np.sin(x), np.exp(np.sin(x))))
    assert list_opcodes(kernel.stored) == ["sin"]


def test_nothing_fuses_through_a_view():
    kernels = fuse_function(lambda x: np.exp(np.sin(x)[::-1]))
    assert list_kernel_opcodes(kernels) == [["sin"], ["exp"]]


def test_backend_policy_limits_fusion():
    kernels = fuse_function(lambda x: np.exp(np.sin(-x)), lambda producer, kernel: not kernel.fused)
    assert list_kernel_opcodes(kernels) == [["negative"], ["sin", "exp"]]

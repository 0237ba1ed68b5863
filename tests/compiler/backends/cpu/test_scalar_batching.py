from itertools import product

import numpy as np

import autograd_core as ag

from ...assertions import assert_compiled_matches_eager, list_root_opcodes


def test_wide_graph_becomes_a_few_groups(rng):
    scalars = list(rng.normal(size=100))
    compiled = assert_compiled_matches_eager(lambda xs: [np.tanh(x * x + x) for x in xs], scalars)
    groups = compiled.get_executable().kernels[0].root.attributes.groups
    assert [(group.op_name, group.op_count) for group in groups] == [
        ("multiply_add", 100),
        ("tanh", 100),
    ]


def test_view_taken_within_a_batched_run_reads_its_result():
    def broadcast_intermediate(x):
        for step in range(80):
            x = np.sin(x)
            if step == 40:
                row = np.broadcast_to(x, (3,)).copy()
        return row, x

    compiled = assert_compiled_matches_eager(broadcast_intermediate, np.float64(1))
    assert list_root_opcodes(compiled) == ["cpu.scalar_table", "copy", "copy", "copy"]


def test_gradient_of_a_long_scalar_chain_matches_eager():
    def accumulate_products(xs):
        total = 0
        for a, b in product(xs, xs):
            total = np.tanh(total + a * b)
        return total

    xs = list(np.linspace(-1, 1, 20))
    assert_compiled_matches_eager(ag.grad(accumulate_products), xs)

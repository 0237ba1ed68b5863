import numpy as np
from numpy.lib.stride_tricks import as_strided

from autograd_core.compiler.ir.layout import (
    Layout,
    LoopAxis,
    compose_layouts,
    merge_layout_axes,
    sort_axes_by_stride,
)


def test_composed_layout_selects_the_same_elements(rng):
    def draw_view(x):
        x = x.transpose(rng.permutation(x.ndim))
        return x[tuple(slice(rng.integers(n), None, rng.choice([1, 1, 2, -1])) for n in x.shape)]

    memory, composed_count = np.arange(360), 0
    for _ in range(300):
        inner = draw_view(memory.reshape(6, 4, 15))
        copy = inner.copy()
        outer = draw_view(copy.reshape(-1, copy.shape[rng.integers(3)]))
        layout = compose_layouts(Layout.from_view(outer, copy), Layout.from_view(inner, memory))
        if layout is not None:
            byte_strides = [memory.itemsize * stride for stride in layout.strides]
            actual = as_strided(memory[layout.offset :], layout.shape, byte_strides)
            assert np.array_equal(actual, outer)
            composed_count += 1
    assert 50 < composed_count < 300


def test_flattened_transpose_has_no_layout():
    transposed = Layout.from_shape((2, 3)).select_axes((1, 0))
    assert compose_layouts(Layout.from_shape((6,)), transposed) is None


def test_broadcast_axis_keeps_its_index_in_memory_order():
    assert sort_axes_by_stride(Layout((2, 3, 4), (1, 0, 2))) == (2, 1, 0)


def test_axes_merge_unless_only_one_is_reduced():
    layouts = [Layout.from_shape((2, 1, 3, 4))]
    assert merge_layout_axes(layouts) == [LoopAxis(24, (1,))]
    assert merge_layout_axes(layouts, [3]) == [LoopAxis(6, (4,)), LoopAxis(4, (1,), True)]

"""The arithmetic of convolution, as contractions of the weight with the windows of the input.

Three bilinear maps relate an input x, a weight and an output y. Each computes an array of one of
these shapes from the other two.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial, reduce
from itertools import product
from math import gcd, prod
from typing import NamedTuple

import numpy as np

from ...arrays.device import get_device
from ...arrays.eager_kernels import are_eager_kernels_enabled, make_eager_kernel
from ...arrays.primitives import make_contiguous
from ...typing import Array, Shape
from ..einsum import Labels, contract_arrays
from ..gather import scatter_add
from ..kernel_thresholds import MAX_KERNEL_SIZE, is_image_batch
from .chunking import compute_chunk_length, join_chunks, split_into_chunks
from .linear import add_bias
from .sliding_window import WindowGeometry

MAX_UNFOLDED_SIZE = 1 << 17  # elements of the windows that NumPy copies out for one chunk
# Native code gains on the short rows of images. NumPy is fast on long rows, whose length also tends
# to vary between batches, so that each would be compiled again.
MAX_KERNEL_AXIS_LENGTH = 256


def _split_groups(array: Array, axis: int, groups: int) -> Array:
    """Split a channel axis in two: the group, and the channel within it."""
    shape = array.shape
    return array.reshape(*shape[:axis], groups, shape[axis] // groups, *shape[axis + 1 :])


def _make_labels(geometry: WindowGeometry) -> tuple[Labels, Labels, Labels]:
    """Return the einsum labels of the windows, the weight and the output.

    They are n for the batch, g for the group, i and o for the input and output channels, p for a
    window's position and k for the offset within it.
    """
    axes = range(len(geometry.window_shape))
    positions, offsets = [("p", axis) for axis in axes], [("k", axis) for axis in axes]
    return (*"ngi", *positions, *offsets), (*"goi", *offsets), (*"ngo", *positions)


def _correlate_filters(geometry: WindowGeometry, groups: int, x: Array, filters: Array) -> Array:
    """Contract each window of `x` with `filters`, of shape (groups, outputs, inputs, ...)."""
    window_labels, weight_labels, output_labels = _make_labels(geometry)
    windows = geometry.extract_windows(geometry.pad_input(_split_groups(x, 1, groups)))
    y = contract_arrays(filters, windows, weight_labels, window_labels, output_labels)
    return y.reshape(len(x), -1, *geometry.output_shape)


def _compute_output(
    geometry: WindowGeometry, groups: int, x: Array, weight: Array, bias: Array | float
) -> Array:
    return add_bias(_correlate_filters(geometry, groups, x, _split_groups(weight, 0, groups)), bias)


def _compute_weight_gradient(geometry: WindowGeometry, groups: int, x: Array, y: Array) -> Array:
    window_labels, weight_labels, output_labels = _make_labels(geometry)
    windows = geometry.extract_windows(geometry.pad_input(_split_groups(x, 1, groups)))
    y = _split_groups(y, 1, groups)
    return make_contiguous(contract_arrays(windows, y, window_labels, output_labels, weight_labels))


def _compute_input_gradient(
    geometry: WindowGeometry, groups: int, y: Array, weight: Array
) -> Array:
    """Correlate `y` with the flipped weight, once for each combination of the axes' phases."""
    filters = _split_groups(weight, 0, groups).swapaxes(1, 2)
    axes = range(len(geometry.window_shape))
    indices, parts = [], []
    for phases in product(*[_iterate_phases(geometry, axis) for axis in axes]):
        input_slices, weight_slices, output_slices, *fields = zip(*phases, strict=True)
        phase_y, phase_filters = y[(..., *output_slices)], filters[(..., *weight_slices)]
        indices.append((..., *input_slices))
        parts.append(_correlate_filters(WindowGeometry(*fields), groups, phase_y, phase_filters))
    shape = (len(y), groups * weight.shape[1], *geometry.input_shape)
    if not parts:  # every window contains only padding
        return np.zeros_like(y, shape=shape)
    return parts[0] if parts[0].shape == shape else scatter_add(*parts, (shape, indices))


class _Phase(NamedTuple):
    """The elements of x that are a stride apart along one axis, and so meet the same taps."""

    input_slice: slice
    weight_slice: slice  # reversed
    output_slice: slice
    # The remaining fields are one axis of the `WindowGeometry` that slides those taps along y.
    length: int
    window_length: int
    stride: int
    padding: tuple[int, int]
    dilation: int


def _iterate_phases(geometry: WindowGeometry, axis: int) -> Iterator[_Phase]:
    length, window_length = geometry.input_shape[axis], geometry.window_shape[axis]
    stride, dilation = geometry.stride[axis], geometry.dilation[axis]
    padding_before, _ = geometry.padding[axis]
    common_divisor = gcd(stride, dilation)
    for first_index in range(min(stride, length)):
        padded_index = first_index + padding_before
        taps = [k for k in range(window_length) if (padded_index - k * dilation) % stride == 0]
        if not taps:
            continue
        # The phase's first element meets tap k in window (padded_index - k * dilation) / stride,
        # and each later element meets it one window later.
        element_count = len(range(first_index, length, stride))
        low = (padded_index - taps[-1] * dilation) // stride
        high = (padded_index - taps[0] * dilation) // stride + element_count
        start, stop = max(low, 0), min(high, geometry.output_shape[axis])
        if start < stop:
            yield _Phase(
                input_slice=slice(first_index, None, stride),
                weight_slice=slice(taps[-1], None, -stride // common_divisor),
                output_slice=slice(start, stop),
                length=stop - start,
                window_length=len(taps),
                stride=1,
                padding=(start - low, high - stop),
                dilation=dilation // common_divisor,
            )


class ConvolutionPlan:
    """The three bilinear maps for one geometry and weight shape, on batches of any size.

    Plans are cached, so nothing in them depends on whether eager kernels are enabled.
    """

    def __init__(self, geometry: WindowGeometry, groups: int, weight_shape: Shape) -> None:
        self.weight_shape = weight_shape
        self.input_shape = (weight_shape[1] * groups, *geometry.input_shape)  # of one example
        self.output_shape = (weight_shape[0], *geometry.output_shape)
        is_compilable = (
            len(geometry.window_shape) > 1 and max(geometry.input_shape) <= MAX_KERNEL_AXIS_LENGTH
        )
        self._output_kernel, self._input_gradient_kernel, self._weight_gradient_kernel = (
            make_eager_kernel(
                partial(function, geometry, groups),
                lambda *arrays: is_compilable and is_image_batch(*arrays),
            )
            for function in (_compute_output, _compute_input_gradient, _compute_weight_gradient)
        )
        example_size = max(prod(self.input_shape), prod(self.output_shape))
        self._unfolded_example_size = example_size * prod(geometry.window_shape)
        # Every chunk reads the whole weight, so it should be larger than the weight.
        max_size = max(MAX_UNFOLDED_SIZE, 4 * prod(weight_shape))
        self._numpy_chunk_length = compute_chunk_length(max_size, self._unfolded_example_size)
        self._native_chunk_length = self._numpy_chunk_length
        if is_compilable and prod(weight_shape) <= MAX_KERNEL_SIZE:
            self._native_chunk_length = compute_chunk_length(MAX_KERNEL_SIZE, example_size)

    def choose_chunk_length(self, batch: Array) -> int:
        """Return how many examples of `batch` to process at once."""
        if max_size := get_device(batch).max_chunk_size:
            return compute_chunk_length(max_size, self._unfolded_example_size)
        if are_eager_kernels_enabled():
            return self._native_chunk_length
        return self._numpy_chunk_length

    def compute_output(self, x: Array, weight: Array, bias: Array | float) -> Array:
        return self._map_chunks(self._output_kernel, self.output_shape, x, weight, bias)

    def compute_input_gradient(self, y: Array, weight: Array) -> Array:
        return self._map_chunks(self._input_gradient_kernel, self.input_shape, y, weight)

    def compute_weight_gradient(self, x: Array, y: Array) -> Array:
        if not len(x):
            return np.zeros(self.weight_shape, x.dtype)
        chunk_length = self.choose_chunk_length(x)
        chunks = split_into_chunks(x, chunk_length), split_into_chunks(y, chunk_length)
        return reduce(np.add, map(self._weight_gradient_kernel, *chunks)).reshape(self.weight_shape)

    def _map_chunks(
        self, kernel: Callable[..., Array], example_shape: Shape, batch: Array, *args: Array | float
    ) -> Array:
        if not len(batch):
            return np.zeros((0, *example_shape), batch.dtype)
        chunks = split_into_chunks(batch, self.choose_chunk_length(batch))
        return join_chunks((kernel(chunk, *args) for chunk in chunks), len(batch))

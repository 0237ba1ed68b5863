"""Buckets: small parameters are updated as one flat vector, which takes fewer NumPy calls."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import accumulate

import numpy as np

from autograd_core import Tensor
from autograd_core.typing import Shape

MAX_BUCKET_SIZE = 16384  # elements; above this, concatenating costs more than the calls it saves

# For each array in a concatenated vector, its index range and its shape.
Spans = tuple[tuple[slice, Shape], ...]


def compute_spans(arrays: Sequence[Tensor | np.ndarray]) -> Spans:
    stops = accumulate([array.size for array in arrays])
    pairs = zip(arrays, stops, strict=True)
    return tuple([(slice(stop - array.size, stop), array.shape) for array, stop in pairs])


def split_vector(vector: np.ndarray, spans: Spans) -> list[np.ndarray]:
    """Undo the concatenation of flattened arrays."""
    return [vector[index].reshape(shape) for index, shape in spans]


class ParameterBucket:
    """Parameters that are updated together, and the optimizer's state for them.

    Everything that changes between steps is in tensors, which a compiled step reads and writes in
    place. The containers are tuples, because a compiled step checks a list's items on every call.
    """

    def __init__(self, parameters: Sequence[Tensor], slot_count: int) -> None:
        first = parameters[0]
        self.parameters = tuple(parameters)
        self.spans = compute_spans(parameters)
        self.dtype = first.dtype
        self.array_class = Tensor([0], device=first.device).data.__class__
        shape = first.shape if len(parameters) == 1 else sum(p.size for p in parameters)
        self.state = tuple(
            Tensor(np.zeros(shape, self.dtype), device=first.device) for _ in range(slot_count)
        )
        self.step_count = Tensor([0])  # on the CPU, so that reading it never synchronizes a GPU
        self.updated_tensors = (self.step_count, *self.state, *self.parameters)

    def join_arrays(self, arrays: Sequence[np.ndarray]) -> np.ndarray:
        """Combine one array per parameter into the layout of `state`."""
        return arrays[0] if len(arrays) == 1 else np.concatenate(arrays, axis=None)

    def split_array(self, joined: np.ndarray) -> list[np.ndarray]:
        """Undo `join_arrays`."""
        return [joined] if len(self.spans) == 1 else split_vector(joined, self.spans)

    def get_gradients(self) -> list[np.ndarray] | None:
        """Return the gradients of all parameters, or an empty list if none has one.

        The result is None if the parameters can no longer be updated together: only some have a
        gradient, or one has changed its dtype or device.
        """
        gradients = [
            gradient
            for parameter in self.parameters
            if (gradient := parameter.grad).__class__ is self.array_class
            and gradient.dtype == self.dtype
        ]
        if len(gradients) == len(self.parameters) or all(p.grad is None for p in self.parameters):
            return gradients
        return None

    def make_single_buckets(self) -> list[ParameterBucket]:
        """Return one bucket per parameter, in its current dtype and device, with its state."""
        buckets = [ParameterBucket([parameter], len(self.state)) for parameter in self.parameters]
        for slot, joined in enumerate(self.state):
            for bucket, values in zip(buckets, self.split_array(joined.numpy()), strict=True):
                bucket.state[slot].assign(values)
        for bucket in buckets:
            bucket.step_count.assign(self.step_count)
        return buckets


def make_buckets(parameters: Sequence[Tensor], slot_count: int) -> list[ParameterBucket]:
    """Bucket consecutive small parameters that have the same dtype, device and `requires_grad`."""
    partitions: list[list[Tensor]] = []
    bucket_key, capacity = None, 0
    for parameter in parameters:
        key = parameter.dtype, parameter.device, parameter.requires_grad
        if key != bucket_key or parameter.size > capacity:
            partitions.append([])
            bucket_key, capacity = key, MAX_BUCKET_SIZE
        partitions[-1].append(parameter)
        capacity -= parameter.size
    return [ParameterBucket(partition, slot_count) for partition in partitions]

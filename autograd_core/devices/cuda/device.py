"""The `Device` interface on CuPy."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from ...arrays import primitives
from ...arrays.device import Device, to_device, to_host, unwrap_device_array
from ...arrays.indices import find_invalid_labels
from ...typing import Array, DTypeLike, Index, Shape
from .array import CudaArray
from .deferred_checks import queue_check, raise_failed_checks
from .indexing import find_last_writers, prepare_index
from .runtime import is_cupy_type, load_cupy


class CudaDevice(Device):
    name = "cuda"
    max_chunk_size = 1 << 26  # a GPU prefers few large calls, so this only bounds memory

    def check_available(self) -> None:
        load_cupy()

    def owns_type(self, cls: type) -> bool:
        return cls is CudaArray or is_cupy_type(cls)

    def wrap(self, native: Array) -> CudaArray:
        return CudaArray(native)

    def upload(self, array: Array) -> Any:
        cupy = load_cupy()
        if type(array) is not np.ndarray or 0 not in array.strides:
            return cupy.array(array)
        # What a broadcast array repeats, such as the fill of a padded image, is sent once.
        distinct = array[tuple([slice(None if stride else 1) for stride in array.strides])]
        return cupy.broadcast_to(cupy.array(distinct), array.shape).copy()

    def download(self, native: Any) -> np.ndarray:
        raise_failed_checks()
        return native.get()

    def raise_deferred_errors(self) -> None:
        raise_failed_checks()

    def zeros(self, shape: Shape, dtype: DTypeLike) -> Any:
        return load_cupy().zeros(shape, dtype)

    def copy(self, array: Array, dtype: DTypeLike | None) -> Any:
        copy = load_cupy().array(unwrap_device_array(array), dtype, order="C")
        return CudaArray(copy) if isinstance(array, CudaArray) else copy

    def put(self, array: Array, values: Array | float, index: Index) -> CudaArray:
        native = to_device(array, self)
        result = CudaArray(native.copy() if native is unwrap_device_array(array) else native)
        result[index] = values
        return result

    def scatter_add(
        self, shape: Shape, indices: Sequence[Index], parts: Sequence[Array]
    ) -> CudaArray:
        cupy, dtype = load_cupy(), parts[0].dtype
        total = cupy.zeros(shape, dtype if dtype.kind == "f" else np.int64)  # `at` takes no bool
        for index, part in zip(indices, parts, strict=True):
            values = to_device(part, self).astype(total.dtype, copy=False)
            cupy.add.at(total, prepare_index(index, total.shape), values)
        return CudaArray(total.astype(dtype, copy=False))

    def find_last_writers(self, shape: Shape, index: Index) -> CudaArray:
        return CudaArray(find_last_writers(shape, prepare_index(index, shape)))

    def check_condition(self, condition: Array, message: str) -> None:
        def check_on_host(values: Array) -> None:
            primitives.check_condition(values, message)

        if isinstance(condition, CudaArray):  # in a VJP, whose result can be read through CuPy
            check_on_host(to_host(condition))
        else:
            queue_check(message, load_cupy().logical_not(condition), condition, check_on_host)

    def check_labels(self, labels: Array, class_count: int, *names: str) -> None:
        # `class_count` may not fit the labels' own dtype.
        is_invalid = find_invalid_labels(labels.astype(np.float64), class_count)
        queue_check(
            (class_count, *names),
            is_invalid,
            labels,
            lambda values: primitives.check_labels(values, class_count, *names),
        )

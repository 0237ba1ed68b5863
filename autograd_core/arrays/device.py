"""The `Device` interface, and the lookup of a device by its name or by an array's type.

A tensor holds its device's native array. While an op's forward function or VJP runs, that array is
wrapped in a `DeviceArray`, which behaves as an ndarray does. So no op knows about devices.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from operator import attrgetter
from typing import Any, TypeVar

import numpy as np

from ..errors import CompileError
from ..typing import Array, DTypeLike, Index, Shape
from .tracing import tracing_state

T = TypeVar("T")
COMPILE_HINT = "ag.compile generates code for the CPU only: on a GPU, call the eager function"


class DeviceArray:
    """Base class of a wrapper that gives a device's native array the behaviour of an ndarray."""

    __slots__ = ("native",)

    dtype = property(attrgetter("native.dtype"))
    ndim = property(attrgetter("native.ndim"))

    def __init__(self, native: Any) -> None:
        self.native = native


ARRAY_TYPES = (np.ndarray, DeviceArray)  # for `isinstance` in code that an op runs


class Device(ABC):
    """Memory that holds arrays, and the array operations that NumPy's protocols do not cover.

    The operations accept native, wrapped and host arrays. They return wrapped arrays, except that
    `copy` wraps its result only if its argument is wrapped.
    """

    name: str
    is_host = False
    max_chunk_size: int | None = None  # elements of a batch to process at once; None: cache-sized

    @abstractmethod
    def check_available(self) -> None:
        """Raise RuntimeError, with the remedy, unless the device can be used."""

    @abstractmethod
    def owns_type(self, cls: type) -> bool:
        """Return whether `cls` is the device's native or wrapped array type."""

    @abstractmethod
    def wrap(self, native: Array) -> Any:
        """Return a native array as one that behaves as an ndarray does."""

    @abstractmethod
    def upload(self, array: Array) -> Any:
        """Return a host array as a native one."""

    @abstractmethod
    def download(self, native: Array) -> np.ndarray:
        """Return a native array as an ndarray, after raising any deferred error."""

    @abstractmethod
    def raise_deferred_errors(self) -> None:
        """Wait for the queued checks of values, and raise the first that failed."""

    @abstractmethod
    def zeros(self, shape: Shape, dtype: DTypeLike) -> Any:
        """Return a native array of zeros."""

    @abstractmethod
    def copy(self, array: Array, dtype: DTypeLike | None) -> Any:
        """Return a writable, C-contiguous copy that owns its memory."""

    @abstractmethod
    def put(self, array: Array, values: Array | float, index: Index) -> Any:
        """Return a copy of `array` after `array[index] = values`. The last write wins."""

    @abstractmethod
    def scatter_add(self, shape: Shape, indices: Sequence[Index], parts: Sequence[Array]) -> Any:
        """Return zeros with each part added at its index. Duplicate indices accumulate."""

    @abstractmethod
    def find_last_writers(self, shape: Shape, index: Index) -> Any:
        """Number the elements that `index` selects, and return the last number at each location."""

    @abstractmethod
    def check_condition(self, condition: Array, message: str) -> None:
        """Raise ValueError(message), now or deferred, unless all of `condition` is true."""

    @abstractmethod
    def check_labels(self, labels: Array, class_count: int, *names: str) -> None:
        """Raise ValueError, now or deferred, unless each label is in `range(class_count)`."""


_devices: dict[str, Device] = {}


class _DevicesByType(dict[type, Device]):
    def __missing__(self, cls: type) -> Device:
        owners = [device for device in _devices.values() if device.owns_type(cls)]
        device = self[cls] = owners[0] if owners else _devices["cpu"]
        return device


devices_by_type = _DevicesByType()


def register_device(device: Device) -> None:
    """Make `device` available under its name."""
    _devices[device.name] = device
    devices_by_type.clear()


def resolve_device(name: object) -> Device:
    """Return the device called `name`, or raise unless it exists and can be used."""
    if not isinstance(name, str) or name not in _devices:
        hint = ""
        if not isinstance(name, str):
            hint = ". To change the dtype, use .astype(dtype)"
        elif name.startswith("cuda:"):
            hint = ". To choose a GPU, set CUDA_VISIBLE_DEVICES"
        raise ValueError(f"device must be {' or '.join(map(repr, _devices))}, not {name!r}{hint}")
    _devices[name].check_available()
    return _devices[name]


def get_device(array: object) -> Device:
    """Return the device that holds `array`. Anything but a device's array belongs to the host."""
    return devices_by_type[type(array)]


def find_common_device(values: Iterable[object]) -> Device:
    """Return the device of the first value that is not on the host, or else the host."""
    for value in values:
        if not (device := devices_by_type[type(value)]).is_host:
            return device
    return _devices["cpu"]


def is_device_array(value: object) -> bool:
    """Return whether `value` is a native or wrapped array outside the host's memory."""
    return not devices_by_type[type(value)].is_host


def wrap_device_array(value: Any) -> Any:
    """Wrap a device's native array, for an op to compute with. Other values pass through."""
    device = devices_by_type[type(value)]
    return value if device.is_host or isinstance(value, DeviceArray) else device.wrap(value)


def unwrap_device_array(value: T) -> T:
    """Return the native array of a wrapped one. Other values pass through."""
    return value.native if isinstance(value, DeviceArray) else value


def to_host(value: Any) -> Any:
    """Return a device's array as an ndarray. Other values pass through."""
    device = devices_by_type[type(value)]
    return value if device.is_host else device.download(unwrap_device_array(value))


def to_device(array: Array, device: Device) -> Any:
    """Return `array` as a native array of `device`. It is copied only if it has to move."""
    if device.is_host:
        return to_host(array)
    reject_if_tracing(device)
    if devices_by_type[type(array)] is device:
        return unwrap_device_array(array)
    return device.upload(to_host(array))


def make_device_compile_error(subject: str, array: object) -> CompileError:
    """Return the error for a device array that a compiled function can reach as `subject`."""
    return CompileError(f"{subject} is an array on {get_device(array).name!r}. {COMPILE_HINT}")


def reject_if_tracing(device: Device) -> None:
    """Raise CompileError if this thread is tracing and `device` is not the host."""
    if not device.is_host and (trace := tracing_state.trace) is not None:
        problem = f"a tensor or an array on {device.name!r} is used here"
        raise trace.make_unsupported_error(problem, COMPILE_HINT)

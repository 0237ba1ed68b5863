"""A minimal device, defined outside the library, whose arrays NumPy cannot read."""

from functools import partial

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from autograd_core.arrays.device import Device, DeviceArray
from autograd_core.core.tracer import Tracer
from autograd_core.devices.cpu import CpuDevice
from autograd_core.utils.pytree import list_leaves, map_leaves


class Buffer:
    """The native array. It has metadata and `copy`, but no arithmetic."""

    base = None

    def __init__(self, values):
        self.memory = memory = np.array(values)
        self.shape, self.dtype = memory.shape, memory.dtype
        self.ndim, self.size = memory.ndim, memory.size

    def copy(self):
        return Buffer(self.memory)

    def __getitem__(self, key):
        return Buffer(self.memory[key])

    def __array__(self, dtype=None, copy=None):
        raise TypeError("a Buffer must be downloaded explicitly")


def _read_memory(value):
    value = value.native if isinstance(value, BufferArray) else value
    return value.memory if isinstance(value, Buffer) else value


def _wrap_result(value):
    return BufferArray(Buffer(value)) if isinstance(value, np.ndarray | np.generic) else value


def run_on_device(function, *args, **kwargs):
    if any(isinstance(leaf, Tracer) for leaf in list_leaves(args)):
        return NotImplemented
    args, kwargs = map_leaves(_read_memory, (args, kwargs))
    return map_leaves(_wrap_result, function(*args, **kwargs))


class BufferArray(DeviceArray, NDArrayOperatorsMixin):
    base = None
    T = property(lambda self: self.transpose())
    mT = property(lambda self: self.swapaxes(-1, -2))

    def __getattr__(self, name):
        if name.startswith("_"):
            raise AttributeError(name)
        attribute = getattr(self.native.memory, name)
        return partial(run_on_device, attribute) if callable(attribute) else attribute

    def __array_ufunc__(self, ufunc, method, *operands, **kwargs):
        return run_on_device(getattr(ufunc, method), *operands, **kwargs)

    def __array_function__(self, function, types, args, kwargs):
        return run_on_device(function, *args, **kwargs)

    def __getitem__(self, key):
        return run_on_device(self.native.memory.__getitem__, key)

    def __len__(self):
        return self.shape[0]


def _delegate_to_cpu(method):
    return lambda self, *args: run_on_device(method, CpuDevice(), *args)


class BufferDevice(Device):
    name = "buffer"

    def check_available(self):
        pass

    def raise_deferred_errors(self):
        pass

    def owns_type(self, cls):
        return cls in (Buffer, BufferArray)

    def wrap(self, native):
        return BufferArray(native)

    def upload(self, array):
        return Buffer(array)

    def download(self, native):
        return native.memory.copy()

    def zeros(self, shape, dtype):
        return Buffer(np.zeros(shape, dtype))

    def copy(self, array, dtype):
        copy = Buffer(np.array(_read_memory(array), dtype))
        return BufferArray(copy) if isinstance(array, BufferArray) else copy

    put = _delegate_to_cpu(CpuDevice.put)
    scatter_add = _delegate_to_cpu(CpuDevice.scatter_add)
    find_last_writers = _delegate_to_cpu(CpuDevice.find_last_writers)
    check_condition = _delegate_to_cpu(CpuDevice.check_condition)
    check_labels = _delegate_to_cpu(CpuDevice.check_labels)

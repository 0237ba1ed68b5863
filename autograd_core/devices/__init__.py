"""The implementations of `arrays.device.Device`. Importing this package registers them."""

from ..arrays.device import register_device
from .cpu import CpuDevice
from .cuda import CudaDevice, has_gpu

register_device(CpuDevice())
register_device(CudaDevice())

__all__ = ["has_gpu"]

"""The "cuda" device, whose arrays are CuPy's. No module outside this package calls CuPy.

The host queues work for the GPU, and waits only when it reads a value. A check of values, such as
of an index's range, is queued too, and raises at the next read.
"""

from .device import CudaDevice
from .runtime import has_gpu

__all__ = ["CudaDevice", "has_gpu"]

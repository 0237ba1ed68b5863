"""Arrays, with no differentiation: what NumPy's protocols leave to each array type.

The engine is plain NumPy code that runs on ndarrays, device arrays and the compiler's traced
arrays. This package holds the few operations that differ between them, and the three interfaces
that higher layers implement: `device.Device`, `tracing.Trace` and `eager_kernels.KernelCompiler`.
"""

__all__: list[str] = []

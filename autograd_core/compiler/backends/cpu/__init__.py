"""The CPU backend: LLVM kernels for the host's vector width, run by a native thread pool."""

from .allocator import Workspace
from .backend import CpuBackend
from .executable import CpuExecutable
from .jit import CpuTarget

__all__ = ["CpuBackend", "CpuExecutable", "CpuTarget", "Workspace"]

"""Loading CuPy."""

from __future__ import annotations

import sys
from functools import cache
from types import ModuleType


@cache
def load_cupy() -> ModuleType:
    """Return CuPy, or raise RuntimeError if it or a GPU is missing."""
    try:
        import cupy
    except ImportError as error:
        # CuPy's distributions overwrite each other, so a second one never repairs the first.
        if isinstance(error, ModuleNotFoundError) and error.name == "cupy":
            raise RuntimeError(
                "the device 'cuda' needs CuPy, which is not installed. For the CUDA version that "
                'nvidia-smi shows, run either `pip install "cupy-cuda12x[ctk]"` or '
                '`pip install "cupy-cuda13x[ctk]"`'
            ) from error
        raise RuntimeError(
            f"the device 'cuda' needs CuPy, which is installed but cannot be imported ({error}). "
            "Check that `pip list` shows exactly one CuPy, for the CUDA version that nvidia-smi "
            "shows"
        ) from error
    if not cupy.cuda.is_available():
        raise RuntimeError(
            "the device 'cuda' needs an NVIDIA GPU and its driver, and CuPy finds none. "
            "Check with nvidia-smi, or use the device 'cpu'"
        )
    return cupy


def has_gpu() -> bool:
    """Return whether the device "cuda" can be used."""
    try:
        load_cupy()
    except RuntimeError:
        return False
    return True


def is_cupy_type(cls: type) -> bool:
    """Return whether `cls` is CuPy's array type, without importing CuPy."""
    return issubclass(cls, getattr(sys.modules.get("cupy"), "ndarray", ()))

"""A self-test of the CPU backend. This module can be imported without llvmlite."""

from __future__ import annotations

import ctypes
from functools import cache

import numpy as np

from ....errors import CompileError
from . import jit

_DOUBLING_KERNEL = """
define void @double_elements(ptr %elements) nounwind {
  %vector = load <4 x float>, ptr %elements, align 1
  %doubled = fadd <4 x float> %vector, %vector
  store <4 x float> %doubled, ptr %elements, align 1
  ret void
}"""


@cache
def check_backend_available() -> None:
    """Load LLVM, verify the object layouts, and compile and run a kernel. Success is cached.

    Raises:
        CompileError: If llvmlite is missing, too old or broken, or an object layout is not
            supported. The message gives the cause and the remedy.
    """
    jit.load_llvm()
    elements = np.arange(4, dtype=np.float32)
    try:
        (kernel,) = jit.compile_module(_DOUBLING_KERNEL, ["double_elements"])
        ctypes.CFUNCTYPE(None, ctypes.c_void_p)(kernel.address)(elements.ctypes.data)
    except Exception as error:
        raise jit.make_llvmlite_error(f"cannot compile a test kernel ({error!r})") from error
    if elements.tolist() != [0, 2, 4, 6]:
        raise jit.make_llvmlite_error(f"compiled a test kernel that doubles 0 to 3 to {elements}")

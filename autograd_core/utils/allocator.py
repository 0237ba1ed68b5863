"""Tuning of the C allocator for programs that compute with large arrays."""

import ctypes
import sys
from functools import cache

MIN_LARGE_ARRAY_SIZE = 1 << 12  # elements


@cache
def tune_allocator() -> None:
    """Stop glibc from returning each large temporary array to the operating system.

    glibc trims the heap above twice the largest block that it has seen freed, and the next step
    then takes a page fault for every 4 kB. Freeing one untouched 31 MB block raises that threshold
    to 62 MB. It affects the whole process, so it waits for the first large computation.
    """
    if sys.platform == "linux":  # through libc, so that tracemalloc does not count the block
        libc = ctypes.CDLL(None)
        libc.malloc.restype = ctypes.c_void_p
        libc.free(ctypes.c_void_p(libc.malloc(31 << 20)))

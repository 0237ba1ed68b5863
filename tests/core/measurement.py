"""Deterministic measurements of a function's cost."""

import gc
import sys
import tracemalloc
from collections import Counter


def measure_peak_bytes(function):
    """Return the peak of the memory that `function()` allocates."""
    tracemalloc.start()
    try:
        function()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def count_python_calls(function):
    """Run `function()`, and return this thread's number of calls for each code object."""
    call_counts = Counter()

    def record_call(frame, event, argument):
        if event == "call":
            call_counts[frame.f_code] += 1

    outer_profiler, was_gc_enabled = sys.getprofile(), gc.isenabled()
    gc.disable()  # a collection could run the finalizers of unrelated objects
    sys.setprofile(record_call)
    try:
        function()
    finally:
        sys.setprofile(outer_profiler)
        if was_gc_enabled:
            gc.enable()
    return call_counts

"""Updates that Ctrl-C cannot leave half done."""

from __future__ import annotations

# The wrappers in `signal` convert to enums, which would cost more than a small optimizer step.
from _signal import SIGINT, getsignal, signal  # type: ignore[import-not-found]
from collections.abc import Callable
from types import FrameType


def call_uninterrupted(function: Callable[[], object]) -> None:
    """Call `function`, and deliver any SIGINT that arrives meanwhile after it returns."""
    handler = getsignal(SIGINT)
    pending_frames: dict[int, FrameType | None] = {}
    try:
        is_deferred = callable(handler) and signal(SIGINT, pending_frames.__setitem__)
    except ValueError:  # not the main thread, which alone runs signal handlers
        is_deferred = False
    try:
        function()
    finally:
        if is_deferred:
            signal(SIGINT, handler)
            if pending_frames:
                handler(SIGINT, pending_frames[SIGINT])

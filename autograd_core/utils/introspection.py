"""Inspection of a caller's bytecode."""

import opcode
import sys
from types import FrameType


def is_percent_formatting(frame: FrameType) -> bool:
    """Return whether `frame` is executing a `%` operator, as in `"%.2f" % loss`."""
    from dis import get_instructions  # slow to import, and seldom needed

    return any(
        instruction.offset == frame.f_lasti and instruction.argrepr in ("%", "%=")
        for instruction in get_instructions(frame.f_code)
    )


def is_shuffling(frame: FrameType) -> bool:
    """Return whether an item assignment by `frame` comes from Python's or NumPy's `shuffle`.

    NumPy's has no frame, so `frame` is then its caller, which is not at an assignment itself.
    """
    random = sys.modules.get("random")  # slow to import, and loaded if its `shuffle` is running
    if random is not None and frame.f_code is random.Random.shuffle.__code__:
        return True
    is_assignment = frame.f_code.co_code[frame.f_lasti] == opcode.opmap["STORE_SUBSCR"]
    return not is_assignment and "shuffle" in frame.f_code.co_names

"""Aliasing between the inputs of a compiled call and the arrays and tensors outside it.

A trace treats each input as an independent array in C order. These checks run before a call
writes anything, and reject the calls for which that would change the result.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence

import numpy as np

from ....core.storage import reject_lost_write
from ....core.tensor import Tensor
from ....errors import CompileError
from ....utils.source_info import get_user_line
from ....views.tracking import find_root, get_link, is_cut_from_graph


def check_tensor_write(tensor: Tensor, *, is_recorded: bool, is_grad_enabled: bool) -> None:
    """Raise if a write to the array of `tensor` would not update its source correctly.

    Args:
        tensor: A tensor that the function writes to.
        is_recorded: Whether the write gives it a new history.
        is_grad_enabled: Whether the write happened outside `no_grad()`.
    """
    reject_lost_write(find_root(tensor), "this assignment")
    if get_link(tensor) is None:
        return
    if is_recorded:
        raise CompileError(
            "the function records a write to a view whose base is outside it, so the base would "
            "lose that gradient. Pass the base and take the view inside the function, or write "
            f"under no_grad().\n{get_user_line()}"
        )
    if is_grad_enabled and is_cut_from_graph(tensor):
        raise CompileError(
            "the function writes to a view that was taken under no_grad(), which would cut the "
            f"gradient of its base. Write to it under no_grad() too.\n{get_user_line()}"
        )


def check_no_overlap(updated: Iterable[np.ndarray], arrays: Sequence[np.ndarray]) -> None:
    """Raise if one of `updated`, each of which occurs once in `arrays`, overlaps another."""
    for array in updated:
        candidates = [other for other in arrays if np.may_share_memory(array, other)]
        if len(candidates) > 1 and sum(np.shares_memory(array, x) for x in candidates) > 1:
            raise CompileError(
                f"the function writes to an array of shape {array.shape} that shares memory with "
                "another that it uses. Pass a copy, or take the view inside the function.\n"
                f"{get_user_line()}"
            )


def check_c_order(array: np.ndarray) -> None:
    """Raise unless a reshape of the argument `array` is a view exactly when it was in the trace."""
    if not array.flags.c_contiguous:
        raise CompileError(
            f"the function reshapes an argument of shape {array.shape} that is not in C order, "
            "and writes to it or to the result, so it matters whether the reshape is a view. Pass "
            f"np.ascontiguousarray(argument).\n{get_user_line()}"
        )

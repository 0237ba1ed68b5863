"""Checks of values that do not make the host wait for the GPU."""

from __future__ import annotations

import threading
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple

import numpy as np

from ...arrays.device import is_device_array, unwrap_device_array
from ...typing import Array
from .runtime import load_cupy

ErrorRaiser = Callable[[np.ndarray], object]


class _PendingCheck(NamedTuple):
    has_failed: Any
    first_invalid_value: Any
    raise_error: ErrorRaiser


pending_checks: dict[Hashable, _PendingCheck] = {}
_lock = threading.Lock()


def queue_check(key: Hashable, is_invalid: Array, values: Array, raise_error: ErrorRaiser) -> None:
    """Call `raise_error` with the first invalid value: now, or for a GPU array at the next read.

    Checks with the same `key` are merged, so a loop that never reads does not accumulate them.
    """
    if not is_device_array(is_invalid):
        if is_invalid.any():
            raise_error(values[is_invalid][:1])
        return
    if not is_invalid.size:
        return
    mask, values = unwrap_device_array(is_invalid).ravel(), unwrap_device_array(values).ravel()
    has_failed, first = mask.any(), values[mask.argmax(keepdims=True)]
    with _lock:
        if (earlier := pending_checks.get((key, values.dtype))) is not None:
            has_failed = earlier.has_failed | has_failed
            first = load_cupy().where(earlier.has_failed, earlier.first_invalid_value, first)
        pending_checks[key, values.dtype] = _PendingCheck(has_failed, first, raise_error)


def raise_failed_checks() -> None:
    with _lock:
        checks = list(pending_checks.values())
        pending_checks.clear()
    if not checks:
        return
    for index in np.flatnonzero(load_cupy().stack([check.has_failed for check in checks]).get()):
        try:
            checks[index].raise_error(checks[index].first_invalid_value.get())
        except (ValueError, IndexError) as error:
            raise type(error)(
                f"{error}\nThe GPU detected this in an earlier op, and reports such errors only "
                "when a value is next read. Everything computed or learned since then is wrong"
            ) from None

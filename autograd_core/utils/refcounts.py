"""Every assumption that the library makes about CPython's reference counts.

Copy-on-write may reuse an array only if nothing else refers to it. The counts are calibrated and
verified at import. If they do not behave as expected, every object counts as shared, so that the
library always copies.
"""

from __future__ import annotations

import sys
from collections.abc import Callable
from types import SimpleNamespace

get_refcount: Callable[[object], int] = getattr(sys, "getrefcount", lambda obj: 0)


def _measure_unique_refcount() -> int | None:
    """Return the count of an object that only an attribute holds, or None if it is unreliable."""
    owner = SimpleNamespace(value=object())
    unique_count = get_refcount(owner.value)
    local_reference = owner.value
    is_local_counted = get_refcount(owner.value) > unique_count
    del local_reference
    return unique_count if is_local_counted and get_refcount(owner.value) == unique_count else None


_unique_refcount = _measure_unique_refcount()
UNIQUE_REFCOUNT = -1 if _unique_refcount is None else _unique_refcount


def is_shared(owner: object, attribute: str) -> bool:
    """Return whether anything but `owner` refers to the object in its `attribute`.

    A NumPy view refers to its base, so views count.
    """
    return get_refcount(getattr(owner, attribute)) > UNIQUE_REFCOUNT

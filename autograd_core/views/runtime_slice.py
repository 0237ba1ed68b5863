"""Slices at an integer that is known only at run time: a traced one, or one on a device.

Their geometry is unknown. So a write to one is assigned back to its base, and a write to the base
reads its live slices again. Tensors and traced arrays both use this.
"""

from __future__ import annotations

from typing import Any
from weakref import ref

from ..typing import Index

# By the id of a root, which its slices keep alive: each slice's own entry, by the slice's id.
_slices_by_root: dict[int, dict[int, RuntimeSlice]] = {}


class RuntimeSlice:
    """Records that `array` is `base[index]`, where `root` owns the elements of `base`."""

    def __init__(self, array: object, base: Any, index: Index, root: object) -> None:
        self.base, self.index = base, index
        root_id, array_id = id(root), id(array)
        self.array = ref(array, lambda _: _unregister_slice(root_id, array_id))
        _slices_by_root.setdefault(root_id, {})[array_id] = self


def _unregister_slice(root_id: int, array_id: int) -> None:
    slices = _slices_by_root.get(root_id, {})
    slices.pop(array_id, None)
    if not slices:
        _slices_by_root.pop(root_id, None)


def reread_slices(root: object) -> list[tuple[Any, Any]]:
    """Return each live run-time slice of `root` with its current values."""
    if id(root) not in _slices_by_root:
        return []
    pairs = [(entry.array(), entry) for entry in list(_slices_by_root.get(id(root), {}).values())]
    return [(array, entry.base[entry.index]) for array, entry in pairs if array is not None]

"""Views: tensors that share their elements with another, as NumPy's slices and transposes do.

Saved arrays never change, so sharing is functional. A view records its root tensor, and the steps
that lead from the root to it. A write to a view is an assignment to the root. Any write to the
root makes its views stale, and a stale view is recomputed when it is next read.

    tracking.py    linking a view to its root, and recomputing a stale one
    runtime_slice.py   slices at an index that is traced or on a device
    geometry.py    which elements of the root a view covers
    layout.py      memory order, which decides whether a reshape is a view
    read_only.py   the `.data` of an element or a detached tensor, which is not a view
    functions.py   which of NumPy's functions return views
"""

__all__: list[str] = []

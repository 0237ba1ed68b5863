"""The methods of `Tensor` that need ops or devices, which `core` cannot import.

Importing this package binds them to the class. core/interface.py declares their signatures.
"""

from . import (
    conversion,
    data_access,
    mutation,
    numpy_dispatch,
    operators,
    transform_checks,
    view_methods,
)

__all__ = [
    "conversion",
    "data_access",
    "mutation",
    "numpy_dispatch",
    "operators",
    "transform_checks",
    "view_methods",
]

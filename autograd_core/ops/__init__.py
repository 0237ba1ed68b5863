"""The ops, and NumPy's functions written in terms of them, with one module for each family.

Importing a module registers its implementations of NumPy functions in `registry`. Such an
implementation has the signature of the NumPy function, whose documentation therefore applies.
"""

from . import (  # noqa: F401
    concatenation,
    creation,
    decompositions,
    diagonals,
    einsum,
    elementwise,
    elementwise_composite,
    indexing,
    indexing_functions,
    linalg,
    matmul,
    numerical,
    polynomial,
    reductions,
    registry,
    scan,
    shape,
    sorting,
    statistics,
    tiling_padding,
    ufunc_methods,
)

__all__: list[str] = []

registry.register_lazy_module(f"{__name__}.special", library="scipy.special")

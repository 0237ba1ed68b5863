"""Adding methods to `Tensor` at import."""

from __future__ import annotations

from ..core.tensor import Tensor

_CLASS_METADATA = frozenset(vars(type("Empty", (), {"__slots__": (), "__annotations__": {}}))) | {
    "__firstlineno__",
    "__static_attributes__",
    "__annotate_func__",
}


def extend_tensor(methods: type) -> None:
    """Copy the members of a class to `Tensor`. No member may replace one of `Tensor`'s own."""
    for name, member in vars(methods).items():
        if name not in _CLASS_METADATA:
            if name in vars(Tensor):
                raise TypeError(f"Tensor.{name} is already defined")
            setattr(Tensor, name, member)

"""The two types of tensor that make up a module's state."""

from __future__ import annotations

from autograd_core import Tensor
from autograd_core.typing import ArrayLike, DTypeLike


class Parameter(Tensor):
    """A trainable tensor. `Module.parameters()` finds it among a module's attributes.

    Args:
        data: The initial values, which are copied. A tensor is detached from its graph.
        requires_grad: False for a frozen parameter.
        dtype: The dtype, by default inferred from `data`.
        name: The label in diagrams and error messages.
        device: The device, by default that of `data`.

    Raises:
        GradientLossError: If a transform is differentiating `data`. Use `nn.functional_call`.
    """

    __slots__ = ()

    def __init__(
        self,
        data: ArrayLike,
        requires_grad: bool = True,
        *,
        dtype: DTypeLike | None = None,
        name: str | None = None,
        device: str | None = None,
    ) -> None:
        super().__init__(_detach_values(data), requires_grad, dtype=dtype, name=name, device=device)


class Buffer(Tensor):
    """A tensor that a module saves and loads but does not train, such as a running mean.

    The arguments are those of `Parameter`.
    """

    __slots__ = ()

    def __init__(
        self,
        data: ArrayLike,
        *,
        dtype: DTypeLike | None = None,
        name: str | None = None,
        device: str | None = None,
    ) -> None:
        super().__init__(_detach_values(data), dtype=dtype, name=name, device=device)


def _detach_values(data: ArrayLike) -> ArrayLike:
    if not isinstance(data, Tensor):
        return data
    # Unlike `detach`, `assign` raises if a running transform would lose a gradient.
    return Tensor(data.detach()).assign(data) if data.requires_grad else data

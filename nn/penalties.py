"""Penalties on the size of weights or activations, to add to a loss."""

from __future__ import annotations

from collections.abc import Iterable
from math import log
from typing import Any

import numpy as np

from autograd_core import Tensor

from ._conversion import as_floats
from .functional import binary_cross_entropy
from .layers.activations import PReLU
from .layers.normalization import Norm
from .module import Module


class Penalty:
    """`penalty(model)` covers the model's weights. `penalty(tensors)` covers just those tensors.

    A weight is a parameter that is named "weight" or has two or more axes, other than a bias, the
    scale of a layer that normalises, and the slope of a `PReLU`.
    """

    is_pure = False

    def __init_subclass__(cls, builtin: bool = False, **kwargs: object) -> None:
        super().__init_subclass__(**kwargs)
        cls.is_pure = vars(cls).get("is_pure", builtin)

    def __init__(self, strength: float) -> None:
        if not strength >= 0:
            raise ValueError(f"{type(self).__name__}: the strength cannot be {strength}")
        self.strength = strength

    def cost(self, weight: Tensor) -> Tensor:
        """What each entry costs."""
        raise NotImplementedError

    def __call__(self, model: Module | Tensor | Iterable[Tensor]) -> Tensor:
        if isinstance(model, Module):
            model = self._covered(model)
        tensors = [model] if isinstance(model, Tensor | np.ndarray) else model
        costs = [self.cost(as_floats(tensor)).sum() for tensor in tensors]
        if not costs:
            raise ValueError(
                f"{type(self).__name__}: there are no weights here. Pass a list of tensors"
            )
        return self.strength * sum(costs[1:], costs[0])

    def _covered(self, model: Module) -> list[Tensor]:
        scales = [m for m in model.modules() if isinstance(m, Norm | PReLU)]
        spared = {id(parameter) for module in scales for parameter in module.parameters()}
        return [
            parameter
            for path, parameter in model.named_parameters()
            if _is_weight(path.rpartition(".")[2], parameter) and id(parameter) not in spared
        ]


def _is_weight(name: str, parameter: Tensor) -> bool:
    return name == "weight" or (parameter.ndim > 1 and "bias" not in name)


class L1(Penalty, builtin=True):
    """strength · Σ |W|, which drives weights to zero."""

    def cost(self, weight: Tensor) -> Tensor:
        return abs(weight)


class L2(Penalty, builtin=True):
    """strength · Σ W², with no factor of a half."""

    def cost(self, weight: Tensor) -> Tensor:
        return weight**2


class ElasticNet(Penalty, builtin=True):
    """strength · Σ (beta · W² + |W|)."""

    def __init__(self, strength: float, beta: float = 1.0) -> None:
        super().__init__(strength)
        if not beta >= 0:
            raise ValueError(f"ElasticNet: beta cannot be {beta}")
        self.beta = beta

    def cost(self, weight: Tensor) -> Tensor:
        return self.beta * weight**2 + abs(weight)


class Probe(Module, builtin=True):
    """y = x. In training it holds on to its latest input, until `SparseActivation` takes it."""

    def __init__(self) -> None:
        self.seen: Any = None

    def forward(self, x: Any) -> Any:
        if self.training:
            self.seen = x
        return x

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "seen": None}  # a copy of the model takes no graph along


class SparseActivation(Penalty, builtin=True):
    """strength · Σ mean |h|, summed over the units of activations h of shape (examples, ...).

    With a `target` ρ, each unit costs KL(ρ ‖ m) = ρ log(ρ / m) + (1 - ρ) log((1 - ρ) / (1 - m))
    instead, where m is its mean over the examples, which must be from 0 to 1.

    `penalty([h1, h2])` covers those activations, and `penalty(model)` those that passed the
    model's `Probe` layers in the latest forward pass.
    """

    def __init__(self, strength: float, target: float | None = None) -> None:
        super().__init__(strength)
        if target is not None and not 0 < target < 1:
            raise ValueError(f"SparseActivation: the target must be between 0 and 1, not {target}")
        self.target = target

    def cost(self, weight: Tensor) -> Tensor:
        h = weight if weight.ndim > 1 else weight[None]  # one example
        if self.target is None:
            return abs(h).mean(0)
        mean, rho = h.mean(0), self.target
        surprise = binary_cross_entropy(mean, np.full(mean.shape, rho), reduction="none")
        return surprise + (rho * log(rho) + (1 - rho) * log(1 - rho))

    def _covered(self, model: Module) -> list[Tensor]:
        probes = [m for m in model.modules() if isinstance(m, Probe) and m.seen is not None]
        if not probes:
            raise ValueError(
                "SparseActivation has no activations to cover. Put nn.Probe() after each layer "
                "that should be sparse, and call the model in training first; or pass a list of "
                "tensors"
            )
        activations = [probe.seen for probe in probes]
        for probe in probes:
            probe.seen = None
        return activations

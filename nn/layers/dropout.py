"""Layers that add noise in training, and none afterwards."""

from __future__ import annotations

from typing import Any

import numpy as np

from autograd_core import Tensor

from .. import functional
from ..functional.regularization import probability
from ..module import Module
from .linear import Linear


class Dropout(Module, builtin=True):
    """In training, zero each entry with probability p, and divide the rest by 1 - p."""

    def __init__(self, p: float = 0.5) -> None:
        self.p = probability(p)

    def forward(self, x: Any) -> Tensor:
        return functional.dropout(x, self.p, training=self.training)

    def _settings(self) -> str:
        return f"p={self.p}"


class Dropout2d(Dropout, builtin=True):
    """`Dropout` of whole channels, for input of shape (examples, channels, height, width)."""

    def forward(self, x: Any) -> Tensor:
        return functional.dropout2d(x, self.p, training=self.training)


class StochasticDepth(Module, builtin=True):
    """In training, zero each whole example with probability p, and divide the rest by 1 - p.

    As the last layer of a `Residual`, it skips that block at random. With `mode="batch"`, one draw
    decides for all examples.
    """

    def __init__(self, p: float, mode: str = "row") -> None:
        self.p, self.mode = probability(p), mode

    def forward(self, x: Any) -> Tensor:
        return functional.stochastic_depth(x, self.p, self.mode, training=self.training)


class DropConnect(Linear, builtin=True):
    """y = x (M · W)ᵀ / (1 - p) + b in training, where each entry of M is 0 with probability p.

    Each example draws its own mask M, so a batch takes as much memory as that many copies of W.
    Shapes are those of `Linear`, and after `eval()` it is one.
    """

    def __init__(
        self,
        in_features: int,
        out_features: int,
        p: float = 0.5,
        bias: bool = True,
        *,
        dtype: Any = np.float32,
    ) -> None:
        self.p = probability(p)
        super().__init__(in_features, out_features, bias, dtype=dtype)

    def forward(self, x: Any) -> Tensor:
        return functional.drop_connect(x, self.weight, self.bias, self.p, training=self.training)

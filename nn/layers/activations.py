"""Activation functions as layers. All but `Maxout` keep the shape of their input."""

from __future__ import annotations

from typing import Any

import numpy as np

from autograd_core import Tensor

from .. import functional
from .._conversion import as_floats, as_tensor, check_sizes
from ..module import Module, Parameter


class ReLU(Module, builtin=True):
    """max(0, x)."""

    def forward(self, x: Any) -> Tensor:
        return as_tensor(x).relu()


class LeakyReLU(Module, builtin=True):
    """max(0, x) + negative_slope · min(0, x)."""

    def __init__(self, negative_slope: float = 0.01) -> None:
        self.negative_slope = negative_slope

    def forward(self, x: Any) -> Tensor:
        return functional.leaky_relu(x, self.negative_slope)


class PReLU(Module, builtin=True):
    """max(0, x) + weight · min(0, x), with one learned slope, or one for each channel on axis 1."""

    def __init__(
        self, num_parameters: int = 1, init: float = 0.25, *, dtype: Any = np.float32
    ) -> None:
        check_sizes(self, num_parameters=num_parameters)
        self.num_parameters = num_parameters
        self.weight = Parameter(np.full(num_parameters, init, dtype), name="weight")

    def forward(self, x: Any) -> Tensor:
        return functional.prelu(x, self.weight)


class ELU(Module, builtin=True):
    """x where it is positive, and alpha · (exp(x) - 1) elsewhere."""

    def __init__(self, alpha: float = 1.0) -> None:
        self.alpha = alpha

    def forward(self, x: Any) -> Tensor:
        return functional.elu(x, self.alpha)


class GELU(Module, builtin=True):
    """x · Φ(x), where Φ is the Gaussian's distribution function.

    With `approximate="tanh"`, Φ(x) is taken as ½ (1 + tanh(√(2/π) · (x + 0.044715 x³))).
    """

    def __init__(self, approximate: str = "none") -> None:
        self.approximate = approximate

    def forward(self, x: Any) -> Tensor:
        return functional.gelu(x, self.approximate)


class SiLU(Module, builtin=True):
    """x · sigmoid(x)."""

    def forward(self, x: Any) -> Tensor:
        return functional.silu(x)


class Tanh(Module, builtin=True):
    """tanh(x), between -1 and 1."""

    def forward(self, x: Any) -> Tensor:
        return (x if isinstance(x, Tensor) else as_floats(x)).tanh()


class LeCunTanh(Module, builtin=True):
    """1.7159 · tanh(2x / 3), which takes ±1 to ±1."""

    def forward(self, x: Any) -> Tensor:
        return functional.lecun_tanh(x)


class Sigmoid(Module, builtin=True):
    """1 / (1 + exp(-x)), between 0 and 1."""

    def forward(self, x: Any) -> Tensor:
        return as_tensor(x).sigmoid()


class Softplus(Module, builtin=True):
    """log(1 + exp(beta · x)) / beta, a smooth ReLU. Where beta · x > threshold, it is just x."""

    def __init__(self, beta: float = 1.0, threshold: float = 20.0) -> None:
        self.beta, self.threshold = beta, threshold

    def forward(self, x: Any) -> Tensor:
        return functional.softplus(x, self.beta, self.threshold)


class Abs(Module, builtin=True):
    """|x|, with slope 0 at 0."""

    def forward(self, x: Any) -> Tensor:
        return abs(as_floats(x))


class Square(Module, builtin=True):
    """x²."""

    def forward(self, x: Any) -> Tensor:
        return as_floats(x) ** 2


class Sign(Module, builtin=True):
    """The threshold gate: +1 where x is above the threshold, and -1 elsewhere.

    Its gradient is 0, so what comes before it learns by the perceptron rule, not by descent.
    """

    def __init__(self, threshold: float = 0.0) -> None:
        self.threshold = threshold

    def forward(self, x: Any) -> Tensor:
        side: Any = np.sign(as_floats(x) - self.threshold)
        return np.sign(side - 0.5)  # so that 0 goes to -1


class Maxout(Module, builtin=True):
    """y[j] = max(x[j · pieces], ..., x[j · pieces + pieces - 1]), along an axis.

    `Linear(n, m * pieces)` and then `Maxout(pieces)` make m units, each the maximum of `pieces`
    linear functions. After a convolution, give `axis=1`.
    """

    def __init__(self, pieces: int, axis: int = -1) -> None:
        check_sizes(self, pieces=pieces)
        self.pieces, self.axis = pieces, axis

    def forward(self, x: Any) -> Tensor:
        return functional.maxout(x, self.pieces, self.axis)


class Softmax(Module, builtin=True):
    """exp(x) / Σ exp(x) along an axis."""

    def __init__(self, axis: int = -1) -> None:
        self.axis = axis

    def forward(self, x: Any) -> Tensor:
        return as_tensor(x).softmax(self.axis)


class LogSoftmax(Softmax, builtin=True):
    """x - log Σ exp(x) along an axis."""

    def forward(self, x: Any) -> Tensor:
        return as_tensor(x).log_softmax(self.axis)

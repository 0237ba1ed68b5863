"""Modules that compose other modules."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import pairwise
from typing import Any, Self, TypeAlias

from autograd_core import Tensor

from .._conversion import as_tensor, cast_like
from ..module import Member, Module
from .activations import ReLU
from .dropout import Dropout
from .linear import Linear

Layer: TypeAlias = Callable[[Any], Any]


class Sequential(Module, builtin=True):
    """Layers applied in order. It can be iterated, and indexed by integer, slice or name.

    Args:
        *layers: Modules or functions of one argument. They are named "0", "1" and so on, as in
            PyTorch's weight files. A single dict names them by its keys instead.

    Raises:
        TypeError: If a layer is a class, or is not callable.
    """

    def __init__(self, *layers: Layer | Mapping[str, Layer]) -> None:
        self._names: dict[str, str] = {}
        if len(layers) == 1 and isinstance(layers[0], Mapping):
            self._names = {str(index): str(name) for index, name in enumerate(layers[0])}
            layers = tuple(layers[0].values())
        self.layers = [_check_layer(index, layer) for index, layer in enumerate(layers)]

    def forward(self, x: object) -> Any:
        for layer in self.layers:
            x = layer(x)
        return x

    def _iterate_members(self) -> Iterator[tuple[str, Member]]:
        for path, member in super()._iterate_members():
            name, dot, subpath = path.removeprefix("layers.").partition(".")
            yield self._names.get(name, name) + dot + subpath, member

    def append(self, layer: Layer) -> Self:
        """Add `layer` at the end, and return this module."""
        self.layers += Sequential(layer)
        return self

    def __len__(self) -> int:
        return len(self.layers)

    def __getitem__(self, index: int | slice | str) -> Any:
        if isinstance(index, str):
            return dict(self.named_children())[index]
        if isinstance(index, slice):
            return Sequential(*self.layers[index])
        return self.layers[index]

    def __setitem__(self, index: int, layer: Layer) -> None:
        self.layers[index] = Sequential(layer)[0]

    def __iter__(self) -> Iterator[Layer]:
        return iter(self.layers)


class Residual(Sequential, builtin=True):
    """y = x + f(x), or y = shortcut(x) + f(x).

    Args:
        *layers: The layers of f, as for `Sequential`.
        shortcut: A layer that maps x to the shape of f(x), if f changes the shape.
    """

    def __init__(self, *layers: Layer | Mapping[str, Layer], shortcut: Layer | None = None) -> None:
        super().__init__(*layers)
        self.shortcut = shortcut

    def forward(self, x: Any) -> Tensor:
        residual = as_tensor(super().forward(x))
        x = cast_like(x if self.shortcut is None else self.shortcut(x), residual)
        if x.shape != residual.shape:
            raise ValueError(
                f"Residual cannot add its layers' output of shape {residual.shape} to shape "
                f"{x.shape}. Preserve the shape, or pass a shortcut= with the same output shape"
            )
        return x + residual


class MLP(Sequential, builtin=True):
    """A multilayer perceptron: linear layers with an activation after each but the last.

    `MLP([64, 128, 10])` is `Sequential(Linear(64, 128), ReLU(), Linear(128, 10))`.

    Args:
        widths: The number of features of the input and of each layer's output.
        activation: A module class, such as `Tanh`, or a function, such as `np.sin`.
        dropout: If nonzero, the probability of a `Dropout` after each activation.
    """

    def __init__(
        self, widths: Sequence[int], activation: Callable[..., Any] = ReLU, dropout: float = 0.0
    ) -> None:
        if len(widths) < 2:
            raise ValueError(
                f"MLP: widths must have an input and an output width, not {list(widths)}"
            )
        if not callable(activation):
            raise TypeError(
                f"MLP: activation must be callable, such as nn.Tanh, not {activation!r}"
            )
        layers: list[Layer] = []
        for in_features, out_features in pairwise(widths):
            if layers:
                layers.append(activation() if isinstance(activation, type) else activation)
                if dropout:
                    layers.append(Dropout(dropout))
            layers.append(Linear(in_features, out_features))
        super().__init__(*layers)


def _check_layer(index: int, layer: object) -> Layer:
    if isinstance(layer, type) or not callable(layer):
        raise TypeError(
            "Sequential takes one layer instance per argument, as in "
            f"Sequential(Linear(2, 3), ReLU()), but argument {index} is {layer!r}"
        )
    return layer

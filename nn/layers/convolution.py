"""Convolutional layers: one small set of weights, used at every position."""

from __future__ import annotations

from math import prod
from typing import Any

import numpy as np

from autograd_core import Tensor, padding_for

from .. import functional, init
from .._conversion import as_tensor, check_sizes, per_axis
from ..module import Module, Parameter

_PADDING_MODES: dict[str, Any] = {
    "zeros": "constant",
    "reflect": "reflect",
    "replicate": "edge",
    "circular": "wrap",
}


class _Convolution(Module, builtin=True):
    _axes: int
    _is_transposed = False

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Any,
        stride: Any = 1,
        padding: Any = 0,
        dilation: Any = 1,
        groups: int = 1,
        bias: bool = True,
        padding_mode: str = "zeros",
        *,
        dtype: Any = np.float32,
    ) -> None:
        name = type(self).__name__
        self.kernel_size = per_axis(f"{name}: kernel_size", kernel_size, self._axes)
        check_sizes(self, in_channels=in_channels, out_channels=out_channels, groups=groups)
        for size in self.kernel_size:
            check_sizes(self, kernel_size=size)
        if in_channels % groups or out_channels % groups:
            raise ValueError(
                f"{name}: {in_channels} and {out_channels} channels cannot both be split into "
                f"{groups} groups"
            )
        if padding_mode not in _PADDING_MODES:
            raise ValueError(
                f"{name}: padding_mode is one of {[*_PADDING_MODES]}, not {padding_mode!r}"
            )
        self.padding_mode = padding_mode
        self.in_channels, self.out_channels = in_channels, out_channels
        self.stride, self.padding, self.dilation, self.groups = stride, padding, dilation, groups
        first, second = (
            (in_channels, out_channels) if self._is_transposed else (out_channels, in_channels)
        )
        shape = (first, second // groups, *self.kernel_size)
        self.weight = Parameter(np.zeros(shape, dtype), name="weight")
        self.bias = Parameter(np.zeros(out_channels, dtype), name="bias") if bias else None
        bound = prod(shape[1:]) ** -0.5
        for parameter in self.parameters():
            init.uniform(parameter, -bound, bound)

    def _operands(self, x: Any) -> tuple[Any, ...]:
        padding = self.padding
        if self.padding_mode != "zeros":
            x, mode = as_tensor(x), _PADDING_MODES[self.padding_mode]
            pairs = padding_for(x.shape, self.kernel_size, self.stride, padding, self.dilation)
            x, padding = np.pad(x, [(0, 0)] * (x.ndim - self._axes) + [*pairs], mode), 0
        return x, self.weight, self.bias, self.stride, padding, self.dilation, self.groups


class Conv1d(_Convolution, builtin=True):
    """y[n, o, t] = bias[o] + Σ weight[o, c, k] · x[n, c, t · stride + k · dilation - padding].

    The input has shape (examples, in_channels, length). The rest is as for `Conv2d`.
    """

    _axes = 1

    def forward(self, x: Any) -> Tensor:
        return functional.conv1d(*self._operands(x))


class Conv2d(_Convolution, builtin=True):
    """y[n, o, p] = bias[o] + Σ weight[o, c, k] · x[n, c, p · stride + k · dilation - padding].

    From shape (examples, in_channels, height, width) to (examples, out_channels, height', width'),
    where height' = ⌊(height + 2 · padding - dilation · (kernel_size - 1) - 1) / stride⌋ + 1.
    Each setting is a number or a (height, width) pair, and `padding="same"` keeps the size. The
    padding is zeros, or with `padding_mode` a "reflect", "replicate" or "circular" copy of x.

    The weight has shape (out_channels, in_channels / groups, *kernel_size): an output sees only its
    own group's inputs. Weight and bias start uniform within ±1/√(the inputs of one output).
    """

    _axes = 2

    def forward(self, x: Any) -> Tensor:
        return functional.conv2d(*self._operands(x))


class Conv3d(_Convolution, builtin=True):
    """As `Conv2d`, for input of shape (examples, in_channels, depth, height, width)."""

    _axes = 3

    def forward(self, x: Any) -> Tensor:
        return functional.conv3d(*self._operands(x))


class _Transposed(_Convolution, builtin=True):
    _is_transposed = True

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Any,
        stride: Any = 1,
        padding: Any = 0,
        output_padding: Any = 0,
        groups: int = 1,
        bias: bool = True,
        dilation: Any = 1,
        *,
        dtype: Any = np.float32,
    ) -> None:
        sizes = in_channels, out_channels, kernel_size
        super().__init__(*sizes, stride, padding, dilation, groups, bias, dtype=dtype)
        self.output_padding = output_padding

    def _operands(self, x: Any) -> tuple[Any, ...]:
        settings = self.stride, self.padding, self.output_padding, self.groups, self.dilation
        return x, self.weight, self.bias, *settings


class ConvTranspose1d(_Transposed, builtin=True):
    """As `ConvTranspose2d`, for input of shape (examples, in_channels, length)."""

    _axes = 1

    def forward(self, x: Any) -> Tensor:
        return functional.conv_transpose1d(*self._operands(x))


class ConvTranspose2d(_Transposed, builtin=True):
    """y[n, o, p · stride + k · dilation - padding] += weight[c, o, k] · x[n, c, p], plus bias[o].

    It enlarges (examples, in_channels, height, width) to (examples, out_channels, height', width'):
    height' = (height - 1) · stride - 2 · padding + dilation · (kernel_size - 1) + 1, plus
    output_padding. The weight has shape (in_channels, out_channels / groups, *kernel_size).
    """

    _axes = 2

    def forward(self, x: Any) -> Tensor:
        return functional.conv_transpose2d(*self._operands(x))

"""Layers that shrink each channel by summing up its windows."""

from __future__ import annotations

from typing import Any

from autograd_core import Tensor

from .. import functional
from ..module import Module


class _MaxPool(Module, builtin=True):
    def __init__(
        self,
        kernel_size: Any,
        stride: Any = None,
        padding: Any = 0,
        dilation: Any = 1,
        *,
        ceil_mode: bool = False,
    ) -> None:
        self.kernel_size, self.stride, self.padding = kernel_size, stride, padding
        self.dilation, self.ceil_mode = dilation, ceil_mode

    def _operands(self) -> tuple[Any, ...]:
        return self.kernel_size, self.stride, self.padding, self.dilation, self.ceil_mode


class MaxPool1d(_MaxPool, builtin=True):
    """As `MaxPool2d`, for input of shape (examples, channels, length)."""

    def forward(self, x: Any) -> Tensor:
        return functional.max_pool1d(x, *self._operands())


class MaxPool2d(_MaxPool, builtin=True):
    """y[n, c, p] = max over k of x[n, c, p · stride + k · dilation - padding].

    The input has shape (examples, channels, height, width), and shrinks as in `Conv2d`. The stride
    is by default the kernel's size. Of entries that tie, the first gets the gradient.
    """

    def forward(self, x: Any) -> Tensor:
        return functional.max_pool2d(x, *self._operands())


class _AvgPool(Module, builtin=True):
    def __init__(
        self,
        kernel_size: Any,
        stride: Any = None,
        padding: Any = 0,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
        divisor_override: int | None = None,
    ) -> None:
        self.kernel_size, self.stride, self.padding = kernel_size, stride, padding
        self.ceil_mode, self.count_include_pad = ceil_mode, count_include_pad
        self.divisor_override = divisor_override

    def _operands(self) -> tuple[Any, ...]:
        counting = self.ceil_mode, self.count_include_pad, self.divisor_override
        return self.kernel_size, self.stride, self.padding, *counting


class AvgPool1d(_AvgPool, builtin=True):
    """As `AvgPool2d`, for input of shape (examples, channels, length)."""

    def forward(self, x: Any) -> Tensor:
        return functional.avg_pool1d(x, *self._operands())


class AvgPool2d(_AvgPool, builtin=True):
    """y[n, c, p] = mean over k of x[n, c, p · stride + k - padding].

    Shapes are as for `MaxPool2d`. Padding counts as zeros, unless `count_include_pad` is false.
    """

    def forward(self, x: Any) -> Tensor:
        return functional.avg_pool2d(x, *self._operands())


class AdaptiveAvgPool2d(Module, builtin=True):
    """Means over an even grid: from (examples, channels, any, any) to (..., *output_size).

    Of m rows, output row i of n averages those from ⌊i · m / n⌋ up to ⌈(i + 1) · m / n⌉, and
    likewise for columns. `AdaptiveAvgPool2d(1)` is the mean of each whole channel.
    """

    def __init__(self, output_size: Any) -> None:
        self.output_size = output_size

    def forward(self, x: Any) -> Tensor:
        return functional.adaptive_avg_pool2d(x, self.output_size)


class FractionalMaxPool2d(Module, builtin=True):
    """Max pooling that shrinks by any factor, such as `output_ratio=0.7`, at random steps.

    From shape (examples, channels, height, width) to (examples, channels, *output_size). Window i
    starts at ⌊(i + u)α⌋ - ⌊uα⌋, where α is the mean step and u is drawn from [0, 1) for each
    example, channel and axis. After `eval()`, u is ½, so that predictions repeat.
    """

    def __init__(self, kernel_size: Any, output_size: Any = None, output_ratio: Any = None) -> None:
        if (output_size is None) == (output_ratio is None):
            raise ValueError("FractionalMaxPool2d: give either output_size or output_ratio")
        self.kernel_size = kernel_size
        self.output_size, self.output_ratio = output_size, output_ratio

    def forward(self, x: Any) -> Tensor:
        sizes = self.kernel_size, self.output_size, self.output_ratio
        return functional.fractional_max_pool2d(x, *sizes, training=self.training)

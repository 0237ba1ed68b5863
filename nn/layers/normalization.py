"""Normalization layers: y = (x - mean) / √(variance + eps) · weight + bias.

The weight is initialized to 1, and the bias to 0.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import ClassVar, Self
from weakref import WeakValueDictionary

import numpy as np

from autograd_core import Tensor
from autograd_core.typing import ArrayLike, DTypeLike

from .. import functional
from .._conversion import as_tensor
from .._validation import (
    SizeLike,
    check_positive_integers,
)
from ..functional.normalization import ShardSum, normalize_sharded_batch
from ..module import Module
from ..parameter import Buffer, Parameter


class Norm(Module, builtin=True):
    """The base class of normalization layers. Penalties exclude their parameters."""

    def __init__(
        self, shape: SizeLike, eps: float, has_weight: bool, has_bias: bool, dtype: DTypeLike
    ) -> None:
        if not eps >= 0:
            raise ValueError(f"{type(self).__name__}: eps must be at least 0, not {eps}")
        self.eps = eps
        self.weight = Parameter(np.ones(shape, dtype), name="weight") if has_weight else None
        self.bias = Parameter(np.zeros(shape, dtype), name="bias") if has_bias else None


class BatchNorm(Norm, builtin=True):
    """The base class of batch normalization layers.

    Attributes:
        shard_sum: If the input is one shard of a batch, the sum over all shards, through which
            training mode computes the statistics. `optim.DataParallel` sets it.
    """

    has_batch_statistics = True
    shard_sum: ShardSum | None = None
    _input_shapes: ClassVar[dict[int, str]]  # the accepted input shapes, by number of axes

    def __new__(cls, *args: object, **kwargs: object) -> Self:
        layer = super().__new__(cls, *args, **kwargs)
        _batch_norms[id(layer)] = layer  # here, so that copies are registered too
        return layer

    def __getstate__(self) -> dict[str, object]:
        """A copy is not part of a data-parallel job."""
        return {name: value for name, value in vars(self).items() if name != "shard_sum"}

    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = True,
        track_running_stats: bool = True,
        *,
        dtype: DTypeLike = np.float32,
    ) -> None:
        check_positive_integers(self, num_features=num_features)
        if momentum is not None and not 0 <= momentum <= 1:
            raise ValueError(f"{type(self).__name__}: momentum must be from 0 to 1, not {momentum}")
        super().__init__(num_features, eps, affine, affine, dtype)
        self.num_features, self.momentum = num_features, momentum
        self.affine, self.track_running_stats = affine, track_running_stats
        self.running_mean = self.running_var = self.num_batches_tracked = None
        if track_running_stats:
            self.running_mean = Buffer(np.zeros(num_features, dtype), name="running_mean")
            self.running_var = Buffer(np.ones(num_features, dtype), name="running_var")
            self.num_batches_tracked = Buffer(0, dtype=np.int64, name="num_batches_tracked")

    def forward(self, x: ArrayLike) -> Tensor:
        x, batch_count = as_tensor(x), self.num_batches_tracked
        if x.ndim not in self._input_shapes or x.shape[1] != self.num_features:
            raise ValueError(
                f"the input must have shape {' or '.join(self._input_shapes.values())}, with "
                f"{self.num_features} channels, but it has shape {x.shape}"
            )
        momentum: float | Tensor | None = self.momentum
        if momentum is None:  # a cumulative average
            momentum = 0.0 if batch_count is None else 1 / (batch_count + 1)
        state = self.running_mean, self.running_var, self.weight, self.bias
        use_batch_statistics = self.training or batch_count is None
        if self.shard_sum is not None and self.training:
            y = normalize_sharded_batch(x, *state, momentum, self.eps, self.shard_sum)
        else:
            y = functional.batch_norm(x, *state, use_batch_statistics, momentum, self.eps)
        if self.training and batch_count is not None:
            batch_count.assign(batch_count + 1)
        return y


_batch_norms: WeakValueDictionary[int, BatchNorm] = WeakValueDictionary()


def find_batch_norms(parameters: Iterable[Tensor]) -> list[BatchNorm]:
    """Return the batch normalization layers that own any of `parameters`."""
    parameter_ids = set(map(id, parameters))
    return [
        layer
        for layer in list(_batch_norms.values())
        if not parameter_ids.isdisjoint(map(id, layer.parameters()))
    ]


class BatchNorm1d(BatchNorm, builtin=True):
    """y = (x - mean) / √(variance + eps) · weight + bias, for each channel, over the batch.

    The input has shape (batch, channels) or (batch, channels, length). Training mode uses the
    batch statistics, and updates running = (1 - momentum) · running + momentum · batch, with the
    unbiased variance. Evaluation mode uses the running statistics.

    Args:
        num_features: The number of channels.
        eps: A constant added to the variance.
        momentum: The weight of each batch in the update, or None for a cumulative average.
        affine: Whether the layer has a weight and a bias.
        track_running_stats: If False, evaluation mode also uses the batch statistics.
        dtype: The dtype of the parameters and the running statistics.
    """

    _input_shapes: ClassVar = {2: "(batch, channels)", 3: "(batch, channels, length)"}


class BatchNorm2d(BatchNorm, builtin=True):
    """y = (x - mean) / √(variance + eps) · weight + bias, for each channel, over batch and image.

    The input has shape (batch, channels, height, width). The rest is as for `BatchNorm1d`.
    """

    _input_shapes: ClassVar = {4: "(batch, channels, height, width)"}


class LayerNorm(Norm, builtin=True):
    """y = (x - mean) / √(variance + eps) · weight + bias, for each example, over its last axes.

    Args:
        normalized_shape: The lengths of those axes, and the shape of the weight and the bias.
        eps: A constant added to the variance.
        elementwise_affine: Whether the layer has a weight and a bias.
        bias: If False, the layer has no bias.
        dtype: The dtype of the parameters.
    """

    def __init__(
        self,
        normalized_shape: SizeLike,
        eps: float = 1e-5,
        elementwise_affine: bool = True,
        bias: bool = True,
        *,
        dtype: DTypeLike = np.float32,
    ) -> None:
        self.normalized_shape = shape = tuple(np.ravel(normalized_shape).tolist())
        check_positive_integers(self, normalized_shape=min(shape, default=0))
        self.elementwise_affine = elementwise_affine
        super().__init__(shape, eps, elementwise_affine, elementwise_affine and bias, dtype)

    def forward(self, x: ArrayLike) -> Tensor:
        return functional.layer_norm(x, self.normalized_shape, self.weight, self.bias, self.eps)


class GroupNorm(Norm, builtin=True):
    """y = (x - mean) / √(variance + eps) · weight + bias, for each example and group of channels.

    Args:
        num_groups: The number of groups. It must divide `num_channels`.
        num_channels: The length of axis 1 of the input, and of the weight and the bias.
        eps: A constant added to the variance.
        affine: Whether the layer has a weight and a bias.
        dtype: The dtype of the parameters.
    """

    def __init__(
        self,
        num_groups: int,
        num_channels: int,
        eps: float = 1e-5,
        affine: bool = True,
        *,
        dtype: DTypeLike = np.float32,
    ) -> None:
        check_positive_integers(self, num_groups=num_groups, num_channels=num_channels)
        if num_channels % num_groups:
            raise ValueError(
                f"GroupNorm: {num_channels} channels cannot be split into {num_groups} groups"
            )
        super().__init__(num_channels, eps, affine, affine, dtype)
        self.num_groups, self.num_channels, self.affine = num_groups, num_channels, affine

    def forward(self, x: ArrayLike) -> Tensor:
        return functional.group_norm(x, self.num_groups, self.weight, self.bias, self.eps)

"""Layers and losses as stateless functions."""

from autograd_core import log_softmax, relu, sigmoid, softmax, tanh
from autograd_core.utils.traits import declare_pure

from .activations import elu, gelu, leaky_relu, lecun_tanh, maxout, prelu, silu, softplus
from .convolution import conv1d, conv2d, conv3d, conv_transpose1d, conv_transpose2d
from .dense import embedding, linear
from .losses import (
    binary_cross_entropy,
    binary_cross_entropy_with_logits,
    cross_entropy,
    hinge_loss,
    huber_loss,
    kl_div,
    l1_loss,
    mse_loss,
    nll_loss,
)
from .normalization import batch_norm, group_norm, layer_norm, normalize
from .pooling import (
    adaptive_avg_pool2d,
    avg_pool1d,
    avg_pool2d,
    fractional_max_pool2d,
    max_pool1d,
    max_pool2d,
)
from .regularization import drop_connect, dropout, dropout2d, stochastic_depth

# `tanh` is NumPy's ufunc, which needs no declaration: every ufunc is pure.
for _function in (log_softmax, relu, sigmoid, softmax):
    declare_pure(_function)

__all__ = [
    "adaptive_avg_pool2d",
    "avg_pool1d",
    "avg_pool2d",
    "batch_norm",
    "binary_cross_entropy",
    "binary_cross_entropy_with_logits",
    "conv1d",
    "conv2d",
    "conv3d",
    "conv_transpose1d",
    "conv_transpose2d",
    "cross_entropy",
    "drop_connect",
    "dropout",
    "dropout2d",
    "elu",
    "embedding",
    "fractional_max_pool2d",
    "gelu",
    "group_norm",
    "hinge_loss",
    "huber_loss",
    "kl_div",
    "l1_loss",
    "layer_norm",
    "leaky_relu",
    "lecun_tanh",
    "linear",
    "log_softmax",
    "max_pool1d",
    "max_pool2d",
    "maxout",
    "mse_loss",
    "nll_loss",
    "normalize",
    "prelu",
    "relu",
    "sigmoid",
    "silu",
    "softmax",
    "softplus",
    "stochastic_depth",
    "tanh",
]

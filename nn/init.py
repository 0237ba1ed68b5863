"""Weight initialization. Each initializer fills `tensor` in place, and returns it.

A weight has shape (outputs, inputs, *kernel). Its fan-in is the number of inputs of one unit, and
its fan-out the number of units that one input feeds. Initializers that depend on this layout raise
ValueError for a tensor that is empty or has fewer than two axes. Draws come from `ag.random`.
"""

from __future__ import annotations

from math import prod, sqrt
from typing import Any, NamedTuple, NoReturn

import numpy as np

from autograd_core import Tensor, random

_GAINS = {"linear": 1.0, "sigmoid": 1.0, "tanh": 5 / 3, "relu": sqrt(2), "selu": 3 / 4}
_PYTORCH_NAMES = {"zeros": "constant", "ones": "constant", "eye": "identity", "dirac": "identity"}


class _Fans(NamedTuple):
    fan_in: int
    fan_out: int


def _assign_values(tensor: Tensor, values: np.ndarray | float) -> Tensor:
    if isinstance(tensor, Tensor):
        return tensor.assign(values)
    np.copyto(tensor, np.asarray(values, like=tensor))  # an array, such as a parameter's .data
    return tensor


def _compute_fans(function_name: str, tensor: Tensor) -> _Fans:
    if tensor.ndim < 2 or not tensor.size:
        raise ValueError(
            f"{function_name}: tensor must be a non-empty weight of shape (outputs, inputs, ...), "
            f"but it has shape {tensor.shape}"
        )
    return _Fans(prod(tensor.shape[1:]), len(tensor) * prod(tensor.shape[2:]))


def constant(tensor: Tensor, value: float) -> Tensor:
    """Fill `tensor` with `value`."""
    return _assign_values(tensor, value)


def identity(tensor: Tensor, gain: float = 1.0) -> Tensor:
    """Fill `tensor` so that output i is `gain` times input i, at the center of any kernel."""
    _compute_fans("identity", tensor)  # validates the shape
    output_count, input_count, *kernel_shape = tensor.shape
    values: Any = np.zeros(tensor.shape)
    center = tuple(size // 2 for size in kernel_shape)
    values[(..., *center)] = gain * np.eye(output_count, input_count)
    return _assign_values(tensor, values)


def uniform(tensor: Tensor, a: float = 0.0, b: float = 1.0) -> Tensor:
    """Fill `tensor` from the uniform distribution between `a` and `b`."""
    return _assign_values(tensor, random.uniform(a, b, tensor.shape))


def normal(tensor: Tensor, mean: float = 0.0, std: float = 1.0) -> Tensor:
    """Fill `tensor` from the normal distribution with `mean` and standard deviation `std`."""
    return _assign_values(tensor, random.normal(mean, std, tensor.shape))


def sparse(tensor: Tensor, nonzero: int = 15, std: float = 1.0) -> Tensor:
    """Fill each unit with a few normal weights at random indices, and zeros (Martens 2010).

    Args:
        tensor: The weight to fill.
        nonzero: The number of nonzero weights per unit.
        std: Their standard deviation.
    """
    fan_in = _compute_fans("sparse", tensor).fan_in
    if not isinstance(nonzero, int | np.integer) or nonzero < 1:
        raise ValueError(f"sparse: nonzero must be an integer of at least 1, not {nonzero!r}")
    mask = np.broadcast_to(np.arange(fan_in) < nonzero, (len(tensor), fan_in))
    values = np.where(random.permuted(mask, axis=1), random.normal(0, std, mask.shape), 0)
    return _assign_values(tensor, values.reshape(tensor.shape))


def orthogonal(tensor: Tensor, gain: float = 1.0) -> Tensor:
    """Fill `tensor` with random orthogonal rows of norm `gain`, or columns if those are fewer."""
    rows, columns = len(tensor), _compute_fans("orthogonal", tensor).fan_in
    q, r = np.linalg.qr(random.normal(size=(max(rows, columns), min(rows, columns))))
    q = q * np.sign(np.diagonal(r))  # QR's sign convention would bias the distribution
    return _assign_values(tensor, gain * (q if rows >= columns else q.T).reshape(tensor.shape))


def calculate_gain(nonlinearity: str, param: float | None = None) -> float:
    """Return the factor that compensates for the variance lost in an activation function.

    Args:
        nonlinearity: "linear", "sigmoid", "tanh", "relu", "selu" or "leaky_relu".
        param: The negative slope of "leaky_relu", by default 0.01.

    Raises:
        ValueError: If `nonlinearity` is unknown.
    """
    if nonlinearity == "leaky_relu":
        return sqrt(2 / (1 + (0.01 if param is None else param) ** 2))
    if nonlinearity not in _GAINS:
        raise ValueError(
            f"nonlinearity must be one of {[*_GAINS, 'leaky_relu']}, not {nonlinearity!r}"
        )
    return _GAINS[nonlinearity]


def _fill_uniform(tensor: Tensor, std: float) -> Tensor:
    return uniform(tensor, -sqrt(3) * std, sqrt(3) * std)


def lecun_normal(tensor: Tensor) -> Tensor:
    """Fill `tensor` from a normal distribution with variance 1 / fan-in.

    A linear unit then preserves the variance of its inputs.
    """
    return normal(tensor, std=_compute_fans("lecun_normal", tensor).fan_in ** -0.5)


def xavier_uniform(tensor: Tensor, gain: float = 1.0) -> Tensor:
    """Fill `tensor` from a uniform distribution with variance gain² · 2 / (fan-in + fan-out)."""
    return _fill_uniform(tensor, gain * sqrt(2 / sum(_compute_fans("xavier_uniform", tensor))))


def xavier_normal(tensor: Tensor, gain: float = 1.0) -> Tensor:
    """Fill `tensor` from a normal distribution with variance gain² · 2 / (fan-in + fan-out)."""
    return normal(tensor, std=gain * sqrt(2 / sum(_compute_fans("xavier_normal", tensor))))


def _compute_kaiming_std(
    function_name: str, tensor: Tensor, slope: float, mode: str, nonlinearity: str
) -> float:
    if mode not in ("fan_in", "fan_out"):
        raise ValueError(f"{function_name}: mode must be 'fan_in' or 'fan_out', not {mode!r}")
    fan_in, fan_out = _compute_fans(function_name, tensor)
    return calculate_gain(nonlinearity, slope) / sqrt(fan_in if mode == "fan_in" else fan_out)


def kaiming_uniform(
    tensor: Tensor, a: float = 0.0, mode: str = "fan_in", nonlinearity: str = "leaky_relu"
) -> Tensor:
    """Fill `tensor` from a uniform distribution with variance 2 / ((1 + a²) · fan-in).

    Args:
        tensor: The weight to fill.
        a: The negative slope of the leaky ReLU that follows the layer.
        mode: "fan_in", or "fan_out" to divide by the fan-out instead.
        nonlinearity: The activation function, as for `calculate_gain`.
    """
    std = _compute_kaiming_std("kaiming_uniform", tensor, a, mode, nonlinearity)
    return _fill_uniform(tensor, std)


def kaiming_normal(
    tensor: Tensor, a: float = 0.0, mode: str = "fan_in", nonlinearity: str = "leaky_relu"
) -> Tensor:
    """Fill `tensor` from a normal distribution. The rest is as for `kaiming_uniform`."""
    return normal(tensor, std=_compute_kaiming_std("kaiming_normal", tensor, a, mode, nonlinearity))


def __getattr__(name: str) -> NoReturn:
    stem = name.removesuffix("_")
    equivalent = _PYTORCH_NAMES.get(stem, stem)
    hint = f": use init.{equivalent}" if equivalent in globals() else ""
    raise AttributeError(f"nn.init has no {name!r}{hint}")

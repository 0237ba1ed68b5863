"""Checking gradients against finite differences."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..arrays.device import get_device, is_device_array, to_host
from ..core.context import no_grad
from ..core.tensor import Tensor, unwrap_tensor
from ..transforms.derivatives import grad
from ..transforms.linearization import Linearization
from ..utils import pytree

ScalarFunction = Callable[[list[Any]], Any]


class _Tolerance(NamedTuple):
    relative: float
    absolute: float
    epsilon: float  # of the least precise dtype on the way to the result


def check_grad(
    function: Callable[..., object],
    *args: object,
    order: int = 1,
    rtol: float = 1e-5,
    atol: float = 1e-7,
) -> None:
    """Compare the derivatives of `function` with central differences.

    A result with several elements is weighted by fixed random numbers and summed. If `function`
    computes in float32, as layers do, the check is only as strict as that allows.

    >>> check_grad(lambda x, y: np.sin(x) * y, 0.5, np.array([1.0, 2.0]), order=2)

    Args:
        function: The function to check.
        *args: Its arguments. Every float is checked, in float64. Integer and boolean arrays are
            passed as they are.
        order: The highest order of derivative to check.
        rtol: The relative tolerance.
        atol: The absolute tolerance.

    Raises:
        AssertionError: If a derivative is wrong. The message names the worst element.
        ValueError: If `order` is below 1, or no argument holds floats.
    """
    if order < 1:
        raise ValueError(f"check_grad: order must be at least 1, not {order}")
    leaves = pytree.list_leaves(args)
    indices = [index for index, leaf in enumerate(leaves) if _holds_floats(leaf)]
    indices = indices or [index for index, leaf in enumerate(leaves) if type(leaf) is int]
    if not indices:
        raise ValueError("check_grad needs at least one argument of floats")

    def call_with_values(values: list[Tensor]) -> object:
        new_leaves = list(leaves)
        for index, value in zip(indices, values, strict=True):
            new_leaves[index] = value.to(get_device(unwrap_tensor(leaves[index])).name)
        return function(*pytree.replace_leaves(args, new_leaves))

    point = [np.array(to_host(unwrap_tensor(leaves[index])), np.float64) for index in indices]
    objective = _make_scalar_objective(call_with_values)
    tolerance = _Tolerance(rtol, atol, _find_epsilon(objective, point))
    with no_grad():  # whatever else the function depends on is held constant
        for current_order in range(1, order + 1):
            if mismatch := _describe_worst_mismatch(objective, point, indices, tolerance):
                raise AssertionError(
                    f"the derivative of order {current_order} is wrong at {mismatch}"
                )
            objective = _make_scalar_objective(grad(objective))


def _holds_floats(leaf: Any) -> bool:
    is_numeric = isinstance(leaf, float | np.generic | np.ndarray | Tensor) or is_device_array(leaf)
    return is_numeric and unwrap_tensor(leaf).dtype.kind == "f"


def _find_epsilon(objective: ScalarFunction, point: list[np.ndarray]) -> float:
    nodes = Linearization(objective, point).nodes
    uses_float32 = any(node.parents and node.value.dtype == np.float32 for node in nodes)
    return float(np.finfo(np.float32 if uses_float32 else np.float64).eps)


def _make_scalar_objective(function: ScalarFunction) -> ScalarFunction:
    """An unweighted sum would miss a VJP that sends gradients to the wrong elements."""

    def compute_objective(values: list[Any]) -> Any:
        outputs = pytree.list_leaves(function(values))
        if len(outputs) == 1 and np.size(outputs[0]) == 1:
            return np.sum(outputs[0])
        generator = np.random.default_rng(0)
        return sum(np.sum(y * generator.uniform(0.5, 1.5, np.shape(y))) for y in outputs)

    return compute_objective


def _describe_worst_mismatch(
    objective: ScalarFunction,
    point: list[np.ndarray],
    argument_numbers: Sequence[int],
    tolerance: _Tolerance,
) -> str | None:
    worst_error, description = 1.0, None
    for index, gradient in enumerate(grad(objective)(point)):
        for element in np.ndindex(point[index].shape):
            expected, noise = _estimate_derivative(objective, point, index, element, tolerance)
            allowed_error = tolerance.absolute + noise + tolerance.relative * abs(expected)
            error = abs(gradient[element] - expected) / allowed_error
            error = np.inf if np.isnan(error) else error
            if error > worst_error:
                location = f", element {list(element)}" if element else ""
                worst_error, description = (
                    error,
                    (
                        f"argument {argument_numbers[index]}{location}: computed "
                        f"{gradient[element]:.8g}, but finite differences give {expected:.8g}"
                    ),
                )
    return description


def _estimate_derivative(
    objective: ScalarFunction,
    point: list[np.ndarray],
    index: int,
    element: tuple[int, ...],
    tolerance: _Tolerance,
) -> tuple[float, float]:
    """Return the central difference along one element, and a bound on its rounding error."""
    step = tolerance.epsilon ** (1 / 3) / 4 * max(1.0, abs(point[index][element]))
    values = []
    for offset in (step, -step):
        shifted = [Tensor(value) for value in point]
        shifted[index].data[element] += offset
        values.append(float(unwrap_tensor(objective(shifted))))
    noise = 4 * tolerance.epsilon * max(1.0, *map(abs, values)) / step
    return (values[0] - values[1]) / (2 * step), noise

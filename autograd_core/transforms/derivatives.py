"""Derivatives of functions of numbers, arrays, or pytrees of them.

Results are NumPy values, unless they depend on a tracked tensor, in which case they are tracked
too. So derivatives nest to any depth, and a loss may contain one. All use the one backward pass.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from math import prod
from typing import Any, ParamSpec

import numpy as np

from ..arrays.conversion import move_like
from ..arrays.device import is_device_array
from ..arrays.shortcuts import are_host_arrays
from ..arrays.transform_state import transform_state
from ..core.backward import make_unit_seed
from ..core.gradients import MaskedGradient
from ..core.tensor import Tensor
from ..errors import GradientLossError
from ..ops.operands import to_operand
from ..typing import Array
from ..utils import pytree
from ..utils.wrappers import wrap_function
from .linearization import Linearization

P = ParamSpec("P")
Function = Callable[..., object]
Argnums = int | Sequence[int]


def _linearize_call(
    function: Callable[..., object], argnums: Argnums, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> Linearization:
    """Record a call with respect to one argument, or to a tuple of several."""
    if argnums == 0 and args:
        if len(args) == 1 and not kwargs:
            return Linearization(function, args[0])
        return Linearization(lambda x: function(x, *args[1:], **kwargs), args[0])
    is_single = isinstance(argnums, int | np.integer)
    indices: list[Any] = [argnums] if isinstance(argnums, int | np.integer) else list(argnums)
    if not all(-len(args) <= index < len(args) for index in indices):
        raise ValueError(f"argnums={argnums}, but there are {len(args)} positional arguments")
    if len({index % len(args) for index in indices}) < len(indices):
        raise ValueError(f"argnums={argnums} names an argument twice")

    def call_with_selected(selected: Any) -> object:
        all_args = list(args)
        for index, value in zip(indices, [selected] if is_single else selected, strict=True):
            all_args[index] = value
        return function(*all_args, **kwargs)

    selected = tuple(args[index] for index in indices)
    return Linearization(call_with_selected, selected[0] if is_single else selected)


def _compute_gradient(linearization: Linearization) -> Any:
    result = linearization.result
    if type(result) is not Tensor and isinstance(result, (list, tuple, dict)):
        cls = next(cls for cls in (list, tuple, dict) if isinstance(result, cls))
        raise ValueError(f"grad needs a function that returns a scalar, not a {cls.__name__}")
    seed = make_unit_seed(linearization.outputs[0], "grad")
    return linearization.compute_vjp((seed,), is_last_use=True)


def grad(function: Callable[P, object], argnums: Argnums = 0) -> Callable[P, Any]:
    """Return the function that computes the gradient of `function`.

    >>> print(grad(grad(lambda x: x**3))(2.0))
    12.0

    Args:
        function: Returns a scalar. It may take numbers, arrays, or lists, tuples and dicts of them.
        argnums: The position of the argument to differentiate by, or a sequence of positions.

    Returns:
        A function with the same parameters. Its result has the structure and the shapes of the
        selected argument, or is a tuple of those if `argnums` is a sequence. It raises ValueError
        if `function` does not return a scalar.
    """
    return wrap_function(_call_grad, function, argnums)


def value_and_grad(
    function: Callable[P, object], argnums: Argnums = 0
) -> Callable[P, tuple[Any, Any]]:
    """Like `grad`, but the new function returns `(value, gradient)`, from one forward pass.

    Args:
        function: Returns a scalar.
        argnums: The position of the argument to differentiate by, or a sequence of positions.
    """
    return wrap_function(_call_value_and_grad, function, argnums)


def _call_grad(function: Function, argnums: Argnums, /, *args: object, **kwargs: object) -> Any:
    return _compute_gradient(_linearize_call(function, argnums, args, kwargs))


def _call_value_and_grad(
    function: Function, argnums: Argnums, /, *args: object, **kwargs: object
) -> tuple[Any, Any]:
    linearization = _linearize_call(function, argnums, args, kwargs)
    return linearization.get_value(), _compute_gradient(linearization)


def _apply_cotangent(linearization: Linearization, cotangent: object, argument_name: str) -> Any:
    """Compute a VJP for a user's pytree, after checking it against the function's result."""
    leaves = pytree.list_matching_leaves(linearization.result, cotangent, argument_name)
    seeds = []
    for seed, output in zip(map(to_operand, leaves), linearization.outputs, strict=True):
        if seed.shape != output.shape:
            raise ValueError(
                f"{argument_name} has shape {seed.shape}, where shape {output.shape} is needed"
            )
        seeds.append(seed.astype(output.dtype))
    return linearization.compute_vjp(seeds)


def vjp(
    function: Callable[..., object], *args: object
) -> tuple[Any, Callable[[Any], tuple[Any, ...]]]:
    """Return `function(*args)`, and the function that computes vector-Jacobian products there.

    >>> value, pullback = vjp(lambda x: x**2, np.array([1.0, 2.0]))
    >>> pullback(np.array([1.0, 10.0]))
    (array([ 2., 40.]),)

    Args:
        function: Takes and returns numbers, arrays, or lists, tuples and dicts of them.
        *args: The point at which to differentiate.

    Returns:
        The value, and the pullback. That maps a cotangent v, shaped like the value, to a tuple
        with vᵀJ for each argument. It can be called any number of times.
    """
    linearization = Linearization(lambda selected: function(*selected), args)
    value = linearization.get_value()
    return value, lambda cotangent: _apply_cotangent(linearization, cotangent, "the cotangent")


def _transpose_linearization(linearization: Linearization) -> Linearization:
    """The map v -> Jᵀv is linear, so its own VJP is u -> Ju: forward mode, with no new rules."""
    ones = tuple([move_like(np.ones(y.shape, y.dtype), y._value) for y in linearization.outputs])
    transposed = Linearization(linearization.compute_vjp, ones)
    transposed.returns_tensors |= linearization.returns_tensors
    return transposed


def jvp(
    function: Callable[..., object], args: Sequence[object], tangents: Sequence[object]
) -> tuple[Any, Any]:
    """Return `function(*args)`, and its directional derivative Ju along the tangents u.

    >>> jvp(lambda x, y: x * y, (2.0, 3.0), (1.0, 0.0))
    (np.float64(6.0), np.float64(3.0))

    Args:
        function: Takes and returns numbers, arrays, or lists, tuples and dicts of them.
        args: A tuple of the arguments.
        tangents: A tuple with one tangent for each argument, of the same structure and shapes.

    Raises:
        TypeError: If `args` or `tangents` is not a tuple or a list.
        ValueError: If a tangent does not match its argument.
    """
    if not isinstance(args, tuple | list) or not isinstance(tangents, tuple | list):
        raise TypeError(
            "jvp takes a tuple of arguments and a tuple of tangents: jvp(f, (x,), (v,))"
        )
    linearization = Linearization(lambda selected: function(*selected), tuple(args))
    transposed = _transpose_linearization(linearization)
    output_tangents = _apply_cotangent(transposed, tuple(tangents), "a tangent")
    return linearization.get_value(), pytree.replace_leaves(linearization.result, output_tangents)


def hvp(function: Callable[..., object], x: object, v: object) -> Any:
    """Return the Hessian of `function` at `x`, times `v`, for the cost of a few gradients.

    Args:
        function: Takes one argument, and returns a scalar.
        x: A number, an array, or a list, tuple or dict of them.
        v: The vector, with the structure and shapes of `x`. The result has them too.

    Raises:
        ValueError: If `v` does not match `x`.
    """
    return _apply_cotangent(Linearization(grad(function), x), v, "v")


def _compute_row(linearization: Linearization, output_index: int, element: tuple[int, ...]) -> Any:
    """Return the gradient of one element of one output, with respect to each source."""
    output = linearization.outputs[output_index]
    seeds: list[Any] = [None] * len(linearization.outputs)
    seed = seeds[output_index] = np.zeros(output.shape, output.dtype)
    seed[element] = 1
    row = pytree.list_leaves(linearization.compute_vjp(seeds))
    is_concrete = are_host_arrays(*row) or any(map(is_device_array, row))
    if is_concrete and any(np.isnan(part).any() for part in row):
        seeds[output_index] = MaskedGradient(seed, seed != 0)  # it may be another element's NaN
        row = pytree.list_leaves(linearization.compute_vjp(seeds))
    return row


def _compute_blocks_by_rows(linearization: Linearization) -> list[list[Any]]:
    """Return the Jacobian's block for each output and source, with one pass for each row."""
    blocks: list[list[Array]] = []
    for index, output in enumerate(linearization.outputs):
        rows = [_compute_row(linearization, index, element) for element in np.ndindex(output.shape)]
        blocks.append([])
        for column, source in enumerate(linearization.sources):
            shape, dtype = output.shape + source.value.shape, source.value.dtype
            stacked = np.stack([row[column] for row in rows]) if rows else np.zeros(0, dtype)
            blocks[-1].append(stacked.reshape(shape) if shape else stacked[0])
    return blocks


def _compute_blocks(linearization: Linearization) -> list[list[Array]]:
    """With far more outputs than inputs, as in curve fitting, it is cheaper to go by columns."""
    input_size = sum(prod(source.value.shape) for source in linearization.sources)
    if sum(y.size for y in linearization.outputs) <= 4 * input_size + 16:
        return _compute_blocks_by_rows(linearization)
    call = transform_state.call
    earlier_error = None if call is None else call.error
    try:
        columns = _compute_blocks_by_rows(_transpose_linearization(linearization))
    except GradientLossError:  # a user's VJP that accepts only arrays
        if call is not None:
            call.error = earlier_error
        return _compute_blocks_by_rows(linearization)
    return [
        [np.moveaxis(column[index], range(-y.ndim, 0), range(y.ndim)) for column in columns]
        for index, y in enumerate(linearization.outputs)
    ]


def jacobian(function: Callable[P, object], argnums: Argnums = 0) -> Callable[P, Any]:
    """Return the function that computes every partial derivative of `function`.

    Args:
        function: Takes and returns numbers, arrays, or lists, tuples and dicts of them.
        argnums: The position of the argument to differentiate by, or a sequence of positions.

    Returns:
        A function with the same parameters, whose result has shape `output.shape + argument.shape`.
        For structures, each leaf of the output holds a structure like the argument's.
    """
    return wrap_function(_call_jacobian, function, argnums)


def _call_jacobian(function: Function, argnums: Argnums, /, *args: object, **kwargs: object) -> Any:
    linearization = _linearize_call(function, argnums, args, kwargs)
    blocks = _compute_blocks(linearization)
    rows = [pytree.replace_leaves(linearization.argument, row) for row in blocks]
    return pytree.replace_leaves(linearization.result, rows)


def hessian(function: Callable[P, object], argnums: Argnums = 0) -> Callable[P, Any]:
    """Return the function that computes every second derivative: the Jacobian of the Jacobian.

    Args:
        function: Takes and returns numbers, arrays, or lists, tuples and dicts of them.
        argnums: The position of the argument to differentiate by, or a sequence of positions.
    """
    return jacobian(jacobian(function, argnums), argnums)

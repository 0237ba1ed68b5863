"""`functional_call`: a module as a pure function of its parameters and buffers."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from autograd_core import Tensor, is_compiling
from autograd_core.errors import GradientLossError
from autograd_core.typing import ArrayLike
from autograd_core.utils import pytree

from ._conversion import as_tensor
from .module import Module
from .parameter import Buffer, Parameter
from .state.copying import StructuralCopier
from .state.loading import are_values_equal, describe_tied_conflict, suggest_renaming


def functional_call(
    module: Module, state: Mapping[str, ArrayLike], /, *args: object, **kwargs: object
) -> Any:
    """Call a module with other values for its parameters and buffers, differentiably.

    The call runs on a structural copy. It changes neither `module` nor `state`, not even running
    statistics, so other threads may use the module meanwhile.

    >>> import nn
    >>> functional_call(nn.Linear(2, 1), {"weight": [[1.0, 2.0]], "bias": [0.5]}, [3, 4]).tolist()
    [11.5]

    Args:
        module: The module to call.
        state: Tensors or arrays by `state_dict` key. An omitted key keeps the module's own tensor.
            A tied tensor needs only one of its keys.
        *args: Positional arguments for the module.
        **kwargs: Keyword arguments for the module.

    Returns:
        The output of the module.

    Raises:
        TypeError: If `module` is not a `Module`, or `state` is not a mapping.
        ValueError: If a key is unknown, a value has the wrong shape, or a tied tensor has two
            different values.
        GradientLossError: If the call reads a replaced parameter through a global variable.
    """
    if not isinstance(module, Module) or not isinstance(state, Mapping):
        raise TypeError(
            "functional_call takes a Module and a dict such as dict(module.named_parameters()), "
            f"not a {type(module).__name__} and a {type(state).__name__}"
        )
    tensors = module._get_state_tensors()
    values = _match_values(type(module).__name__, tensors, state)
    substitutes = {
        id(tensor): _make_substitute(tensor, values.get(id(tensor), tensor))
        for tensor in tensors.values()
        if id(tensor) in values or isinstance(tensor, Buffer)  # a call may write to any buffer
    }
    input_nodes = [
        x.node
        for x in (*substitutes.values(), *pytree.list_leaves((args, kwargs)))
        if isinstance(x, Tensor)
    ]
    copier = StructuralCopier([*module.modules(), *tensors.values()], substitutes)
    output = copier.copy_value(module)(*args, **kwargs)
    replaced_keys = {id(tensor): key for key, tensor in tensors.items() if id(tensor) in values}
    _reject_replaced_parameters(output, set(input_nodes), replaced_keys)
    return output


def _match_values(
    module_name: str, tensors: dict[str, Tensor], state: Mapping[str, ArrayLike]
) -> dict[int, Tensor]:
    """Validate `state`, and return its values by the id of the tensor that each replaces."""
    if unexpected_keys := [key for key in state if key not in tensors]:
        hint = suggest_renaming(unexpected_keys, [key for key in tensors if key not in state])
        raise ValueError(f"functional_call: {module_name} has no keys {unexpected_keys}{hint}")
    values: dict[int, Tensor] = {}
    first_keys: dict[int, str] = {}
    for key, tensor in tensors.items():
        if key not in state:
            continue
        value = as_tensor(state[key], tensor)
        if value.shape != tensor.shape:
            raise ValueError(
                f"{key} has shape {tensor.shape}, but state[{key!r}] has {value.shape}"
            )
        first_key = first_keys.setdefault(id(tensor), key)
        first_value = values.setdefault(id(tensor), value)
        if state[first_key] is not state[key]:
            _check_tied_value(first_key, key, first_value, value)
    return values


def _check_tied_value(first_key: str, key: str, first_value: Tensor, value: Tensor) -> None:
    # Of two equal values that are tracked separately, one would get no gradient.
    if is_compiling() or first_value.requires_grad or value.requires_grad:
        raise ValueError(
            f"{first_key} and {key} are one tied tensor, but the state has a separate value for "
            "each. Remove one of the two keys, as dict(module.named_parameters()) does"
        )
    if not are_values_equal(first_value, value):
        raise ValueError(describe_tied_conflict(first_key, key))


def _make_substitute(original: Tensor, value: Tensor) -> Tensor:
    """Return a copy of `value` that stays in its graph, and that `parameters()` can find."""
    dtype = value.dtype if value.dtype.kind == original.dtype.kind else original.dtype
    zeros = np.zeros(value.shape, dtype)
    substitute = (
        Buffer(zeros, name=original.name, device=value.device)
        if isinstance(original, Buffer)
        else Parameter(zeros, requires_grad=False, name=original.name, device=value.device)
    )
    substitute[...] = value
    return substitute


def _reject_replaced_parameters(
    output: object, input_nodes: set[Any], replaced_keys: dict[int, str]
) -> None:
    """Raise if `output` depends on a replaced parameter other than through `input_nodes`."""
    pending = [x.node for x in pytree.list_leaves(output) if isinstance(x, Tensor)]
    visited_nodes = {None, *input_nodes}
    while pending:
        node = pending.pop()
        if node is None or node in visited_nodes:
            continue
        visited_nodes.add(node)
        pending += node.parents
        if not node.parents and node.owner and (key := replaced_keys.get(id(node.owner()))):
            raise GradientLossError(
                f"functional_call: the output depends on the module's own {key}, not only on "
                f"state[{key!r}]. It is read through a global variable, or through a result that "
                "was stored earlier. Read it through `self`, or pass that result as an argument"
            )

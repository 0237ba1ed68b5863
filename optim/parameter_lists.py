"""Validation of the `params` argument of optimizers, and of other lists of parameters."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from autograd_core import Tensor
from nn import Module

Parameters = Iterable[Tensor] | Iterable[Mapping[str, Any]]


def parse_groups(params: Parameters, valid_keys: Sequence[str]) -> list[dict[str, Any]]:
    """Return each group's "params" and overrides. A flat list of tensors is one group."""
    if isinstance(params, Module | Tensor | Mapping):
        raise TypeError(
            "params must be a list of tensors, such as model.parameters() or [w, b], "
            f"or a list of groups, not a {type(params).__name__}"
        )
    items: list[Any] = list(params)
    if not items or not all(isinstance(item, Mapping) for item in items):
        items = [{"params": items}]
    for group in items:
        if "params" not in group:
            raise ValueError(f'a parameter group needs the key "params", but has {list(group)}')
        check_group_keys(group, ["params", *valid_keys])
    groups = [{**group, "params": list_unique_leaves(group["params"])} for group in items]
    parameter_ids = [id(parameter) for group in groups for parameter in group["params"]]
    if len(set(parameter_ids)) < len(parameter_ids):
        raise ValueError("a parameter is in two groups, so each step would update it twice")
    return groups


def check_group_keys(keys: Iterable[str], valid_keys: Sequence[str]) -> None:
    for key in keys:
        if key not in valid_keys:
            raise ValueError(
                f"a parameter group has no hyperparameter {key!r}: "
                f"the valid keys are {', '.join(valid_keys)}"
            )


def list_unique_leaves(parameters: Tensor | Iterable[Tensor]) -> list[Tensor]:
    """Return the parameters without duplicates, or raise unless all are leaf tensors."""
    if isinstance(parameters, Module):
        raise TypeError("pass model.parameters(), not the model itself")
    tensors = [parameters] if isinstance(parameters, Tensor) else parameters
    unique = list({id(parameter): parameter for parameter in tensors}.values())
    if not unique:
        raise ValueError("the list of parameters is empty")
    for parameter in unique:
        if not isinstance(parameter, Tensor):
            raise TypeError(
                f"a parameter must be a tensor, not a {type(parameter).__name__}: use ag.variable"
            )
        if parameter.node is not None and parameter.node.parents:
            raise ValueError(
                f"a parameter must be a leaf, but this is the result of {parameter.node.op.name}. "
                "Do the arithmetic first, and then call ag.variable"
            )
    return unique

"""Matching a state dict to a module's tensors, and copying its values into them."""

from __future__ import annotations

import warnings
from collections.abc import Collection, Mapping
from typing import NamedTuple

import numpy as np

from autograd_core import Tensor
from autograd_core.errors import GradientLossError
from autograd_core.typing import ArrayLike

from ..parameter import Buffer

_MIN_MISSPELLING_SIMILARITY = 0.75


class LoadResult(NamedTuple):
    """The keys that a load did not match.

    Attributes:
        missing_keys: The keys of the module's tensors that received no value.
        unexpected_keys: The keys of the state that the module does not have.
    """

    missing_keys: list[str]
    unexpected_keys: list[str]


def load_tensors(
    module_name: str, tensors: dict[str, Tensor], state: Mapping[str, ArrayLike], *, strict: bool
) -> LoadResult:
    """Implement `Module.load_state_dict` for a module whose state is `tensors`."""
    matching_keys = [key for key in state if key in tensors]
    loaded_ids = {id(tensors[key]) for key in matching_keys}
    result = LoadResult(
        missing_keys=[key for key, tensor in tensors.items() if id(tensor) not in loaded_ids],
        unexpected_keys=[key for key in state if key not in tensors],
    )
    hint = suggest_renaming(result.unexpected_keys, result.missing_keys)
    if any(result) and (strict or not matching_keys):
        if matching_keys:
            hint += ". Pass strict=False to load only the matching keys"
        raise ValueError(
            f"load_state_dict: keys do not match {module_name}: "
            f"missing_keys={sorted(result.missing_keys)}, "
            f"unexpected_keys={sorted(result.unexpected_keys)}{hint}"
        )
    values = {key: _convert_value(key, state[key], tensors[key]) for key in matching_keys}
    _check_tied_values(tensors, values)
    if hint:  # before any assignment, because a warning filter may raise it
        warnings.warn(f"load_state_dict skips keys of {module_name}{hint}", stacklevel=3)
    for key, value in values.items():
        tensors[key].assign(value)
    return result


def suggest_renaming(unexpected_keys: Collection[str], missing_keys: Collection[str]) -> str:
    """Return a sentence, starting with ". ", that names a prefix or a misspelling; or else ""."""
    if not unexpected_keys or not missing_keys:
        return ""
    from difflib import get_close_matches

    unexpected_keys = [str(key) for key in unexpected_keys]
    if prefix := _find_extra_prefix(unexpected_keys, missing_keys):
        return (
            f". The state's keys have the extra prefix {prefix!r}: rename them with "
            f"{{key.removeprefix({prefix!r}): value for key, value in state.items()}}"
        )
    if prefix := _find_extra_prefix(missing_keys, unexpected_keys):
        return f". The state's keys lack the prefix {prefix!r}: add it, or use that submodule"
    for key in unexpected_keys:
        for match in get_close_matches(key, missing_keys, 1, _MIN_MISSPELLING_SIMILARITY):
            return f". The key {key!r} may be a misspelling of {match!r}"
    return ""


def _find_extra_prefix(keys: Collection[str], other_keys: Collection[str]) -> str:
    """Return the prefix whose removal turns the most `keys` into `other_keys`, or ""."""
    known_keys, match_counts = set(other_keys), dict[str, int]()
    for key in keys:
        for end in (index + 1 for index, character in enumerate(key) if character == "."):
            if key[end:] in known_keys:
                match_counts[key[:end]] = match_counts.get(key[:end], 0) + 1
    return max(match_counts, key=match_counts.__getitem__, default="")


def _convert_value(key: str, data: ArrayLike, target: Tensor) -> Tensor:
    """Validate and cast `data`, so that assigning it to `target` cannot fail."""
    try:
        value = Buffer(data, device="cpu")
    except GradientLossError:
        raise
    except (TypeError, ValueError) as error:
        raise ValueError(f"state[{key!r}] is not a numeric array: {error}") from None
    if value.shape != target.shape:
        raise ValueError(f"{key} has shape {target.shape}, but state[{key!r}] has {value.shape}")
    if target.dtype.kind != "f" and not (np.isfinite(value) & (value == np.floor(value))).all():
        raise ValueError(f"{key} has dtype {target.dtype}, but state[{key!r}] has non-integers")
    return value.astype(target.dtype)


def _check_tied_values(tensors: dict[str, Tensor], values: dict[str, Tensor]) -> None:
    first_keys: dict[int, str] = {}
    for key, value in values.items():
        first_key = first_keys.setdefault(id(tensors[key]), key)
        if first_key != key and not are_values_equal(values[first_key], value):
            raise ValueError(describe_tied_conflict(first_key, key))


def are_values_equal(first: Tensor, second: Tensor) -> bool:
    """Return whether two tensors have the same shape and elements. NaN equals NaN."""
    return np.array_equal(first.numpy(), second.numpy(), equal_nan=True)


def describe_tied_conflict(first_key: str, second_key: str) -> str:
    """Return the error message for a state that has two values for one tensor."""
    return (
        f"{first_key} and {second_key} are one tied tensor, but the state has different values "
        "for them. Remove one of the two keys, or untie the tensors"
    )

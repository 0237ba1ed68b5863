"""The affine map and the embedding lookup."""

from __future__ import annotations

import autograd_core as ag
from autograd_core import Tensor
from autograd_core.typing import ArrayLike
from autograd_core.utils.traits import declare_pure

from .._conversion import as_tensor, cast_like, where
from .._validation import check_feature_count


@declare_pure
def linear(input: ArrayLike, weight: ArrayLike, bias: ArrayLike | None = None) -> Tensor:
    """Compute input · weightᵀ + bias.

    Args:
        input: Shape (..., in_features). It is cast to the dtype of `weight`.
        weight: Shape (out_features, in_features).
        bias: Shape (out_features,).

    Returns:
        A tensor of shape (..., out_features).

    Raises:
        ValueError: If the shapes do not match.
    """
    x = cast_like(input, weight)
    weight = as_tensor(weight, x)
    check_feature_count("linear", x, weight)
    return ag.linear(x, weight, bias)


@declare_pure
def embedding(input: ArrayLike, weight: ArrayLike, padding_idx: int | None = None) -> Tensor:
    """Look up rows of a matrix: weight[input].

    Args:
        input: Non-negative integer indices of any shape (...).
        weight: Shape (num_embeddings, embedding_dim).
        padding_idx: A row that receives no gradient.

    Returns:
        A tensor of shape (..., embedding_dim).

    Raises:
        ValueError: If an index or `padding_idx` is out of range.
    """
    weight = as_tensor(weight, input)
    indices = ag.checked_indices(input, len(weight), "embedding", ("index", "rows"))
    vectors = weight[indices]
    padding_idx = normalize_padding_index(padding_idx, len(weight))
    if padding_idx is None:
        return vectors
    return where((indices == padding_idx)[..., None], vectors.detach(), vectors)


def normalize_padding_index(padding_idx: int | None, row_count: int) -> int | None:
    """Return `padding_idx` as a non-negative index, or raise ValueError if it is out of range."""
    if padding_idx is None:
        return None
    if not -row_count <= padding_idx < row_count:
        raise ValueError(
            f"embedding: padding_idx {padding_idx} is out of range for {row_count} rows"
        )
    return padding_idx % row_count

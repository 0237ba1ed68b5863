"""The fully connected layer, and the table of vectors that is one for one-hot input."""

from __future__ import annotations

from typing import Any

import numpy as np

from autograd_core import Tensor, linear

from .. import functional, init
from .._conversion import as_dtype, check_sizes, check_width
from ..functional.dense import padding_row
from ..module import Module, Parameter


class Linear(Module, builtin=True):
    """y = x Wᵀ + b, from shape (..., in_features) to (..., out_features).

    W has shape (out_features, in_features). W and b start uniform within ±1/√in_features.
    """

    def __init__(
        self, in_features: int, out_features: int, bias: bool = True, *, dtype: Any = np.float32
    ) -> None:
        check_sizes(self, in_features=in_features, out_features=out_features)
        self.in_features, self.out_features = in_features, out_features
        self.weight = Parameter(np.zeros((out_features, in_features), dtype), name="weight")
        self.bias = Parameter(np.zeros(out_features, dtype), name="bias") if bias else None
        bound = in_features**-0.5
        for parameter in self.parameters():
            init.uniform(parameter, -bound, bound)

    def forward(self, x: Any) -> Tensor:
        x = as_dtype(x, self.weight.dtype)
        try:
            return linear(x, self.weight, self.bias)
        except ValueError:  # only now, so that the check costs a good call nothing
            check_width("linear", x, self.weight)
            raise


class Embedding(Module, builtin=True):
    """y = W[index], from whole numbers of any shape (...) to vectors (..., embedding_dim).

    W has shape (num_embeddings, embedding_dim), and starts Gaussian. The row `padding_idx` starts
    at zero, and is not learned.
    """

    def __init__(
        self,
        num_embeddings: int,
        embedding_dim: int,
        padding_idx: int | None = None,
        *,
        dtype: Any = np.float32,
    ) -> None:
        check_sizes(self, num_embeddings=num_embeddings, embedding_dim=embedding_dim)
        self.num_embeddings, self.embedding_dim = num_embeddings, embedding_dim
        self.padding_idx = padding_row(padding_idx, num_embeddings)
        self.weight = Parameter(np.zeros((num_embeddings, embedding_dim), dtype), name="weight")
        init.normal(self.weight)
        if padding_idx is not None:
            self.weight.data[padding_idx] = 0

    def forward(self, indices: Any) -> Tensor:
        return functional.embedding(indices, self.weight, self.padding_idx)

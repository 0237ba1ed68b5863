"""Recurrent layers: a cell applied along a sequence, with the same parameters at every step."""

from __future__ import annotations

from typing import Any

import numpy as np

import autograd_core as ag
from autograd_core import Tensor
from autograd_core.typing import ArrayLike, DTypeLike

from .. import functional
from .._conversion import as_tensor, where
from .._validation import check_drop_probability, check_positive_integers
from .recurrent_cells import (
    GRU_SPEC,
    LSTM_SPEC,
    Recurrent,
    State,
    make_elman_spec,
    run_recurrence,
    unpack_state,
)

CHUNK_STEPS = 16  # per fused call, so that sequences of any length share a few compiled programs
MAX_UNROLLED_STEPS = 64  # `ag.compile` traces a sequence up to this length as one chunk


class _RecurrentStack(Recurrent, builtin=True):
    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        bias: bool = True,
        batch_first: bool = False,
        dropout: float = 0.0,
        bidirectional: bool = False,
        *,
        dtype: DTypeLike = np.float32,
    ) -> None:
        super().__init__(input_size, hidden_size, bias)
        check_positive_integers(self, num_layers=num_layers)
        self.num_layers, self.batch_first = num_layers, batch_first
        self.dropout, self.bidirectional = check_drop_probability(dropout), bidirectional
        suffixes = self._get_direction_suffixes()
        for layer in range(num_layers):
            layer_input_size = hidden_size * len(suffixes) if layer else input_size
            for suffix in suffixes:
                self._add_parameters(f"_l{layer}{suffix}", layer_input_size, dtype)

    def _get_direction_suffixes(self) -> tuple[str, ...]:
        return ("", "_reverse") if self.bidirectional else ("",)

    def forward(
        self, input: ArrayLike, hx: ArrayLike | None = None, *, lengths: ArrayLike | None = None
    ) -> tuple[Tensor, Tensor | State]:
        leading_axes = ("batch", "steps") if self.batch_first else ("steps", "batch")
        x = self._convert_input(input, self._get_parameters("_l0")[0], leading_axes)
        is_unbatched = x.ndim == 2
        batch_shape = () if is_unbatched else (x.shape[leading_axes.index("batch")],)
        cell_count = self.num_layers * len(self._get_direction_suffixes())
        state = self._stack_initial_state(hx, (cell_count, *batch_shape, self.hidden_size), x)
        if is_unbatched:
            lengths = None if lengths is None else as_tensor(lengths).ravel()
            y, final_state = self._run_layers(x[:, None], state[:, :, None], lengths)
            return y[:, 0], unpack_state([component[:, 0] for component in final_state])
        x = x.swapaxes(0, 1) if self.batch_first else x
        y, final_state = self._run_layers(x, state, lengths)
        return y.swapaxes(0, 1) if self.batch_first else y, unpack_state(final_state)

    def _run_layers(
        self, x: Tensor, initial_state: Tensor, lengths: ArrayLike | None
    ) -> tuple[Tensor, list[Tensor]]:
        """Run every layer and direction on `x`, of shape (steps, batch, features)."""
        if not len(x):
            raise ValueError("the sequence is empty: it has no steps")
        mask = None if lengths is None else _make_sequence_mask(lengths, *x.shape[:2]).to(x.device)
        final_states: list[Tensor] = []
        for layer in range(self.num_layers):
            x = functional.dropout(x, self.dropout if layer else 0, training=self.training)
            x = _zero_padding(x, mask)  # the padding may contain NaN
            outputs = []
            for suffix in self._get_direction_suffixes():
                parameters = self._get_parameters(f"_l{layer}{suffix}")
                state = initial_state[:, len(final_states)]
                if suffix == "_reverse":
                    reversed_x, reversed_mask = x[::-1], None if mask is None else mask[::-1]
                    y, state = self._run_direction(reversed_x, reversed_mask, state, parameters)
                    y = y[::-1]
                else:
                    y, state = self._run_direction(x, mask, state, parameters)
                outputs.append(y)
                final_states.append(state)
            x = ag.concatenate(outputs, axis=2) if self.bidirectional else outputs[0]
        return _zero_padding(x, mask), list(ag.stack(final_states, axis=1))

    def _run_direction(
        self, x: Tensor, mask: Tensor | None, state: Tensor, parameters: list[Any]
    ) -> tuple[Tensor, Tensor]:
        """Run one layer in one direction. Return h after each step, and the final state."""
        step_count, outputs = len(x), []
        is_unrolled = step_count <= MAX_UNROLLED_STEPS and ag.is_compiling()
        max_chunk_size = step_count if is_unrolled else CHUNK_STEPS
        for start in range(0, step_count, max_chunk_size):
            chunk_size = min(max_chunk_size, step_count - start)
            chunk = slice(start, start + chunk_size)
            chunk_mask = None if mask is None else mask[chunk]
            result = run_recurrence(
                x[chunk], state, chunk_mask, *parameters, step_function=self._spec.step_function
            )
            outputs.append(result[:chunk_size])
            state = result[chunk_size - 1 :]
        return ag.concatenate(outputs), state


def _zero_padding(x: Tensor, mask: Tensor | None) -> Tensor:
    return x if mask is None else where(mask, x, 0)


def _make_sequence_mask(lengths: ArrayLike, step_count: int, batch_size: int) -> Tensor:
    """Return whether each step is within its example's length, with shape (steps, batch, 1)."""
    lengths = as_tensor(
        ag.checked_indices(lengths, step_count + 1, "lengths", ("length", "possible lengths"))
    )
    if lengths.shape != (batch_size,):
        raise ValueError(f"lengths has shape {lengths.shape}, but the batch size is {batch_size}")
    return lengths[:, None] > np.arange(step_count)[:, None, None]


class RNN(_RecurrentStack, builtin=True):
    """h' = tanh(x W_ihᵀ + b_ih + h W_hhᵀ + b_hh) at each step, or the same with relu.

    `output, h = rnn(x, h0)`. With D = 2 if bidirectional and otherwise 1, the shapes are

        x        (steps, batch, input_size)
        output   (steps, batch, D · hidden_size): the last layer's h at each step
        h0, h    (D · num_layers, batch, hidden_size): the initial and final states

    h0 is zero by default. A single sequence may omit the batch axis. For a padded batch, pass the
    length of each sequence as `lengths=`: the output is zero after it, and h is the state at its
    last step. Every parameter is initialized uniformly within ±1/√hidden_size.

    Args:
        input_size: The number of features of x.
        hidden_size: The number of features of h.
        num_layers: The number of stacked layers.
        nonlinearity: "tanh" or "relu".
        bias: Whether the layers have b_ih and b_hh.
        batch_first: Whether x and the output have the batch axis first. The states never do.
        dropout: The drop probability between layers.
        bidirectional: Whether each layer also runs in reverse.
        dtype: The dtype of the parameters.
    """

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        nonlinearity: str = "tanh",
        bias: bool = True,
        batch_first: bool = False,
        dropout: float = 0.0,
        bidirectional: bool = False,
        *,
        dtype: DTypeLike = np.float32,
    ) -> None:
        self._spec, self.nonlinearity = make_elman_spec(self, nonlinearity), nonlinearity
        args = num_layers, bias, batch_first, dropout, bidirectional
        super().__init__(input_size, hidden_size, *args, dtype=dtype)


class GRU(_RecurrentStack, builtin=True):
    """Gated recurrent units. With a = x W_ihᵀ + b_ih and u = h W_hhᵀ + b_hh, each split in three:

        r = σ(a₁ + u₁)    z = σ(a₂ + u₂)    n = tanh(a₃ + r · u₃)    h' = (1 - z) · n + z · h

    Arguments and shapes are as for `RNN`, without `nonlinearity`.
    """

    _spec = GRU_SPEC


class LSTM(_RecurrentStack, builtin=True):
    """Long short-term memory. With s = x W_ihᵀ + b_ih + h W_hhᵀ + b_hh, split in four:

        i = σ(s₁)    f = σ(s₂)    g = tanh(s₃)    o = σ(s₄)
        c' = f · c + i · g    h' = o · tanh(c')

    `output, (h, c) = lstm(x, (h0, c0))`. Arguments and shapes are as for `RNN`, without
    `nonlinearity`, and c has the shape of h.
    """

    _spec = LSTM_SPEC

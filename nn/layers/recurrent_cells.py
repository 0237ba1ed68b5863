"""One step of a recurrent network: a new state from an input and the old state.

Each formula takes a = x W_ihᵀ + b_ih and r = h W_hhᵀ + b_hh, which have a block of columns for each
gate, and then the old state. The state is a tuple, whose first part is the output h.
"""

from __future__ import annotations

from collections.abc import Callable
from itertools import repeat
from typing import Any, NamedTuple

import numpy as np

import autograd_core as ag
from autograd_core import Tensor, linear, sigmoid, tanh

from .. import init
from .._conversion import check_sizes, like, where
from ..module import Module, Parameter

State = tuple[Tensor, ...]
Formula = Callable[..., State]
_WEIGHTS = ("weight_ih", "weight_hh", "bias_ih", "bias_hh")


def _gates(x: Tensor, count: int) -> list[Tensor]:
    width = x.shape[1] // count
    return [x[:, gate * width : (gate + 1) * width] for gate in range(count)]


def tanh_step(a: Tensor, r: Tensor, h: Tensor) -> State:
    return ((a + r).tanh(),)


def relu_step(a: Tensor, r: Tensor, h: Tensor) -> State:
    return ((a + r).relu(),)


def gru_step(a: Tensor, r: Tensor, h: Tensor) -> State:
    (a_reset, a_update, a_new), (r_reset, r_update, r_new) = _gates(a, 3), _gates(r, 3)
    reset, update = sigmoid(a_reset + r_reset), sigmoid(a_update + r_update)
    new = tanh(a_new + reset * r_new)
    return (new + update * (h - new),)


def lstm_step(a: Tensor, r: Tensor, h: Tensor, c: Tensor) -> State:
    i, f, g, o = _gates(a + r, 4)
    c = sigmoid(f) * c + sigmoid(i) * tanh(g)
    return sigmoid(o) * tanh(c), c


class Kind(NamedTuple):
    formula: Formula
    gates: int
    state: tuple[str, ...] = ("h",)


GRU_KIND, LSTM_KIND = Kind(gru_step, 3), Kind(lstm_step, 4, ("h", "c"))


def plain_kind(layer: Module, nonlinearity: str) -> Kind:
    if nonlinearity not in ("tanh", "relu"):
        raise ValueError(
            f"{type(layer).__name__}: nonlinearity is 'tanh' or 'relu', not {nonlinearity!r}"
        )
    return Kind(tanh_step if nonlinearity == "tanh" else relu_step, 1)


@ag.fused
def recurrence(x: Tensor, state: Tensor, is_real: Any, *weights: Any, formula: Formula) -> Tensor:
    """Run over x of shape (steps, examples, inputs), from the state (parts, examples, hidden).

    The result stacks h after each step, and then the other parts of the last state. An example
    keeps its state through the steps for which `is_real` is false.
    """
    w_ih, w_hh, b_ih, b_hh = weights
    if formula is not gru_step and b_hh is not None:  # it uses only a + r, so one bias will do
        b_ih, b_hh = b_ih + b_hh, None
    parts, outputs = tuple(state), []
    for t, a in enumerate(linear(x, w_ih, b_ih)):
        new = formula(a, linear(parts[0], w_hh, b_hh), *parts)
        parts = new if is_real is None else tuple(map(where, repeat(is_real[t]), new, parts))
        outputs.append(parts[0])
    return ag.stack([*outputs, *parts[1:]])


class Recurrent(Module, builtin=True):
    """What cells and whole recurrent layers share: a formula, its weights, and its state."""

    _kind: Kind

    def __init__(self, input_size: int, hidden_size: int, bias: bool) -> None:
        check_sizes(self, input_size=input_size, hidden_size=hidden_size)
        self.input_size, self.hidden_size, self.bias = input_size, hidden_size, bool(bias)

    def _add_weights(self, suffix: str, inputs: int, dtype: Any) -> None:
        rows, bound = self._kind.gates * self.hidden_size, self.hidden_size**-0.5
        shapes = (rows, inputs), (rows, self.hidden_size), (rows,), (rows,)
        for name, shape in zip(_WEIGHTS[: 4 if self.bias else 2], shapes, strict=False):
            weight = Parameter(np.zeros(shape, dtype), name=name + suffix)
            setattr(self, name + suffix, init.uniform(weight, -bound, bound))

    def _weights(self, suffix: str) -> list[Any]:
        return [getattr(self, name + suffix, None) for name in _WEIGHTS]

    def _input(self, data: Any, weight: Tensor, axes: str) -> Tensor:
        x = like(data, weight)
        if axes.count(",") + 2 - x.ndim not in (0, 1) or x.shape[-1] != self.input_size:
            raise ValueError(
                f"the input must have shape ({axes}, {self.input_size}), but it has shape {x.shape}"
            )
        return x

    def _start(self, hx: Any, shape: tuple[int, ...], x: Tensor) -> Tensor:
        """The parts of the first state, each of the given shape, stacked."""
        names = self._kind.state
        if hx is None:
            return ag.zeros((len(names), *shape), x.dtype, device=x.device)
        if len(names) > 1 and not (isinstance(hx, tuple | list) and len(hx) == len(names)):
            raise ValueError(f"the state must be a pair ({', '.join(names)})")
        parts = [like(part, x) for part in (hx if len(names) > 1 else [hx])]
        for name, part in zip(names, parts, strict=True):
            if part.shape != shape:
                raise ValueError(
                    f"for an input of shape {x.shape}, the state {name} must have shape {shape}, "
                    f"but it has shape {part.shape}"
                )
        return ag.stack(parts)

    def _as_given(self, state: Any) -> Any:
        """A state in the form in which users give it: h alone, or a tuple."""
        return tuple(state) if len(state) > 1 else state[0]


class _Cell(Recurrent, builtin=True):
    def __init__(
        self, input_size: int, hidden_size: int, bias: bool = True, *, dtype: Any = np.float32
    ) -> None:
        super().__init__(input_size, hidden_size, bias)
        self._add_weights("", input_size, dtype)

    def forward(self, input: Any, hx: Any = None) -> Any:
        weights = self._weights("")
        x = self._input(input, weights[0], "examples")
        shape = (*x.shape[:-1], self.hidden_size)
        state = self._start(hx, shape, x).reshape(len(self._kind.state), -1, self.hidden_size)
        new = recurrence(
            x.reshape(1, -1, self.input_size), state, None, *weights, formula=self._kind.formula
        )
        return self._as_given(new.reshape(len(new), *shape))


class RNNCell(_Cell, builtin=True):
    """h' = tanh(x W_ihᵀ + b_ih + h W_hhᵀ + b_hh), or the same with relu.

    `cell(x, h)` takes shapes (examples, input_size) and (examples, hidden_size), and gives h'.
    The state is zero if it is left out.
    """

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        bias: bool = True,
        nonlinearity: str = "tanh",
        *,
        dtype: Any = np.float32,
    ) -> None:
        self._kind, self.nonlinearity = plain_kind(self, nonlinearity), nonlinearity
        super().__init__(input_size, hidden_size, bias, dtype=dtype)


class GRUCell(_Cell, builtin=True):
    """One step of `GRU`: h' = (1 - z) · n + z · h. Shapes are as for `RNNCell`."""

    _kind = GRU_KIND


class LSTMCell(_Cell, builtin=True):
    """One step of `LSTM`: c' = f · c + i · g, and h' = o · tanh(c').

    `cell(x, (h, c))` gives `(h', c')`. Shapes are as for `RNNCell`.
    """

    _kind = LSTM_KIND

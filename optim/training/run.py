"""`Run`: the state of a call of `fit`, as callbacks and stopping rules see it."""

from __future__ import annotations

import math
from collections.abc import Callable
from time import perf_counter
from typing import NamedTuple

from autograd_core import Tensor
from nn import Module
from nn.state.members import find_wrapped_functions

from .. import file_format
from ..distributed.data_parallel import DataParallel
from ..hyperparameters import get_hyperparameters
from ..optimizer import Optimizer
from ..state_dict import StateDict
from .history import History

LossFunction = Callable[..., Tensor]  # of (outputs, targets)
PenaltyFunction = Callable[[Module], Tensor]


class _BestEpoch(NamedTuple):
    """The best value among the first `epoch_count` of a metric, and its epoch."""

    epoch_count: int = 0
    epoch: int = 0
    value: float = math.inf


class Run:
    """A training run in progress.

    A callback may read all of it, and change `batch_size` or any hyperparameter of the model, loss,
    penalty and optimizer. The parameters of `model` hold the latest weights and gradients.

    Attributes:
        history: The metrics of the finished epochs.
        steps: The number of steps taken.
        batch_loss: The loss of the latest step.
    """

    def __init__(
        self,
        model: Module,
        loss: LossFunction,
        optimizer: Optimizer | DataParallel,
        penalty: PenaltyFunction | None,
        batch_size: int | None,
    ) -> None:
        self.model, self.loss, self.optimizer, self.penalty = model, loss, optimizer, penalty
        self.batch_size = batch_size
        self.history = History()
        self.steps = 0
        self.batch_loss = math.nan
        self.weight_change = math.inf  # over the latest epoch; computed only for `weights_settled`
        self.best_weights: StateDict = {}  # kept only for `no_improvement`
        self.is_stop_requested = False
        self.start_time = perf_counter()
        # The optimizer may also train tensors outside the model, such as a parameter of the loss.
        model_ids = set(map(id, model.parameters()))
        self._external_parameters = {
            str(index): parameter
            for index, parameter in enumerate(optimizer.parameters)
            if id(parameter) not in model_ids
        }
        self._first_parameter = model.parameters()[0]
        self._best_epochs: dict[tuple[str, int, float], _BestEpoch] = {}

    @property
    def is_on_gpu(self) -> bool:
        """Whether the model's first parameter is on the GPU, so that batches are moved there."""
        return self._first_parameter.device == "cuda"

    @property
    def device(self) -> str:
        """The device of the model's first parameter."""
        return self._first_parameter.device

    @property
    def epoch(self) -> int:
        """The number of finished epochs."""
        return self.history.epochs

    @property
    def seconds(self) -> float:
        """The training time so far, including that before a checkpoint."""
        return perf_counter() - self.start_time

    @property
    def rule(self) -> Optimizer:
        """The optimizer, without any `DataParallel` wrapper."""
        optimizer = self.optimizer
        return optimizer.optimizer if isinstance(optimizer, DataParallel) else optimizer

    def stop(self) -> None:
        """End the run after the current step."""
        self.is_stop_requested = True

    def learned(self) -> dict[str, StateDict]:
        """Return a copy of everything that steps change.

        Returns:
            The state of the "model", of the "optimizer", and of trained tensors that are outside
            the model, under "others".
        """
        return {
            file_format.MODEL_SECTION: self.model.state_dict(),
            file_format.OPTIMIZER_SECTION: self.optimizer.state_dict(),
            file_format.EXTERNAL_PARAMETERS_SECTION: {
                key: parameter.numpy() for key, parameter in self._external_parameters.items()
            },
        }

    def changeable(self) -> dict[str, tuple[object, str]]:
        """Return the hyperparameters of the model, the loss and the penalty.

        Returns:
            The owner and the attribute name of each, under a key such as "model.2.p".
        """
        prefix = file_format.MODEL_PREFIX
        modules = self.model.named_modules()
        # In the file format, `ag.recompute(nn.Tanh())` is a function, which has no attributes.
        wrapped_ids = set().union(*[find_wrapped_functions(module) for _, module in modules])
        owners: dict[str, object] = {
            f"{prefix}.{path}".rstrip("."): module
            for path, module in modules
            if id(module) not in wrapped_ids
        }
        owners |= {file_format.LOSS_PREFIX: self.loss, file_format.PENALTY_PREFIX: self.penalty}
        attributes = {
            f"{key}.{name}": (owner, name)
            for key, owner in owners.items()
            for name in get_hyperparameters(owner)
        }
        for path, parameter in self.model.named_parameters():
            attributes[f"{prefix}.{path}.requires_grad"] = parameter, "requires_grad"
        return attributes

    def best_epoch(self, name: str, sign: int = 1, margin: float = 0.0) -> int:
        """Return the last epoch, from 1, that improved on a metric's best value, or 0 if none did.

        Args:
            name: The key of the history.
            sign: 1 if lower is better, or -1 if higher is.
            margin: An improvement counts only if it is greater than this.
        """
        values = self.history[name]
        # The search continues where it ended, so that a long run is not quadratic.
        start, best_epoch, best_value = self._best_epochs.get((name, sign, margin), _BestEpoch())
        for epoch, value in enumerate(values[start:], start + 1):
            if sign * value < best_value - margin:
                best_epoch, best_value = epoch, sign * value
        self._best_epochs[name, sign, margin] = _BestEpoch(len(values), best_epoch, best_value)
        return best_epoch

    def replace_history(self, values: dict[str, list[float]]) -> None:
        """Replace the lists of `history`, as resuming from a checkpoint does."""
        self.history.update(values)
        self._best_epochs.clear()

    def restore_learned(self, state: dict[str, StateDict]) -> None:
        """Load a result of `learned`, and clear the gradients."""
        self.optimizer.load_state_dict(state[file_format.OPTIMIZER_SECTION])
        self.optimizer.zero_grad()
        self.restore_weights(state)

    def restore_weights(self, state: dict[str, StateDict]) -> None:
        """Load a result of `learned`, except for the state of the optimizer."""
        self.model.load_state_dict(state[file_format.MODEL_SECTION])
        for key, parameter in self._external_parameters.items():
            parameter.assign(state[file_format.EXTERNAL_PARAMETERS_SECTION][key])

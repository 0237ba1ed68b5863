"""`ParameterGroup`: parameters with common hyperparameters, their state, and their update."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from copy import copy
from functools import partial
from typing import Any, NamedTuple, Protocol

import numpy as np

from autograd_core import Tensor, host, is_traced
from autograd_core.arrays.eager_kernels import make_eager_kernel

from .hyperparameters import check_non_negative, get_hyperparameters
from .parameter_buckets import ParameterBucket, make_buckets
from .parameter_lists import check_group_keys
from .schedules import Formula, LearningRate, Schedule

MIN_NATIVE_UPDATE_SIZE = 256  # elements; a smaller update does not justify loading the compiler

BucketUpdate = tuple[ParameterBucket, Callable[..., None]]


class Algorithm(Protocol):
    """The part of `Optimizer` that a group uses. Its hyperparameters are instance attributes."""

    slots: int
    decays_directly: bool
    is_pure: bool
    weight_decay: float

    def direction(self, g: np.ndarray, lr: float, step: int, *state: np.ndarray) -> np.ndarray: ...
    def check_settings(self) -> None: ...


class ActiveSchedule(NamedTuple):
    """A schedule, and the number of steps that it has been advanced."""

    function: Schedule
    step_count: Tensor

    def compute_learning_rate(self) -> float:
        if isinstance(self.function, Formula):
            return self.function(self.step_count.item())
        return host(self._call_and_validate)

    def _call_and_validate(self) -> float:
        step = self.step_count.item()
        return check_non_negative(f"the scheduled lr at step {step}", self.function(step))


class ParameterGroup(Mapping[str, Any]):
    """One of `optimizer.param_groups`. It maps "params", "lr" and each hyperparameter to its value.

    Attributes:
        algorithm: Computes the update, and holds this group's hyperparameters.
        lr_tensor: The constant learning rate, or the one that the schedule last returned. It is a
            tensor, so that a compiled step reads the current value without a new trace.
    """

    def __init__(
        self, algorithm: Algorithm, parameters: Sequence[Tensor], lr: LearningRate
    ) -> None:
        self.algorithm = algorithm
        self.parameters = tuple(parameters)
        self.updates = self._make_updates(make_buckets(parameters, algorithm.slots))
        self.lr_tensor = Tensor(0.0)
        self.schedule: ActiveSchedule | None = None
        self.set_learning_rate(lr)

    # ---- The mapping interface ----

    def __iter__(self) -> Iterator[str]:
        return iter(["params", "lr", *self.hyperparameters])

    def __len__(self) -> int:
        return len(self.hyperparameters) + 2

    def __getitem__(self, key: str) -> Any:
        if key == "params":
            return list(self.parameters)
        return self.get_learning_rate() if key == "lr" else self.hyperparameters[key]

    def __setitem__(self, key: str, value: Any) -> None:
        check_group_keys([key], ["lr", *self.hyperparameters])
        setattr(self.algorithm, key, value)

    def __repr__(self) -> str:
        return repr({**self, "params": f"{len(self.parameters)} tensors"})

    # ---- Hyperparameters ----

    @property
    def hyperparameters(self) -> dict[str, object]:
        """All except the learning rate."""
        return get_hyperparameters(self.algorithm)

    def validate_hyperparameters(self, values: Mapping[str, object]) -> dict[str, object]:
        """Return `values` and any others, as `check_settings` sets them. The group is unchanged."""
        candidate = copy(self.algorithm)
        vars(candidate).update(values, _is_candidate=True)
        candidate.check_settings()
        if candidate.slots != self.algorithm.slots:
            raise ValueError(f"{', '.join(values)} cannot change after the optimizer is created")
        previous = vars(self.algorithm)
        return {
            name: value
            for name, value in vars(candidate).items()
            if name in values or (name != "_is_candidate" and value is not previous.get(name))
        }

    def set_hyperparameters(self, values: Mapping[str, object]) -> None:
        """Assign values that have passed `validate_hyperparameters`."""
        algorithm = self.algorithm
        if all(np.array_equal(getattr(algorithm, name, None), values[name]) for name in values):  # type: ignore[arg-type]
            return
        vars(algorithm).update(values)
        # A native update has the old values as constants. The NumPy one is bitwise identical.
        self.updates = tuple((b, partial(self._update_bucket, b)) for b in self.buckets)

    def get_learning_rate(self) -> float:
        """Return the learning rate of the next step."""
        return self.schedule.compute_learning_rate() if self.schedule else self.lr_tensor.item()

    def set_learning_rate(self, lr: LearningRate) -> None:
        """Set a constant or a schedule. A schedule continues from the current step count."""
        if not callable(lr):
            is_constant = not is_traced(lr) and not isinstance(lr, Tensor)
            self.lr_tensor.assign(check_non_negative("lr", lr) if is_constant else lr)
            self.schedule = None
        elif not self.schedule:
            step_count = max([bucket.step_count for bucket in self.buckets], key=Tensor.item)
            self.schedule = ActiveSchedule(lr, Tensor(step_count))
        elif lr is not self.schedule.function:
            self.schedule = ActiveSchedule(lr, self.schedule.step_count)

    def advance_schedule(self) -> None:
        if self.schedule:
            self.lr_tensor.assign(self.schedule.compute_learning_rate())
            self.schedule.step_count.data += 1

    # ---- The update ----

    @property
    def buckets(self) -> list[ParameterBucket]:
        return [bucket for bucket, _ in self.updates]

    def list_updated_tensors(self) -> list[Tensor]:
        """Return every tensor that a step may change."""
        tensors = [tensor for bucket, _ in self.updates for tensor in bucket.updated_tensors]
        return [*tensors, self.lr_tensor, self.schedule.step_count] if self.schedule else tensors

    def update_parameters(self) -> None:
        """Update every parameter that has a gradient."""
        if self.schedule:
            self.advance_schedule()
        for bucket, update in self.updates:
            gradients = bucket.get_gradients()
            if gradients:
                arrays = [tensor.data for tensor in bucket.updated_tensors]
                update(*arrays, *gradients, self.lr_tensor.item())
            elif gradients is None:
                self._split_and_update(bucket)

    def try_atomic_update(self) -> bool:
        """Update the parameters if that takes one native call, which SIGINT cannot interrupt.

        Returns:
            Whether they were updated. If not, no value has changed.
        """
        if self.schedule or len(self.updates) != 1:
            return False
        bucket, update = self.updates[0]
        kernel = getattr(update, "__self__", None)  # `update` may be `EagerKernel.call`
        if kernel is None or not kernel.has_dispatcher or not (gradients := bucket.get_gradients()):
            return False
        arrays = [tensor.data for tensor in bucket.updated_tensors]
        return kernel.run_cached((*arrays, *gradients, self.lr_tensor.item())) is not NotImplemented

    def split_bucket(self, bucket: ParameterBucket) -> None:
        """Replace `bucket`, if it is still in use, by one bucket per parameter, at the end."""
        others = tuple((other, update) for other, update in self.updates if other is not bucket)
        if len(others) < len(self.updates):
            self.updates = others + self._make_updates(bucket.make_single_buckets())

    def _split_and_update(self, bucket: ParameterBucket) -> None:
        host(partial(self.split_bucket, bucket))  # this changes Python objects, not tensors
        for single_bucket, update in self.updates[-len(bucket.parameters) :]:
            if gradients := single_bucket.get_gradients():
                arrays = [tensor.data for tensor in single_bucket.updated_tensors]
                update(*arrays, *gradients, self.lr_tensor.item())

    def _make_updates(self, buckets: Iterable[ParameterBucket]) -> tuple[BucketUpdate, ...]:
        updates = tuple((bucket, partial(self._update_bucket, bucket)) for bucket in buckets)
        if not self.algorithm.is_pure:
            return updates
        return tuple(
            (bucket, make_eager_kernel(update, _is_large_update)) for bucket, update in updates
        )

    def _update_bucket(self, bucket: ParameterBucket, step_count: np.ndarray, *args: Any) -> None:
        """Take one step in place. `args` is the state, the weights, the gradients, and the lr."""
        algorithm = self.algorithm
        slot_count, parameter_count = len(bucket.state), len(bucket.parameters)
        state, (*arrays, lr) = args[:slot_count], args[slot_count:]
        weights, gradients = arrays[:parameter_count], arrays[parameter_count:]
        g = bucket.join_arrays(gradients)
        if algorithm.weight_decay and algorithm.decays_directly:
            for weight in weights:
                weight *= 1 - lr * algorithm.weight_decay
        elif algorithm.weight_decay:
            g = g + algorithm.weight_decay * bucket.join_arrays(weights)
        step_count += 1
        direction = algorithm.direction(g, lr, step_count.item(), *state)
        for weight, delta in zip(weights, bucket.split_array(direction), strict=True):
            weight -= delta


def _is_large_update(*args: np.ndarray) -> bool:
    """Return whether to run an update natively. The last argument is the learning rate."""
    return sum(array.size for array in args[:-1]) >= MIN_NATIVE_UPDATE_SIZE

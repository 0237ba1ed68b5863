"""`Optimizer`, the base class of all optimizers."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from copy import copy

import numpy as np

from autograd_core import Tensor, is_compiling
from autograd_core.typing import ArrayLike

from .hyperparameters import check_non_negative, get_hyperparameters, has_hyperparameter
from .interrupts import call_uninterrupted
from .parameter_groups import ParameterGroup
from .parameter_lists import Parameters, parse_groups
from .schedules import LearningRate
from .state_dict import build_state_dict, restore_state_dict


class Optimizer:
    """The base class of optimizers. A subclass sets `slots` and implements `direction`.

    Hyperparameters are numeric attributes, and can be assigned at any time. A step skips a
    parameter that has no gradient, and leaves its state unchanged.

    Args:
        params: A list of tensors, or of groups that override hyperparameters, such as
            `{"params": [w], "lr": 0.1}`.
        lr: The learning rate, or a schedule: a function from the step count to a learning rate.
        weight_decay: The factor λ in the term λ w that is added to each gradient.

    Raises:
        TypeError: If `params` holds anything but tensors or groups.
        ValueError: If `params` is empty, a parameter is not a leaf or is in two groups, or a
            hyperparameter is unknown or out of range.
    """

    slots = 0  # the number of state arrays that `direction` receives, each shaped like `g`
    decays_directly = False  # whether weight decay scales the weights, or adds to the gradient
    # Whether `direction` has no side effects and reads only its arguments and hyperparameters, so
    # that it may be compiled without the user's request. A subclass does not inherit this.
    is_pure = False

    _groups: tuple[ParameterGroup, ...] = ()
    _is_candidate = False  # True for the copy on which a group validates new hyperparameters

    def __init_subclass__(cls, **kwargs: object) -> None:
        super().__init_subclass__(**kwargs)
        cls.is_pure = vars(cls).get("is_pure", False)

    def __init__(self, params: Parameters, lr: LearningRate, weight_decay: float = 0.0) -> None:
        self.weight_decay = weight_decay
        self.check_settings()
        specs = parse_groups(params, valid_keys=[*get_hyperparameters(self), "lr"])
        # `direction` reads hyperparameters from `self`, so each of several groups needs an instance
        # that holds its own values.
        algorithms = [self] if len(specs) == 1 else [copy(self) for _ in specs]
        self._groups = tuple(
            algorithm._create_group(**{"lr": lr, **spec})
            for algorithm, spec in zip(algorithms, specs, strict=True)
        )
        self.parameters: list[Tensor] = [p for group in self._groups for p in group.parameters]

    def _create_group(
        self, params: list[Tensor], lr: LearningRate, **overrides: object
    ) -> ParameterGroup:
        """Make this instance the algorithm of one new group."""
        vars(self).update(overrides)
        self.check_settings()
        group = ParameterGroup(self, params, lr)
        self.parameters, self._groups = params, (group,)
        return group

    # ---- What a subclass defines ----

    def direction(self, g: np.ndarray, lr: float, step: int, *state: np.ndarray) -> np.ndarray:
        """Compute one update. It must be elementwise: `g` may be several concatenated gradients.

        Args:
            g: The gradient, including weight decay.
            lr: The learning rate of this step.
            step: The step number, from 1.
            *state: `slots` arrays shaped like `g`, initially zero. Update them in place.

        Returns:
            The array to subtract from the weights.
        """
        raise NotImplementedError

    def check_settings(self) -> None:
        """Validate the hyperparameters. This is called again whenever one is assigned.

        Raises:
            ValueError: If a hyperparameter is out of range.
        """
        self._check_floats(check_non_negative, "weight_decay")

    def _check_floats(self, check: Callable[[str, float], float], *names: str) -> None:
        """Validate attributes, and store Python floats: a NumPy float64 would promote float32."""
        vars(self).update({name: check(name, getattr(self, name)) for name in names})

    def _get_extra_state(self) -> dict[str, Tensor]:
        """Return any state that a single-group optimizer keeps outside its slots."""
        return {}

    # ---- A step ----

    def zero_grad(self) -> None:
        """Set every parameter's `grad` to None."""
        for parameter in self.parameters:
            parameter.grad = None

    def step(self) -> None:
        """Update every parameter that has a gradient. After Ctrl-C, all are updated or none."""
        if is_compiling():
            self._update_groups()
        elif self.is_pure:
            # Deferring SIGINT takes two system calls, which an atomic update does not need.
            if len(self._groups) != 1 or not self._groups[0].try_atomic_update():
                call_uninterrupted(self._update_groups)
        else:  # a user's `direction` may raise, or run for too long to defer Ctrl-C
            with self._roll_back_on_error():
                self._update_groups()

    def _update_groups(self) -> None:
        for group in self._groups:
            group.update_parameters()

    @contextmanager
    def _roll_back_on_error(self) -> Iterator[None]:
        """Restore the parameters and the optimizer's state if the `with` block raises."""
        if is_compiling():  # a failed trace changes nothing
            yield
            return
        updates = [(group, group.updates) for group in self._groups]
        tensors = [tensor for group in self._groups for tensor in group.list_updated_tensors()]
        copies = [(t, t.data.copy()) for t in (*tensors, *self._get_extra_state().values())]

        def restore_state() -> None:
            for group, group_updates in updates:
                group.updates = group_updates
            for tensor, values in copies:
                tensor.assign(values)

        try:
            yield
        except BaseException:
            call_uninterrupted(restore_state)
            raise

    # ---- Hyperparameters and state ----

    @property
    def param_groups(self) -> list[ParameterGroup]:
        """Each group's parameters and hyperparameters: `optimizer.param_groups[0]["lr"] = 0.1`."""
        return list(self._groups)

    @property
    def lr(self) -> float:
        """The learning rate of the next step. Assign a number, or a function of the step count.

        A compiled step uses a newly assigned number without a new trace.

        Raises:
            ValueError: On reading, if the groups have different learning rates.
        """
        lr = self._groups[0].get_learning_rate()
        for group in self._groups[1:]:
            if group.get_learning_rate() != lr:
                values = [group["lr"] for group in self._groups]
                raise ValueError(
                    f"the groups' learning rates differ, {values}: use param_groups[i]['lr']"
                )
        return lr

    @lr.setter
    def lr(self, lr: LearningRate) -> None:
        for group in self._groups:
            group.set_learning_rate(lr)

    def __setattr__(self, name: str, value: object) -> None:
        """Validate an assigned hyperparameter, and pass it on to every group.

        Properties cannot do this, because a subclass does not declare its hyperparameters.
        """
        if self._is_candidate:  # `check_settings` is assigning
            super().__setattr__(name, value)
            return
        if self._groups and has_hyperparameter(self, name):
            # All groups validate first, so an invalid value changes nothing.
            changes = [group.validate_hyperparameters({name: value}) for group in self._groups]
            for group, values in zip(self._groups, changes, strict=True):
                group.set_hyperparameters(values)
            vars(self).update(changes[-1])
            return
        super().__setattr__(name, value)
        if has_hyperparameter(self, name):  # a subclass may add one after super().__init__()
            for group in self._groups:
                vars(group.algorithm)[name] = value

    def state_dict(self) -> dict[str, np.ndarray]:
        """Return a copy of the hyperparameters and of the optimizer's state, as arrays by name."""
        return build_state_dict(type(self).__name__, self._groups, self._get_extra_state())

    def load_state_dict(self, state: Mapping[str, ArrayLike]) -> None:
        """Restore the hyperparameters and the state.

        Args:
            state: The result of `state_dict` on an optimizer of the same class and structure.

        Raises:
            ValueError: If keys or shapes differ, a hyperparameter is invalid, or `state` has a
                schedule and this optimizer has none. The optimizer is then unchanged.
        """
        restore_state_dict(type(self).__name__, self._groups, self._get_extra_state(), state)

    def __repr__(self) -> str:
        groups = [
            ", ".join(f"{key}={value!r}" for key, value in group.items() if key != "params")
            for group in self._groups
        ]
        return f"{type(self).__name__}({'; '.join(groups)})"

"""An optimizer's `state_dict`. State is stored per parameter, however they are bucketed.

Adam.0.lr, Adam.0.betas, ...      the hyperparameters of group 0
Adam.0.scheduled_steps            the step count of its schedule, or -1 if it has none
Adam.0.3.steps, Adam.0.3.slot1    the step count and the state arrays of its parameter 3
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import lru_cache

import numpy as np

from autograd_core import Tensor
from autograd_core.typing import ArrayLike

from . import file_format
from .parameter_buckets import ParameterBucket
from .parameter_groups import ParameterGroup

StateDict = dict[str, np.ndarray]

MAX_CACHED_KEY_COUNT = 1024


def build_state_dict(
    optimizer_name: str, groups: Sequence[ParameterGroup], extra_state: Mapping[str, Tensor]
) -> StateDict:
    state: StateDict = {}
    for serializer in _make_serializers(optimizer_name, groups, extra_state):
        state |= serializer.build_state()
    return state


def restore_state_dict(
    optimizer_name: str,
    groups: Sequence[ParameterGroup],
    extra_state: Mapping[str, Tensor],
    state: Mapping[str, ArrayLike],
) -> None:
    """Load `state`. All validation precedes the first change."""
    arrays = {key: np.asarray(value) for key, value in state.items()}
    _check_structure(optimizer_name, build_state_dict(optimizer_name, groups, extra_state), arrays)
    serializers = _make_serializers(optimizer_name, groups, extra_state)
    for serializer in serializers:
        serializer.validate_state(arrays)
    for serializer in serializers:
        serializer.restore_state(arrays)


def _check_structure(optimizer_name: str, expected: StateDict, actual: StateDict) -> None:
    if expected.keys() != actual.keys():
        missing = sorted(expected.keys() - actual.keys())
        unexpected = sorted(actual.keys() - expected.keys())
        raise ValueError(
            f"load_state_dict: keys do not match {optimizer_name}: {len(missing)} are missing, "
            f"such as {missing[:3]}, and {len(unexpected)} are unexpected, such as {unexpected[:3]}"
        )
    for key, array in expected.items():
        if array.shape != actual[key].shape:
            raise ValueError(
                f"load_state_dict: {key} has shape {array.shape} in the optimizer, "
                f"but {actual[key].shape} in the state"
            )


def _make_serializers(
    optimizer_name: str, groups: Sequence[ParameterGroup], extra_state: Mapping[str, Tensor]
) -> list[_GroupSerializer]:
    return [
        _GroupSerializer(
            file_format.GROUP_PREFIX.format(optimizer=optimizer_name, group_index=index),
            group,
            extra_state,
        )
        for index, group in enumerate(groups)
    ]


@lru_cache(MAX_CACHED_KEY_COUNT)  # `fit` saves the state repeatedly, with the same keys
def _format_key(template: str, prefix: str, parameter_index: int, slot: int) -> str:
    return template.format(group=prefix, parameter_index=parameter_index, slot=slot)


class _GroupSerializer:
    """Converts between one group and the keys that begin with `prefix`."""

    def __init__(
        self, prefix: str, group: ParameterGroup, extra_state: Mapping[str, Tensor]
    ) -> None:
        self.prefix, self.group = prefix, group
        self.extra_state = {f"{prefix}.{name}": tensor for name, tensor in extra_state.items()}
        self.lr_key = file_format.LR_KEY.format(group=prefix)
        self.schedule_key = file_format.SCHEDULE_STEP_COUNT_KEY.format(group=prefix)
        self.indices = {id(parameter): index for index, parameter in enumerate(group.parameters)}

    def build_state(self) -> StateDict:
        group = self.group
        scalars = {
            self.lr_key: group.lr_tensor.item(),
            self.schedule_key: (
                group.schedule.step_count.item() if group.schedule else file_format.NO_SCHEDULE
            ),
            **{f"{self.prefix}.{name}": value for name, value in group.hyperparameters.items()},
        }
        state = {key: np.array(value) for key, value in scalars.items()}
        state |= {key: tensor.numpy() for key, tensor in self.extra_state.items()}
        for bucket in group.buckets:
            step_count = bucket.step_count.item()
            for key in self._format_keys(file_format.STEP_COUNT_KEY, bucket):
                state[key] = np.array(step_count)
            for slot, joined in enumerate(bucket.state):
                keys = self._format_keys(file_format.SLOT_KEY, bucket, slot)
                state.update(zip(keys, bucket.split_array(joined.numpy()), strict=True))
        return state

    def validate_state(self, state: StateDict) -> None:
        if state[self.schedule_key] >= 0 and not self.group.schedule:
            raise ValueError(
                f"load_state_dict: {self.prefix} was saved with a schedule, but has a constant "
                "learning rate: pass the same schedule as lr"
            )
        self.group.validate_hyperparameters(self._read_hyperparameters(state))

    def restore_state(self, state: StateDict) -> None:
        group = self.group
        group.set_hyperparameters(self._read_hyperparameters(state))
        if group.schedule and state[self.schedule_key] >= 0:
            group.schedule.step_count.assign(state[self.schedule_key])
            group.lr_tensor.assign(state[self.lr_key])
        else:
            group.set_learning_rate(state[self.lr_key].item())
        for key, tensor in self.extra_state.items():
            tensor.assign(state[key])
        for bucket in group.buckets:
            if not self._can_restore_jointly(bucket, state):
                group.split_bucket(bucket)
        for bucket in group.buckets:
            self._restore_bucket(bucket, state)

    def _can_restore_jointly(self, bucket: ParameterBucket, state: StateDict) -> bool:
        keys = self._format_keys(file_format.STEP_COUNT_KEY, bucket)
        has_one_step_count = len({state[key].item() for key in keys}) == 1
        return has_one_step_count and all(p.dtype == bucket.dtype for p in bucket.parameters)

    def _restore_bucket(self, bucket: ParameterBucket, state: StateDict) -> None:
        bucket.step_count.assign(state[self._format_keys(file_format.STEP_COUNT_KEY, bucket)[0]])
        for slot, joined in enumerate(bucket.state):
            keys = self._format_keys(file_format.SLOT_KEY, bucket, slot)
            joined.assign(bucket.join_arrays([state[key] for key in keys]))

    def _read_hyperparameters(self, state: StateDict) -> dict[str, object]:
        names = self.group.hyperparameters
        values = {name: state[f"{self.prefix}.{name}"].tolist() for name in names}
        return {name: tuple(x) if isinstance(x, list) else x for name, x in values.items()}

    def _format_keys(self, template: str, bucket: ParameterBucket, slot: int = 0) -> list[str]:
        """Return one key for each parameter of `bucket`."""
        return [
            _format_key(template, self.prefix, self.indices[id(p)], slot) for p in bucket.parameters
        ]

"""Saving, switching and restoring the `training` flag of modules."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from .module import Module

TrainingModes = list[tuple[Module, bool]]


def get_training_modes(modules: Iterable[Module]) -> TrainingModes:
    """Return each module with its current `training` flag."""
    return [(module, module.training) for module in modules]


def restore_training_modes(modes: TrainingModes) -> None:
    """Restore each flag individually, since `train()` would also switch frozen layers."""
    for module, training in modes:
        module.training = training


@contextmanager
def use_training_mode(model: object, training: bool) -> Iterator[None]:
    """Put `model` in training or evaluation mode for a `with` block.

    It has no effect on a callable that is not a module. A model that is already in training mode
    keeps its frozen layers in evaluation mode.
    """
    if not isinstance(model, Module) or (training and model.training):
        yield
        return
    previous_modes = get_training_modes(model.modules())
    model.train(training)
    try:
        yield
    finally:
        restore_training_modes(previous_modes)

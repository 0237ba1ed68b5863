"""Declared traits: `is_pure`, `is_separable` and `has_batch_statistics`."""

import numpy as np
import pytest

import nn
from nn import functional

CLASSES = [getattr(nn, name) for name in nn.__all__ if name[0].isupper()]
CALLABLE_CLASSES = [cls for cls in CLASSES if cls not in (nn.Module, nn.Parameter, nn.Buffer)]
FUNCTIONS = [getattr(functional, name) for name in functional.__all__]
METRICS = [nn.accuracy, nn.confusion_matrix, nn.entropy, nn.zero_one_loss]


def test_builtin_classes_and_functions_are_pure():
    for obj in (*CALLABLE_CLASSES, *FUNCTIONS, *METRICS):
        assert isinstance(obj, np.ufunc) or obj.is_pure is True, obj


def test_only_losses_are_separable():
    for obj in (*CALLABLE_CLASSES, *FUNCTIONS):
        is_loss = obj.__name__.endswith(("Loss", "_loss", "cross_entropy", "_logits", "kl_div"))
        assert getattr(obj, "is_separable", False) is is_loss, obj


@pytest.mark.parametrize(
    ("base", "trait"), [(nn.ReLU, "is_pure"), (nn.L2, "is_pure"), (nn.MSELoss, "is_separable")]
)
def test_subclass_has_trait_only_if_it_declares_it(base, trait):
    declaring_class = type("Declaring", (base,), {trait: True})
    assert getattr(declaring_class, trait) is True
    assert getattr(type("Custom", (base,), {}), trait) is False
    assert getattr(type("Custom", (declaring_class,), {}), trait) is False


def test_only_batch_norm_has_batch_statistics():
    classes = {cls for cls in CALLABLE_CLASSES if getattr(cls, "has_batch_statistics", False)}
    assert classes == {nn.BatchNorm1d, nn.BatchNorm2d}


def test_traits_are_not_instance_attributes():
    for obj in (nn.BatchNorm1d(2), nn.MSELoss(), nn.L2(0.1)):
        assert not vars(obj).keys() & {"is_pure", "is_separable", "has_batch_statistics"}

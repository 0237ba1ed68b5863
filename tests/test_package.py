"""The namespace of `autograd_core`."""

from inspect import getmembers
from types import ModuleType

import numpy as np
import pytest

import autograd_core as ag


def test_all_lists_exactly_the_public_names():
    public_names = {
        name
        for name, value in getmembers(ag)
        if not name.startswith("_")
        and not (isinstance(value, ModuleType) and value.__name__ == f"autograd_core.{name}")
    }
    assert sorted(ag.__all__) == sorted(public_names)


@pytest.mark.parametrize("name", ["np", "numpy", "Any", "Callable", "annotations", "save", "pi"])
def test_package_does_not_expose_imports_or_unsupported_numpy_names(name):
    assert not hasattr(ag, name)


def test_package_resolves_supported_numpy_functions():
    assert ag.einsum is np.einsum and ag.argsort is np.argsort

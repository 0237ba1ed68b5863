"""`extend_tensor`."""

import pytest

import autograd_core as ag
from autograd_core.tensor_methods.binding import extend_tensor


@pytest.mark.parametrize("name", ["detach", "backward"])
def test_extend_tensor_rejects_existing_member(name):
    original = getattr(ag.Tensor, name)
    with pytest.raises(TypeError, match=f"Tensor.{name} is already defined"):
        extend_tensor(type("Methods", (), {"__slots__": (), name: lambda self: None}))
    assert getattr(ag.Tensor, name) is original


def test_binding_preserves_class_metadata():
    assert ag.Tensor.__module__ == "autograd_core.core.tensor"
    assert "requires_grad" in ag.Tensor.__doc__
    assert not hasattr(ag.Tensor(1.0), "__dict__")

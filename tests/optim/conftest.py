"""Fixtures for the tests of `optim`."""

import numpy as np
import pytest

import nn

from .helpers import (
    make_network,
)


@pytest.fixture
def model_pair(tmp_path):
    """Return torch, and the same network in both libraries, loaded from one weights file."""
    torch = pytest.importorskip("torch")
    from safetensors.torch import load_file

    nn.save(make_network(), tmp_path / "weights.safetensors")
    layers = torch.nn.Linear(7, 40), torch.nn.Tanh(), torch.nn.Linear(40, 4)
    torch_model = torch.nn.Sequential(*layers).double()
    torch_model.load_state_dict(load_file(tmp_path / "weights.safetensors"))
    model = nn.load(
        nn.MLP([7, 40, 4], nn.Tanh).astype(np.float64), tmp_path / "weights.safetensors"
    )
    return torch, model, torch_model

"""Complete training steps: eager against compiled, and both against PyTorch."""

import copy
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_equal

import autograd_core as ag
import nn
import optim
from autograd_core.arrays import eager_kernels
from nn import functional

from .helpers import (
    X,
    Y,
    assert_same_parameters,
    eager_and_compiled,
    make_batches,
    make_model_and_optimizer,
    make_step,
)

OPTIMIZER_CASES = {
    "no_momentum": ("SGD", {"lr": 0.1}),
    "momentum": ("SGD", {"lr": 0.05, "momentum": 0.9, "dampening": 0.2, "weight_decay": 0.01}),
    "nesterov": ("SGD", {"lr": 0.05, "momentum": 0.9, "nesterov": True}),
    "adam": ("Adam", {"lr": 0.01, "betas": (0.8, 0.99), "weight_decay": 0.01}),
}


def compute_squared_error(logits, y):
    return functional.mse_loss(logits, y[:, None] == np.arange(4))


@pytest.mark.parametrize("dtype, tolerance", [(np.float32, 2e-4), (np.float64, 1e-10)])
@pytest.mark.parametrize(
    "case, activation, loss, penalty",
    [
        ("no_momentum", nn.ReLU, functional.hinge_loss, nn.L1(0.01)),
        ("momentum", nn.Sigmoid, compute_squared_error, nn.L2(0.01)),
        ("nesterov", nn.Softplus, functional.cross_entropy, None),
        ("adam", nn.Tanh, functional.cross_entropy, None),
    ],
)
def test_compiled_training_matches_eager(case, activation, loss, penalty, dtype, tolerance):
    def train_model(wrap):
        ag.seed(3)
        model = nn.MLP([7, 19, 33, 4], activation, dropout=0.2).astype(dtype)
        name, hyperparameters = OPTIMIZER_CASES[case]
        optimizer = getattr(optim, name)(model.parameters(), **hyperparameters)
        step, losses = wrap(make_step(model, optimizer, loss, penalty)), []
        for count, batch in enumerate(make_batches([13, 13, 13, 5, 13, 1, 13, 13, 13, 13])):
            optimizer.lr *= 0.9
            model.train(count not in (6, 7))
            losses.append(step(*batch))
        return model, np.array(losses), step

    eager, eager_losses, _ = train_model(lambda step: step)
    compiled, compiled_losses, step = train_model(ag.compile)
    assert_allclose(compiled_losses, eager_losses, rtol=tolerance)
    assert_same_parameters(eager, compiled, tolerance)
    assert step.traces == 4 and "no NumPy calls" in step.report()


@pytest.mark.parametrize("case", OPTIMIZER_CASES)
@eager_and_compiled
def test_training_matches_pytorch(case, wrap):
    torch = pytest.importorskip("torch")
    model = nn.MLP([7, 40, 4], nn.Tanh).astype(np.float64)
    torch_model = torch.nn.Sequential(
        torch.nn.Linear(7, 40), torch.nn.Tanh(), torch.nn.Linear(40, 4)
    ).double()
    torch_model.load_state_dict(
        {key: torch.from_numpy(value) for key, value in model.state_dict().items()}
    )
    name, hyperparameters = OPTIMIZER_CASES[case]
    step = wrap(make_step(model, getattr(optim, name)(model.parameters(), **hyperparameters)))
    torch_optimizer = getattr(torch.optim, name)(torch_model.parameters(), **hyperparameters)
    torch_step = make_step(torch_model, torch_optimizer, torch.nn.functional.cross_entropy)
    for count, batch in enumerate(make_batches([16] * 8)):
        is_trainable = count not in (2, 3)  # one parameter skips two steps
        model[0].bias.requires_grad = torch_model[0].bias.requires_grad = is_trainable
        assert step(*batch).item() == pytest.approx(
            torch_step(*map(torch.from_numpy, batch)).item(), 1e-10
        )
    for key, value in torch_model.state_dict().items():
        assert_allclose(model.state_dict()[key], value, rtol=1e-9)


@eager_and_compiled
def test_step_rejects_invalid_batch_and_changes_nothing(wrap):
    model = nn.MLP([7, 40, 4])
    clone = copy.deepcopy(model)
    optimizer = optim.Adam(model.parameters())

    @wrap
    def step(x, y):
        loss = functional.cross_entropy(model(x), y)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()

    clone_step = make_step(clone, optim.Adam(clone.parameters()))
    for x, y in make_batches([16] * 3):
        step(x, y), clone_step(x, y)
        for label in (-1, 4, 1.5, np.nan):
            with pytest.raises(ValueError, match=f"cross_entropy: label {label} "):
                step(x, np.where(np.arange(16) == 9, label, y))
        with pytest.raises(ValueError, match=r"linear.*\(16, 6\).*\(40, 7\)"):
            step(x[:, 1:], y)
        with pytest.raises(ValueError, match=r"cross_entropy.*\(16, 4\).*\(15,\)"):
            step(x, y[1:])
        assert_same_parameters(model, clone, 1e-5)


@pytest.mark.parametrize("row_count", [8, 33, 512])
def test_eager_kernels_match_numpy(row_count, monkeypatch):
    native_calls, run_kernel = [], eager_kernels._compiler

    def run_and_count(kernel, args):
        native_calls.append(kernel)
        return run_kernel(kernel, args)

    monkeypatch.setattr(eager_kernels, "_compiler", run_and_count)
    ag.set_eager_kernels(True)  # resets the dispatch caches, so that first calls are counted

    def train_model():
        ag.seed(0)
        model = nn.MLP([7, 40, 4]).astype(np.float64)
        step = make_step(model, optim.Adam(model.parameters()))
        for x, y in make_batches([row_count] * 3):
            step(np.asfortranarray(x), y)
        return model

    native = train_model()
    assert len(native_calls) >= 4  # the layers, the loss, their gradients and the update
    native_calls.clear()
    ag.set_eager_kernels(False)
    try:
        assert_same_parameters(native, train_model(), 1e-12)
    finally:
        ag.set_eager_kernels(True)
    assert not native_calls


def test_import_loads_no_heavy_dependency():
    modules = "llvmlite", "scipy", "graphviz", "pygraphviz", "matplotlib", "tqdm", "numpy.random"
    program = (
        f"import sys, autograd_core, nn, optim; print([m for m in {modules} if m in sys.modules])"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == "[]"


def test_training_works_without_llvmlite():
    program = """
import sys; sys.modules["llvmlite"] = None
import numpy as np, nn, optim
model = nn.MLP([4, 64, 2]); optimizer = optim.Adam(model.parameters())
nn.functional.cross_entropy(model(np.ones((16, 4))), [1] * 16).backward(); optimizer.step()
"""
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0


def test_model_state_dict_is_not_changed_by_later_steps():
    model, optimizer = make_model_and_optimizer()
    best = model.state_dict()
    make_step(model, optimizer)(X, Y)
    model.load_state_dict(best)
    assert_equal(model.state_dict(), make_model_and_optimizer()[0].state_dict())

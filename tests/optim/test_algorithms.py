"""Each optimizer, against PyTorch and against its equations."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import autograd_core as ag
import optim

from .helpers import (
    assert_matches_torch_model,
    assert_same_parameters,
    make_batches,
    make_network,
    make_step,
)

PYTORCH_CASES = [
    ("SGD", {"lr": 0.05, "momentum": 0.8, "weight_decay": 0.1}),
    ("Adagrad", {}),
    ("Adagrad", {"lr_decay": 0.1, "weight_decay": 0.1, "initial_accumulator_value": 0.2}),
    ("Adadelta", {}),
    ("Adadelta", {"lr": 0.5, "rho": 0.6, "eps": 1e-3, "weight_decay": 0.1}),
    ("RMSprop", {}),
    ("RMSprop", {"alpha": 0.8, "momentum": 0.7, "centered": True, "weight_decay": 0.1}),
    ("Adam", {"betas": (0.5, 0.3), "amsgrad": True}),
    ("AdamW", {}),
    ("AdamW", {"lr": 0.02, "weight_decay": 0.5, "eps": 1e-3}),
]


@pytest.mark.parametrize("name, hyperparameters", PYTORCH_CASES)
def test_optimizer_matches_pytorch(name, hyperparameters, model_pair):
    torch, model, torch_model = model_pair
    step = make_step(model, getattr(optim, name)(model.parameters(), **hyperparameters))
    torch_optimizer = getattr(torch.optim, name)(torch_model.parameters(), **hyperparameters)
    torch_step = make_step(torch_model, torch_optimizer, torch.nn.functional.cross_entropy)
    for batch in make_batches([16] * 8):
        step(*batch), torch_step(*map(torch.from_numpy, batch))
    assert_matches_torch_model(model, torch_model)


@pytest.mark.parametrize(
    "name, hyperparameters", [*PYTORCH_CASES[2::2], PYTORCH_CASES[7], ("DeltaBarDelta", {})]
)
def test_compiled_optimizer_matches_eager(name, hyperparameters):
    models = make_network(), make_network()
    eager, step = (
        make_step(m, getattr(optim, name)(m.parameters(), **hyperparameters)) for m in models
    )
    compiled = ag.compile(step)
    for batch in make_batches([16] * 6):
        eager(*batch), compiled(*batch)
    assert_same_parameters(*models, 1e-9)
    assert compiled.traces == 1 and "no NumPy calls" in compiled.report()


@pytest.mark.parametrize("size", [3, 300])
def test_delta_bar_delta_follows_its_equations(size, rng):
    w = ag.variable(rng.normal(size=size))
    optimizer = optim.DeltaBarDelta([w], lr=0.1, kappa=0.05, phi=0.2, theta=0.6)
    expected, element_lr, mean = w.numpy(), [0.1] * size, [0.0] * size
    for t in range(12):
        scale = 1 if t < 8 else 0.5
        optimizer.lr = 0.1 * scale
        g = w.grad = rng.normal(size=size) * (t != 4)
        optimizer.step()
        for i in range(size):
            if mean[i] * g[i] > 0:
                element_lr[i] += 0.05
            elif mean[i] * g[i] < 0:
                element_lr[i] *= 1 - 0.2
            mean[i] = 0.6 * mean[i] + 0.4 * g[i]
            expected[i] -= scale * element_lr[i] * g[i]
    assert_allclose(w.data, expected, rtol=1e-10)


@pytest.mark.parametrize("size", [3, 500])
def test_adam_follows_its_equations(size, rng):
    w = ag.variable(rng.normal(size=size))
    optimizer = optim.Adam([w], lr=0.1)
    expected, m, v, beta1 = w.numpy(), 0, 0, 0.9
    for t in range(1, 7):
        if t == 4:
            beta1, optimizer.betas = 0.5, (0.5, 0.999)
        g = w.grad = rng.normal(size=size)
        optimizer.step()
        m, v = beta1 * m + (1 - beta1) * g, 0.999 * v + 0.001 * g * g
        expected -= 0.1 * m / (1 - beta1**t) / (np.sqrt(v / (1 - 0.999**t)) + 1e-8)
    assert_allclose(w.data, expected, rtol=1e-10)

"""`Optimizer` and its parameter groups: hyperparameters, subclasses and copies."""

import copy
import math

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import autograd_core as ag
import nn
import optim
from nn import functional
from optim import schedules

from .helpers import (
    assert_matches_torch_model,
    assert_same_parameters,
    eager_and_compiled,
    make_batches,
    make_step,
)


@eager_and_compiled
def test_groups_with_schedule_and_clipping_match_pytorch(wrap, model_pair):
    torch, model, torch_model = model_pair

    def make_arguments(network, bias_lr, default_lr):
        weights, biases = list(network.parameters())[::2], list(network.parameters())[1::2]
        bias_group = {"params": biases, "lr": bias_lr, "weight_decay": 0.0, "betas": (0.5, 0.9)}
        return [bias_group, {"params": weights}], default_lr

    optimizer = optim.AdamW(
        *make_arguments(model, schedules.cosine(0.1, 9), schedules.cosine(0.01, 9))
    )
    torch_optimizer = torch.optim.AdamW(*make_arguments(torch_model, 0.1, 0.01))
    scheduler = torch.optim.lr_scheduler.CosineAnnealingLR(torch_optimizer, 9)

    @wrap
    def step(x, y):
        optimizer.zero_grad()
        functional.cross_entropy(model(x), y).backward()
        norm = optim.clip_grad_norm(model.parameters(), 0.8)
        optim.clip_grad_value(model.parameters(), 0.05)
        optimizer.step()
        return norm

    norms = []
    for x, y in make_batches([16] * 8):
        torch_optimizer.zero_grad()
        torch.nn.functional.cross_entropy(torch_model(torch.tensor(x)), torch.tensor(y)).backward()
        norms.append(torch.nn.utils.clip_grad_norm_(torch_model.parameters(), 0.8).item())
        torch.nn.utils.clip_grad_value_(torch_model.parameters(), 0.05)
        torch_optimizer.step(), scheduler.step()
        assert step(x, y) == pytest.approx(norms[-1], 1e-9)
    assert min(norms) < 0.8 < max(norms)
    assert_matches_torch_model(model, torch_model)
    assert getattr(step, "traces", 1) == 1


@eager_and_compiled
def test_group_hyperparameters_can_be_assigned(wrap):
    a, b = ag.variable(np.zeros(300)), ag.variable(0.0)
    optimizer = optim.SGD([{"params": [a], "lr": 1.0}, {"params": b}], lr=10.0)

    @wrap
    def step():
        optimizer.zero_grad()
        (-a.sum() - b).backward()
        optimizer.step()

    step()
    with pytest.raises(ValueError, match="learning rates differ"):
        optimizer.lr *= 2
    for group in optimizer.param_groups:
        group["lr"] *= 2
    step()
    assert (a[0].item(), b.item()) == (3, 30)
    optimizer.lr, optimizer.weight_decay = 0.5, 1.0
    optimizer.param_groups[1]["weight_decay"] = 0
    step()
    assert (a[0].item(), b.item()) == (2, 30.5)


def test_unknown_or_invalid_hyperparameter_is_rejected():
    a, b = ag.variable(0.0), ag.variable(0.0)
    for create, message in [
        (lambda: optim.SGD([{"params": [a], "betas": (0.1, 0.2)}]), "no hyperparameter 'betas'"),
        (lambda: optim.SGD([{"params": [a, b]}, {"params": [b]}]), "two groups"),
        (lambda: optim.SGD([{"params": [a]}, {"params": [b], "momentum": -1}]), "momentum"),
        (lambda: optim.SGD([{"lr": 0.1}]), '"params"'),
        (lambda: optim.RMSprop([a], alpha=1), "alpha"),
        (lambda: optim.Adam([a], lr=math.nan), "lr"),
        (lambda: optim.Adam([a], lr="0.1"), "lr"),
        (lambda: schedules.cosine(0.1, 0), "steps"),
        (lambda: optim.clip_grad_norm([a], -1), "max_norm"),
    ]:
        with pytest.raises(ValueError, match=message):
            create()
    optimizer = optim.Adam([a])
    for name, value in [("betas", (0.9, 1.0)), ("amsgrad", True)]:
        with pytest.raises(ValueError, match=name):
            setattr(optimizer, name, value)
    assert (optimizer.betas, optimizer.amsgrad) == ((0.9, 0.999), False)


def test_shared_or_nested_parameter_is_updated_once():
    class SharedLayerModel(nn.Module):
        def __init__(self):
            self.layers = [nn.Linear(2, 2)] * 2
            self.heads = {"only": nn.Linear(2, 1)}

        def forward(self, x):
            return self.heads["only"](self.layers[1](self.layers[0](x)))

    model = SharedLayerModel()
    parameters = model.parameters()
    model(np.ones((1, 2))).backward()
    expected = [p.numpy() - 0.5 * p.grad for p in parameters]
    optim.SGD(parameters + parameters, lr=0.5).step()
    assert len(parameters) == 4
    for parameter, value in zip(parameters, expected, strict=True):
        assert_array_equal(parameter.data, value)


def test_user_optimizer_supports_groups_schedules_and_state():
    class SignDescent(optim.Optimizer):
        def __init__(self, params, lr, gain=1.0):
            self.gain = gain
            super().__init__(params, lr)

        def direction(self, g, lr, step):
            return self.gain * lr * np.sign(g)

    a, b = ag.variable(0.0), ag.variable(0.0)
    optimizer = SignDescent([{"params": [a], "gain": 3.0}, {"params": [b]}], lambda t: t + 1)
    clone = copy.deepcopy(optimizer)
    a.grad, b.grad = 5, -5
    optimizer.step(), optimizer.step()
    clone.load_state_dict(optimizer.state_dict())
    assert (a.item(), b.item(), clone.lr) == (-9, 3, 3)


def test_deep_copy_of_model_and_optimizer_is_independent():
    model = nn.MLP([7, 40, 4])
    optimizer = optim.Adam(model.parameters())
    first, second = make_batches([16, 16])
    make_step(model, optimizer)(*first)
    clone, clone_optimizer = copy.deepcopy((model, optimizer))
    make_step(clone, clone_optimizer)(*second)
    make_step(model, optimizer)(*second)
    assert_same_parameters(model, clone, 0)


def test_optimizer_follows_dtype_change():
    model = nn.MLP([7, 40, 4])
    clone = copy.deepcopy(model).astype(np.float64)
    steps = [make_step(m, optim.Adam(m.parameters())) for m in (model, clone)]
    model.astype(np.float64)
    for batch in make_batches([16] * 3):
        assert_array_equal(*[step(*batch).item() for step in steps])


def test_hyperparameter_added_after_base_init_reaches_every_group():
    class ScaledDescent(optim.Optimizer):
        def __init__(self, params):
            super().__init__(params, lr=1.0)
            self.gain = 2.0

        def direction(self, g, lr, step):
            return self.gain * lr * g

    a, b = ag.variable(0.0), ag.variable(0.0)
    optimizer = ScaledDescent([{"params": [a]}, {"params": [b]}])
    optimizer.param_groups[1]["gain"] = 3.0
    a.grad = b.grad = 1.0
    optimizer.step()
    assert (a.item(), b.item()) == (-2, -3)


def test_is_pure_is_not_inherited():
    class CountingAdam(optim.Adam):
        call_count = 0

        def direction(self, *args):
            CountingAdam.call_count += 1
            return super().direction(*args)

    w = ag.variable(np.zeros(1000))  # large enough for a built-in optimizer's native update
    optimizer, w.grad = CountingAdam([w]), np.ones(1000)
    for _ in range(3):
        optimizer.step()
    assert optim.Adam.is_pure and optim.AdamW.is_pure and not CountingAdam.is_pure
    assert CountingAdam.call_count == 3


@pytest.mark.parametrize("group_count", [1, 2])
def test_check_settings_may_assign_hyperparameters(group_count):
    class Clamped(optim.Optimizer):
        def __init__(self, params, decay):
            self.decay = decay
            super().__init__(params, lr=0.1)

        def check_settings(self):
            self.decay = min(self.decay, 1.0)
            self.complement = 1 - self.decay

    optimizer = Clamped([{"params": [ag.variable(1.0)]} for _ in range(group_count)], 0.25)
    optimizer.decay = 3
    assert (optimizer.decay, optimizer.complement) == (1, 0)
    assert [group["complement"] for group in optimizer.param_groups] == [0] * group_count
    optimizer.param_groups[0]["decay"] = 0.5
    assert optimizer.param_groups[0]["complement"] == 0.5

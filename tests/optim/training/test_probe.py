"""The probe: a checkpoint is resumed only by code that computes the same."""

import json
import random

import numpy as np
import pytest
from numpy.testing import assert_equal

import autograd_core as ag
import nn
import optim
from nn import functional, serialization

from ..helpers import X, Y, make_model_and_optimizer, run_fit


class Network(nn.Module):
    def __init__(self, activate):
        ag.seed(0)
        self.first, self.norm, self.last = nn.Linear(3, 8), nn.BatchNorm1d(8), nn.Linear(8, 3)
        self._activate = activate

    def forward(self, x):
        return self.last(self._activate(self.norm(self.first(x)), self.training))


class Loader:
    def __iter__(self):
        yield from ((X[rows], Y[rows]) for rows in np.split(ag.random.permutation(50), 5))


def make_optimizer_class(power):
    class PowerSGD(optim.Optimizer):
        def direction(self, g, lr, step):
            return lr * g * abs(g) ** power

    return PowerSGD


def train_network(activate=lambda h, _: ag.relu(h), optimizer_class=optim.Adam, lr=0.05, **kwargs):
    model = Network(activate)
    model.norm.train(not kwargs.pop("is_norm_frozen", False))
    optimizer = optimizer_class(model.parameters(), lr)
    before = model.state_dict(), optimizer.state_dict(), ag.random.generator.bit_generator.state
    try:
        return run_fit(model, optimizer, **kwargs), model.state_dict()
    except ValueError:
        after = model.state_dict(), optimizer.state_dict(), ag.random.generator.bit_generator.state
        assert_equal(after, before)
        raise


def make_weighted_loss(weights):
    return lambda logits, y: functional.cross_entropy(logits, y, np.array(weights))


RARE_LABELS = np.where(np.arange(50) == 17, 2, Y % 2)
CHANGES = {
    "activation": lambda n: {"activate": lambda h, _: [ag.relu, np.tanh][n](h)},
    "activation_with_loader": lambda n: {"activate": lambda h, _: h + n, "data": Loader()},
    "activation_with_list": lambda n: {"activate": lambda h, _: h + n, "data": [(X, Y)]},
    "exponent": lambda n: {"loss": lambda out, y: (abs(out[:, 0] - y) ** (2 - n)).mean()},
    "dropout": lambda n: {
        "activate": lambda h, _: functional.dropout(h, 0.1 + 0.2 * n, training=True)
    },
    "detach": lambda n: {"activate": lambda h, _: h.detach() if n else h},
    "evaluation": lambda n: {"activate": lambda h, t: h if t else h + n, "validation": (X, Y)},
    "frozen_norm": lambda n: {"is_norm_frozen": bool(n)},
    "weight_of_rare_class": lambda n: {
        "loss": make_weighted_loss([1, 1, 1 + n]),
        "data": (X, RARE_LABELS),
        "batch_size": 4,
    },
    "small_penalty": lambda n: {"penalty": lambda model: 1e-9 * (1 + n) * nn.L2(1)(model)},
    "metric": lambda n: {"metrics": {"metric": lambda out, y: out.max() + n}},
    "past_schedule": lambda n: {"lr": lambda t: 0.01 if t == 41 + n * 99 else 0.1, "batch_size": 2},
    "future_schedule": lambda n: {"lr": lambda t: 0.1 if t < 1000 * (n + 1) else 0.01},
    "optimizer": lambda n: {"optimizer_class": make_optimizer_class(0.5 * n)},
}


@pytest.mark.parametrize("name", CHANGES)
def test_changed_behavior_is_rejected_and_unchanged_one_resumes(name, path):
    train_network(epochs=2, checkpoint=path, **CHANGES[name](0))
    content = path.read_bytes()
    with pytest.raises(ValueError, match="different configuration"):
        train_network(epochs=3, checkpoint=path, **CHANGES[name](1))
    assert path.read_bytes() == content
    resumed = train_network(epochs=3, checkpoint=path, **CHANGES[name](0))
    assert_equal(resumed, train_network(epochs=3, **CHANGES[name](0)))


def test_rewritten_code_with_same_behavior_resumes(path):
    """Its bytecode differs, as on another Python version, and so does its rounding."""

    def compute_loss(logits, labels):
        return 0.1 * (10 * (logits.logsumexp(1) - ag.pick(logits, labels))).mean()

    train_network(loss=lambda *pair: functional.cross_entropy(*pair), epochs=1, checkpoint=path)
    history, _ = train_network(
        lambda h, _: (h + abs(h)) / 2, loss=compute_loss, epochs=2, checkpoint=path
    )
    assert history["loss"] == pytest.approx(train_network(epochs=2)[0]["loss"], 1e-4)


def test_probe_leaves_no_trace(path):
    def train_model(checkpoint):
        generator, calls = np.random.default_rng(1), []
        np.random.seed(0), random.seed(0)

        def add_noise(h):
            noise = generator.random() + np.random.rand() + random.random() + ag.random.random()
            return calls.append(len(h)) or h + 0.1 * noise

        ag.seed(0)
        model = nn.Sequential(nn.Linear(3, 3), nn.BatchNorm1d(3), add_noise)
        model.register_forward_hook(lambda module, args, h: calls.append(0))
        kwargs = {"validation": Loader(), "epochs": 3, "checkpoint": checkpoint}
        history = run_fit(model, optim.SGD(model.parameters(), 0.1), Loader(), **kwargs)
        return history, model.state_dict(), [p.grad for p in model.parameters()], calls

    assert_equal(train_model(path), train_model(None))


def test_code_with_unseeded_noise_resumes(path):
    add_noise = lambda h, _: h + np.random.default_rng().random()
    train_network(add_noise, epochs=1, checkpoint=path)
    assert train_network(add_noise, epochs=2, checkpoint=path)[0].epochs == 2


def test_mode_that_callback_sets_is_resumed(path):
    freeze_norm = lambda run: run.epoch == 1 and run.model.norm.eval()
    train_network(epochs=2, checkpoint=path, callbacks=freeze_norm)
    resumed = train_network(epochs=3, checkpoint=path, callbacks=freeze_norm)
    assert_equal(resumed, train_network(epochs=3, callbacks=freeze_norm))


def test_probe_evaluates_every_component(path):
    """The probe suppresses errors, so a fault in it would only make results disappear."""
    kwargs = {"validation": (X, Y), "penalty": nn.L2(0.1), "metrics": {"m": lambda x, y: x.max()}}
    run_fit(*make_model_and_optimizer(lambda t: 0.1), epochs=1, checkpoint=path, **kwargs)
    results = json.loads(serialization.read_arrays(path)[1][serialization.CHECKPOINT_KEY])["probe"]
    assert len(results) == 9 and all(map(any, results.values()))

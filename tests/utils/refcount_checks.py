"""Checks that test_refcounts.py runs in a new interpreter, with reference counts unreliable."""

import numpy as np

import autograd_core as ag
import nn
import optim
from autograd_core.utils import refcounts


def check_fallback_is_active():
    assert refcounts.UNIQUE_REFCOUNT < 0
    assert refcounts.is_shared(ag.Tensor(np.ones(3)), "_value")


def check_gradients_ignore_later_writes():
    for shape in [(), (3,), (100,)]:
        x = ag.variable(np.full(shape, 3.0))
        exported = x.data
        y = np.exp(x - 3)
        loss = (x * x + y).sum()
        exported[...], y.data[...] = 9, 9
        loss.backward()
        assert (x.grad == 7).all() and (x.numpy() == 9).all()


def check_assignment_preserves_saved_values():
    x = ag.variable(np.ones(100))
    y = x * 2
    loss = (y * y).sum()
    y[0] = 5
    y[1:3] += x[:2]
    (loss + y.sum()).backward()
    assert x.grad[:4].tolist() == [9, 11, 10, 10]


def check_indexed_gradients_preserve_shared_arrays():
    x, y = ag.variable(np.ones(100)), ag.variable(np.ones(100))
    (x[0] + ((x + y) * np.full(100, 2.0)).sum() + x[1]).backward()
    assert x.grad[:3].tolist() == [3, 3, 2] and (y.grad == 2).all()


def check_assignment_to_view_changes_base():
    t = ag.zeros((2, 2))
    t[0][1] = 5
    t[1] += 1
    t.T[0] = 7
    assert t.tolist() == [[7, 5], [7, 1]]


def check_compiled_step_preserves_detached_values():
    weights = ag.variable(np.ones(100))

    @ag.compile
    def run_step():
        weights.grad = None
        (weights * weights).sum().backward()
        weights.data -= 0.25 * weights.grad

    snapshots = []
    for _ in range(4):
        run_step()
        snapshots.append((weights.detach(), weights.grad))
    assert [(w[0].item(), g[0]) for w, g in snapshots] == [
        (0.5**n, 4 * 0.5**n) for n in range(1, 5)
    ]


def compute_training_losses(is_compiled):
    """Return the losses of a few steps of Adam and of SGD with momentum."""
    losses = []
    for make_optimizer in (optim.Adam, lambda parameters: optim.SGD(parameters, 0.1, momentum=0.9)):
        ag.seed(0)
        model = nn.MLP([8, 16, 3])
        losses += _train_model(model, make_optimizer(model.parameters()), is_compiled)
    return losses


def _train_model(model, optimizer, is_compiled):
    x, labels = np.random.default_rng(0).normal(size=(12, 8)), np.arange(12) % 3

    def run_step(x):
        optimizer.zero_grad()
        loss = ag.cross_entropy(model(x), labels)
        loss.backward()
        optimizer.step()
        return loss

    step = ag.compile(run_step) if is_compiled else run_step
    return [step(x.astype(np.float32)).item() for _ in range(5)]

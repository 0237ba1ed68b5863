"""Every layer and loss trains the same way compiled as eagerly."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import autograd_core as ag
import nn
import optim

from .cases import (
    EXTRA_LAYERS,
    LOSSES,
    PYTORCH_LAYERS,
    compute_square_loss,
    draw_input,
    draw_labels,
)


def assert_compiled_matches_eager(make_module, loss, draw_batch):
    def run_training(transform):
        ag.seed(0)
        model, rng = make_module().astype(np.float64), np.random.default_rng(0)
        optimizer = optim.SGD(model.parameters(), lr=0.05)

        @transform
        def step(*data):
            optimizer.zero_grad()
            value = loss(model, *data)
            value.backward()
            optimizer.step()
            return value

        return step, [step(*draw_batch(rng)).item() for _ in range(3)], model.state_dict()

    (_, losses, state), (step, actual, actual_state) = (
        run_training(lambda step: step),
        run_training(ag.compile),
    )
    assert_allclose(actual, losses, rtol=1e-9)
    for name, value in state.items():
        assert_allclose(actual_state[name], value, rtol=1e-9, atol=1e-11)
    assert step.traces == 1 and "no NumPy calls" in step.report()
    return step


@pytest.mark.parametrize("make_module, shape", PYTORCH_LAYERS + EXTRA_LAYERS)
def test_compiled_layer_matches_eager(make_module, shape):
    assert_compiled_matches_eager(
        lambda: make_module(nn),
        lambda model, x: compute_square_loss(model(x)),
        lambda rng: [draw_input(shape, rng)],
    )


@pytest.mark.parametrize(
    "name, kwargs, activation_name, draw_target",
    [*LOSSES, ("HingeLoss", {}, "Identity", draw_labels)],
)
def test_compiled_loss_matches_eager(name, kwargs, activation_name, draw_target):
    loss = getattr(nn, name)(**kwargs)
    assert_compiled_matches_eager(
        lambda: nn.Sequential(nn.Linear(3, 3), getattr(nn, activation_name)()),
        lambda model, x, y: loss(model(x), y),
        lambda rng: (rng.normal(size=(9, 3)), draw_target(rng, (9, 3))),
    )


@pytest.mark.parametrize(
    "penalty", [nn.ElasticNet(0.1, 2), nn.SparseActivation(0.1), nn.SparseActivation(0.1, 0.05)]
)
def test_compiled_penalty_matches_eager(penalty):
    probe = nn.Probe if isinstance(penalty, nn.SparseActivation) else nn.Identity
    assert_compiled_matches_eager(
        lambda: nn.Sequential(nn.Linear(3, 4), nn.Sigmoid(), probe(), nn.Linear(4, 3)),
        lambda model, x: compute_square_loss(model(x)) + penalty(model),
        lambda rng: [rng.normal(size=(5, 3))],
    )


def test_changing_lengths_does_not_retrace():
    assert_compiled_matches_eager(
        lambda: nn.GRU(2, 3, bidirectional=True),
        lambda model, x, lengths: compute_square_loss(model(x, lengths=lengths)),
        lambda rng: (rng.normal(size=(4, 3, 2)), rng.integers(0, 5, 3)),
    )


def test_compiled_adversarial_training_matches_eager():
    def compute_loss(model, x, y):
        attack = nn.adversarial.pgd(model, x, y, 0.1, steps=2, random_start=True)
        return nn.functional.cross_entropy(model(attack), y)

    assert_compiled_matches_eager(
        lambda: nn.Sequential(nn.Linear(3, 3), nn.BatchNorm1d(3)),
        compute_loss,
        lambda rng: (rng.normal(size=(9, 3)), draw_labels(rng, (9, 3))),
    )


LOGITS = np.zeros((2, 10))


@pytest.mark.parametrize(
    "make_function, valid, invalid, message",
    [
        (lambda: nn.Embedding(5, 2), [0, 4], [0, -1], "index -1 is out of range: with 5 rows"),
        (lambda: lambda p: nn.BCELoss()(p, [1, 0]), [0.5, 0.5], [-0.3, 0.5], "from 0 to 1"),
        (lambda: lambda y: nn.CrossEntropyLoss()(LOGITS, y), [0, 9], [0, 10], "label 10"),
        (lambda: lambda y: nn.CrossEntropyLoss()(LOGITS, y), [0, 9], [-1, 0], "label -1"),
        (lambda: lambda y: nn.NLLLoss()(LOGITS, y), [0, 9], [-1, 0], "label -1"),
        (lambda: lambda y: nn.HingeLoss()(LOGITS, y), [0, 9], [0, 10], "label 10"),
        (lambda: lambda y: nn.accuracy(LOGITS, y), [0, 9], [0, 10], "label 10"),
    ],
)
@pytest.mark.parametrize("transform", [lambda function: function, ag.compile])
def test_values_are_checked_on_every_call(make_function, valid, invalid, message, transform):
    function = transform(make_function())
    function(np.array(valid))
    with pytest.raises(ValueError, match=message):
        function(np.array(invalid))


@pytest.mark.parametrize(
    ("layer", "batch_size", "width"),
    [(nn.LSTM, 9, 24), (nn.GRU, 9, 24), (nn.RNN, 9, 24), (nn.LSTM, 1, 1), (nn.GRU, 2, 3)],
)
def test_long_sequence_reuses_compiled_chunk(layer, batch_size, width):
    """Six times as many steps must compile to fewer than twice as many kernels."""

    def count_kernels(steps):
        def draw_batch(rng):
            return rng.normal(size=(steps, batch_size, width)), rng.integers(
                1, steps + 1, batch_size
            )

        def compute_loss(model, x, lengths):
            return compute_square_loss(model(x, lengths=lengths))

        step = assert_compiled_matches_eager(
            lambda: layer(width, width, bidirectional=True), compute_loss, draw_batch
        )
        return int(step.report().split()[0])

    assert count_kernels(6 * 67) < 2 * count_kernels(67)

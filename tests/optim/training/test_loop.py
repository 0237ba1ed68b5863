"""The training loop: its results, callbacks and interruption."""

import gc
import tracemalloc
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_equal

import autograd_core as ag
import nn
import optim
from nn import functional

from ..helpers import (
    X,
    Y,
    make_model_and_optimizer,
    run_fit,
)


@pytest.mark.parametrize("batch_size", [None, 1, 16, 1000])
def test_fit_matches_handwritten_loop(batch_size):
    model, optimizer = make_model_and_optimizer(dropout=0.2)
    kwargs = {"validation": (X[:9], Y[:9]), "penalty": nn.L2(0.01), "metrics": [nn.accuracy]}
    history = run_fit(model, optimizer, epochs=3, batch_size=batch_size, **kwargs)

    clone, clone_optimizer = make_model_and_optimizer(dropout=0.2)
    size, expected = min(batch_size or 50, 50), []
    for _ in range(3):
        order = np.arange(50) if size == 50 else ag.random.permutation(50)
        total = correct_count = 0
        for rows in np.split(order, range(size, 50, size)):
            clone_optimizer.zero_grad()
            loss = functional.cross_entropy(logits := clone.train()(X[rows]), Y[rows])
            (loss + nn.L2(0.01)(clone)).backward()
            clone_optimizer.step()
            total += loss.item() * len(rows)
            correct_count += (logits.numpy().argmax(1) == Y[rows]).sum()
        logits = clone.eval()(X[:9])
        validation_metrics = (
            functional.cross_entropy(logits, Y[:9]).item(),
            nn.accuracy(logits, Y[:9]),
        )
        expected.append([total / 50, correct_count / 50, *validation_metrics])
    assert list(history) == ["loss", "accuracy", "validation_loss", "validation_accuracy"]
    assert_allclose(np.transpose(list(history.values())), expected, rtol=1e-6)
    assert_equal(model.state_dict(), clone.state_dict())
    assert model.training and history.stopped == "epochs"


def test_fit_passes_several_inputs_to_model():
    class Sum(nn.Module):
        def __init__(self, inner):
            self.inner = inner

        def forward(self, a, b):
            return self.inner(a + b)

    model, optimizer = make_model_and_optimizer()
    history = run_fit(Sum(model), optimizer, (X / 2, X / 2, Y), epochs=2)
    assert history == run_fit(*make_model_and_optimizer(), epochs=2)


def test_batch_norm_never_receives_single_example():
    model = nn.Sequential(nn.Linear(3, 3), nn.BatchNorm1d(3))
    run_fit(model, optim.SGD(model.parameters()), epochs=1, batch_size=7)
    assert model.state_dict()["1.num_batches_tracked"] == 7


@pytest.mark.parametrize("compile", [False, True])
def test_callbacks_observe_and_change_run(compile):
    model, optimizer = make_model_and_optimizer(optimizer_class=optim.SGD)
    losses, weights = [], [model[0].weight.numpy()]

    def after_step(run):
        weight = model[0].weight
        assert_allclose(weight.numpy(), weights[-1] - optimizer.lr * weight.grad, atol=1e-6)
        weights.append(weight.numpy())
        losses.append(run.batch_loss)
        if run.steps == 5:
            run.stop()

    def halve_learning_rate(run):
        run.optimizer.lr /= 2
        run.batch_size = 25

    callbacks = [SimpleNamespace(after_step=after_step), halve_learning_rate]
    history = run_fit(
        model, optimizer, epochs=9, batch_size=50, callbacks=callbacks, compile=compile
    )
    assert history["loss"] == pytest.approx([losses[0], np.mean(losses[1:3]), np.mean(losses[3:])])
    assert (history.stopped, optimizer.lr) == ("a callback", 0.05 / 8)


def test_callback_cannot_disable_training_or_replace_component():
    history = run_fit(
        *make_model_and_optimizer(dropout=0.5), epochs=3, callbacks=lambda run: run.model.eval()
    )
    assert history == run_fit(*make_model_and_optimizer(dropout=0.5), epochs=3)
    with pytest.raises(RuntimeError, match="not replace"):
        run_fit(
            *make_model_and_optimizer(),
            epochs=2,
            callbacks=lambda run: setattr(run, "penalty", nn.L2(1)),
        )


def test_callback_calling_eval_keeps_frozen_layers_frozen():
    model = nn.Sequential(nn.BatchNorm1d(3).eval(), nn.Linear(3, 3))
    run_fit(model, optim.SGD(model.parameters()), epochs=3, callbacks=lambda run: run.model.eval())
    assert model.training and model[0].num_batches_tracked.item() == 0


def test_fit_clips_gradients_before_step():
    model, optimizer = make_model_and_optimizer(1.0, optimizer_class=optim.SGD)
    before = model.state_dict()
    run_fit(model, optimizer, epochs=1, batch_size=None, max_grad_norm=0.01)
    squared_changes = [np.square(x - before[key]).sum() for key, x in model.state_dict().items()]
    assert sum(squared_changes) ** 0.5 == pytest.approx(0.01, 1e-3)


@pytest.mark.parametrize("compile", [False, True])
def test_untrained_parameters_hold_only_latest_gradient(compile):
    model, _ = make_model_and_optimizer()
    run_fit(
        model, optim.SGD(model[2].parameters(), lr=0), epochs=4, batch_size=None, compile=compile
    )
    (expected,) = ag.gradients(functional.cross_entropy(model(X), Y), [model[0].weight])
    assert_allclose(model[0].weight.grad, expected.numpy(), atol=1e-6)


def test_keyboard_interrupt_keeps_model_and_history(capsys):
    def raise_interrupt(run):
        if run.steps == 5:
            raise KeyboardInterrupt

    model, optimizer = make_model_and_optimizer()
    history = run_fit(
        model.eval(), optimizer, epochs=9, callbacks=SimpleNamespace(after_step=raise_interrupt)
    )
    assert not model.training and history.stopped == "interrupted"
    assert history == run_fit(*make_model_and_optimizer(), epochs=2)
    assert functional.cross_entropy(model(X), Y).item() < history["loss"][0]
    assert "Interrupted after 2 epochs and 5 steps" in capsys.readouterr().err


def test_fit_memory_does_not_grow():
    sizes = []

    def measure_memory(run):
        gc.collect()
        sizes.append(tracemalloc.get_traced_memory()[0])
        tracemalloc.start()

    data = np.tile(X, (40, 1)), np.tile(Y, 40)
    try:
        kwargs = {"batch_size": 2, "metrics": [nn.accuracy], "callbacks": [measure_memory]}
        assert run_fit(*make_model_and_optimizer(), data, epochs=5, **kwargs).compiled
    finally:
        tracemalloc.stop()
    assert sizes[-1] - sizes[2] < 8000  # over 2,000 steps


def test_keyboard_interrupt_keeps_best_weights(capsys):
    states = []

    def record_and_interrupt(run):
        states.append(run.model.state_dict())
        if run.epoch == 4:
            raise KeyboardInterrupt

    model, optimizer = make_model_and_optimizer()
    kwargs = {"validation": (X, (Y + 1) % 3), "stop": optim.stop.no_improvement(9)}
    history = run_fit(model, optimizer, callbacks=record_and_interrupt, **kwargs)
    best_index = np.argmin(history["validation_loss"])
    assert best_index < 3 and "history.best_weights" in capsys.readouterr().err
    assert_equal((history.best_weights, model.state_dict()), (states[best_index], states[-1]))

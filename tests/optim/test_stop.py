"""Stopping rules."""

import time

import numpy as np
import pytest
from numpy.testing import assert_equal

import nn
import optim
from optim import stop

from .helpers import (
    X,
    Y,
    make_model_and_optimizer,
    run_fit,
)


def test_rule_stops_at_first_epoch_that_meets_it():
    losses = np.array(run_fit(*make_model_and_optimizer(), epochs=12)["loss"])
    threshold = (losses[4] + losses[5]) / 2
    assert (losses < threshold).argmax() == 5
    for rule, epochs, reason in [
        (stop.after_epochs(3), 3, "after_epochs(3)"),
        (stop.after_epochs(20), 12, "epochs"),
        (stop.loss_below(threshold) | stop.after_epochs(9), 6, f"loss_below({threshold})"),
        (stop.loss_below(9) & stop.after_epochs(9), 9, "loss_below(9) & after_epochs(9)"),
        ((lambda run: run.steps == 4) | stop.after_seconds(60), 2, "<lambda>"),
    ]:
        history = run_fit(*make_model_and_optimizer(), epochs=12, stop=rule)
        assert (history.epochs, history.stopped) == (epochs, reason)
    with pytest.raises(TypeError, match="would drop one"):
        stop.after_epochs(1) or stop.after_epochs(2)


def test_weights_settled_stops_at_tolerance():
    model, optimizer = make_model_and_optimizer(optim.schedules.exponential(0.1, 0.7))
    weights = []

    def record_weights(run):
        weights.append(np.concatenate([p.numpy() for p in model.parameters()], axis=None))

    run_fit(model, optimizer, stop=stop.weights_settled(1e-3), callbacks=[record_weights])
    changes = np.abs(np.diff(weights, axis=0)).max(axis=1)
    assert changes[-1] <= 1e-3 < changes[:-1].min()


def test_after_seconds_interrupts_endless_epoch():
    class EndlessLoader:
        def __iter__(self):
            while True:
                time.sleep(0.002)
                yield X, Y

    history = run_fit(*make_model_and_optimizer(), EndlessLoader(), stop=stop.after_seconds(0.05))
    assert (history.epochs, history.stopped) == (1, "after_seconds(0.05)")


@pytest.mark.parametrize(
    "monitor, find_best", [("validation_loss", np.argmin), ("accuracy", np.argmax)]
)
def test_no_improvement_restores_best_weights(monitor, find_best):
    rule = stop.no_improvement(3, monitor)
    for epochs in (None, None, 5):  # a rule is reusable, and need not be the one that ends the run
        (model, optimizer), states = make_model_and_optimizer(), []
        kwargs = {"validation": (X, np.where(X[:, 2] > 1, 0, Y)), "metrics": nn.accuracy}
        record_state = lambda run, states=states: states.append(run.model.state_dict())
        history = run_fit(
            model, optimizer, epochs=epochs, stop=rule, callbacks=record_state, **kwargs
        )
        assert history.best_epoch == find_best(history[monitor]) + 1
        assert history.epochs == (epochs or history.best_epoch + 3)
        assert_equal(model.state_dict(), states[history.best_epoch - 1])


def test_no_improvement_ignores_gains_below_min_delta():
    history = run_fit(
        *make_model_and_optimizer(), stop=stop.no_improvement(2, "loss", min_delta=10)
    )
    assert history.epochs == history.best_epoch == 3

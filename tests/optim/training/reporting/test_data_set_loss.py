"""The value of a user's loss on a whole data set."""

import numpy as np
import pytest

import autograd_core as ag
from nn import functional
from optim.training.reporting import batch_records, data_set_loss, metric_accumulator

from .identity_model import evaluate_outputs

VALUES = np.linspace(0, 3, 1200).reshape(600, 2)
DATA = VALUES, np.zeros((600, 2))


def compute_rmse(outputs, targets):
    return ((outputs - targets) ** 2).mean().sqrt()


def assert_losses(history, expected):
    assert [*history["loss"], *history["validation_loss"]] == pytest.approx([expected] * 2)


@pytest.mark.parametrize("compile", [False, True])
def test_loss_of_several_outputs(compile):
    loss = lambda outputs, y: compute_rmse(outputs[0], y) + outputs[1]["twice"].max()
    history = evaluate_outputs(DATA, loss, lambda x: (x, {"twice": 2 * x}), compile=compile)
    assert_losses(history, np.sqrt((VALUES**2).mean()) + 6)


def test_loss_that_reads_state_of_forward_pass_is_averaged_over_batches():
    stored = {}
    store_mean = lambda x: stored.update(mean=x.mean()) or x
    history = evaluate_outputs(DATA, lambda x, y: (x**2).mean() + stored["mean"], store_mean)
    assert_losses(history, (VALUES**2).mean() + VALUES.mean())


def test_loss_with_fixed_batch_size_is_averaged_over_batches():
    batches = [(rows, rows) for rows in np.split(VALUES, 6)]
    assert_losses(evaluate_outputs(batches, lambda x, y: x.reshape(200).mean()), VALUES.mean())


def test_reporting_does_not_advance_random_stream():
    ag.seed(0)
    evaluate_outputs([DATA, DATA], lambda x, y: x.mean() * ag.random.random())
    assert ag.random.random() == np.random.default_rng(0).random(5)[4]


def test_pairwise_loss_never_receives_large_data_set(monkeypatch):
    monkeypatch.setattr(data_set_loss, "MAX_PAIRWISE_EXAMPLES", 256)

    def compute_pairwise_loss(outputs, targets):
        if len(outputs) == 600:
            pytest.fail("the memory of this call is quadratic")
        return (outputs @ outputs.T).mean()

    evaluate_outputs(DATA, compute_pairwise_loss, batch_size=20)
    assert_losses(evaluate_outputs(DATA, compute_rmse), np.sqrt((VALUES**2).mean()))


def test_outputs_of_additive_loss_are_freed(monkeypatch):
    monkeypatch.setattr(metric_accumulator, "MAX_BUFFERED_SIZE", 100)
    monkeypatch.setattr(data_set_loss, "MIN_RELEASED_SIZE", 100)
    monkeypatch.setattr(batch_records, "MAX_KEPT_SIZE", 1000)
    batches = [(rows, np.array([rows[0, 0] > 2] * 10, int)) for rows in np.split(VALUES, 60)]
    assert_losses(evaluate_outputs(batches, lambda x, y: x.mean()), VALUES.mean())
    assert_losses(evaluate_outputs(batches, lambda x, y: x.sum()), VALUES.sum())
    with pytest.raises(ValueError, match="is_separable = True"):
        evaluate_outputs(batches, lambda x, y: x.max())
    with pytest.raises(ValueError, match="not over later ones"):
        evaluate_outputs(batches, lambda x, y: functional.cross_entropy(x * [1, 2], y, [1, 9]))

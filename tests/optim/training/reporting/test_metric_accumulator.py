"""The loss and the metrics of an epoch are those of the whole data set."""

import os

import numpy as np
import pytest
from numpy.testing import assert_allclose

import nn
import optim
from nn import functional
from optim.training.reporting import batch_records, metric_accumulator

from ...helpers import X, Y, make_model_and_optimizer, run_fit
from ..random_setups import compute_macro_f1, make_random_setup
from .identity_model import evaluate_outputs


def test_summed_loss_is_recorded_per_example_and_metric_sees_whole_epoch():
    metrics = {"example_count": lambda logits, labels: len(labels)}
    summed = run_fit(
        *make_model_and_optimizer(0),
        loss=nn.CrossEntropyLoss(reduction="sum"),
        epochs=1,
        metrics=metrics,
    )
    assert summed["loss"] == pytest.approx(run_fit(*make_model_and_optimizer(0), epochs=1)["loss"])
    assert summed["example_count"] == [50]


@pytest.mark.parametrize("seed", range(int(os.environ.get("FIT_SEED_COUNT", 30))))
def test_history_of_random_setup_does_not_depend_on_batching(seed, monkeypatch):
    monkeypatch.setattr(metric_accumulator, "MAX_BUFFERED_SIZE", [300, 1 << 22][seed % 2])
    setup = make_random_setup(seed)
    (x, y), model = setup.data, setup.make_model(0)
    expected = setup.compute_expected(model(x).numpy())
    uneven = [(x[rows], y[rows]) for rows in np.split(np.arange(len(x)), [3, 4, 14])]
    for data, kwargs in [
        (setup.data, {"batch_size": None}),
        (setup.data, {"batch_size": 1}),
        (setup.data, {"batch_size": 4, "shuffle": False, "compile": seed % 5 == 0}),
        (nn.data.batches(x, y, 7), {"validation": uneven}),
        (iter(uneven), {"validation": nn.data.batches(x, y, 2, shuffle=False)}),
    ]:
        optimizer = optim.SGD(model.parameters(), lr=0)
        history = run_fit(model, optimizer, data, setup.loss, epochs=1, **setup.kwargs | kwargs)
        assert_allclose(np.ravel(list(history.values())), expected * 2, rtol=1e-10)


@pytest.mark.parametrize("compile", [False, True])
def test_class_weights_on_sorted_labels(compile):
    data = np.tile([2.0, 0.0], (1024, 1)), np.arange(1024) // 512
    history = evaluate_outputs(data, nn.CrossEntropyLoss([1, 9]), compile=compile)
    assert history["loss"] == history["validation_loss"] == pytest.approx([1.926928])


def test_macro_f1_of_large_sorted_data_set():
    labels = np.arange(50_000) // 500
    logits = np.random.default_rng(0).random((50_000, 100), np.float32)
    logits[np.arange(50_000), labels] += 0.3
    metrics = [compute_macro_f1, nn.accuracy]
    history = evaluate_outputs((logits, labels), metrics=metrics, batch_size=2000)
    assert history["validation_compute_macro_f1"] == [compute_macro_f1(logits, labels)]
    assert history["accuracy"] == pytest.approx([nn.accuracy(logits, labels)], 1e-12)


def test_batches_of_different_sequence_lengths():
    rng = np.random.default_rng(0)
    batches = [(rng.normal(size=(3, 2, n)), rng.integers(2, size=(3, n))) for n in (9, 1, 4)]
    logits = np.concatenate([x.transpose(0, 2, 1).reshape(-1, 2) for x, _ in batches])
    labels = np.concatenate([y for _, y in batches], axis=None)
    compute_exact_match = lambda x, y: (x.argmax(1) == y).all(1).mean()
    metrics = {"accuracy": nn.accuracy, "f1": compute_macro_f1, "match": compute_exact_match}
    expected = [
        functional.cross_entropy(logits, labels).item(),
        nn.accuracy(logits, labels),
        compute_macro_f1(logits, labels),
        np.mean([compute_exact_match(*batch) for batch in batches]),
    ]
    for loss in (nn.CrossEntropyLoss(), lambda x, y: functional.cross_entropy(x, y)):
        history = evaluate_outputs(batches, loss, metrics=metrics)
        assert_allclose(np.ravel(list(history.values())), expected * 2)


def test_data_set_with_only_ignored_labels_is_rejected():
    with pytest.raises(ValueError, match=r"every label is ignored.*validation_loss"):
        loss = nn.CrossEntropyLoss(ignore_index=7)
        run_fit(*make_model_and_optimizer(), loss=loss, validation=(X, Y * 0 + 7), epochs=1)


def test_user_loss_with_ignored_labels():
    loss = lambda x, y: functional.cross_entropy(x, y, ignore_index=7)
    labels = np.where(np.arange(50) < 40, 7, Y)
    with pytest.raises(ValueError, match="every label is ignored"):
        evaluate_outputs((X, Y * 0 + 7), loss)
    with pytest.raises(ValueError, match=r"loss\.ignore_index"):
        evaluate_outputs((X, labels), loss, metrics=nn.accuracy)
    loss.ignore_index = 7
    history = evaluate_outputs((X, labels), loss, metrics=nn.accuracy)
    assert history["accuracy"] == [nn.accuracy(X[40:], Y[40:])]


def test_only_separable_metric_has_bounded_memory(monkeypatch):
    monkeypatch.setattr(metric_accumulator, "MAX_BUFFERED_SIZE", 100)
    monkeypatch.setattr(batch_records, "MAX_KEPT_SIZE", 100)

    def compute_mean(outputs, labels):
        return outputs.mean()

    with pytest.raises(ValueError, match=r"compute_mean.*is_separable = True"):
        evaluate_outputs((X, Y), metrics=compute_mean, batch_size=4)
    compute_mean.is_separable = True
    history = evaluate_outputs((X, Y), metrics=compute_mean, batch_size=4)
    assert history["compute_mean"] == pytest.approx([X.mean()], 1e-5)

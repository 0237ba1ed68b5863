"""Classification metrics."""

import numpy as np
import pytest
from numpy import ones

import nn


def test_metrics_match_worked_examples():
    logits, labels = [[2, 1, 0], [0, 1, 2], [0, 2, 1], [3, 0, 0]], [0, 1, 1, 0]
    assert nn.accuracy(logits, labels) == nn.accuracy(logits, np.eye(3)[labels]) == 0.75
    assert nn.zero_one_loss(logits, labels) == 0.25
    assert nn.confusion_matrix(logits, labels).tolist() == [[2, 0, 0], [0, 1, 1], [0, 0, 0]]
    assert nn.confusion_matrix(np.array([0.9, 0.2]) > 0.5, [1.0, 1.0]).tolist() == [[0, 0], [1, 1]]
    assert nn.accuracy([[1], [-1]], [[1], [1]]) == 0.5
    assert nn.accuracy([[np.nan, 0]], [0]) == 0


def test_accuracy_accepts_one_column_and_rejects_multi_label_targets():
    assert nn.accuracy([[True], [False], [True], [True]], [1, 0, 0, 1]) == 0.75
    with pytest.raises(ValueError, match="logits > 0"):
        nn.accuracy([[0.3], [-0.2]], [0, 0])
    with pytest.raises(ValueError, match=r"one-hot.*ravel"):
        nn.accuracy([[True, False], [True, True]], [[1, 1], [1, 0]])


@pytest.mark.parametrize(
    "call, message",
    [
        (lambda: nn.accuracy([0.9, 0.2], [1, 0]), "probabilities > 0.5"),
        (lambda: nn.accuracy(ones((0, 2)), []), "no examples"),
        (lambda: nn.confusion_matrix([[np.nan, 0]], [0]), "NaN"),
        (lambda: nn.entropy([2, 3]), "sum to 1"),
    ],
)
def test_invalid_input_error_names_cause(call, message):
    with pytest.raises((ValueError, TypeError, AttributeError), match=f"(?s){message}"):
        call()


def test_metrics_skip_ignored_labels():
    logits, labels = [[2, 1], [0, 1], [0, 2], [3, 0]], [0, -100, 0, 0]
    assert nn.accuracy(logits, labels, ignore_index=-100) == pytest.approx(2 / 3)
    assert nn.zero_one_loss(logits, labels, ignore_index=-100) == pytest.approx(1 / 3)
    assert nn.confusion_matrix(logits, labels, ignore_index=-100).tolist() == [[2, 1], [0, 0]]
    with pytest.raises(ValueError, match="every label is ignore_index=1"):
        nn.accuracy([[0, 1]], [1], ignore_index=1)

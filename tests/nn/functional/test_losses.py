"""Loss functions, and the modules that wrap them, against worked examples."""

import numpy as np
import pytest
from numpy import ones
from numpy.testing import assert_allclose

import autograd_core as ag
import nn
from nn import functional

LOGITS = [[3.2, 5.1, -1.7], [1.3, 4.9, 2.0], [2.2, 2.5, -3.1]]


def test_losses_match_worked_examples():
    assert_allclose(functional.hinge_loss(LOGITS, [0, 1, 2], reduction="none"), [2.9, 0, 12.9])
    assert functional.cross_entropy(LOGITS, [0, 1, 2]).item() == pytest.approx(2.758655)
    assert functional.cross_entropy(LOGITS[0], 0).item() == pytest.approx(2.040355)
    assert nn.HingeLoss()(np.zeros((2, 10)), [3, 4]).item() == 9
    assert nn.MSELoss(reduction="sum")([1.0, 2.0], [0, 4]).item() == 5
    assert nn.accuracy(LOGITS, [1, 1, 0]) == pytest.approx(2 / 3)


@pytest.mark.parametrize("row_count", [1, 16])
def test_cross_entropy_handles_negative_infinite_logit(row_count):
    logits = ag.variable([[2, -np.inf, 2]] * row_count)
    loss = functional.cross_entropy(logits, [0] * row_count, reduction="sum")
    loss.backward()
    assert loss.item() == pytest.approx(row_count * np.log(2))
    assert_allclose(logits.grad, [[-0.5, 0, 0.5]] * row_count)


@pytest.mark.parametrize("loss", [functional.cross_entropy, functional.hinge_loss])
@pytest.mark.parametrize("reduction", ["mean", "sum", "none"])
def test_loss_gradients_match_finite_differences(loss, reduction, rng):
    ag.check_grad(
        lambda s: loss(s, np.arange(9) % 3, reduction=reduction), rng.normal(size=(9, 3)), order=2
    )


def test_losses_reject_mismatched_shapes_and_labels():
    with pytest.raises(ValueError, match=r"mse_loss.*\(2, 1\).*\(2,\)"):
        functional.mse_loss(np.ones((2, 1)), np.ones(2))
    with pytest.raises(ValueError, match=r"hinge_loss.*\(3, 3\).*\(3, 1\)"):
        functional.hinge_loss(LOGITS, [[0], [1], [2]])
    with pytest.raises(ValueError, match="hinge_loss: label 3"):
        functional.hinge_loss(LOGITS, [0, 1, 3])
    with pytest.raises(ValueError, match="empty"):
        functional.cross_entropy(np.ones((0, 3)), [])


def test_cross_entropy_distinguishes_logits_that_hinge_loss_does_not():
    logits = [[10, -2, 3], [10, 9, 9]]
    assert nn.HingeLoss(reduction="none")(logits, [0, 0]).tolist() == [0, 0]
    assert_allclose(
        nn.CrossEntropyLoss(reduction="none")(logits, [0, 0]), [9.17605e-4, 0.551445], 1e-5
    )
    assert nn.CrossEntropyLoss()(np.ones((3, 10)), [0, 4, 9]).item() == pytest.approx(2.302585)


def test_cross_entropy_is_entropy_plus_divergence():
    p, logits = np.array([[0.7, 0.3, 0.0]]), np.array([[0.5, -1.0, -np.inf]])
    divergence = nn.KLDivLoss(reduction="batchmean")(nn.LogSoftmax()(logits), p)
    assert_allclose(
        functional.cross_entropy(logits, p), nn.entropy(p)[0] + divergence, equal_nan=False
    )
    assert nn.entropy([0.25] * 4, base=2).item() == pytest.approx(2)


def test_binary_cross_entropy_is_finite_at_extreme_inputs():
    logits = ag.variable([0, 0, -60])
    loss = nn.BCEWithLogitsLoss(reduction="sum")(logits, [1, 0, 1])
    loss.backward()
    assert loss.item() == pytest.approx(61.386294)
    assert_allclose(logits.grad, [-0.5, 0.5, -1])
    for dtype in (np.float32, np.float64):
        p = ag.variable(np.array([1, 0, 1, 0, 1e-40], dtype))
        losses = nn.BCELoss(reduction="none")(p, [1, 0, 0, 1, 1])
        losses.sum().backward()
        assert losses.tolist()[:4] == [0, 0, 100, 100] and np.isfinite(p.grad).all()


@pytest.mark.parametrize(
    "call, message",
    [
        (lambda: nn.MSELoss(reduction="avg"), "MSELoss: reduction"),
        (lambda: nn.BCELoss()(ones((2, 1)), ones(2)), r"\(2, 1\).*\(2,\)"),
        (lambda: nn.BCELoss(ones((2, 1)))(ones(2), ones(2)), "weight of shape"),
        (lambda: nn.BCEWithLogitsLoss()([0.0, 0.0], [-1, 1]), "target must be probabilities"),
        (lambda: nn.CrossEntropyLoss()(ones((2, 3)), [[0], [1]]), r"\(2, 1\).*\(2, 3\)"),
        (lambda: nn.CrossEntropyLoss()(ones((2, 1)), [[0], [1]]), "BCEWithLogitsLoss"),
        (lambda: nn.CrossEntropyLoss()(ones(3), [1, 0, 1]), "BCEWithLogitsLoss"),
        (lambda: nn.CrossEntropyLoss(ones(2))(ones((2, 3)), [0, 1]), "3 classes"),
        (
            lambda: nn.CrossEntropyLoss(ignore_index=-1)(ones((1, 3)), [-1]),
            "every label is ignored",
        ),
        (lambda: nn.KLDivLoss()(ones(2), [-1, -1]), "log_target"),
    ],
)
def test_invalid_input_error_names_cause(call, message):
    with pytest.raises((ValueError, TypeError, AttributeError), match=f"(?s){message}"):
        call()


@pytest.mark.parametrize(
    "name",
    [name for name in functional.__all__ if hasattr(getattr(functional, name), "is_separable")],
)
def test_loss_function_opens_name_scope(name):
    takes_labels = name in ("cross_entropy", "nll_loss", "hinge_loss")
    targets = [1] if takes_labels else [[0.0, 1.0]]
    scope = getattr(functional, name)(ag.variable([[0.25, 0.75]]), targets).node.scope
    assert (scope.name, scope.parent) == (name, None)

"""Dropout and its variants."""

import numpy as np
import pytest
from numpy import ones
from numpy.testing import assert_allclose, assert_array_equal

import nn
from nn import functional


def test_drop_connect_draws_one_mask_per_example():
    layer = nn.DropConnect(2, 2, p=0.25)
    layer.weight.assign([[0.75, 1.5]] * 2)
    layer.bias.assign(10)
    y = layer(np.ones((4000, 2))).numpy() - 10
    for unit in y.T:  # the sum identifies the weights that were not dropped
        assert_allclose(
            np.bincount(unit.astype(int)) / 4000, np.array([1, 3, 3, 9]) / 16, atol=0.03
        )
    assert abs(np.corrcoef(y.T)[0, 1]) < 0.06
    assert layer.eval()([1, 1]).tolist() == [12.25, 12.25]


@pytest.mark.parametrize(
    "layer, shared_axes",
    [(nn.Dropout(0.2), ()), (nn.Dropout2d(0.2), (2, 3)), (nn.StochasticDepth(0.2), (1, 2, 3))],
)
def test_dropout_masks_expected_axes_and_preserves_mean(layer, shared_axes):
    x = np.ones((2000, 2, 2, 2), np.float32)
    y = layer(x).numpy()
    assert y.dtype == np.float32 and set(y.ravel()) == {0, 1.25}
    assert_array_equal(y.min(shared_axes), y.max(shared_axes))
    assert y.mean() == pytest.approx(1, abs=0.04)
    assert_array_equal(layer.eval()(x), x)


def test_stochastic_depth_in_batch_mode_drops_all_or_nothing():
    layer = nn.StochasticDepth(0.5, "batch")
    assert {layer(np.ones((9, 2))).sum().item() for _ in range(20)} == {0, 36}


@pytest.mark.parametrize(
    "call, message",
    [
        (lambda: nn.DropConnect(3, 4)(ones((5, 2))), "length 3.*DropConnect"),
        (lambda: nn.Dropout(1.5), "between 0 and 1"),
        (lambda: functional.dropout(ones(2)), "training"),
    ],
)
def test_invalid_input_error_names_cause(call, message):
    with pytest.raises((ValueError, TypeError, AttributeError), match=f"(?s){message}"):
        call()

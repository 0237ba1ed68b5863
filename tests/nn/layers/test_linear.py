"""`Linear` and `Embedding`."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import autograd_core as ag
import nn
from nn import functional


def test_linear_and_softmax_match_worked_example():
    layer = nn.Linear(4, 3, dtype=np.float64)
    layer.weight.assign([[0.2, -0.5, 0.1, 2], [1.5, 1.3, 2.1, 0], [0, 0.25, 0.2, -0.3]])
    layer.bias.assign([1.1, 3.2, -1.2])
    assert_allclose(layer([56, 231, 24, 2]).numpy(), [-96.8, 437.9, 60.75])
    assert functional.linear([1, 2], [[3, 4]], [5]).tolist() == [16]
    assert_allclose(nn.Softmax()([3.2, 5.1, -1.7]), [0.129983, 0.869050, 0.000968], atol=1e-6)


def test_linear_converts_lists_integers_and_tensors():
    layer, pixels = nn.Linear(3, 2), np.array([[0, 128, 255]] * 9, np.uint8)
    expected = pixels.astype(np.float32) @ layer.weight.data.T + layer.bias.data
    for x in (
        pixels,
        pixels.tolist(),
        pixels.astype(float),
        ag.Tensor(pixels),
        pixels[None],
        pixels[0],
    ):
        y = layer(x)
        assert y.dtype == np.float32
        assert_allclose(y.data.reshape(-1, 2)[0], expected[0], rtol=1e-5)


@pytest.mark.parametrize(
    "call, message",
    [
        (lambda: nn.Embedding(3, 2)([0.5]), "index 0.5.*Embedding"),
        (lambda: nn.Linear(3.5, 4), "Linear: in_features"),
    ],
)
def test_invalid_input_error_names_cause(call, message):
    with pytest.raises((ValueError, TypeError, AttributeError), match=f"(?s){message}"):
        call()

"""`Standardizer`."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from nn import data


@pytest.mark.parametrize("axis", [0, (0, 2, 3), None])
def test_standardizer_uses_training_statistics(axis, rng):
    train, test = rng.integers(256, size=(2, 300, 3, 20, 20), dtype=np.uint8)
    standardize = data.Standardizer(train, axis)
    expected = (test - train.mean(axis, keepdims=True)) / train.std(axis, keepdims=True)
    assert standardize(test).dtype == np.float32
    assert_allclose(standardize(test), expected, atol=1e-5)
    assert_allclose(standardize(test[0]), expected[0], atol=1e-5)
    assert_allclose(standardize.inverse(expected), test, atol=1e-9)


def test_standardizer_handles_constant_and_offset_features():
    x = np.array([[0.1, 1e9 + step] for step in (-1, 0, 1)])
    assert_allclose(data.Standardizer().fit(x)([[1.1, 1e9 + 1]]), [[1, 1.5**0.5]])


@pytest.mark.parametrize("x", [[1_700_000_000, 1_700_000_010], np.float32([2**24, 2**24 + 2])])
def test_standardizer_resolves_large_close_values(x):
    assert_allclose(data.Standardizer(x)(x), [-1, 1])


@pytest.mark.parametrize(
    "call, message",
    [
        (lambda: data.Standardizer([[1.0, np.nan]]), r"NaN at \[0, 1\]"),
        (lambda: data.Standardizer(np.eye(3))(np.ones((3, 1))), r"\(3,\).*\(3, 1\)"),
    ],
)
def test_invalid_input_error_names_cause(call, message):
    with pytest.raises(ValueError, match=message):
        call()

"""`one_hot` and `pad_sequences`."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from nn import data


def test_one_hot_encodes_labels():
    assert_array_equal(data.one_hot([[1.0], [0.0]], 3), [[[0, 1, 0]], [[1, 0, 0]]])
    assert data.one_hot(np.uint8([255])).shape == (1, 256)


def test_pad_sequences_pads_and_preserves_dtype():
    padded, lengths = data.pad_sequences([np.uint8([1, 2]), [], np.uint8([3])], value=-1)
    assert padded.tolist() == [[1, 2], [-1, -1], [3, -1]] and lengths.tolist() == [2, 0, 1]
    vectors = [np.ones((n, 4), np.float32) for n in (1, 3)]
    padded, _ = data.pad_sequences(vectors, batch_first=False)
    assert padded.dtype == np.float32 and padded.sum(axis=2).tolist() == [[4, 4], [0, 4], [0, 4]]


@pytest.mark.parametrize(
    "call, message",
    [
        (lambda: data.one_hot([0, -1]), "label -1"),
        (lambda: data.one_hot([3], 3), "label 3"),
        (lambda: data.one_hot([0.5, np.nan]), "label 0.5"),
        (lambda: data.pad_sequences([np.ones((2, 3)), np.ones((2, 4))]), r"sequence 1.*\(2, 4\)"),
    ],
)
def test_invalid_input_error_names_cause(call, message):
    with pytest.raises(ValueError, match=message):
        call()

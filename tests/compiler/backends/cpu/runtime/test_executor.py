import numpy as np
from numpy.testing import assert_allclose

import autograd_core as ag


def test_inputs_may_have_any_memory_layout(rng):
    x = rng.normal(size=(6, 9))
    unaligned = np.frombuffer(b"?" + x.tobytes(), offset=1).reshape(6, 9)
    reversed_rows, big_endian = x[::-1].copy()[::-1], x.astype(">f8")
    compiled = ag.compile(lambda x: np.exp(x) @ x.T)
    for array in x, np.asfortranarray(x), reversed_rows, big_endian, unaligned, x[:5], x:
        assert_allclose(compiled(array), np.exp(array) @ array.T)


def test_output_has_the_canonical_dtype_object():
    """The executor compares dtypes by identity, so an input with an equal one would be copied."""
    result = ag.compile(lambda x: np.zeros_like(x))(np.ones(3, np.float32))
    assert result.dtype is np.dtype(np.float32)

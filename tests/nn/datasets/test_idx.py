"""`read_idx`."""

import numpy as np

from nn import datasets

from .idx_encoding import encode_idx


def test_read_idx_supports_float_dtype(tmp_path):
    (tmp_path / "floats").write_bytes(encode_idx(np.array([[1.5, -2]], ">f4"), dtype_code=0x0D))
    assert datasets.read_idx(tmp_path / "floats").tolist() == [[1.5, -2]]

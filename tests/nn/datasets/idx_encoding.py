"""Writing the IDX format, for test data."""

import numpy as np


def encode_idx(array, dtype_code=0x08):
    header = bytes([0, 0, dtype_code, array.ndim]) + np.array(array.shape, ">u4").tobytes()
    return header + array.tobytes()

"""IDX, the file format of MNIST: a dtype code, a shape and the elements, all big-endian."""

from __future__ import annotations

import math
import os

import numpy as np

_DTYPES = {0x08: ">u1", 0x09: ">i1", 0x0B: ">i2", 0x0C: ">i4", 0x0D: ">f4", 0x0E: ">f8"}


def read_idx(path: str | os.PathLike[str]) -> np.ndarray:
    """Return the array in the IDX file at `path`, which may be gzipped.

    Raises:
        ValueError: If the file is truncated, corrupt or in another format.
    """
    content = read_decompressed(path)
    if len(content) < 4 or content[:2] != b"\0\0" or content[2] not in _DTYPES:
        raise ValueError(f"{path} is not an IDX file: it starts with {content[:12]!r}")
    dtype, header_bytes = np.dtype(_DTYPES[content[2]]), 4 + 4 * content[3]
    shape = tuple(
        int.from_bytes(content[offset : offset + 4], "big") for offset in range(4, header_bytes, 4)
    )
    expected_bytes = header_bytes + math.prod(shape) * dtype.itemsize
    if len(content) != expected_bytes:
        raise ValueError(
            f"{path} is truncated or corrupt: its header specifies {expected_bytes:,} bytes, "
            f"but it has {len(content):,}"
        )
    return np.frombuffer(content, dtype, offset=header_bytes).reshape(shape).astype(dtype.type)


def read_decompressed(path: str | os.PathLike[str]) -> bytes:
    """Return the content of a file, decompressed if it is gzipped."""
    import gzip
    import zlib

    with open(os.path.expanduser(path), "rb") as file:
        content = file.read()
    try:  # not by suffix: some browsers decompress a download and keep its .gz name
        return gzip.decompress(content) if content.startswith(b"\x1f\x8b") else content
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise ValueError(f"{path} is truncated or corrupt: {error}") from None

"""Loading CuPy."""

import sys

import pytest

from autograd_core.devices.cuda.runtime import load_cupy


def test_broken_cupy_raises_without_advising_a_second_one(tmp_path, monkeypatch):
    (tmp_path / "cupy.py").write_text("raise ImportError('libcudart is missing')")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "cupy", raising=False)
    with pytest.raises(RuntimeError, match=r"is installed but.*libcudart is missing") as raised:
        load_cupy.__wrapped__()
    assert "pip install" not in str(raised.value)

"""The classification of files, which decides whose code is guarded."""

import runpy
import site
from typing import NamedTuple

import numpy as np

from autograd_core.utils import source_info


def test_classifies_files_without_user_site_directory(monkeypatch):
    monkeypatch.setattr(site, "getusersitepackages", lambda: None)  # as in Pyodide
    is_library_file = runpy.run_path(source_info.__file__)["is_library_file"]
    assert is_library_file(np.__file__) and not is_library_file(__file__)


def test_user_line_skips_generated_constructor(monkeypatch):
    class Record(NamedTuple):
        field: int

    get_line = eval(compile("lambda *_: get_user_line()", "<frozen>", "eval"), vars(source_info))
    monkeypatch.setitem(Record.__new__.__globals__, "_tuple_new", get_line)
    assert "Record(1)" in Record(1)

"""The global generator in forked children."""

import os

import pytest

from ..utils.subprocesses import run_python

SCRIPT = """
import os
import autograd_core as ag

ag.random.normal()
for _ in range(2):
    if os.fork() == 0:
        print(ag.random.normal(), flush=True)
        os._exit(0)
    os.wait()
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_unseeded_forked_children_draw_different_numbers():
    assert len(set(run_python("-c", SCRIPT).split())) == 2

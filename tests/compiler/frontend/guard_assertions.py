"""Assertions on what a compiled function follows and what it rejects."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose

import autograd_core as ag

X = np.arange(3.0)


def assert_tracks_changes(function, *changes):
    """After each change, and after repeated calls, compiled and eager results are equal."""
    compiled, results = ag.compile(function), []
    for change in (lambda: None, *changes):
        change()
        for _ in range(2):
            assert_allclose(np.asarray(compiled(X)), np.asarray(function(X)))
        results.append(np.asarray(function(X)))
    assert all(not np.array_equal(a, b) for a, b in itertools.pairwise(results))
    return compiled


def assert_rejected(function, *args, match):
    """The error must show the line that is marked `# here`."""
    with pytest.raises(ag.CompileError, match=match) as error_info:
        ag.compile(function)(*args)
    assert "# here" in str(error_info.value) and function.__code__.co_filename in str(
        error_info.value
    )

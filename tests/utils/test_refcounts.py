"""Reference counts, and the always-copy fallback for an interpreter whose counts are unreliable."""

import json
from types import SimpleNamespace

import numpy as np
import pytest

from autograd_core.utils import refcounts

from . import refcount_checks
from .subprocesses import run_python

# A constant count makes every object look unshared, which is the dangerous direction.
PATCHES = {"constant": "sys.getrefcount = lambda obj: 1", "missing": "del sys.getrefcount"}
CHECK_NAMES = [name for name in vars(refcount_checks) if name.startswith("check_")]
SCRIPT = """
import json, sys, traceback
import numpy, pytest
{patch}
from tests.utils import refcount_checks

results = {{"losses": [refcount_checks.compute_training_losses(x) for x in (False, True)]}}
for name in {check_names}:
    try:
        results[name] = getattr(refcount_checks, name)()
    except (Exception, pytest.fail.Exception):
        results[name] = traceback.format_exc()
print(json.dumps(results))
"""


@pytest.fixture(scope="module", params=PATCHES.values(), ids=PATCHES)
def fallback_results(request):
    """The losses and each check's traceback, or None, from an interpreter with the patch."""
    pytest.importorskip("llvmlite")
    return json.loads(run_python("-c", SCRIPT.format(patch=request.param, check_names=CHECK_NAMES)))


@pytest.mark.parametrize("check_name", CHECK_NAMES)
def test_fallback_passes_check(check_name, fallback_results):
    assert fallback_results[check_name] is None, fallback_results[check_name]


@pytest.mark.parametrize("is_compiled", [False, True], ids=["eager", "compiled"])
def test_fallback_does_not_change_training(is_compiled, fallback_results):
    expected = refcount_checks.compute_training_losses(is_compiled)
    assert fallback_results["losses"][is_compiled] == expected


def test_is_shared_detects_references_and_views():
    assert refcounts.UNIQUE_REFCOUNT > 0
    owner = SimpleNamespace(array=np.ones(3))
    for make_reference in (lambda array: array, lambda array: array[1:], memoryview):
        assert not refcounts.is_shared(owner, "array")
        reference = make_reference(owner.array)
        assert refcounts.is_shared(owner, "array")
        del reference

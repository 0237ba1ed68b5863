"""`ag.compile` as an object: its arguments, pickling, and its behavior without a backend."""

import copy
import inspect
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import autograd_core as ag
from autograd_core.core.context import Interceptor, intercept_ops


@ag.compile
def scale(x, factor=2.0):
    return x * factor


class Scaler:
    @ag.compile
    def scale(self, x):
        return x * 2.0


class PlainArray(np.ndarray):
    """A subclass without state or behavior."""


class NegatingArray(np.ndarray):
    def __mul__(self, other):
        return -np.asarray(self) * other


@pytest.mark.parametrize("function", [scale, Scaler().scale, ag.compile(scale)])
def test_decorated_function_can_be_pickled_and_copied(function):
    for clone in pickle.loads(pickle.dumps(function)), copy.deepcopy(function):
        assert pickle.loads(pickle.dumps(clone))(np.ones(2)).tolist() == [2, 2]


def test_compile_keeps_signature():
    assert list(inspect.signature(scale).parameters) == ["x", "factor"]


def test_memmap_and_plain_subclass_trace_once_per_shape(tmp_path):
    data = np.arange(24.0).reshape(4, 3, 2)
    np.save(tmp_path / "data.npy", data)
    compiled = ag.compile(lambda x: (x * x).sum())
    for batches in np.load(tmp_path / "data.npy", mmap_mode="r"), data.view(PlainArray), data:
        assert list(map(compiled, batches)) == (data * data).sum((1, 2)).tolist()
    assert compiled.traces == 1


def test_write_reaches_memmap(tmp_path):
    data = np.memmap(tmp_path / "data", float, "w+", shape=(3, 2))
    increment = ag.compile(lambda x: x.__iadd__(1))
    for row in data:
        increment(row)
    assert data.sum() == 6 and increment.traces == 1


def test_subclass_with_behavior_is_not_traced_as_ndarray():
    assert ag.compile(lambda x: x * 2)(np.ones(1).view(NegatingArray)).tolist() == [-2]


def test_many_does_not_bypass_interceptors():
    compiled, rows = ag.compile(np.negative), np.ones((3, 2))
    compiled(rows[0])
    with intercept_ops(Interceptor()):
        assert compiled.many(rows) is None
    assert compiled.many(rows).sum() == -6


def test_is_traced_distinguishes_inputs_from_constants():
    def inspect_values(x):
        return [*map(ag.is_traced, (x, x.item(), [x], ag.Tensor(x), np.ones(1), 1.0))]

    assert ag.compile(inspect_values)(np.ones(1)) == [True] * 4 + [False] * 2
    assert not any(inspect_values(np.ones(1)))


def test_broken_llvmlite_falls_back_to_numpy_and_fails_compile(tmp_path):
    (tmp_path / "llvmlite").mkdir()
    (tmp_path / "llvmlite" / "__init__.py").write_text("raise OSError('no shared library')")
    source = f"""
import sys
sys.path.insert(0, {str(tmp_path)!r})
import numpy as np
import autograd_core as ag, nn, optim
from optim.training import compile_policy

compile_policy.MIN_COMPILED_STEP_COUNT = 0
layers = nn.Conv2d(1, 8, 3), nn.BatchNorm2d(8), nn.MaxPool2d(2), nn.Flatten()
model = nn.Sequential(*layers, nn.Linear(200, 64))
x, y = np.ones((64, 1, 12, 12), "f4"), np.arange(64)
history = optim.fit(model, nn.CrossEntropyLoss(), optim.Adam(model.parameters()), (x, y), epochs=2)
assert not history.compiled
try:
    ag.compile(model)
except ag.CompileError as error:
    print(error)
"""
    root = Path(__file__).parents[2]
    output = subprocess.check_output([sys.executable, "-c", source], cwd=root, text=True)
    assert "no shared library" in output and "autograd-core[" not in output

"""`set_eager_kernels` and `AUTOGRAD_EAGER_KERNELS`."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import autograd_core as ag
from autograd_core.arrays.eager_kernels import are_eager_kernels_enabled
from autograd_core.core.tensor import unwrap_tensor

from ..utils.subprocesses import run_python

pytest.importorskip("llvmlite")

TRAINING_SCRIPT = """
import sys
import numpy as np
import autograd_core as ag, nn, optim

def run_training_steps(model, compute_logits, input_shape):
    optimizer = optim.Adam(model.parameters())
    x = np.random.default_rng(0).normal(size=input_shape).astype(np.float32)
    for _ in range(3):
        optimizer.zero_grad()
        nn.CrossEntropyLoss()(compute_logits(x), np.arange(len(x)) % 4).backward()
        optimizer.step()

{setup}
mlp = nn.MLP([64, 64, 4])
run_training_steps(mlp, mlp, (64, 64))
if "llvmlite" not in sys.modules:
    cnn = nn.Sequential(
        nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8), nn.ReLU(), nn.MaxPool2d(2), nn.Flatten(),
        nn.LayerNorm(200), nn.Linear(200, 4),
    )
    run_training_steps(cnn, cnn, (32, 3, 12, 12))
    lstm = nn.LSTM(16, 32, batch_first=True)
    run_training_steps(lstm, lambda x: lstm(x)[0][:, -1], (64, 5, 16))
print("llvmlite" in sys.modules)
"""


@pytest.fixture(autouse=True)
def _enable_eager_kernels():
    was_enabled = are_eager_kernels_enabled()
    ag.set_eager_kernels(True)
    yield
    ag.set_eager_kernels(was_enabled)


@pytest.mark.parametrize(
    "variable, setup, is_llvmlite_expected",
    [
        ("0", "", False),
        ("", "ag.set_eager_kernels(False)", False),
        ("", "", True),
        ("0", "ag.set_eager_kernels(True)", True),
    ],
)
def test_training_loads_llvmlite_only_with_eager_kernels(variable, setup, is_llvmlite_expected):
    output = run_python("-c", TRAINING_SCRIPT.format(setup=setup), AUTOGRAD_EAGER_KERNELS=variable)
    assert output == str(is_llvmlite_expected)


@pytest.mark.parametrize(
    "accelerate, convert",
    [(lambda f: ag.accelerated(f, lambda x: True), np.asarray), (ag.fused, ag.variable)],
    ids=["accelerated", "fused"],
)
def test_set_eager_kernels_takes_effect_after_use(accelerate, convert, rng):
    python_calls = []

    def compute_activation(x):
        python_calls.append(1)
        return np.tanh(x) * x + 1

    kernel, x = accelerate(compute_activation), rng.normal(size=(64, 64))
    kernel(convert(x))  # traces the function
    for is_enabled in (True, False, True, False):
        ag.set_eager_kernels(is_enabled)
        python_calls.clear()
        for _ in range(3):
            y = kernel(convert(x))
            assert_allclose(unwrap_tensor(y), np.tanh(x) * x + 1)
        assert len(python_calls) == (0 if is_enabled else 3)


def test_compile_generates_native_code_with_eager_kernels_off():
    ag.set_eager_kernels(False)
    compiled = ag.compile(lambda x: x * 2)
    assert [compiled(np.ones(2)).tolist() for _ in range(3)] == [[2, 2]] * 3
    assert compiled.traces == 1

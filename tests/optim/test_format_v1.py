"""Files that the first release wrote still load, and resume to that release's results."""

import json
import shutil
import sys
from pathlib import Path

import pytest
from numpy.testing import assert_allclose, assert_equal
from safetensors import safe_open
from safetensors.numpy import load_file

import nn
from optim import file_format

from ..fixtures.format_v1 import scenarios

DIRECTORY = Path(scenarios.__file__).parent
EXPECTED = json.loads((DIRECTORY / "expected.json").read_text())

# On another version of Python a user's function may have another fingerprint. The checkpoint must
# then be rejected with ValueError: resuming to other results is still a failure.
may_be_rejected = pytest.mark.xfail(
    list(sys.version_info[:2]) != EXPECTED["python_version"],
    reason="the fingerprint of a user's function depends on the Python version",
    raises=ValueError,
)
SCENARIO_NAMES = [
    *scenarios.LIBRARY_SCENARIOS,
    *[pytest.param(name, marks=may_be_rejected) for name in scenarios.BYTECODE_SCENARIOS],
]
# The first release recorded a mean over batches for these, which depends on the batch size.
RESCALED_LOSS_SCENARIOS = {"loss_cross_entropy", "loss_nll", "loss_partial", "loss_user_op"}


def assert_matches_file(actual, path):
    """Compare up to rounding, which depends on the CPU and on the BLAS library."""
    expected = load_file(path)
    assert actual.keys() == expected.keys()
    for key, array in expected.items():
        assert (actual[key].dtype, actual[key].shape) == (array.dtype, array.shape), key
        assert_allclose(actual[key], array, rtol=1e-6, atol=1e-7, err_msg=key)


def read_checkpoint_metadata(path):
    with safe_open(path, "numpy") as file:
        metadata = file.metadata()
    assert metadata["autograd_core.version"] == "1"
    return json.loads(metadata["autograd_core.checkpoint"])


def test_weights_load_with_ties_and_buffers(tmp_path):
    model = nn.load(scenarios.make_weights_model(), DIRECTORY / "weights.safetensors")
    assert model[0].weight is model[2].weight
    assert_allclose(model.eval()(scenarios.X).numpy(), EXPECTED["weights_outputs"], atol=1e-5)
    nn.save(model, tmp_path / "weights")
    assert_equal(load_file(tmp_path / "weights"), load_file(DIRECTORY / "weights.safetensors"))


@pytest.mark.parametrize("name", scenarios.OPTIMIZERS)
def test_optimizer_state_resumes(name):
    directory = DIRECTORY / "optimizers"
    model, optimizer = scenarios.make_model_and_optimizer(name)
    nn.load(model, directory / f"{name}.model.safetensors")
    nn.load(optimizer, directory / f"{name}.safetensors")
    scenarios.run_steps(model, optimizer, scenarios.RESUMED_STEPS - scenarios.SAVED_STEPS)
    assert_matches_file(model.state_dict(), directory / f"{name}.model.resumed.safetensors")
    assert_matches_file(optimizer.state_dict(), directory / f"{name}.resumed.safetensors")


@pytest.mark.parametrize("name", SCENARIO_NAMES)
def test_checkpoint_resumes(name, tmp_path):
    path = shutil.copy(DIRECTORY / "checkpoints" / f"{name}.safetensors", tmp_path)
    model, history = scenarios.run_scenario(name, scenarios.RESUMED_EPOCHS, path)
    assert scenarios.summarize_run(model, history) == pytest.approx(EXPECTED["runs"][name])

    expected_path = DIRECTORY / "checkpoints" / f"{name}.resumed.safetensors"
    arrays = {key: x for key, x in load_file(path).items() if not key.startswith("probe_batch/")}
    if name in RESCALED_LOSS_SCENARIOS:
        assert_equal(arrays["history/loss"][:2], load_file(expected_path)["history/loss"][:2])
        arrays["history/loss"] = load_file(expected_path)["history/loss"]
    assert_matches_file(arrays, expected_path)
    actual, expected = read_checkpoint_metadata(path), read_checkpoint_metadata(expected_path)
    del actual["seconds"], expected["seconds"]
    assert actual.pop("weight_change") == pytest.approx(expected.pop("weight_change"))
    actual = {key: value for key, value in actual.items() if key not in ("probe", "device")}
    for field in ("first_setup", "setup"):  # the probe replaces the fingerprints of bytecode
        for key, value in actual[field].items():
            if file_format.USER_FUNCTION in str(value):
                expected[field][key] = value
    assert actual == expected
    # The file now has the current fingerprints, and resumes again.
    assert scenarios.run_scenario(name, scenarios.RESUMED_EPOCHS, path)[1] == history


def test_scenarios_cover_every_class_of_the_first_release():
    """A class that no checkpoint names could change its fingerprint unnoticed."""
    paths = (DIRECTORY / "checkpoints").iterdir()
    text = " ".join(str(read_checkpoint_metadata(path)["setup"]) for path in paths)
    assert [name for name in RELEASED_CLASS_NAMES if f"{name}(" not in text] == []


RELEASED_CLASS_NAMES = """
    ELU GELU GRU L1 L2 LSTM MLP RNN Abs AdaptiveAvgPool2d AvgPool1d AvgPool2d BCELoss
    BCEWithLogitsLoss BatchNorm1d BatchNorm2d Conv1d Conv2d Conv3d ConvTranspose1d ConvTranspose2d
    CrossEntropyLoss DropConnect Dropout Dropout2d ElasticNet Embedding Flatten FractionalMaxPool2d
    GRUCell GroupNorm HingeLoss HuberLoss Identity KLDivLoss L1Loss LSTMCell LayerNorm LeCunTanh
    LeakyReLU Linear LogSoftmax MSELoss MaxPool1d MaxPool2d Maxout NLLLoss PReLU Probe RNNCell ReLU
    Residual Sequential SiLU Sigmoid Sign Softmax Softplus SparseActivation Square StochasticDepth
    Tanh Unflatten""".split()

"""Weight files: round trips, rejection of mismatched files, and atomic saves."""

import os
import pickle
import time
from unittest.mock import DEFAULT, Mock

import numpy as np
import pytest
import safetensors.numpy
from numpy.testing import assert_allclose, assert_equal

import autograd_core as ag
import nn
import optim
from nn.serialization import read_arrays, write_arrays


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.safetensors"


def make_convolutional_model(library):
    """`library` is `nn` or `torch.nn`."""
    layers = library.Conv2d(1, 2, 3), library.BatchNorm2d(2), library.ReLU(), library.Flatten()
    return library.Sequential(*layers, library.Linear(8, 3))


def test_weights_round_trip_through_pytorch(path, rng):
    torch = pytest.importorskip("torch")
    import safetensors.torch

    x = rng.normal(size=(5, 1, 4, 4)).astype(np.float32)
    model, torch_model = make_convolutional_model(nn), make_convolutional_model(torch.nn)
    model(x)
    nn.save(model, path)
    torch_model.load_state_dict(safetensors.torch.load_file(path))
    assert_allclose(
        torch_model.eval()(torch.tensor(x)).detach(), model.eval()(x).numpy(), atol=1e-6
    )
    for dtype in (torch.float64, torch.float32, torch.float16, torch.bfloat16):
        safetensors.torch.save_file(torch_model.to(dtype).state_dict(), path)
        expected = {key: value.float().numpy() for key, value in torch_model.state_dict().items()}
        assert_equal(nn.load(make_convolutional_model(nn), path).state_dict(), expected)


def test_load_restores_weight_shared_in_pytorch(path):
    torch = pytest.importorskip("torch")
    import safetensors.torch

    torch_model = torch.nn.Sequential(*[torch.nn.Linear(2, 2)] * 2)
    safetensors.torch.save_model(torch_model, path)
    model = nn.load(nn.Sequential(*[nn.Linear(2, 2)] * 2), path)
    assert_equal(model[1].weight.data, torch_model[0].weight.detach().numpy())


def test_load_rejects_invalid_file_and_changes_nothing(path):
    model = nn.MLP([3, 8, 3])
    before = model.state_dict()
    other = nn.MLP([3, 8, 3]).state_dict()
    valid_content = safetensors.numpy.save(other)
    for content, message in [
        *[(valid_content[:size], "truncated") for size in (0, 5, 40, len(valid_content) - 1)],
        (pickle.dumps(other), "not a safetensors file"),
        (safetensors.numpy.save(other, {"autograd_core.version": "2"}), "format version 2"),
        (safetensors.numpy.save(nn.MLP([3, 8, 4]).state_dict()), r"2\.(weight|bias) has shape"),
        (
            safetensors.numpy.save(nn.MLP([3, 8]).state_dict()),
            r"missing_keys=\['2.bias', '2.weight'\]",
        ),
    ]:
        path.write_bytes(content)
        with pytest.raises(ValueError, match=f"model.safetensors.*{message}"):
            nn.load(model, path)
        assert_equal(model.state_dict(), before)
    with pytest.raises(TypeError, match="model first"):
        nn.save(path, model)


def test_failed_save_keeps_previous_file_and_removes_temporary(path, monkeypatch):
    def raise_disk_full(_):
        raise OSError("no space left")

    nn.save(nn.MLP([3, 8, 3]), path)
    before = path.read_bytes()
    monkeypatch.setattr(os, "fsync", raise_disk_full)
    with pytest.raises(OSError, match="no space"):
        nn.save(nn.Linear(2, 2), path)
    assert path.read_bytes() == before and list(path.parent.iterdir()) == [path]


@pytest.mark.skipif(os.name != "posix", reason="links and modes")
def test_save_creates_directories_follows_links_and_keeps_permissions(tmp_path, path):
    target = tmp_path / "new" / "directory" / "wéights"
    nn.save(nn.Linear(2, 2), target)
    target.chmod(0o600)
    path.symlink_to(target)
    nn.save(model := nn.Linear(2, 2), path)
    assert path.is_symlink() and target.stat().st_mode & 0o777 == 0o600
    assert_equal(nn.load(nn.Linear(2, 2), str(target)).state_dict(), model.state_dict())


def test_tied_weight_stored_once_without_metadata_loads(path):
    safetensors.numpy.save_file({"1.weight": np.full((1, 1), 3.0)}, path)
    model = nn.load(nn.Sequential(*[nn.Linear(1, 1, bias=False)] * 2), path)
    assert model[0].weight.item() == 3


def test_non_strict_load_returns_unmatched_keys(path):
    nn.save({"weight": ag.variable([[2.0]]), "extra": [1]}, path)
    result = nn.load(layer := nn.Linear(1, 1), path, strict=False)
    assert (result.missing_keys, result.unexpected_keys) == (["bias"], ["extra"])
    assert layer.weight.item() == 2
    assert_equal(nn.read_state_dict(path), {"weight": [[2.0]], "extra": [1]})
    with pytest.raises(TypeError, match="'model' has a dict"):
        nn.save({"model": layer.state_dict()}, path)


def test_zeroed_bytes_fail_checksum(path):
    arrays = {"a": np.ones((2, 3)).T, "b": np.ones(2, ">f4"), "c": np.ones((0, 2)), "d": np.True_}
    write_arrays(path, arrays, {"key": "value"})
    assert_equal(read_arrays(path)[0], arrays)
    path.write_bytes(path.read_bytes()[:-4] + bytes(4))
    with pytest.raises(ValueError, match=r"corrupt.*checksum"):
        read_arrays(path)


def test_paths_expand_home_directory(tmp_path, monkeypatch):
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(tmp_path))
    nn.save(model := nn.Linear(1, 1), "~/model")
    assert_equal(nn.load(nn.Linear(1, 1), "~/model").state_dict(), model.state_dict())
    optimizer, data = optim.SGD(model.parameters(), 0.1), (np.ones((2, 1)), np.ones((2, 1)))
    for epochs in (1, 2):
        optim.fit(model, nn.MSELoss(), optimizer, data, epochs=epochs, checkpoint="~/run")
    (tmp_path / "labels").write_bytes(bytes([0, 0, 8, 1, 0, 0, 0, 1, 7]))
    assert nn.datasets.read_idx("~/labels").tolist() == [7]
    assert sorted(os.listdir(tmp_path)) == ["labels", "model", "run"]


def test_save_retries_while_file_is_held_open(path, monkeypatch):
    monkeypatch.setattr(time, "sleep", Mock())
    replace = Mock(wraps=os.replace, side_effect=[PermissionError, PermissionError, DEFAULT])
    monkeypatch.setattr(os, "replace", replace)
    nn.save(model := nn.Linear(2, 2), path)
    replace.side_effect = PermissionError
    with pytest.raises(PermissionError, match="Close the program"):
        nn.save(nn.Linear(2, 2), path)
    assert_equal(nn.read_state_dict(path), model.state_dict())
    assert list(path.parent.iterdir()) == [path]

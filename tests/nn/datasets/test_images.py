"""Image data sets. Downloads come from a local server, never from the real URLs."""

import gzip
import hashlib
import re
import subprocess
import sys
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_equal

from nn import datasets
from nn.datasets import images

from .idx_encoding import encode_idx

DEBIAN_DIRECTORY = Path("/usr/share/datasets/fashion-mnist")


requires_debian_data = pytest.mark.skipif(
    not DEBIAN_DIRECTORY.exists(), reason="needs dataset-fashion-mnist"
)


PIXELS = np.arange(5 * 28 * 28).reshape(5, 28, 28).astype(np.uint8)


LABELS = np.uint8([9, 0, 3, 1, 2])


CONTENTS = dict(
    zip(images.FILE_NAMES, map(encode_idx, (PIXELS, LABELS, PIXELS[:2], LABELS[:2])), strict=True)
)


def write_dataset(directory, compress=gzip.compress, rename=lambda name: name + ".gz"):
    directory.mkdir(exist_ok=True)
    for name, content in CONTENTS.items():
        (directory / rename(name)).write_bytes(compress(content))
    return directory


def assert_matches_dataset(dataset):
    (x, y), (x_test, y_test) = dataset
    assert (x.dtype, y.dtype) == (np.float32, np.int64)
    assert_allclose(x * 255, PIXELS, atol=1e-4)
    assert_equal([y, x_test, y_test], [LABELS, x[:2], LABELS[:2]])


@pytest.fixture(autouse=True)
def _use_fake_sources(monkeypatch, tmp_path):
    """Replace both sources by the small data set above, with no URL and a temporary cache."""
    checksums = tuple(hashlib.sha256(content).hexdigest() for content in CONTENTS.values())
    for name in ("MNIST", "FASHION_MNIST"):
        monkeypatch.setattr(images, name, images.Source(name, None, checksums))
    monkeypatch.setattr("pooch.os_cache", lambda name: tmp_path / "cache")


@pytest.fixture
def server(tmp_path, monkeypatch):
    class Handler(SimpleHTTPRequestHandler):
        def log_request(self, *_):
            server.requested_paths.append(self.path)

    monkeypatch.setenv("no_proxy", "127.0.0.1")
    directory = write_dataset(tmp_path / "served")
    with HTTPServer(("127.0.0.1", 0), partial(Handler, directory=directory)) as server:
        server.requested_paths, server.directory = [], directory
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize(
    "compress, rename",
    [
        (gzip.compress, lambda name: name + ".gz"),
        (bytes, str),
        (bytes, lambda name: name + ".gz"),
        (bytes, lambda name: name.replace("-idx", ".idx")),
    ],
)
def test_mnist_reads_any_compression_and_file_name_variant(compress, rename, tmp_path):
    assert_matches_dataset(datasets.mnist(write_dataset(tmp_path, compress, rename)))


@pytest.mark.parametrize(
    "content, message",
    [
        (encode_idx(PIXELS)[:-1], "truncated"),
        (encode_idx(PIXELS)[:6], "truncated"),
        (gzip.compress(encode_idx(PIXELS))[:-20], "truncated"),
        (b"<!DOCTYPE html>", "not an IDX file"),
        (encode_idx(PIXELS[:4]), "a label for each"),
    ],
    ids=range(5),
)
def test_corrupt_file_error_names_file(content, message, tmp_path):
    (write_dataset(tmp_path) / "train-images-idx3-ubyte.gz").write_bytes(content)
    with pytest.raises(ValueError, match=f"train-images-idx3-ubyte.gz.*{message}"):
        datasets.mnist(tmp_path)


def test_missing_file_error_names_file(tmp_path):
    with pytest.raises(FileNotFoundError, match="train-images-idx3-ubyte"):
        datasets.fashion_mnist(tmp_path)


def test_files_are_downloaded_once_with_progress(server, monkeypatch, capsys):
    monkeypatch.setattr(images, "MNIST", images.MNIST._replace(url=server.url))
    assert_matches_dataset(datasets.mnist())
    assert "100%" in capsys.readouterr().err
    assert_matches_dataset(datasets.mnist())
    assert server.requested_paths == [f"/{name}.gz" for name in images.FILE_NAMES]


@pytest.mark.parametrize(
    "content, message",
    [
        (gzip.compress(encode_idx(LABELS[::-1])), "SHA256"),
        (gzip.compress(b"x")[:-5], "truncated"),
        (None, "404"),
    ],
    ids=["wrong", "truncated", "missing"],
)
def test_failed_download_is_discarded(content, message, server, tmp_path):
    served = server.directory / "train-labels-idx1-ubyte.gz"
    served.write_bytes(content) if content else served.unlink()
    with pytest.raises(OSError, match=f"could not download .*train-labels.*{message}"):
        datasets.fashion_mnist(tmp_path / "output", url=server.url)
    assert [path.name for path in (tmp_path / "output").iterdir()] == [images.FILE_NAMES[0]]
    write_dataset(server.directory)
    assert_matches_dataset(datasets.fashion_mnist(tmp_path / "output", url=server.url))


@requires_debian_data
def test_fashion_mnist_files_match_checksums(
    server, monkeypatch, checksums=images.FASHION_MNIST.checksums
):
    monkeypatch.setattr(images, "FASHION_MNIST", images.Source("real", server.url, checksums))
    for path in DEBIAN_DIRECTORY.iterdir():
        (server.directory / path.name).write_bytes(path.read_bytes())
    (x, y), (x_test, y_test) = datasets.fashion_mnist()
    assert (x.shape, x_test.shape, x.min(), x.max()) == ((60000, 28, 28), (10000, 28, 28), 0, 1)
    assert set(np.bincount(y)) == {6000} and set(np.bincount(y_test)) == {1000}
    assert datasets.FASHION_CLASSES[y[0]] == "Ankle boot"


@requires_debian_data
def test_example_script_learns_fashion_mnist_in_one_epoch():
    script = Path(__file__).parents[3] / "examples" / "fashion_mnist.py"
    command = [
        sys.executable,
        script,
        "mlp",
        "--validate",
        "--epochs=1",
        "--root",
        DEBIAN_DIRECTORY,
    ]
    output = subprocess.check_output(command, text=True)
    assert float(re.search(r"Validation accuracy: ([\d.]+)", output)[1]) > 0.82


def test_digits_split_is_deterministic():
    (x, y), (x_test, y_test) = first = datasets.digits()
    assert (x.shape, x_test.shape, x.dtype, x.max()) == ((1437, 64), (360, 64), np.float32, 1)
    assert set(y) == set(y_test) == set(range(10))
    assert_equal(datasets.digits(), first)

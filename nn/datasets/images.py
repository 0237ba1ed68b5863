"""Labeled image data sets. Each function returns `(x_train, y_train), (x_test, y_test)`."""

from __future__ import annotations

import os
from typing import NamedTuple

import numpy as np

from autograd_core.utils.optional_imports import import_optional

from .idx import read_decompressed, read_idx

LabeledData = tuple[np.ndarray, np.ndarray]
Directory = str | os.PathLike[str]

FASHION_CLASSES = tuple(
    "T-shirt/top,Trouser,Pullover,Dress,Coat,Sandal,Shirt,Sneaker,Bag,Ankle boot".split(",")
)
"""The name of each label of Fashion-MNIST."""
FILE_NAMES = (
    "train-images-idx3-ubyte",
    "train-labels-idx1-ubyte",
    "t10k-images-idx3-ubyte",
    "t10k-labels-idx1-ubyte",
)


class Source(NamedTuple):
    """The download location of a data set."""

    name: str
    url: str
    checksums: tuple[str, ...]  # SHA-256 of each of FILE_NAMES, decompressed, since mirrors differ


MNIST = Source(
    "mnist",
    "https://ossci-datasets.s3.amazonaws.com/mnist/",
    (
        "ba891046e6505d7aadcbbe25680a0738ad16aec93bde7f9b65e87a2fc25776db",
        "65a50cbbf4e906d70832878ad85ccda5333a97f0f4c3dd2ef09a8a9eef7101c5",
        "0fa7898d509279e482958e8ce81c8e77db3f2f8254e26661ceb7762c4d494ce7",
        "ff7bcfd416de33731a308c3f266cc351222c34898ecbeaf847f06e48f7ec33f2",
    ),
)
FASHION_MNIST = Source(
    "fashion-mnist",
    "https://raw.githubusercontent.com/zalandoresearch/fashion-mnist/master/data/fashion/",
    (
        "c59f468a2f672dc815687fe0f83887768d799fd8a3f3276145d20f83aa44d888",
        "bad3541b69d912435c50bb6ba87bec294ff4f6a2e1246121d8633921760443d9",
        "5b4141f0afbad91edebe8549f8fcffe087ea10ca49f1dbef5c9a5cd8815ce37b",
        "0402a96d92fd2663957122ceb108a494c5af83dab82d92729df917d7dec38c34",
    ),
)


def digits() -> tuple[LabeledData, LabeledData]:
    """Load Alpaydin and Kaynak's handwritten digits from scikit-learn. Nothing is downloaded.

    Returns:
        `(x_train, y_train), (x_test, y_test)`: a fixed split into 1,437 and 360 rows of 8 × 8 = 64
        pixels.
    """
    x, y = import_optional("sklearn.datasets", "scikit-learn").load_digits(return_X_y=True)
    x, y = (x / 16).astype(np.float32), y.astype(np.int64)
    # RandomState's stream is frozen, so the split is the same in every version of NumPy.
    test, train = np.split(np.random.RandomState(0).permutation(len(x)), [360])
    return (x[train], y[train]), (x[test], y[test])


def mnist(
    root: Directory | None = None, *, url: str | None = None
) -> tuple[LabeledData, LabeledData]:
    """Load LeCun, Cortes and Burges's handwritten digits.

    Args:
        root: A directory with the four IDX files, gzipped or not. By default they are downloaded
            once, to the user's cache.
        url: A mirror from which missing files are downloaded, into `root` if it is passed.

    Returns:
        `(x_train, y_train), (x_test, y_test)`: 60,000 and 10,000 images of shape (28, 28).

    Raises:
        FileNotFoundError: If `root` lacks a file, and there is no `url`.
        OSError: If a download fails, or has the wrong checksum.
        ValueError: If a file is corrupt.
    """
    return _load_dataset(MNIST, root, url)


def fashion_mnist(
    root: Directory | None = None, *, url: str | None = None
) -> tuple[LabeledData, LabeledData]:
    """Load Xiao, Rasul and Vollgraf's images of clothing.

    `FASHION_CLASSES` names the labels. The arguments, result and errors are those of `mnist`.
    """
    return _load_dataset(FASHION_MNIST, root, url)


def _load_dataset(
    source: Source, root: Directory | None, url: str | None
) -> tuple[LabeledData, LabeledData]:
    if root is None:
        root = import_optional("pooch").os_cache("autograd-core") / source.name
        url = url or source.url
    directory = os.path.expanduser(root)
    paths = [
        _find_file(directory, name) or _download_file(url, directory, name, checksum)
        for name, checksum in zip(FILE_NAMES, source.checksums, strict=True)
    ]
    return _read_labeled_images(*paths[:2]), _read_labeled_images(*paths[2:])


def _find_file(directory: str, name: str) -> str | None:
    stems = (name, name.replace("-idx", ".idx"))  # the second is the name inside the archive
    paths = [os.path.join(directory, stem + suffix) for stem in stems for suffix in ("", ".gz")]
    return next(filter(os.path.isfile, paths), None)


def _download_file(url: str | None, directory: str, name: str, checksum: str) -> str:
    """Download a file. pooch stores it under `name` only after verifying its checksum."""
    if url is None:
        raise FileNotFoundError(
            f"{directory} has neither {name} nor {name}.gz. To download the data, omit `root`"
        )
    pooch, file_url = import_optional("pooch"), f"{url.rstrip('/')}/{name}.gz"

    def download_and_decompress(file_url: str, output_path: str, _: object) -> None:
        pooch.HTTPDownloader(progressbar=True)(file_url, output_path, None)
        content = read_decompressed(output_path)
        with open(output_path, "wb") as file:
            file.write(content)

    try:
        return pooch.retrieve(
            file_url, f"sha256:{checksum}", name, directory, None, download_and_decompress
        )
    except (OSError, ValueError) as error:
        raise OSError(
            f"could not download {file_url}: {error}\n"
            "Retry, pass a mirror as `url`, or pass a directory with the IDX files as `root`"
        ) from error


def _read_labeled_images(images_path: str, labels_path: str) -> LabeledData:
    images, labels = read_idx(images_path), read_idx(labels_path)
    if images.ndim != 3 or images.dtype != np.uint8 or labels.shape != images.shape[:1]:
        raise ValueError(
            f"{images_path} and {labels_path} are not uint8 images with a label for each: "
            f"they contain {images.dtype} of shape {images.shape}, and shape {labels.shape}"
        )
    return images / np.float32(255), labels.astype(np.int64)

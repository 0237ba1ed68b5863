"""One-hot encoding of labels, and padding of variable-length sequences."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

from autograd_core.typing import ArrayLike, DTypeLike
from autograd_core.utils.validation import check_integer

from .conversion import as_numeric_array


def one_hot(
    labels: ArrayLike, num_classes: int | None = None, dtype: DTypeLike = np.float32
) -> np.ndarray:
    """Encode integer labels as one-hot vectors.

    >>> one_hot([2, 0])
    array([[0., 0., 1.],
           [1., 0., 0.]], dtype=float32)

    Args:
        labels: Class indices of any shape (...).
        num_classes: The number of classes, by default the largest label plus 1.
        dtype: The dtype of the result.

    Returns:
        An array of shape (..., num_classes).

    Raises:
        ValueError: If a label is not an integer from 0 to `num_classes` - 1.
    """
    labels = as_numeric_array(labels, "labels")
    is_valid = np.isfinite(labels) & (labels >= 0) & (labels == np.floor(labels))
    if num_classes is None:
        num_classes = int(labels[is_valid].max(initial=0)) + 1
    is_valid &= labels < check_integer("num_classes", num_classes, minimum=1)
    if not is_valid.all():
        raise ValueError(
            f"one_hot: label {labels[~is_valid][0]} is not an integer from 0 to {num_classes - 1}"
        )
    return (labels[..., None] == np.arange(num_classes)).astype(dtype)


def pad_sequences(
    sequences: Iterable[ArrayLike], value: float = 0, *, batch_first: bool = True
) -> tuple[np.ndarray, np.ndarray]:
    """Pad sequences at the end to a common length, and stack them.

    >>> pad_sequences([[1, 2, 3], [4]])
    (array([[1, 2, 3],
           [4, 0, 0]]), array([3, 1]))

    Args:
        sequences: Arrays that differ only in the length of their first axis.
        value: The padding value.
        batch_first: If False, the first two axes of the padded array are swapped.

    Returns:
        The padded array, of shape (batch, max_length, ...), and the original lengths.

    Raises:
        ValueError: If all sequences are empty, or their other axes differ.
    """
    arrays = [as_numeric_array(item, f"sequence {index}") for index, item in enumerate(sequences)]
    non_empty = [array for array in arrays if array.size]
    if not non_empty:
        raise ValueError("pad_sequences: there are no sequences, or all are empty")
    for index, array in enumerate(arrays):
        if not array.ndim or (array.size and array.shape[1:] != non_empty[0].shape[1:]):
            raise ValueError(
                f"pad_sequences: sequences may differ in length only, but sequence {index} has "
                f"shape {array.shape} and the first has {non_empty[0].shape}"
            )
    lengths = np.array([len(array) for array in arrays], np.int64)
    steps = np.concatenate(non_empty)
    dtype = np.result_type(steps, value if steps.dtype.kind == "f" else np.min_scalar_type(value))
    padded = np.full((len(arrays), lengths.max(), *steps.shape[1:]), value, dtype)
    padded[np.arange(lengths.max()) < lengths[:, None]] = steps
    return (padded if batch_first else padded.swapaxes(0, 1).copy()), lengths

"""`batches` and `split`."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import autograd_core as ag
from nn import data


@pytest.mark.parametrize("count, width", [(1, 1), (10, 2), (1024, 1), (777, 3), (40, 30000)])
@pytest.mark.parametrize("size", [1, 2, 7, 5000, None])
def test_epoch_yields_every_example_once_with_its_label(count, width, size):
    y = np.arange(count)
    loader = data.batches(np.broadcast_to(y[:, None], (count, width)), y, batch_size=size)
    batches = list(loader)
    size = size or count
    assert [len(y) for _, y in batches] == [
        min(size, count - start) for start in range(0, count, size)
    ]
    assert len(loader) == len(batches) and all((x == y[:, None]).all() for x, y in batches)
    assert sorted(np.concatenate([y for _, y in batches])) == list(range(count))


def test_batches_are_reshuffled_seeded_dropped_and_transformed():
    loader = data.batches(range(23), 5, drop_last=True, transform=lambda x: -x)
    first, second = np.array(list(loader)), np.array(list(loader))
    assert first.shape == (4, 5) and first.max() <= 0 and (first != second).any()
    ag.seed(0)
    assert_array_equal(list(loader), first)


def test_writing_to_batch_leaves_data_unchanged():
    x = np.zeros((4, 2))
    for kwargs in ({"shuffle": False}, {"batch_size": None}, {"batch_size": 2}):
        for batch in data.batches(x, **kwargs):
            batch += 1
    assert not x.any()


def test_split_partitions_rows_with_their_labels():
    x, y = np.arange(100), np.arange(100) >= 90
    (x_train, y_train), (x_held, y_held) = data.split(x, y, fraction=0.3, stratify=True)
    assert sorted([*x_train, *x_held]) == list(x) and (len(x_held), y_held.sum()) == (30, 3)
    assert_array_equal(y_train, x_train >= 90)
    assert [list(subset) for subset in data.split([1, 2, 3, 4], 0.25, shuffle=False)] == [
        [1, 2, 3],
        [4],
    ]
    assert sorted(data.split(x)[1]) != list(range(80, 100))


@pytest.mark.parametrize(
    "call, message",
    [
        (lambda: data.batches([1, 2], [1]), "unequal lengths"),
        (lambda: data.batches([1, 2], batch_size=3, drop_last=True), "no batch"),
        (lambda: data.split([1, 2], fraction=0.1), "one subset empty"),
    ],
)
def test_invalid_input_error_names_cause(call, message):
    with pytest.raises(ValueError, match=message):
        call()

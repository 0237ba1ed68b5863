"""The forms of data that `fit` accepts."""

import numpy as np
from numpy.testing import assert_equal

import autograd_core as ag
import nn

from ..helpers import (
    X,
    Y,
    make_model_and_optimizer,
    run_fit,
)


def test_all_array_types_train_identically(tmp_path):
    import pandas

    pixels = (X * 20 + 100).astype(np.uint8)
    np.save(tmp_path / "x.npy", pixels)
    frame = pandas.DataFrame(pixels).astype({0: float, 1: "Int64"})
    results = []
    for data in [
        (pixels.astype(np.float32), Y),
        (pixels, Y.astype(np.uint8)),
        (np.asfortranarray(pixels, float), Y.astype(float)),
        (pixels.astype(">i4"), Y[::-1].copy()[::-1]),
        [pixels.tolist(), Y.tolist()],
        (frame, pandas.Series(Y, index=Y[::-1])),
        (ag.Tensor(pixels), ag.Tensor(Y)),
        (np.load(tmp_path / "x.npy", mmap_mode="r"), Y),
    ]:
        model, optimizer = make_model_and_optimizer()
        results.append([run_fit(model, optimizer, data, epochs=2), model.state_dict()])
        assert_equal(results[-1], results[0])


def test_all_batch_collections_train_identically():
    class Loader:
        def __iter__(self):
            yield X[:25].tolist(), Y[:25]
            yield X[25:], Y[25:]

    halves = (X[:25], Y[:25]), (X[25:], Y[25:])
    expected = run_fit(*make_model_and_optimizer(), epochs=3, batch_size=25, shuffle=False)
    loader = nn.data.batches(X, Y, batch_size=25, shuffle=False)
    for data in (halves, list(halves), [*map(list, halves)], list(Loader()), Loader(), loader):
        assert run_fit(*make_model_and_optimizer(), data, epochs=3) == expected
    assert (
        run_fit(*make_model_and_optimizer(), iter(halves), epochs=1)["loss"] == expected["loss"][:1]
    )

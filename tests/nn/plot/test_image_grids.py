"""`nn.plot.weights` and `nn.plot.images`."""

import numpy as np
import pytest

import autograd_core as ag
import nn


def test_weights_tiles_one_image_per_unit():
    layer = nn.Linear(6, 2)
    grid = nn.plot.weights(layer, (2, 3)).images[0].get_array()
    np.testing.assert_array_equal(grid[:, 4:], layer.weight.numpy()[1].reshape(2, 3))
    assert nn.plot.weights(nn.Conv2d(3, 16, 3)).images[0].get_array().shape == (15, 15, 3)
    assert nn.plot.weights(nn.Conv2d(2, 1, 3)).images[0].get_array().shape == (3, 7)
    with pytest.raises(ValueError, match="pass shape="):
        nn.plot.weights(layer)


@pytest.mark.parametrize("shape", [(4,), (2, 2), (1, 2, 2)])
def test_images_arranges_labeled_rows(shape):
    batch = np.arange(12).reshape(3, *shape)
    ax = nn.plot.images({"$a$": batch, "b": ag.Tensor(batch[2:])}, most=2)
    grid = ax.images[0].get_array().filled(-1)
    assert grid[[0, 1, 3]].tolist() == [[0, 1, -1, 4, 5], [2, 3, -1, 6, 7], [8, 9, -1, -1, -1]]
    assert [label.get_text() for label in ax.get_yticklabels()] == [r"\$a\$", "b"]
    assert ax.get_yticks().tolist() == [0.5, 3.5]


@pytest.mark.parametrize("pixel", [[1, 0.2, 0], np.uint8([255, 51, 0])])
def test_images_shows_three_channels_as_color(pixel):
    ax = nn.plot.images(np.reshape(pixel, (1, 3, 1, 1)))
    np.testing.assert_allclose(ax.images[0].get_array(), [[[1, 0.2, 0]]])


@pytest.mark.parametrize(
    "rows",
    [np.ones((2, 5)), np.ones((0, 4)), np.ones((1, 2, 4, 4)), {}, {1: [[1]], 2: [[1, 2, 3, 4]]}],
)
def test_images_rejects_unsupported_shapes(rows):
    with pytest.raises(ValueError, match=r"images: .* must"):
        nn.plot.images(rows)

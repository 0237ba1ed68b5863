"""Image augmentation."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import autograd_core as ag
from nn.data import augment


def make_point_images(row, column, count=200):
    images = np.zeros((count, 2, 21, 25), np.float32)
    images[..., row, column] = 1
    return images


def compute_centroids(images):
    return np.einsum("nhw,ihw->in", images[:, 0], np.indices(images.shape[2:]))


@pytest.mark.parametrize(
    "transform", [augment.shift, augment.rotate, augment.flip, augment.thicken]
)
@pytest.mark.parametrize("dtype", [np.uint8, np.float16, np.float64, bool])
def test_augmentation_draws_once_per_image_for_all_channels(transform, dtype):
    images = (make_point_images(3, 5, count=12) * 200).astype(dtype)
    before, transformed = images.copy(), transform(images)
    assert (transformed.shape, transformed.dtype) == (images.shape, images.dtype)
    assert (transformed != transformed[0]).any() and (images == before).all()
    ag.seed(0)
    assert_array_equal(transform(images[:, 0]), transformed[:, 1])


def test_augmentations_move_pixels_as_documented():
    offsets = compute_centroids(augment.shift(make_point_images(10, 12), 1)).T - [10, 12]
    assert set(map(tuple, offsets)) == {(a, b) for a in (-1, 0, 1) for b in (-1, 0, 1)}
    assert not augment.shift(make_point_images(0, 0), 2)[..., -3:, :].any()  # nothing wraps around

    rotated = augment.rotate(make_point_images(10, 20), 40)
    row_offset, column_offset = compute_centroids(rotated) / rotated[:, 0].sum(axis=(1, 2)) - [
        [10],
        [12],
    ]
    assert_allclose(np.hypot(row_offset, column_offset), 8, atol=0.15)
    angles = np.degrees(np.arctan2(row_offset, column_offset))
    assert -41 < angles.min() < -35 and 35 < angles.max() < 41

    assert_array_equal(augment.flip(make_point_images(3, 5), p=1), make_point_images(3, 19))
    assert_array_equal(
        augment.flip(make_point_images(3, 5), p=1, axis=-2), make_point_images(17, 5)
    )
    assert 30 < augment.flip(make_point_images(3, 5), p=0.25)[:, 0, 3, 19].sum() < 70
    dilated = augment.thicken(make_point_images(3, 5), 2, p=1)
    assert dilated[..., 2:5, 4:7].all() and dilated[0, 0].sum() == 9


@pytest.mark.parametrize(
    "call, message",
    [
        (lambda: augment.shift(np.ones((5, 64))), "Reshape flattened images"),
    ],
)
def test_invalid_input_error_names_cause(call, message):
    with pytest.raises(ValueError, match=message):
        call()

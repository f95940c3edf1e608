"""A perceptual hash knows a photo that was saved again, and no other."""

import numpy as np
import pytest
from PIL import Image, ImageOps

from mome.config.data import Generated
from mome.datasets.generator import photograph
from mome.datasets.perceptual import near_pairs, perceptual_hash

SETTINGS = Generated(
    seed=0, train_identities=240, test_identities=96, images=10, cameras=4, version=3
)


@pytest.fixture
def hash_of(tmp_path):
    def saved(photo, quality=95):
        photo.save(tmp_path / "photo.jpg", quality=quality)
        return perceptual_hash(tmp_path / "photo.jpg")

    return saved


@pytest.mark.parametrize(
    "edit", [ImageOps.mirror, ImageOps.grayscale, lambda photo: photo.resize((100, 150))]
)
def test_each_copy_matches_its_own_photo_alone(hash_of, edit):
    photos = [photograph(SETTINGS, person, 0, 1) for person in range(1, 21)]
    originals, copies = [hash_of(p) for p in photos], [hash_of(edit(p), 60) for p in photos]
    assert list(near_pairs(originals, copies)) == [(at, at) for at in range(20)]


def test_the_same_outline_in_other_colours_is_someone_else(hash_of):
    brightness, blue, red = photograph(SETTINGS, 1, 0, 1).convert("YCbCr").split()
    first, second = (
        hash_of(Image.merge("YCbCr", (brightness, *colours)))
        for colours in ((blue, red), map(ImageOps.invert, (blue, red)))
    )
    assert not list(near_pairs([first], [second]))


def test_a_blank_image_or_a_gradient_has_no_hash(hash_of):
    assert hash_of(Image.new("RGB", (40, 80), "red")) == ""
    assert hash_of(Image.fromarray(np.arange(200, dtype=np.uint8)[:, None].repeat(80, 1))) == ""

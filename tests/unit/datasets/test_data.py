import hashlib
from collections import Counter

import numpy as np
import pytest
import torch
from PIL import Image

from errors import raises_code
from layouts import scan
from mome.base.digest_cache import DigestCache
from mome.base.errors import InputError
from mome.config.data import Data, Generated
from mome.config.training import Train
from mome.datasets import market
from mome.datasets.generator import photograph
from mome.datasets.manifest import describe_counts, read_list, with_role, write_list
from mome.datasets.pack import Pack, pack_files
from mome.datasets.source import Source
from mome.train.augment import Normalise, augment
from mome.train.sampler import IdentitySampler
from toys import image

FEW = Generated(train_identities=3, test_identities=2, images=4)


def scanned(root, cache, format="generated", generated=FEW):
    data = Data(format=format, root=str(root), height=16, width=8, generated=generated)
    return scan(cache, data)


def read_market(root):
    data = Data(format="market", root=".", height=16, width=8)
    return market.read(Source(root, data, DigestCache(root / "cache.json"), root))


def test_the_market_reader_follows_the_benchmark(tmp_path):
    for name in [
        "bounding_box_train/0002_c1s1_000451_03.jpg",
        "bounding_box_train/0007_c2s3_070952_01.jpg.jpg",
        "bounding_box_train/Thumbs.db",
        "bounding_box_train/._0002_c1s1_000451_03.jpg",
        "bounding_box_train/holiday.jpg",
        "query/0001_c1s1_001051_00.jpg",
        "bounding_box_test/-1_c1s1_000401_03.jpg",
        "bounding_box_test/0000_c6s1_000151_01.jpg",
        "gt_bbox/0001_c1s1_001051_00.jpg",
    ]:
        path = tmp_path / "Market-1501-v15.09.15" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()
    assert [record[2:] for record in read_market(tmp_path)] == [
        ("0002", "1", "train"),
        ("0007", "2", "train"),
        ("0001", "1", "query"),
        ("0000", "6", "gallery"),
    ]


def test_the_dog_photos_names_and_folders(tmp_path):
    for name in [
        "train/0_c3s2_3.jpg",
        "val/0_c1s1_1.jpg",
        "query/146_c1_s3_1.jpg",
        "gallery/1_c2s1_1.JPG",
    ]:
        (tmp_path / name).parent.mkdir()
        (tmp_path / name).touch()
    assert [record.identity for record in read_market(tmp_path)] == ["0", "146", "1"]


def test_the_real_dog_photos(dog_photos, tmp_path):
    manifest = scanned(dog_photos, tmp_path, "market")
    counts = [
        tuple(describe_counts(with_role(manifest, r)).values())
        for r in ("train", "query", "gallery")
    ]
    assert counts == [(921, 95), (104, 96), (521, 96)]


def test_the_generator_repeats_itself_and_follows_its_settings(tmp_path):
    first = scanned(tmp_path / "a", tmp_path)
    assert first == scanned(tmp_path / "b", tmp_path)
    assert Counter(record.role for record in first) == {"train": 12, "query": 2, "gallery": 6}
    fewer = scanned(
        tmp_path / "a", tmp_path, generated=FEW.model_copy(update={"test_identities": 1})
    )
    assert len(fewer) == 16


@pytest.mark.parametrize(("version", "digest"), [(2, "724e3ba8e6c4"), (3, "8388f7e49e22")])
def test_a_version_of_the_people_never_changes(version, digest):
    settings = Generated(version=version)
    shots = (photograph(settings, person, shot, 1) for person in (1, 2) for shot in range(4))
    assert hashlib.sha256(b"".join(shot.tobytes() for shot in shots)).hexdigest()[:12] == digest


def test_the_generator_never_draws_over_a_users_files(tmp_path):
    (tmp_path / "photo.jpg").touch()
    with raises_code("folder-in-use", tmp_path):
        scanned(tmp_path, tmp_path)


def test_every_undecodable_image_is_named(tmp_path):
    first, second, *_ = (tmp_path / "data" / i.path for i in scanned(tmp_path / "data", tmp_path))
    first.write_bytes(first.read_bytes()[:700])
    second.write_text("not a photo")
    with pytest.raises(InputError, match=f"(?s){first.name}.*{second.name}"):
        scanned(tmp_path / "data", tmp_path)


def test_a_pack_is_a_function_of_its_list(tmp_path):
    root = tmp_path / "data"
    manifest = scanned(root, tmp_path)
    pack_files(tmp_path / "all.pack", root, manifest, (16, 8))
    Pack.open(tmp_path / "all.pack").write_subset(tmp_path / "cut.pack", manifest[3:7])
    pack_files(tmp_path / "fresh.pack", root, manifest[3:7], (16, 8))
    assert (tmp_path / "cut.pack").read_bytes() == (tmp_path / "fresh.pack").read_bytes()
    expected = Image.open(root / manifest[3].path).resize((8, 16), Image.Resampling.BICUBIC)
    assert np.array_equal(Pack.open(tmp_path / "cut.pack").pixels[0], expected)


def test_identities_stay_text_in_a_list(tmp_path):
    images = [image(name, role="train") for name in ("007", "7", 'Zoë "Z", Li', "NA")]
    write_list(tmp_path / "list.csv", images)
    assert read_list(tmp_path / "list.csv") == images


def test_batches_hold_k_images_of_p_identities():
    identities = np.array([*"aaaaaaaaabbbbcdddddeeee"])
    batches = IdentitySampler(identities.tolist(), 2, 4).epoch(np.random.default_rng(0))
    assert len(batches) >= 2
    for rows in batches:
        assert list(Counter(identities[rows]).values()) == [4, 4]
    plenty = [row for row in np.concatenate(batches) if identities[row] != "c"]
    assert len(plenty) == len(set(plenty))


def test_the_papers_retain_set_advertises_47_batches_and_yields_46():
    sampler = IdentitySampler([str(row // 4) for row in range(1500)], 8, 4)
    assert sampler.batches_per_epoch == 47
    assert len(sampler.epoch(np.random.default_rng(0))) == 46


def augmented(pixels, **settings):
    train = Train(**{"flip": 0, "shift": 0, "erase": 0} | settings)
    as_is = Normalise([0] * 3, [1 / 255] * 3, torch.device("cpu"))
    return augment(pixels, as_is, train, np.random.default_rng(0)).permute(0, 2, 3, 1)


def test_each_augmentation_does_its_one_thing():
    pixels = torch.randint(50, 255, (200, 32, 16, 3), dtype=torch.uint8)
    torch.testing.assert_close(augmented(pixels), pixels.float())
    torch.testing.assert_close(augmented(pixels, flip=1), pixels.flip(2).float())
    black = (augmented(pixels, shift=2) == 0).all(3)
    assert set(black.all(2).sum(1).tolist()) == set(black.all(1).sum(1).tolist()) == {0, 1, 2}
    erased = (augmented(pixels, erase=0.5) < 10).all(3).float().mean((1, 2))
    assert 0.4 < (erased > 0).float().mean() < 0.6
    assert 0.25 < erased.max() < 0.38

import json
import os
import pickle
import shutil
import tarfile
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import datasets
import toys
from mome.base.digest_cache import DigestCache
from mome.base.errors import InputError
from mome.base.progress import log_to_terminal
from mome.config.data import Data, Split
from mome.datasets.counts import departures
from mome.datasets.layouts.reading import image_root
from mome.datasets.manifest import describe_counts, with_role
from mome.datasets.scan import scan
from mome.datasets.splits.protocols import recut
from mome.datasets.splits.roles import assign_roles


@pytest.fixture
def read(tmp_path, capsys):
    """The images, and the warnings."""

    def scanned(format, root, **options):
        log_to_terminal()
        data = Data(format=format, root=str(root), height=8, width=8, **options)
        cache = DigestCache(tmp_path / "cache.json")
        return scan(image_root(tmp_path, data), data, cache, tmp_path), capsys.readouterr().err

    return scanned


def counts(images, *roles):
    return [tuple(describe_counts(with_role(images, role)).values()) for role in roles]


def test_veri_with_and_without_viewpoints(read, tmp_path):
    root = datasets.veri(tmp_path / "veri")
    (root / "VeRi/name_query.txt").write_text("0013_c001_00000000_0.jpg\n0099_c001_1_0.jpg\n")
    images, warnings = read("veri", root)
    assert counts(images, "train", "query", "gallery") == [(48, 12), (6, 6), (18, 6)]
    assert "VeRi-776 has 37,778 of 576: 37,730 images missing; 564 identities missing" in warnings
    assert "missing: 0099_c001_1_0.jpg" in warnings
    viewed, warnings = read("veri", root, viewpoints="veri")
    assert [image.camera for image in viewed[:3]] == ["1", "1/view2", "2/view1"]
    assert "1 images have no viewpoint" in warnings
    (root / "keypoint_test.txt").write_text("VeRi/a.jpg 1 2 8\n")
    with pytest.raises(InputError, match=r"keypoint_test\.txt, line 1"):
        read("veri", root, viewpoints="veri")


def test_veri_776s_real_names(cli, tmp_path):
    names = Path(os.environ.get("MOME_TEST_DATA", "absent")) / "veri776-names"
    if not names.is_dir():
        pytest.skip("MOME_TEST_DATA does not name a folder that holds veri776-names/")
    for part in ("train", "query", "test"):
        for number, line in enumerate((names / f"veri_{part}_list.txt").read_text().splitlines()):
            datasets.draw(tmp_path / f"data/VeRi/image_{part}" / line.split()[0], len(part), number)
    cli("init", tmp_path, "--preset", "veri")
    status, out, warnings = cli("check", "--json", cwd=tmp_path)
    found = json.loads(out)
    assert (status, found["train"]) == (0, {"images": 37_778, "identities": 576})
    assert (found["query"]["images"], found["gallery"]["images"]) == (1_678, 11_579)
    assert "data.root" not in warnings


def test_regdb_trials_and_k_per_modality(read, tmp_path):
    root = datasets.regdb(tmp_path / "regdb")
    images, _ = read("regdb", root, trial=2)
    assert counts(images, "train", "query", "gallery") == [(72, 12), (18, 6), (18, 6)]
    assert {(i.identity, i.camera) for i in with_role(images, "gallery")} == {
        (str(person), "thermal") for person in range(1, 7)
    }
    retain = with_role(assign_roles(images, Split(seeds=[1], keep=2), 1), "retain")
    assert list(Counter((i.identity, i.camera) for i in retain).values()) == [2] * 12

    with pytest.raises(InputError, match=r"train_visible_3\.txt.*data\.trial"):
        read("regdb", root, trial=3)
    (root / "Thermal/18/male_0_18.bmp").unlink()
    with pytest.raises(InputError, match=r"missing: Thermal/18/male_0_18\.bmp"):
        read("regdb", root)
    (root / "idx/train_visible_1.txt").write_text("../outside/1/a.bmp 0\n")
    with pytest.raises(InputError, match="line 1: expected a path inside"):
        read("regdb", root)


@pytest.mark.parametrize(("dataset", "train"), [("cifar10", 30), ("cifar100", 24)])
def test_an_archive_packed_or_unpacked_gives_its_exact_pixels(read, tmp_path, dataset, train):
    archive = datasets.cifar_archive(tmp_path / "download", dataset)
    images, warnings = read(dataset, archive)
    assert counts(images, "train", "query") == [(train, 6), (6, 6)]
    assert "images missing" in warnings
    assert "ant has" in warnings
    first = next(image for image in images if image.identity == "cat")
    stored = np.asarray(Image.open(tmp_path / f"data/{dataset}-images" / first.path))
    assert np.array_equal(stored, datasets.pixels(2, 2, (32, 32)))

    assert read(dataset, archive.parent)[0] == images
    with tarfile.open(archive) as file:
        for member in file:
            (tmp_path / member.name).parent.mkdir(exist_ok=True)
            (tmp_path / member.name).write_bytes(file.extractfile(member).read())
    assert read(dataset, tmp_path / "cifar")[0] == images


class Intruder:
    def __reduce__(self):
        return print, ("unpickled",)


def test_a_bad_archive_is_refused_and_runs_nothing(read, tmp_path, capsys):
    files = datasets.cifar_files("cifar10")
    for changed, message in [
        (
            {name: content for name, content in files.items() if name[-1] != "3"},
            "lacks data_batch_3",
        ),
        (files | {"test_batch": pickle.dumps(Intruder())}, "test_batch.*builtins.print"),
        (files | {"batches.meta": pickle.dumps({"label_names": ["../x"]})}, "cannot name a folder"),
    ]:
        with pytest.raises(InputError, match=message):
            read("cifar10", datasets.cifar_archive(tmp_path / "download", files=changed))
    archive = datasets.cifar_archive(tmp_path / "download")
    archive.write_bytes(archive.read_bytes()[:5000])
    with pytest.raises(InputError, match="truncated"):
        read("cifar10", archive)
    assert "unpickled" not in capsys.readouterr().out
    assert not (tmp_path / "data/cifar10-images").exists()


def test_class_folders_and_a_subset_of_them(read, tmp_path):
    root = datasets.class_folders(tmp_path / "classes")
    images, _ = read("cifar100", root, per_class={"train": 2})
    assert counts(images, "train", "query") == [(12, 6), (18, 6)]
    roles = assign_roles(images, Split(seeds=[1], keep="all"), 1, ["cat"])
    assert counts(roles, "forget", "query") == [(2, 1), (18, 6)], "its test images stay"
    shutil.rmtree(root / "train/eel")
    with pytest.raises(InputError, match="no training images, of eel"):
        read("cifar100", root)


def test_tinyimagenet(read, tmp_path):
    images, warnings = read("tinyimagenet", datasets.tinyimagenet(tmp_path / "tiny"))
    assert counts(images, "train", "query") == [(30, 6), (12, 6)]
    assert [i.identity for i in images if i.path.endswith("val_7.JPEG")] == ["n01"]
    assert "does not list: n06" in warnings


def test_a_whole_dataset_has_no_departure():
    whole = [
        toys.image(str(n % 10), n, role=role)
        for role, size in (("train", 50_000), ("query", 10_000))
        for n in range(size)
    ]
    assert departures(whole, "cifar10") == []
    (short,) = departures(whole[1:], "cifar10")
    assert short.endswith("1 images missing; of 5,000 each, 0 has 4999.")


def test_the_protocols_recut_one_full_set():
    manifest = [toys.image(str(p), s, str(s % 3), "train") for p in range(30) for s in range(9)]
    roles = assign_roles(manifest, Split(seeds=[1], keep=2, controls=5, validation=3), 1)
    assert counts(roles, "forget", "control", "validation") == [(63, 7), (45, 5), (27, 3)]
    assert with_role(roles, "retain") == with_role(
        assign_roles(manifest, Split(seeds=[1], keep=2), 1), "retain"
    )
    cuts = {p: recut(roles, p, 2, 4, 1) for p in ("unthinned", "identity", "camera", "imbalanced")}
    assert all(with_role(cut, "control") == with_role(roles, "control") for cut in cuts.values())
    assert counts(cuts["unthinned"], "forget", "retain") == [(63, 7), (135, 15)]
    assert counts(cuts["identity"], "forget", "retain") == [(36, 4), (162, 18)]
    assert counts(cuts["camera"], "forget", "retain") == [(66, 22), (44, 22)]
    assert {image.camera for image in with_role(cuts["camera"], "forget")} == {"0"}
    kept = Counter(image.identity for image in with_role(cuts["imbalanced"], "retain"))
    assert (len(kept), min(kept.values()), max(kept.values())) == (22, 1, 8)
    with pytest.raises(InputError, match="would forget every image"):
        recut(roles, "identity", 2, 50, 1)

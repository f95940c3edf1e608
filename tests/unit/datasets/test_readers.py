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
from errors import codes_in, raises_code
from layouts import scan
from mome.base.progress import collect_warnings, log_to_terminal
from mome.config.data import Data, Split
from mome.datasets.counts import PUBLISHED, compare_counts
from mome.datasets.manifest import describe_counts, with_role
from mome.datasets.splits.protocols import recut
from mome.datasets.splits.roles import assign_roles


@pytest.fixture
def read(tmp_path, capsys):
    """The images, and the warnings."""

    def scanned(format, root, **options):
        log_to_terminal()
        data = Data(format=format, root=str(root), height=8, width=8, **options)
        return scan(tmp_path, data), capsys.readouterr().err

    return scanned


def counts(images, *roles):
    return [tuple(describe_counts(with_role(images, role)).values()) for role in roles]


def test_veri_with_and_without_viewpoints(read, tmp_path):
    root = datasets.veri(tmp_path / "veri")
    (root / "VeRi/name_query.txt").write_text("0013_c001_00000000_0.jpg\n0099_c001_1_0.jpg\n")
    images, warnings = read("veri", root)
    assert counts(images, "train", "query", "gallery") == [(48, 12), (6, 6), (18, 6)]
    assert codes_in(warnings) == {"unexpected-counts", "incomplete-dataset"}
    for named in ("37,778 of 576", "37,730 images", "564 identities", "0099_c001_1_0.jpg"):
        assert named in warnings
    viewed, warnings = read("veri", root, viewpoints="veri")
    assert [image.camera for image in viewed[:3]] == ["1", "1/view2", "2/view1"]
    assert "[missing-viewpoint] 1 " in warnings
    (root / "keypoint_test.txt").write_text("VeRi/a.jpg 1 2 8\n")
    with raises_code("bad-row", "keypoint_test.txt, line 1"):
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
    report = json.loads(out)
    assert status == 0
    assert report["train"] == {"images": 37_778, "identities": 576}
    assert report["query"]["images"] == 1_678
    assert report["gallery"]["images"] == 11_579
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

    with raises_code("incomplete-dataset", "train_visible_3.txt", "data.trial"):
        read("regdb", root, trial=3)
    (root / "Thermal/18/male_0_18.bmp").unlink()
    with raises_code("incomplete-dataset", "Thermal/18/male_0_18.bmp"):
        read("regdb", root)
    (root / "idx/train_visible_1.txt").write_text("../outside/1/a.bmp 0\n")
    with raises_code("bad-row", "train_visible_1.txt, line 1"):
        read("regdb", root)


@pytest.mark.parametrize(("dataset", "train"), [("cifar10", 30), ("cifar100", 24)])
def test_an_archive_packed_or_unpacked_gives_its_exact_pixels(read, tmp_path, dataset, train):
    archive = datasets.cifar_archive(tmp_path / "download", dataset)
    images, warnings = read(dataset, archive)
    assert counts(images, "train", "query") == [(train, 6), (6, 6)]
    assert "unexpected-counts" in codes_in(warnings)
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
    for changed, code, named in [
        (
            {name: content for name, content in files.items() if name[-1] != "3"},
            "incomplete-dataset",
            "data_batch_3",
        ),
        (files | {"test_batch": pickle.dumps(Intruder())}, "damaged-archive", "builtins.print"),
        (
            files | {"batches.meta": pickle.dumps({"label_names": ["../x"]})},
            "damaged-archive",
            "../x",
        ),
    ]:
        with raises_code(code, named):
            read("cifar10", datasets.cifar_archive(tmp_path / "download", files=changed))
    archive = datasets.cifar_archive(tmp_path / "download")
    archive.write_bytes(archive.read_bytes()[:5000])
    with raises_code("damaged-archive", archive):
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
    with raises_code("incomplete-dataset", "eel"):
        read("cifar100", root)


def test_tinyimagenet(read, tmp_path):
    images, warnings = read("tinyimagenet", datasets.tinyimagenet(tmp_path / "tiny"))
    assert counts(images, "train", "query") == [(30, 6), (12, 6)]
    assert [i.identity for i in images if i.path.endswith("val_7.JPEG")] == ["n01"]
    assert "incomplete-dataset" in codes_in(warnings)
    assert "n06" in warnings


def test_a_whole_dataset_has_no_departure():
    whole = [
        toys.image(str(n % 10), n, role=role)
        for role, size in (("train", 50_000), ("query", 10_000))
        for n in range(size)
    ]
    with collect_warnings(warnings := []):
        compare_counts(whole, PUBLISHED["cifar10"])
        assert warnings == []
        compare_counts(whole[1:], PUBLISHED["cifar10"])
    (short,) = warnings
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
    assert len(kept) == 22
    assert min(kept.values()) == 1
    assert max(kept.values()) == 8
    with raises_code("degenerate-skew", "every image"):
        recut(roles, "identity", 2, 50, 1)

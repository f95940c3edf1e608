"""These tests search, extend and prune a gallery, with a stored release and no study."""

import json
import shutil
import subprocess
import sys
import threading

import numpy as np
import pytest
from PIL import Image

import mome
from errors import codes_in, raises_code
from mome.base.files import digest_file
from mome.release.embedder import Embedder
from mome.service.ledger import FILE, Ledger
from mome.service.serve.embed import embed
from mome.service.serve.gallery import locked
from own import photo, photos
from workspace import RELEASED

RELEASE, OTHER = (RELEASED / version / "bundle/release" for version in ("0.2.0", "0.3.0"))


def arrays(file="g.npz"):
    with np.load(file) as archive:
        return dict(archive)


@pytest.fixture
def run(cli, tmp_path):
    """`mome embed`, into a gallery that starts with four photos each of a, b and c."""

    def embed_into(source, *options, release=RELEASE, output="g.npz"):
        mode = [] if "--add" in options else ["--replace"]
        return cli("embed", release, source, "-o", output, *options, *mode)

    assert embed_into(photos(tmp_path / "photos", "abc"), "--by-folder")[0] == 0
    return embed_into


def forget(study, name, *files):
    study.mkdir(exist_ok=True)
    with Ledger.editing(study) as ledger:
        ledger.add_requests([(name, map(digest_file, files), [])])
    return study / FILE


def test_search_ranks_by_cosine(run, cli, tmp_path):
    query, gallery = photo(tmp_path / "new.png", "new"), arrays()
    model = mome.load(RELEASE)
    vector, rows = model(model.preprocess(query))[0].numpy(), gallery["embedding"]
    cosines = rows @ vector / np.linalg.norm(rows, axis=1) / np.linalg.norm(vector)

    status, out, said = cli("search", RELEASE, "g.npz", query, "photos/b/2.png", "-k", 3, "--json")
    new, enrolled = json.loads(out)
    assert status == 0
    assert new["photo"] == str(query)
    assert [hit["path"] for hit in new["hits"]] == list(gallery["path"][np.argsort(-cosines)[:3]])
    assert [hit["similarity"] for hit in new["hits"]] == pytest.approx(sorted(cosines)[:-4:-1])
    assert enrolled["hits"][0] == {
        "similarity": pytest.approx(1),
        "match": None,
        "identity": "b",
        "camera": "",
        "path": "b/2.png",
        "sha256": digest_file(tmp_path / "photos/b/2.png"),
    }
    for form in (query.read_bytes(), Image.open(query)):
        (hits,) = mome.search(model, "g.npz", form, k=99)
        assert [hit.path for hit in hits] == list(gallery["path"][np.argsort(-cosines)])
    _, out, said = cli("search", RELEASE, "g.npz", "photos/b/2.png", "-k", 1)
    assert out == "photos/b/2.png\n  1.000  b  b/2.png\n"
    assert "mome calibrate" in said


def test_a_model_called_without_cameras_gives_the_gallerys_rows(run):
    model = mome.load(RELEASE)
    assert model.cameras == [""], "it trained on folders, with an embedding for having no camera"
    vector = model(model.preprocess("photos/a/0.png"))[0].numpy()
    assert vector == pytest.approx(arrays()["embedding"][0], abs=1e-5)


def test_a_photos_camera_comes_from_its_name_or_is_given(cli, tmp_path):
    folder, model = OTHER.with_name("images"), mome.load(OTHER)
    assert cli("embed", OTHER, folder, "-o", "g.npz")[0] == 0
    file = next(folder.glob("*/0001_c2*"))

    def best(photo, **options):
        return mome.search(model, "g.npz", photo, **options)[0][0].similarity

    assert best(file) == best(file.read_bytes(), cameras=2) == pytest.approx(1)
    assert best(file.read_bytes()) < best(file) > best(file, cameras=["1"])
    with raises_code("camera-count"):
        best(file, cameras=["1", "2"])


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["g.npz", "photos/a/0.png", "-k", "0"], "[bad-k]"),
        (["g.npz", "photos/a/0.png", "--threshold", "80"], "[bad-threshold]"),
        (["g.npz", "photos/a"], "photos/a: Is a directory"),
        (["g.npz", "nothing.png"], "nothing.png: No such file"),
        (["g.npz", "g.npz"], "g.npz cannot be decoded"),
        (["photos/a/0.png", "g.npz"], "not an .npz archive"),
    ],
)
def test_bad_input_to_search(run, cli, arguments, said):
    status, _, error = cli("search", RELEASE, *arguments)
    assert status == 2
    assert said in error


def test_another_models_gallery_is_refused_and_left_alone(run, cli, tmp_path):
    before = (tmp_path / "g.npz").read_bytes()
    for status, _, error in (
        run("photos", "--add", release=OTHER),
        cli("search", OTHER, "g.npz", "photos/a/0.png"),
        cli("calibrate", OTHER, "g.npz", "--false-match-rate", 0.5),
        cli("calibrate", OTHER, "--held-out", "g.npz", "--false-match-rate", 0.5),
    ):
        assert status == 2
        assert "other-model" in codes_in(error)
    assert (tmp_path / "g.npz").read_bytes() == before
    np.savez("g.npz", **{name: array for name, array in arrays().items() if name != "model"})
    assert "other-model" in codes_in(cli("search", RELEASE, "g.npz", "photos/a/0.png")[2])


def test_adding_embeds_only_what_is_new_and_gives_what_a_fresh_run_does(run, tmp_path, monkeypatch):
    decoded, pixels = [], Embedder.pixels
    monkeypatch.setattr(
        Embedder, "pixels", lambda model, file: decoded.append(file) or pixels(model, file)
    )
    photos(tmp_path / "photos", "d")
    (tmp_path / "photos/b").rename(tmp_path / "photos/bea")
    status, _, said = run("photos", "--by-folder", "--add")
    assert status == 0
    assert "photos-renamed" in codes_in(said)
    assert [file.parent.name for file in decoded] == ["d"] * 4
    run("photos", "--by-folder", output="fresh.npz")
    added, fresh = arrays(), arrays("fresh.npz")
    assert added.pop("embedding") == pytest.approx(fresh.pop("embedding"), abs=1e-5)
    assert {k: v.tolist() for k, v in added.items()} == {k: v.tolist() for k, v in fresh.items()}

    before = (tmp_path / "g.npz").read_bytes()
    decoded.clear()
    assert run("photos", "--by-folder", "--add")[0] == 0
    assert decoded == []
    assert (tmp_path / "g.npz").read_bytes() == before
    photos(tmp_path / "june", "a", otherwise="a")  # other photos, at the same paths
    run("june", "--by-folder", "--add")
    assert len(arrays()["path"]) == 20


def test_pruning_goes_by_name_folder_and_photo_and_keeps_the_rest(run, cli, tmp_path):
    shutil.copyfile("photos/a/0.png", "photos/b/copy.png")
    photo(tmp_path / "photos/a/monday/0.png", "monday")
    photo(tmp_path / "photos/b/monday/0.png", "tuesday")
    run("photos")
    before = arrays()
    before["identity"] = np.array([path.split("/")[-2] for path in before["path"]])  # as in 0.3.0
    np.savez("real.npz", **before, site=np.arange(15), note="mine")
    (tmp_path / "real.npz").chmod(0o600)
    (tmp_path / "link.npz").symlink_to("real.npz")
    assert "no-ledger" in codes_in(cli("prune", "link.npz")[2])

    ledger = forget(tmp_path / "study", "a", tmp_path / "photos/a/0.png")
    assert cli("prune", "link.npz", "--ledger", ledger)[0] == 0
    after, kept = arrays("real.npz"), [5, 6, 7, 8, 10, 11, 12, 13, 14]
    assert after["site"].tolist() == kept
    assert after["note"] == "mine"
    assert np.array_equal(after["embedding"], before["embedding"][kept])
    assert (tmp_path / "real.npz").stat().st_mode & 0o777 == 0o600
    assert mome.prune("real.npz", ledger) == (0, 9)
    assert "extra-arrays" in codes_in(run("photos", "--add", output="real.npz")[2])
    assert cli("prune", "no/such.npz", "--ledger", ledger)[0] == 2
    assert not (tmp_path / "no").exists()


def test_adding_with_a_ledger_clears_the_old_rows_too(run, tmp_path):
    ledger = forget(tmp_path / "study", "a")
    assert run(photos(tmp_path / "june", "ad"), "--add", "--ledger", ledger)[0] == 0
    assert arrays()["identity"].tolist() == sorted("bcd" * 4)


def test_an_emptied_gallery_is_searched_and_filled_again(run, cli, tmp_path):
    for name in "abc":
        forget(tmp_path, name)
    assert mome.prune("g.npz") == (12, 0)
    assert mome.search(RELEASE, "g.npz", "photos/a/0.png") == [[]]
    run(photos(tmp_path / "june", "d"), "--add")
    assert arrays()["identity"].tolist() == ["d"] * 4


def test_an_edit_waits_for_the_one_before_it(run, tmp_path):
    june = photos(tmp_path / "june", "d")
    arguments = (mome.load(RELEASE), june, tmp_path / "g.npz")
    adding = threading.Thread(target=embed, args=arguments, kwargs={"add": True})
    with locked(tmp_path / "g.npz"):
        adding.start()
        adding.join(0.5)
        np.savez("g.npz", **{k: v[4:] if v.ndim else v for k, v in arrays().items()})
    adding.join()
    assert set(arrays()["identity"]) == set("bcd")


def test_pruning_never_imports_torch(run, tmp_path):
    forget(tmp_path, "a")
    script = "import mome, sys; print(mome.prune('g.npz'), 'torch' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "(4, 8) False\n"


@pytest.mark.parametrize("listed", [False, True], ids=["folder", "manifest"])
def test_broken_photos_stop_it_or_are_skipped_and_listed(run, tmp_path, listed):
    before, folder = arrays(), tmp_path / "photos"
    (folder / "a/1.png").write_bytes((folder / "a/1.png").read_bytes()[:200])
    (folder / "b/0.png").write_bytes(b"")
    (folder / "c/3.png").unlink()
    (folder / "c/3.png").symlink_to("nowhere")
    rows = [f"{path},{path[0]}" for path in before["path"]]
    (folder / "list.csv").write_text("\n".join(["path,identity", *rows]))
    source = folder / "list.csv" if listed else folder
    assert run(source)[0] == 2
    assert np.array_equal(arrays()["path"], before["path"])

    status, out, _ = run(source, "--skip-broken")
    assert status == 0
    assert all(name in out for name in ("a/1.png", "b/0.png", "c/3.png"))
    after, kept = arrays(), [0, 2, 3, 5, 6, 7, 8, 9, 10]
    assert np.array_equal(after["path"], before["path"][kept])
    assert after["embedding"] == pytest.approx(before["embedding"][kept], abs=1e-5)


def test_nothing_but_broken_photos_replaces_no_gallery(run, tmp_path):
    (tmp_path / "bad").mkdir()
    (tmp_path / "bad/x.jpg").write_text("text")
    assert "broken-photo" in codes_in(run("bad")[2])
    status, _, error = run("bad", "--skip-broken")
    assert status == 2
    assert "x.jpg" in error
    assert len(arrays()["path"]) == 12


def test_a_threshold_is_stored_used_and_kept_until_the_gallery_is_made_afresh(run, cli, tmp_path):
    calibrate = ("calibrate", RELEASE, "g.npz", "--false-match-rate", 0.1)
    assert "no-held-out" in codes_in(cli(*calibrate)[2])
    run(photos(tmp_path / "strangers", list("mnopqrstu")), output="held.npz")
    calibration = json.loads(cli(*calibrate, "--held-out", "held.npz", "--json")[1])
    assert calibration["people"] == 9
    assert calibration["photos"] == 36

    run(photos(tmp_path / "june", "d"), "--add")
    mome.prune("g.npz", forget(tmp_path / "study", "c"))
    (hits,) = mome.search(RELEASE, "g.npz", "photos/a/0.png", 12)
    assert [hit.match for hit in hits] == [
        hit.similarity >= calibration["threshold"] for hit in hits
    ]
    assert hits[0].match is True
    assert hits[-1].match is False
    assert "no match" in cli("search", RELEASE, "g.npz", "photos/a/0.png", "-k", 12)[1]
    assert all(h.match for h in mome.search(RELEASE, "g.npz", "photos/a/0.png", threshold=-1)[0])
    run("photos")
    assert "threshold" not in arrays()


def test_a_gallery_of_0_2_0_is_searched_added_to_and_pruned(run, tmp_path):
    shutil.copyfile(RELEASED / "0.2.0/gallery.npz", "g.npz")
    ((hit,),) = mome.search(RELEASE, "g.npz", RELEASE.parent / "images/=1+1/1.png", k=1)
    assert hit.identity == "=1+1"
    assert hit.path == "=1+1/1.png"
    assert hit.similarity == pytest.approx(1)
    assert run("photos", "--add")[0] == 0
    assert mome.prune("g.npz", forget(tmp_path / "study", "p1")) == (2, 22)


def test_a_gallery_of_0_3_0_is_searched_added_to_and_pruned(run, tmp_path):
    shutil.copyfile(RELEASED / "0.3.0/gallery.npz", "g.npz")
    path = "bounding_box_train/0006_c2s1_000003_00.jpg"
    ((hit,),) = mome.search(OTHER, "g.npz", OTHER.parent / "images" / path, k=1, cameras=["2"])
    assert hit.identity == "0006"
    assert hit.path == path
    assert hit.similarity == pytest.approx(1)
    assert run("photos", "--add", release=OTHER)[0] == 0
    assert mome.prune("g.npz", forget(tmp_path / "study", "0006")) == (4, 36)

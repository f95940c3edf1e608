"""`embed` files each photo under the right person, and a gallery records what made it."""

import shutil
from pathlib import Path

import numpy as np
import pytest

import mome
from errors import codes_in, raises_code
from mome.base.errors import InputError
from mome.models.network import Network
from mome.release.folder import Release, write_model
from mome.service.serve.gallery import Gallery
from own import photo, photos
from workspace import RELEASED

RELEASE = RELEASED / "0.2.0/bundle/release"


@pytest.fixture
def embed(cli):
    def call(*options, release=RELEASE, output="g.npz"):
        status, _, said = cli("embed", release, "photos", "-o", output, *options)
        return status, codes_in(said)

    return call


def lay_out(paths):
    for path in paths.split():
        photo(Path("photos", path), path)


def enrolled():
    return " ".join(np.load("g.npz")["identity"])


@pytest.mark.parametrize(
    ("paths", "people"),
    [
        ("alice/day1/0.png bob/day1/1.png bob/day2/1.png", "alice bob bob"),
        ("alice/0.png alice/1.png", "alice alice"),
        ("alice/0.png bob/0.png cy/0.png", "alice bob cy"),
        ("alice.png bob.png", "alice bob"),
        ("query/0001_c1s1_000151_01.jpg query/0002_c2s1_000301_01.jpg", "0001 0002"),
    ],
)
def test_a_plain_layout_needs_no_option(embed, paths, people):
    lay_out(paths)
    assert embed()[0] == 0
    assert enrolled() == people


@pytest.mark.parametrize(
    ("paths", "options", "people"),
    [
        ("day1/al/0.png day1/bo/0.png day2/al/0.png", ["--pattern", "*/{identity}/*"], "al bo al"),
        ("all/al/0.png all/bo/0.png", ["--pattern", "all/{identity}/*"], "al bo"),
        ("all/al_1.png all/bo_1.png", ["--pattern", "all/{identity}_*"], "al bo"),
        ("al_1.png al_2.png bo_1.png", ["--pattern", "{identity}_*"], "al al bo"),
        ("al_1.png bo_1.png", ["--pattern", "{identity,.+}.*"], "al_1 bo_1"),
        ("day1/0.png day2/0.png", ["--pattern", "{identity}/**"], "day1 day2"),
        ("al/0.png al/1.png bo.png", ["--by-folder"], "al al"),
        ("al/0001_c1s1_000151_01.jpg bo/0002_c1s1_000301_01.jpg", ["--by-folder"], "al bo"),
    ],
)
def test_an_ambiguous_layout_stops_until_an_option_settles_it(embed, paths, options, people):
    lay_out(paths)
    status, codes = embed()
    assert status == 2
    assert "ambiguous-people" in codes
    assert not Path("g.npz").exists()
    assert embed(*options)[0] == 0
    assert enrolled() == people


def test_a_gallery_is_overwritten_only_on_request(embed, tmp_path):
    photos(tmp_path / "photos", "ab", shots=2)
    embed()
    before = Path("g.npz").read_bytes()
    shutil.rmtree("photos/b")
    for options, code in ((), "output-exists"), (("--add", "--replace"), "bad-options"):
        status, codes = embed(*options)
        assert status == 2
        assert code in codes
    assert Path("g.npz").read_bytes() == before
    assert embed("--replace")[0] == 0
    assert enrolled() == "a a"


def variant(folder, resize=None, **settings):
    """Write a release with the same weights and other settings."""
    release = Release.open(RELEASE)
    model = release.description.model.model_copy(update=settings)
    spec = release.description.spec.model_copy(update={"model": model, "identities": ["a"]})
    write_model(folder, Network(spec, release.trunk()), [], "a test", resize=resize)
    return folder


@pytest.mark.parametrize("change", [{"mirror": True}, {"mean": [0.1] * 3}, {"resize": "bilinear"}])
def test_the_same_weights_with_other_settings_are_another_model(embed, cli, tmp_path, change):
    photos(tmp_path / "photos", "ab", shots=2)
    other = variant(tmp_path / "other", **change)
    assert mome.load(other).digest == mome.load(RELEASE).digest
    assert embed()[0] == embed(release=other, output="other.npz")[0] == 0
    with raises_code("other-model", *change):
        mome.search(other, "g.npz", "photos/a/0.png")
    assert "other-model" in embed("--add", release=other)[1]
    assert "different-models" in codes_in(cli("evaluate", "g.npz", "other.npz")[2])


def test_a_stored_gallery_gets_its_settings_once_every_row_is_embedded_again(embed, tmp_path):
    shutil.copyfile(RELEASED / "0.2.0/gallery.npz", "g.npz")
    photos(tmp_path / "photos", "ab", shots=2)
    assert embed("--add")[0] == 0
    assert Gallery.read(Path("g.npz")).settings == {}
    shutil.copytree(RELEASE.with_name("images"), "photos", dirs_exist_ok=True)
    assert embed("--add")[0] == 0
    assert Gallery.read(Path("g.npz")).settings == mome.load(RELEASE).settings


def test_no_damaged_byte_of_a_gallery_gives_a_traceback(embed, cli, tmp_path):
    lay_out("a.png")
    embed()
    good, file = Path("g.npz").read_bytes(), tmp_path / "broken.npz"
    for place in [*range(200), *range(len(good) - 450, len(good))]:
        file.write_bytes(good[:place] + bytes([good[place] ^ 0x41]) + good[place + 1 :])
        try:
            Gallery.read(file)
        except InputError as error:
            assert file.name in str(error)
    file.write_bytes(good[:-30])
    for command in (
        ("prune", file),
        ("embed", RELEASE, "photos", "-o", file, "--add"),
        ("search", RELEASE, file, "photos/a.png"),
        ("calibrate", RELEASE, file, "--false-match-rate", 0.5),
        ("head", "fit", file, "-o", "head", "--public"),
    ):
        status, _, error = cli(*command)
        assert status == 2
        assert file.name in error
    assert file.read_bytes() == good[:-30]


def test_a_stored_release_with_nan_does_not_load(tmp_path):
    release = Release.open(RELEASE)
    network = Network(release.description.spec.model_copy(update={"identities": ["a"]}))
    next(network.trunk.parameters()).data.fill_(float("nan"))
    write_model(tmp_path, network, [])
    with raises_code("not-finite", "core.safetensors"):
        mome.load(tmp_path)

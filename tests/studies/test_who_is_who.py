"""From a request to a purge, where names are used twice or people share frames."""

import json

import numpy as np
import pytest
from PIL import Image

import layouts
from errors import assert_said
from inprocess import build, make
from layouts import answers, listed, paste
from mome.config.data import Split
from mome.datasets.manifest import read_list, with_role
from mome.datasets.splits.roles import assign_roles
from mome.study.study import Study
from own import SMALL, change, photo, request

BOXES = ("data.format=manifest", "data.root=data/set/list.csv", "split.test_fraction=0")


@pytest.mark.parametrize("people", [1, 2])
def test_a_name_in_both_sets_is_one_person_or_two_as_the_user_says(cli, tmp_path, people):
    study = make(tmp_path, "custom", *SMALL)
    layouts.numbered_twice(root := study / "data/photos")
    request(study, "0007")
    status, _, warnings = cli("check", cwd=study)
    assert status == 0
    assert warnings.count("4 names") == 1
    build(study)

    request(study, "0003")
    assert cli("purge", "--sources", "--yes")[0] == 2
    error = assert_said(cli("check"), 2, "name-in-both-sets", "0003")
    paste(study, answers(error)[people - 1])
    assert len(assert_said(cli("check"), 0, "test-set-changed").splitlines()) == 1
    build(study)
    assert cli("purge", "--sources", "--yes")[0] == cli("check")[0] == 0
    assert cli("purge", "--sources", "--yes")[0] == 0
    left = [file.relative_to(root).parts[0] for file in sorted(root.glob("*/0003/*"))]
    assert left == (["gallery", "gallery", "query"] if people == 2 else [])
    assert cli("verify", "results/release", "--request", "data/request.csv")[0] == 0

    if people == 2:
        request(study, "test/0002")
        assert cli("purge", "--sources", "--yes")[0] == 0
        assert [folder.parent.name for folder in root.glob("*/0002")] == ["train"]


def test_a_purge_finds_a_persons_folders_by_the_pattern(cli, tmp_path):
    pattern = "data.pattern='cam{camera}/{identity}/*'"
    study = make(tmp_path, "custom", *SMALL, "data.format=pattern", pattern)
    layouts.cameras_first(root := study / "data/photos")
    photo(root / "cam1/0003/deeper/unread.png", "unread")
    request(study, "0003")
    assert cli("purge", "--sources", "--yes", cwd=study)[0] == 0
    assert not list(root.glob("*/0003"))
    assert len(list(root.rglob("*.png"))) == 27


@pytest.fixture
def tracked(tmp_path):
    study = make(tmp_path, "custom", *SMALL, *BOXES)
    layouts.tracked(study / "data/set")
    request(study, "t0")
    return study


def test_a_crop_that_overlaps_a_forgotten_person_goes_and_the_frames_are_named(cli, tracked):
    build(tracked)
    crops, overlapping = tracked / "data/crops", "img1/0-0.png@x6y2w6h20.bmp"
    frame = np.asarray(Image.open(tracked / "data/set/img1/0-0.png"))
    assert np.array_equal(Image.open(crops / overlapping), frame[2:22, 6:12])
    retained = read_list(tracked / "results/split/42/retain.csv")
    assert [i.path[:8] for i in retained if i.identity in ("t0", "t1")] == ["img1/0-1", "img1/0-2"]

    yours = json.loads(cli("inventory", "--json", cwd=tracked)[1])["yours"]
    frames = [tracked / path for path, why in yours.items() if "frame" in why]
    assert [file.name for file in frames] == ["0-0.png", "0-1.png", "0-2.png"]
    assert cli("purge", "--sources", "--yes")[0] == 2, "the frames remain"
    assert all(file.exists() for file in frames)

    def is_as_purged():
        status, _, warnings = cli("check")
        assert status == 0
        assert not warnings
        assert not [job for job in build(tracked) if job.startswith(("teachers", "core"))]
        assert read_list(tracked / "results/split/42/retain.csv") == retained
        return sorted(file.name[:10] for file in crops.glob("img1/0-*"))

    assert is_as_purged() == ["0-1.png@x6", "0-2.png@x6"]
    manifest = tracked / "data/set/list.csv"
    listed(manifest, [row for row in manifest.read_text().splitlines() if ",t0," not in row])
    assert is_as_purged() == ["0-1.png@x6", "0-2.png@x6"]
    for file in frames:
        file.unlink()
    assert is_as_purged() == ["0-1.png@x6", "0-2.png@x6"]
    manifest.unlink()
    assert cli("verify", "results/release")[0] == 0


def test_a_random_draw_bars_overlapping_crops_too(tracked):
    roles = assign_roles(Study(tracked).manifest, Split(seeds=[1], keep="all"), 1)
    forgotten = {int(image.identity[1:]) for image in with_role(roles, "forget")}
    beside = {f"t{person ^ 1}" for person in forgotten if person ^ 1 not in forgotten}
    assert beside and sorted(i.identity for i in with_role(roles, "excluded")) == sorted(beside)


def test_crops_are_source_data_that_follow_their_rows_and_frames(tracked):
    before = Study(tracked).manifest
    crops, manifest = tracked / "data/crops", tracked / "data/set/list.csv"
    Image.new("RGB", (6, 20)).save(crops / before[-1].path)
    photo(tracked / "data/set/img1/0-0.png", "another frame")
    manifest.write_text(manifest.read_text().replace("2-1.png,t4,0,2,6", "2-1.png,t4,-3,2,9"))
    after = Study(tracked).manifest
    differing = [new.path[5:8] for old, new in zip(before, after, strict=True) if old != new]
    assert differing == ["0-0", "0-0", "2-1", "4-2"]
    assert {image.sha256 for image in after if "2-1" in image.path} < {i.sha256 for i in before}
    assert len(list(crops.rglob("*.bmp"))) == 30


def test_a_frame_that_is_listed_without_its_suffix_may_be_deleted(tracked):
    manifest = tracked / "data/set/list.csv"
    manifest.write_text(manifest.read_text().replace(".png", ""))
    before = Study(tracked).manifest
    (tracked / "data/set/img1/3-1.png").unlink()
    assert Study(tracked).manifest == before


def test_a_request_for_a_test_identity_is_told_its_name(cli, tmp_path):
    study = make(tmp_path, "custom", *SMALL, "data.shared_names=different")
    layouts.numbered_twice(root := study / "data/photos")
    photo(root / "gallery/0040/0.png", "0040")
    request(study, "0040")
    assert_said(cli("check", cwd=study), 2, "unknown-name", "test/0040")
    change(study, 'split.absent=["0040"]')
    assert_said(cli("check"), 0, "absent-name-in-test-set", "test/0040")


@pytest.mark.parametrize(
    ("box", "path"),
    [("[4, 6, 11, 22]", "0.png@x4y6w7h16.bmp"), ("[400, 60, 12, 24]", "0.png")],
    ids=["corners", "cut already"],
)
def test_boxes_that_do_not_fit_their_images_are_asked_about(cli, tracked, box, path):
    rows = [f'{photo(tracked / f"data/{n}.png", str(n)).name},t{n % 8},"{box}"' for n in range(16)]
    listed(tracked / "data/list.csv", ["path,id,bbox", *rows])
    change(tracked, "data.root=data/list.csv")
    paste(tracked, answers(cli("check", cwd=tracked)[2])[0])
    assert Study(tracked).manifest[0].path == path

"""Published layouts are read rightly, as they come or with the settings that the stop prints."""

import json
import re
from itertools import product
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import layouts
from errors import codes_in, raises_code
from inprocess import make
from layouts import answers, drawn, listed, paste, scan
from mome.base.errors import InputError
from mome.base.progress import collect_warnings
from mome.config.data import FORMATS, Data, Split
from mome.config.params import load_settings
from mome.config.values import parse_yaml
from mome.datasets.ambiguous import AmbiguousLayout
from mome.datasets.manifest import with_role
from mome.datasets.patterns import Pattern
from mome.datasets.splits.feasibility import trainable_roles
from mome.datasets.splits.roles import NOBODY
from mome.study.presets import preset_text
from own import SMALL, photos, request

ODD = 'data/it\'s {a} "set": #1 $HOME\\ é\u2028'

# The format that a user would try first, the manifest if there is one, and whether that stops.
CASES = [
    (layouts.cameras_first, "folders", True),
    (layouts.places_first, "folders", True),
    (layouts.dates_first, "folders", True),
    (layouts.species_first, "folders", True),
    (layouts.halves_unlike, "folders", True),
    (layouts.cameras_inside, "folders", True),
    (layouts.lettered_cameras, "folders", True),
    (layouts.letters_in_names, "folders", True),
    (layouts.short_cameras_inside, "folders", True),
    (layouts.bare_cameras, "folders", True),
    (layouts.places_hold_files, "folders", True),
    (layouts.many_farms, "folders", True),
    (layouts.one_level_down, "folders", True),
    (layouts.joined_halves, "folders", True),
    (layouts.msmt17, "msmt17", False),
    (layouts.single_photos, "folders", False),
    (layouts.msmt17, "folders", True),
    (layouts.market_prepared, "market", True),
    (layouts.market_prepared, "folders", True),
    (layouts.counted_from_zero, "market", True),
    (layouts.mars, "folders", True),
    (layouts.names_in_files, "folders", True),
    (layouts.faces_in_one_folder, "folders", True),
    (layouts.competition, "train.csv", True),
    (layouts.competition, "folders", True),
    (layouts.counted_rows, "list.csv", True),
    (layouts.other_headings, "list.csv", True),
    (layouts.exported_boxes, "list.csv", False),
    (layouts.tracked, "list.csv", False),
    (layouts.spaced, "Anno/list.txt", True),
]


@pytest.mark.parametrize(("layout", "first", "stops"), CASES)
def test_a_layout_is_read_rightly_after_one_paste_at_most(tmp_path, layout, first, stops):
    format, root = (first, ODD) if first in FORMATS else ("manifest", f"{ODD}/{first}")
    settings = [f"data.format={format}", f"data.root={json.dumps(root)}"]
    listed(tmp_path / "params.yaml", [preset_text("custom", settings)])
    right = layout(tmp_path / ODD)

    def reading():
        data = load_settings(tmp_path / "params.yaml").data
        images = scan(tmp_path, data)
        return {image.path: image[2:] for image in images if image.role != "excluded"}

    if stops:
        with pytest.raises(InputError) as stopped:
            reading()
        paste(tmp_path, answers(str(stopped.value))[0])
    assert reading() == right


def test_check_stops_on_the_doubt_alone_and_then_finds_who_asked(cli, tmp_path):
    study = make(tmp_path, "custom", *SMALL)
    layouts.cameras_first(study / "data/photos")
    request(study, "0003")
    status, _, error = cli("check", cwd=study)
    assert status == 2
    assert error.count("cam1, cam2") == 1
    assert "absent" not in error
    paste(study, answers(error)[0])
    assert json.loads(cli("check", "--json")[1])["forgotten"]["people"] == {"0003": 3}


@pytest.fixture
def read(tmp_path):
    """The images and the warnings. `answer` picks the section to paste, if the reading stops."""

    def reading(format="folders", root="set", answer=None, **options):
        data, warnings = Data(format=format, root=root, height=8, width=8, **options), []
        try:
            with collect_warnings(warnings):
                return scan(tmp_path, data), warnings
        except InputError as error:
            if answer is None:
                raise
            pasted = parse_yaml(answers(str(error))[answer], "")["data"]
            return reading(**{k: v for k, v in pasted.items() if k not in ("height", "width")})

    return reading


@pytest.mark.parametrize(
    ("layout", "format", "root", "identity"),
    [
        (layouts.cameras_first, "folders", "set", "cam1"),
        (layouts.cameras_inside, "folders", "set", "p1"),
        (layouts.counted_rows, "manifest", "set/list.csv", "29"),
        (layouts.counted_from_zero, "market", "set", "0001"),
    ],
)
def test_a_user_who_knows_better_says_so_once(read, tmp_path, layout, format, root, identity):
    layout(tmp_path / "set")
    with pytest.raises(AmbiguousLayout):
        read(format, root)
    identities = {image.identity for image in read(format, root, answer=-1)[0]}
    assert identity in identities
    assert "0000" not in identities


@pytest.mark.parametrize(
    "paths",
    [
        [f"p{p}/{view}/1.png" for p, view in product(range(8), ("front", "side", "back"))],
        [f"p{p}/2025-0{month}/1.png" for p, month in product(range(8), range(1, 8))],
        [f"c{p}/c{p}_{n}.png" for p, n in product(range(8), range(3))],
        [f"{p}/DSC{n:04}.png" for p, n in product(("Val", "Nan", "Cam", "0", "0000"), range(3))],
        [f"p{p}/{year}/1.png" for p, year in product(range(8), range(2018, 2024))],
        [
            f"p{p}/{v}/1.png"
            for p, v in product(range(8), ("front", "back", "left", "right", "top"))
        ],
        [f"p{p}/nm-0{walk}/1.png" for p, walk in product(range(51), range(5))],
        [f"2021{p:04}/{n}.png" for p, n in product(range(1, 9), range(2))],
        [f"2019-{p:02}/{n}.png" for p, n in product(range(1, 15), range(2))],
        [f"p{p}/p{p}_2024_0{m}_05_{n}.png" for p, m, n in product(range(8), "123", "12")],
        [f"p{p}/p{p}_{view}_{n}.png" for p, view, n in product(range(8), "lr", "123")],
        [f"p{p}/vid{v}_{n}.png" for p, v, n in product(range(3), range(9), "12")],
        [f"p{p}/{n}.png" for p, n in product(range(4), "12")] + [f"p0/{a}/1.png" for a in "abcd"],
    ],
    ids=lambda paths: paths[-1],
)
def test_the_guard_is_quiet_on_folders_that_are_people(read, tmp_path, paths):
    drawn(tmp_path / "set", paths)
    images, warnings = read()
    assert {i.path: i.identity for i in images} == {p: p.split("/")[0] for p in paths}
    assert warnings == []


@pytest.mark.parametrize(
    ("label", "count", "stops"),
    [
        ("Unknown", 3, True),
        ("-1.0", 3, True),
        ("9999", 10, True),
        ("sin nombre", 20, True),
        ("p99", 20, False),
    ],
)
def test_a_label_that_may_be_nobody(read, tmp_path, label, count, stops):
    sizes = {f"p{person}": 3 for person in range(6)} | {label: count}
    drawn(tmp_path / "set", [f"{who}/{n}.png" for who, size in sizes.items() for n in range(size)])
    images, warnings = read(answer=0)
    assert len(images) == (18 if stops else 38)
    assert codes_in("".join(warnings)) == (set() if stops else {"large-identity"})


def test_the_settings_in_the_manual_read_their_layouts(read, tmp_path):
    manual = (Path(__file__).parents[3] / "docs/reference/data.md").read_text(encoding="utf-8")
    cells = re.findall(r"\| (`format: .*`) \|$", manual, re.MULTILINE)
    in_order = "duke counted_from_zero market_prepared msmt17 mars cameras_first names_in_files"
    in_order += " single_photos spaced competition counted_rows exported_boxes tracked"
    for cell, name in zip(cells, in_order.split(), strict=True):
        right = getattr(layouts, name)(root := tmp_path / name)
        settings = parse_yaml("\n".join(re.findall("`(.*?)`", cell)), "")
        lists = (file for file in root.rglob("*") if file.suffix in (".csv", ".txt"))
        images, _ = read(root=str(next(lists) if "manifest" in cell else root), **settings)
        assert {i.path: i[2:] for i in images if i.role != "excluded"} == right, name


def test_only_market_1501_is_held_to_its_counts(read, tmp_path):
    for folder in ("DukeMTMC-reID", "Market-1501-v15.09.15"):
        layouts.duke(tmp_path / folder)
    assert read("market", "DukeMTMC-reID")[1] == []
    warning = read("market", "Market-1501-v15.09.15")[1][0]
    assert codes_in(warning) == {"unexpected-counts"}
    assert "12,936" in warning


@pytest.mark.parametrize(
    ("pattern", "path", "fields"),
    [
        ("{role}/{identity}_*_c{camera}_*", "train/007_2_c11_9.png", ("train", "007", "11")),
        ("{identity}_c{camera}*", "0002_c12s1_1.jpg", ("0002", "12")),
        ("{identity}_{camera}", "a_left.jpg", ("a", "left")),
        ("{identity}/{identity}_*", "a_b/a_b_1.jpg", ("a_b",)),
        ("{identity}/{identity}_*", "a/b_1.jpg", None),
        ("{identity}/*", "a/b/1.jpg", None),
        ("{identity,.+}.jpg", "a/1.jpg", None),
        ("{identity}/**", "a/b/c/1.jpg", ("a",)),
        (r"{{x}} (1)/{identity,\d{2}}*", "{x} (1)/1234.jpg", ("12",)),
    ],
)
def test_what_a_pattern_reads(pattern, path, fields):
    read = Pattern(pattern).read(path)
    assert (read and tuple(read.values())) == fields


def test_patterns_count_what_they_miss_and_refuse_what_they_cannot_mean(read, tmp_path):
    drawn(tmp_path / "set", ["a/p/1.png", "a/p/2.png", "b/q-1.png", "b/q-2.png", "stray.png"])
    images, (warning,) = read("pattern", pattern=["a/{identity}/*", "b/{identity}-*"])
    assert [image.identity for image in images] == ["p", "p", "q", "q"]
    assert codes_in(warning) == {"ignored-files"}
    assert warning.endswith(": stray.png")
    for pattern, code, named in [
        ("{identiy}/*", "bad-pattern", "identity?"),
        ("{identity,(}/*", "bad-pattern", "{identity,(}/*"),
        ("c/{identity}/*", "no-images", "a/p/1.png"),
        ("*/*", "bad-pattern", "{identity}"),
    ]:
        with raises_code(code, named):
            read("pattern", pattern=pattern)
    for setting in ("data.pattern={identity}", "data.nobody=[0000]", "data.roles={0: train}"):
        with raises_code("bad-setting", "quotes"):
            preset_text("custom", [setting])


def test_a_name_that_a_pattern_may_cut_short_is_asked_about(read, tmp_path):
    right = layouts.faces_in_one_folder(tmp_path / "set")
    for answer, expected in enumerate(
        [{record[0] for record in right.values()}, {p[:3] for p in right}]
    ):
        images, _ = read("pattern", pattern="{identity}_*", answer=answer)
        assert {image.identity for image in images} == expected


def test_train_val_and_test(read, tmp_path):
    parts = {"Train": "abc", "val": "a", "test": ["d", "e", "unknown"]}
    rows = [
        (f"{r}{p}{n}.png", p, r) for r, people in parts.items() for p in people for n in range(8)
    ]
    drawn(tmp_path / "set", [row[0] for row in rows])
    listed(tmp_path / "set/list.txt", ["file name split", *map(" ".join, rows)])

    def counts(**options):
        images, warnings = read("manifest", "set/list.txt", nobody=["unknown"], **options)
        roles = trainable_roles(images, Split(seeds=[1], keep="all"), 1, NOBODY, 2, named=True)
        wanted = ("retain", "excluded", "query", "gallery")
        return [len(with_role(roles, role)) for role in wanted], len(warnings)

    assert counts() == ([24, 8, 4, 20], 1)
    assert counts(roles={"VAL": "train"}) == ([32, 0, 4, 20], 0)


@pytest.mark.parametrize(
    ("name", "text", "code", "named"),
    [
        ("gt.txt", "1,1,912,484,97,109,0,7,1", "unsupported-annotations", "MOT"),
        ("coco.json", '{"images": []}', "unsupported-annotations", "COCO"),
        ("list.txt", "a.png Zoë Li", "ambiguous-column", "Zoë Li"),
        ("list.csv", "path,id,bbox\na.png,p,0.1 0.1 0.5 0.5", "bad-row", "fractions"),
        ("list.csv", "path,id,x,y,w,h\na.png,p,1,1,0,5", "bad-row", "width"),
        ("list.csv", "path,id,x,y,w,h\na.png,p,1,1,,5", "bad-row", "four"),
        ("list.csv", "path,id,cx,cy,w,h\na.png,p,5,5,2,2", "unread-column", "cx, cy, w, h"),
        (
            "list.csv",
            "path,id,at\na.png,p,{x: 1 y: 2}\na.png,p,{x: 3 y: 2}",
            "unread-column",
            "column at",
        ),
        ("list.csv", "path,id\ntwice,p", "bad-row", "suffix"),
    ],
)
def test_a_manifest_that_cannot_be_read_says_why(read, tmp_path, name, text, code, named):
    drawn(tmp_path, ["a.png", "twice.png", "twice.jpg"])
    listed(tmp_path / name, [text])
    with raises_code(code, named):
        read("manifest", name, confirmed=["people"])


@pytest.mark.parametrize(
    ("header", "box"),
    [
        ("", "2,3,4,5"),
        ("file,name,width,height,xmin,ymin,xmax,ymax", "12,24,2,3,6,8"),
        ("file,name,width,height,x0,y0,x1,y1", "12,24,2,3,6,8"),
        ("file,name,bboxX,bboxY,bboxW,bboxH", "2,3,4,5"),
        ("file,name,face_y,face_x,face_h,face_w", "3,2,5,4"),
        ("file,name,img_width,img_height,roi_x,roi_y,roi_w,roi_h", "12,24,2,3,4,5"),
        ("file,name,bbox_0,bbox_1,bbox_2,bbox_3", "2,3,4,5"),
        ("file,name,xtl,ytl,xbr,ybr", "2,3,6,8"),
        ("file,track_id,bb_left,bb_top,bb_width,bb_height", "2,3,4,5"),
    ],
)
def test_a_box_under_any_headings(read, tmp_path, header, box):
    files = drawn(tmp_path, [f"{n}.png" for n in range(6)])
    listed(tmp_path / "list.csv", [header, *(f"{f},p{n % 3},{box}" for n, f in enumerate(files))])
    assert read("manifest", "list.csv", answer=0)[0][0][::2] == (
        "0.png@x2y3w4h5.bmp",
        "p0",
        "train",
    )


def test_corners_in_one_cell_are_known_by_their_heading(read, tmp_path):
    files = drawn(tmp_path, [f"{n}.png" for n in range(6)])
    rows = (f"{file},p{n % 3},2 3 6 {8 + n}" for n, file in enumerate(files))
    listed(tmp_path / "list.csv", ["path,id,bbox_xyxy", *rows])
    assert read("manifest", "list.csv", answer=0)[0][0].path == "0.png@x2y3w4h5.bmp"


@pytest.mark.parametrize(
    ("header", "row", "stops"),
    [
        ("path,name,individual_id", "{path},kind{camera},{who}", True),
        ("id,path,individual", "{who}{camera},{path},{who}", True),
        ("path,id,individual", "{path},{who},ewe {who}", False),
        ("path,id,animal", "{path},{who},kind{camera}", False),
        ("path,id,CamNo,isTrain", "{path},{who},{camera},{trained}", True),
        ("path,id,cam,is_test", "{path},{who},{camera},{tested}", True),
        ("40\nimage_name item_id evaluation_status", "{path}   {who} {role}", True),
        ("", "{path},{who},{role}", True),
        ("", "{path} {number} {who}", True),
        ("", "{path} {camera} {who}", True),
        ("", "{path} {who} {camera}", False),
    ],
)
def test_each_column_is_read_as_what_it_holds(read, tmp_path, header, row, stops):
    rows, right = [header], {}
    for number, (who, camera, _) in enumerate(product("0123456789", "12", "ab")):
        path, role = f"{number}.png", "train" if who < "4" else "test"
        cells = {"path": path, "number": number, "who": who, "camera": camera, "role": role}
        rows.append(row.format(**cells, trained=int(who < "4"), tested=who >= "4"))
        has_camera, has_role = re.search("[, ]{camera", row), re.search("role|trained|tested", row)
        right[path] = (who, camera if has_camera else "", role if has_role else "train")
    drawn(tmp_path, right)
    listed(tmp_path / "list.txt", rows)
    if stops:
        with pytest.raises(InputError):
            read("manifest", "list.txt")
    images, _ = read("manifest", "list.txt", answer=0 if stops else None)
    assert {image.path: image[2:] for image in images} == right


def test_a_column_that_flags_the_training_rows(read, tmp_path):
    files = drawn(tmp_path, [f"{n}.png" for n in range(10)])
    rows = (f"{file},p{n // 2},{n < 6}" for n, file in enumerate(files))
    listed(tmp_path / "list.csv", ["path,id,is_train", *rows])
    assert [i.role for i in read("manifest", "list.csv", answer=0)[0]] == ["train"] * 6 + [
        "test"
    ] * 4


def test_each_problem_and_warning_is_said_once(cli, tmp_path):
    study = make(tmp_path, "custom", *SMALL, "data.format=manifest", "data.root=data/list.csv")
    rows = [f"{n}.png,p{n % 9}" for n in range(90)]
    listed(study / "data/list.csv", ["path,id", *rows, *(f"x{n}.png," for n in range(40))])
    request(study, "p1")
    status, _, error = cli("check", cwd=study)
    assert status == 2, error
    assert len(error.splitlines()) == 2, error
    assert "lacks 90 of the 90 files" in error
    assert "and 35 more: no path or no identity" in error

    cli("use", "custom", *(f"--set={setting}" for setting in SMALL))
    listed(photos(study / "data/photos") / "7/notes.txt", ["notes"])
    listed(study / "data/request.csv", ["Removals", "identity", "nobody at all"])
    error = cli("check")[2]
    assert [error.count(said) for said in ("notes.txt", "[title-row]", "matches no")] == [1, 1, 1]


def test_check_shows_what_it_read_and_a_purge_removes_the_sheet(cli, tmp_path):
    study = make(tmp_path, "custom", *SMALL)
    root = photos(study / "data/photos")
    Image.new("RGB", (12, 24), "lime").save(root / "Zoë Li/0.png")
    Image.fromarray(np.arange(288, dtype=np.uint16).reshape(24, 12)).save(root / "7/0.png")
    request(study, "007", "Zoë Li")
    _, out, warnings = cli("check", cwd=study)
    assert ["007", "-", "train", "007/0.png"] in map(str.split, out.splitlines())
    assert "scaled from its lowest value to its highest: 7/0.png" in warnings
    (sheet,) = json.loads(cli("check", "--json")[1])["read"]["contact_sheets"]
    pixels = np.asarray(Image.open(study / sheet))
    assert len(pixels) == 100 * (2 + 5)
    assert tuple(pixels[150, 260]) == (0, 255, 0)
    assert cli("purge", "--yes")[0] == 0
    assert not (study / sheet).exists()

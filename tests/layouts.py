"""Look-alikes of published layouts. Each writes its files, and returns their right reading.

A reading has the identity, camera and role of each file that is used.
"""

import re
from itertools import product

from mome.base.digest_cache import DigestCache
from mome.base.errors import Problems
from mome.config.data import Data
from mome.datasets import tables
from mome.datasets.layouts.reading import image_root
from mome.datasets.scan import scan_images
from mome.datasets.source import Source
from own import photo

TRAINED, TESTED = range(10), range(10, 14)


def scan(study, data):
    """Read and digest the images as a build does, and raise any problem."""
    result = scan_images(image_root(study, data), data, DigestCache(study / "cache.json"), study)
    if result.problems:
        raise Problems(result.problems)
    return result.images


def read_manifest(file):
    """Read a manifest whose images need not exist, and raise any problem."""
    data = Data(format="manifest", root=str(file), height=8, width=8)
    source = Source(file.parent, data, DigestCache(file.parent / "cache.json"), file.parent)
    images = tables.read(source)
    if source.problems:
        raise Problems(source.problems)
    return images


def drawn(root, reading, *others):
    for path in (*reading, *others):
        photo(root / path, path)
    return reading


def listed(file, lines):
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text("\n".join(lines) + "\n", encoding="utf-8")


def role_of(person, shot):
    return "train" if person in TRAINED else "gallery" if shot else "query"


def cameras_first(root):
    shots = product((1, 2, 3), TRAINED)
    return drawn(root, {f"cam{c}/{p:04}/01.png": (f"{p:04}", str(c), "train") for c, p in shots})


def places_first(root):
    shots = product(("north gate", "hall", "yard"), TRAINED)
    return drawn(root, {f"{c}/ewe {p}/a.png": (f"ewe {p}", c, "train") for c, p in shots})


def dates_first(root):
    shots = product(("2025-03-01", "2025-03-08"), TRAINED)
    return drawn(root, {f"{day}/p{p}/a.png": (f"p{p}", "", "train") for day, p in shots})


def species_first(root):
    shots = product(("cat", "dog"), range(5), "ab")
    return drawn(root, {f"{k}/{k}{p}/{s}.png": (f"{k}{p}", "", "train") for k, p, s in shots})


def halves_unlike(root):
    trained = {f"train/{p:03}/{s}.png": (f"{p:03}", "", "train") for p, s in product(TRAINED, "ab")}
    shots = product(TESTED, "ABC")
    return drawn(
        root, trained | {f"test/{c}/{p:03}/a.png": (f"{p:03}", c, "test") for p, c in shots}
    )


def cameras_inside(root):
    shots = product("ab", TRAINED)
    return drawn(root, {f"p{p}/cam_{c}/1.png": (f"p{p}", c, "train") for c, p in shots})


def lettered_cameras(root):
    shots = product("AB", TRAINED, "12")
    return drawn(root, {f"Cam{c}/p{p}_{s}.png": (f"p{p}", c, "train") for c, p, s in shots})


def letters_in_names(root):
    shots = product("AB", TRAINED)
    return drawn(root, {f"p{p}/p{p}_cam{c}_1.png": (f"p{p}", c, "train") for c, p in shots})


def short_cameras_inside(root):
    shots = product("12", TRAINED)
    return drawn(root, {f"p{p}/c{c}/1.png": (f"p{p}", c, "train") for c, p in shots})


def bare_cameras(root):
    """As MSMT17's: the identity, a counter and the camera."""
    shots = (
        (f"{p + 1:04}", s, f"{(p + s // 2) % 4 + 1:02}") for p, s in product(TRAINED, range(4))
    )
    return drawn(root, {f"{p}/{p}_{s:03}_{c}_0113noon.png": (p, c, "train") for p, s, c in shots})


def places_hold_files(root):
    shots = product(("barn", "gate"), TRAINED, "12")
    return drawn(root, {f"{c}/ewe{p}_{s}.png": (f"ewe{p}", c, "train") for c, p, s in shots})


def many_farms(root):
    shots = product(range(9), "ab", "12")
    return drawn(root, {f"farm{f}/{p}{f}/{s}.png": (f"{p}{f}", "", "train") for f, p, s in shots})


def one_level_down(root):
    reading = {f"all/p{p}/{s}.png": (f"p{p}", "", "train") for p, s in product(TRAINED, "123")}
    return drawn(root, reading, "docs/logo.png")


def joined_halves(root):
    shots = ((p, "train" if p in TRAINED else "test") for p in (*TRAINED, *TESTED))
    return drawn(
        root, {f"{r}set/p{p}/{s}.png": (f"p{p}", "", r) for (p, r), s in product(shots, "12")}
    )


def msmt17(root):
    reading, lists = {}, {name: [] for name in ("train", "val", "query", "gallery")}
    for person, shot in product((*TRAINED, *TESTED), range(3)):
        role, label = role_of(person, shot), person % 10
        name = f"{label:04}/{label:04}_{shot:03}_{shot + 1:02}_0113noon_0420_1.jpg"
        lists["val" if role == "train" and not shot else role].append(f"{name} {label}")
        half, apart = ("train", "") if role == "train" else ("test", "test/")
        reading[f"MSMT17_V2/mask_{half}_v2/{name}"] = (f"{apart}{label:04}", str(shot + 1), role)
    for name, lines in lists.items():
        listed(root / f"MSMT17_V2/list_{name}.txt", lines)
    return drawn(root, reading)


def numbered_twice(root):
    """As it is read until the user says that the test set has other people."""
    shots = ((p % 10, s, role_of(p, s)) for p, s in product((*TRAINED, *TESTED), range(3)))
    return drawn(root, {f"{r}/{p:04}/{p:04}_{s}.png": (f"{p:04}", "", r) for p, s, r in shots})


def market_prepared(root):
    reading, unused = {}, ["gallery/-1/-1_c2s1_7.png"]
    for person, shot in product((*TRAINED, *TESTED), range(3)):
        role, name = role_of(person, shot), f"{person + 1:04}/{person + 1:04}_c{shot + 1}s2_9.png"
        folder = "train_all" if role == "train" else role
        reading[f"{folder}/{name}"] = (name[:4], str(shot + 1), role)
        unused += [f"{'train' if shot else 'val'}/{name}"] * (role == "train")
    reading["gallery/0000/0000_c2s1_7.png"] = ("0000", "2", "gallery")
    return drawn(root, reading, *unused)


def counted_from_zero(root):
    folders = {"train": "bounding_box_train", "query": "query", "gallery": "bounding_box_test"}
    shots = ((p, s, role_of(p, s)) for p, s in product((*TRAINED, *TESTED), range(3)))
    names = {f"{folders[r]}/{p:04}_c{s + 1}_0.png": (f"{p:04}", str(s + 1), r) for p, s, r in shots}
    return drawn(root, names)


def mars(root):
    reading = {"bbox_test/0000/0000C1T0001F001.png": ("0000", "1", "gallery")}
    for person, camera in product((*TRAINED, *TESTED), "12"):
        half, who = "train" if person in TRAINED else "test", f"{person + 1:04}"
        reading[f"bbox_{half}/{who}/{who}C{camera}T0002F001.png"] = (who, camera, half)
    return drawn(root, reading, "bbox_test/00-1/00-1C1T0001F001.png")


def single_photos(root):
    names = [f"{a}_{b}" for a, b in product(("Oak", "Elm"), "ABCDEF")] + ["Fir_A"] * 9
    return drawn(root, {f"{p}/{p}_{n:04}.png": (p, "", "train") for n, p in enumerate(names)})


def duke(root):
    parts = {"bounding_box_train": "train", "query": "query", "bounding_box_test": "gallery"}
    shots = ((part, role, "0001" if role == "train" else "0002") for part, role in parts.items())
    return drawn(root, {f"{part}/{p}_c2_f0046182.png": (p, "2", role) for part, role, p in shots})


def names_in_files(root):
    shots = product(TRAINED, "123")
    return drawn(root, {f"red_cow{p}_c{c}s1_0.png": (f"red_cow{p}", c, "train") for p, c in shots})


def faces_in_one_folder(root):
    shots = product(("oak_a", "oak_b", "elm", "fir_a", "fir_b", "ash", "yew", "box"), range(3))
    return drawn(root, {f"{p}_{s:04}.png": (p, "", "train") for p, s in shots})


def competition(root):
    labels = [f"w_{p:x}f" for p in TRAINED] * 3 + ["new_whale"] * 20
    rows = {f"{number * 104729:x}.png": label for number, label in enumerate(labels)}
    listed(root / "train.csv", ["Image,Id", *map(",".join, rows.items())])
    drawn(root / "train", rows)
    return {path: (label, "", "train") for path, label in rows.items() if label != "new_whale"}


def counted_rows(root):
    reading = {f"all/{row}.png": (str(row % 10), "", "train") for row in range(30)}
    rows = (f"{row},{path},{record[0]}" for row, (path, record) in enumerate(reading.items()))
    listed(root / "list.csv", ["id,path,label", *rows])
    return drawn(root, reading)


def other_headings(root):
    """With no suffixes, and a column for the camera under a name of its own."""
    reading = {f"pics/x{n}.png": (f"d{n % 10}", f"k{n // 10}", "train") for n in range(30)}
    rows = (f"{path[5:-4]};dolphin;{who};{camera}" for path, (who, camera, _) in reading.items())
    listed(root / "list.csv", ["key;species;individual_id;camera_name", *rows])
    return {path[5:]: record for path, record in drawn(root, reading).items()}


def exported_boxes(root):
    rows, reading = [",identity,path,bbox,split"], {}
    for row, (person, _) in enumerate(product((*TRAINED, *TESTED), range(3))):
        half = "train" if person in TRAINED else "test"
        rows.append(f'{row},z{person},f/{row}.JPG,"[2.0, {row % 5}, 8.2, 16]",{half}')
        photo(root / f"f/{row}.JPG", str(row))
        reading[f"f/{row}.JPG@x2y{row % 5}w8h16.bmp"] = (f"z{person}", "", half)
    listed(root / "list.csv", rows)
    return reading


def tracked(root):
    """People 0 and 1 share frames, as do 2 and 3, and so on. Their boxes meet in the first."""
    rows, reading = ["path,id,x,y,w,h"], {}
    for person, shot in product(TRAINED, range(3)):
        frame, x, w = (
            f"img1/{person // 2}-{shot}.png",
            person % 2 * 6,
            6 + (not shot and not person % 2),
        )
        rows.append(f"{frame},t{person},{x},2,{w},20")
        photo(root / frame, frame)
        reading[f"{frame}@x{x}y2w{w}h20.bmp"] = (f"t{person}", "", "train")
    listed(root / "list.csv", rows)
    return reading


def spaced(root):
    reading = {f"face {n:03}.png": (str(500 + n % 10), "", "train") for n in range(30)}
    listed(root / "Anno/list.txt", [f"{path}  {record[0]} " for path, record in reading.items()])
    return drawn(root / "img_align_celeba", reading)


def answers(message):
    """Each data section that a message prints."""
    return re.findall(r"^data:\n(?:  .*\n)+", message + "\n", re.MULTILINE)


def paste(study, section):
    params = study / "params.yaml"
    (old,) = answers(text := params.read_text(encoding="utf-8"))
    params.write_text(text.replace(old, section), encoding="utf-8")

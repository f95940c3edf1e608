"""Tiny datasets in each reader's layout. An identity is a colour under noise."""

import io
import pickle
import tarfile

import numpy as np
from PIL import Image


def pixels(identity, shot, side=(16, 8)):
    colour = np.random.default_rng(identity).integers(40, 215, 3)
    noise = np.random.default_rng([identity, shot]).integers(-40, 40, (*side, 3))
    return (colour + noise).astype(np.uint8)


def draw(path, identity, shot, mode="RGB"):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels(identity, shot)).convert(mode).save(path)


def _named(root, folders, name):
    train, query, gallery = folders
    names = []
    for identity in range(1, 19):
        for shot in range(4):
            folder = train if identity <= 12 else gallery if shot else query
            names.append(f"{folder}/{name(identity, shot % 2 + 1, shot)}")
            draw(root / names[-1], identity, shot)
    return names


def market(root):
    folders = ("bounding_box_train", "query", "bounding_box_test")
    _named(root, folders, "{:04d}_c{}s1_{:06d}_00.jpg".format)
    return root


def veri(root):
    """With keypoint files that lack the first image."""
    folders = ("image_train", "image_query", "image_test")
    names = _named(root / "VeRi", folders, "{:04d}_c{:03d}_{:08d}_0.jpg".format)
    lines = [f"VeRi/{name} {'-1 ' * 40}{number % 4}\n" for number, name in enumerate(names)][1:]
    (root / "keypoint_train.txt").write_text("".join(lines[:47]))
    (root / "keypoint_test.txt").write_text("".join(lines[47:]))
    return root


def regdb(root):
    """Trial 1 trains on people 1 to 12, and trial 2 on 7 to 18."""
    (root / "idx").mkdir(parents=True)
    for modality in ("Visible", "Thermal"):
        files = {p: [f"{modality}/{p}/male_{s}_{p}.bmp" for s in range(3)] for p in range(1, 19)}
        for person, own in files.items():
            for shot, name in enumerate(own):
                draw(root / name, person, shot, "L" if modality == "Thermal" else "RGB")
        for trial, trained in ((1, range(1, 13)), (2, range(7, 19))):
            for half, people in (
                ("train", trained),
                ("test", [p for p in files if p not in trained]),
            ):
                lines = [
                    f"{name} {label}\r\n" for label, p in enumerate(people) for name in files[p]
                ]
                (root / f"idx/{half}_{modality.lower()}_{trial}.txt").write_text("".join(lines))
    return root


CLASSES = ["ant", "bee", "cat", "dog", "eel", "fox"]


def class_folders(root):
    for number, name in enumerate(CLASSES):
        for shot in range(8):
            draw(root / ("train" if shot < 5 else "test") / name / f"{shot}.png", number, shot)
    return root


def cifar_files(dataset):
    """The archive's members, by name. Every batch has one image of each class."""
    hundred = dataset == "cifar100"
    batches = [f"data_batch_{n}" for n in range(1, 6)] + ["test_batch"]
    prefix, files = "fine_" * hundred, {}
    for shot, name in enumerate(["train", "test"] if hundred else batches):
        labels = list(range(len(CLASSES))) * (4 if name == "train" else 1)
        rows = [
            pixels(y, 100 * shot + i, (32, 32)).transpose(2, 0, 1) for i, y in enumerate(labels)
        ]
        files[name] = {"data": np.reshape(rows, (-1, 3072)), f"{prefix}labels": labels}
    files["meta" if hundred else "batches.meta"] = {f"{prefix}label_names": CLASSES}
    return {name: pickle.dumps(content, protocol=2) for name, content in files.items()}


def cifar_archive(root, dataset="cifar10", files=None):
    root.mkdir(parents=True, exist_ok=True)
    path = root / f"cifar-{dataset[5:]}-python.tar.gz"
    with tarfile.open(path, "w:gz") as archive:
        for name, content in (files or cifar_files(dataset)).items():
            member = tarfile.TarInfo(f"cifar/{name}")
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return path


def tinyimagenet(root):
    """With a class that `wnids.txt` does not list, and some grey images."""
    base, codes, annotations = root / "tiny-imagenet-200", [f"n0{n}" for n in range(7)], []
    for number, code in enumerate(codes):
        for shot in range(5):
            name = f"train/{code}/images/{code}_{shot}.JPEG"
            draw(base / name, number, shot, "RGB" if shot else "L")
        (base / f"train/{code}/{code}_boxes.txt").touch()
    for shot in range(12):
        draw(base / f"val/images/val_{shot}.JPEG", shot % 6, 10 + shot)
        annotations.append(f"val_{shot}.JPEG\t{codes[shot % 6]}\t0\t0\t63\t63\n")
    (base / "wnids.txt").write_text("\n".join(reversed(codes[:6])))
    (base / "val/val_annotations.txt").write_text("".join(annotations))
    return root

"""This module finds the rows that the features' model trained on. A head cannot remove those."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from mome.audit.arrays import Arrays
from mome.base.errors import InputError
from mome.datasets.manifest import ImageRecord, digest_of_list_file, read_list
from mome.datasets.names import normalise
from mome.service.kept_releases import Archive, identify_release


def learnt_rows(arrays: Arrays, study: Path | None, *, public: bool) -> NDArray[np.bool_] | None:
    """Mark those rows, or return `None` for a public model. A known Core is always checked."""
    trained = None
    if study is not None:  # or a release inside one
        trained = _trained_on(arrays.model, [study, *study.resolve().parents[:2]])
        if trained is None:
            raise InputError(
                f"--study: {study} has no release that made {arrays.file}.", "unknown-model"
            )
    around = [Path.cwd(), *Path.cwd().parents, *arrays.file.resolve().parents]
    if (trained := trained or _trained_on(arrays.model, dict.fromkeys(around))) is None:
        if public:
            return None
        why = f"no release here is {arrays.model[:16]}" if arrays.model else "it names none"
        raise InputError(
            f"{arrays.file}: its model is unknown ({why}), and may have trained on these people. "
            "Name the Core's study or bundle with --study; or, if the model never saw these "
            "images or people, give --public.",
            "unknown-model",
        )
    names, digests = {normalise(i.identity) for i in trained}, [i.sha256 for i in trained]
    # A photo gives a person away even where the two have different names.
    seen = arrays.identity[np.isin(arrays.sha256, digests) if arrays.sha256 is not None else []]
    # Arrays from elsewhere may hold 0042 as 42.
    present = set(np.unique(arrays.identity).tolist())
    names |= {name.lstrip("0") or "0" for name in names - present if name.isdecimal()}
    known = [name for name in present if normalise(name) in names]
    return np.isin(arrays.identity, [*known, *seen])


def _trained_on(digest: str | None, folders: Iterable[Path]) -> list[ImageRecord] | None:
    """Return a release's training images, from the first study or bundle here that has them."""
    without_lists = None
    for folder in folders if digest else ():
        archive = Archive(folder)
        location = archive.folder(digest or "") or folder / "release"
        if (release := identify_release(location)) and release.digest == digest:
            bundled = {digest_of_list_file(f): read_list(f) for f in folder.glob("retain.csv")}
            lists = [archive.images(key) or bundled.get(key) for key in release.data]
            if lists and all(lists):
                return [image for images in lists for image in images or ()]
            without_lists = location
    if without_lists:
        raise InputError(
            f"the features come from {without_lists}, but its list of training images is not "
            "with it, so no removal can be certified. Name its study or bundle with --study.",
            "list-missing",
        )
    return None

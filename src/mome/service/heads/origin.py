"""Which rows the features' own model trained on. Removing those from a head would prove nothing."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from mome.audit.arrays import Arrays
from mome.base.errors import InputError
from mome.base.formats import header_of
from mome.datasets.manifest import ImageRecord, digest_of_list_file, read_list
from mome.datasets.names import normalise
from mome.service.ledger import Ledger

_RELEASES = ("results/release", "release", ".mome/store/release/*/0")
_LISTS = (
    "results/split/*/retain.csv",
    "retain.csv",
    ".mome/lists/*.csv",
    ".mome/store/split/*/*.csv",
)


def learnt_rows(arrays: Arrays, study: Path | None, *, public: bool) -> NDArray[np.bool_] | None:
    """`None` for a public model. A Core that can be found is checked, whatever the user says."""
    trained = None
    if study is not None:  # or a release inside one
        trained = _trained_on(arrays.model, [study, *study.resolve().parents[:2]])
        if trained is None:
            raise InputError(f"--study: {study} has no release that made {arrays.file}.")
    around = [Path.cwd(), *Path.cwd().parents, *arrays.file.resolve().parents]
    if (trained := trained or _trained_on(arrays.model, dict.fromkeys(around))) is None:
        if public:
            return None
        why = (
            f"no release here has its digest, {arrays.model[:16]}"
            if arrays.model
            else "it has none"
        )
        raise InputError(
            f"{arrays.file}: its model is unknown ({why}), and may have trained on these people. "
            "Name the Core's study or bundle with --study; or, if the model never saw these "
            "images or people, give --public."
        )
    names, digests = {normalise(i.identity) for i in trained}, [i.sha256 for i in trained]
    # A photo gives a person away even where the two have different names.
    seen = arrays.identity[np.isin(arrays.sha256, digests) if arrays.sha256 is not None else []]
    # Arrays from elsewhere may hold 0042 as 42.
    own = set(np.unique(arrays.identity).tolist())
    names |= {name.lstrip("0") or "0" for name in names - own if name.isdecimal()}
    known = [name for name in own if normalise(name) in names]
    return np.isin(arrays.identity, [*known, *seen])


def is_from(digest: str | None, study: Path) -> bool:
    """Whether a model is one of a study's releases, past or present."""
    weights = (file for place in _RELEASES for file in study.glob(f"{place}/core.safetensors"))
    present = ((header_of(file) or {}).get("described", {}).get("digest") for file in weights)
    past = (release.digest for release in Ledger.of(study).content.releases)
    return digest is not None and digest in (*present, *past)


def _trained_on(digest: str | None, folders: Iterable[Path]) -> list[ImageRecord] | None:
    found = None
    for folder in folders if digest else ():
        for weights in (w for p in _RELEASES for w in folder.glob(f"{p}/core.safetensors")):
            header = header_of(weights) or {}
            if header.get("described", {}).get("digest") != digest:
                continue
            lists = {digest_of_list_file(file): file for p in _LISTS for file in folder.glob(p)}
            if header["data"] and set(header["data"]) <= lists.keys():
                return [image for key in header["data"] for image in read_list(lists[key])]
            found = weights.parent
    if found:
        raise InputError(
            f"the features come from {found}, but the list of images that it trained on is not "
            "with it, so no removal can be certified. Name its study or bundle with --study."
        )
    return None

"""Exporting all that a replay needs on another machine. A bundle holds data, and no code."""

import shutil
import tempfile
from pathlib import Path

from mome.base.errors import InputError
from mome.base.files import write_json, write_text
from mome.certify.evidence import BUNDLE, Evidence
from mome.certify.replay import Mismatch, checked_images, checked_start
from mome.certify.verify import open_certified
from mome.cluster.environment import PINNED, versions
from mome.datasets.manifest import write_list
from mome.release.folder import CERTIFICATE, DESCRIPTION, WEIGHTS

_README = """\
# A mome replay bundle

With mome {package} installed from a source that you trust:

    mome verify release --bundle .

That trains the model in `release/` again from `images/`, and compares digests. It runs nothing
from this folder. Equal bytes can be expected {where}.

`images/` shows the people who were retained. Handle it as personal data.
"""


def write_bundle(folder: Path, release: Path) -> int:
    """Returns the number of images. The folder appears whole, or not at all."""
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(f"{folder} already exists. Name a new or empty folder.")
    if release.resolve() in folder.resolve().parents:
        raise InputError(f"{folder} is inside the release. Name a folder outside it.")
    _, certificate = open_certified(release)
    source = Evidence.find(release, certificate)
    try:
        images = checked_images(certificate, source)
        if certificate.start.origin != "scratch":
            checked_start(certificate, source.start)
    except Mismatch as mismatch:
        raise InputError(f"{mismatch}. Restore that, or build the release again.") from None
    if count := source.forgotten_among(images):
        raise InputError(
            f"{release} trained on {count} images of people in the ledger, which a bundle would "
            "pass on. Build the release again."
        )

    folder = folder.resolve()
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder.parent, prefix=f".{folder.name}.") as temporary:
        draft = Path(temporary) / "bundle"
        target = Evidence.in_bundle(draft)
        write_list(target.listing, images, roles=False)
        copies = {release / n: draft / "release" / n for n in (WEIGHTS, DESCRIPTION, CERTIFICATE)}
        copies |= {source.file(image): target.file(image) for image in images}
        if certificate.start.origin != "scratch":
            copies[source.start] = target.start
        for original, copy in copies.items():
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(original, copy)

        trained = certificate.core.environment
        packages = {name: trained.get(name, now) for name, now in versions(PINNED).items()}
        settings = certificate.model_dump(
            include={
                "settings": True,
                "teachers": {"__all__": {"seed", "recipe", "runtime"}},
                "core": {"seed", "recipe", "distill", "runtime"},
            }
        )
        content = {"packages": {"mome": certificate.package, **packages}, **settings}
        write_json(draft / "bundle.json", BUNDLE.stamp(content))
        write_text(draft / "requirements.txt", "".join(f"{n}=={v}\n" for n, v in packages.items()))
        machine = trained.get("gpu") or trained.get("processor")
        where = f"with the versions in `requirements.txt`, on: {machine}"
        if certificate.portable:
            where = "on any machine that passes `mome doctor`"
        write_text(draft / "README.md", _README.format(package=certificate.package, where=where))
        draft.rename(folder)
    return len(images)

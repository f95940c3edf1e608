"""Exporting all that a replay needs on another machine. A bundle holds data, and no code."""

import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path

from mome.base.errors import InputError
from mome.base.files import digest_file, write_json, write_text
from mome.base.signatures import SIGNATURE, read_key, sign
from mome.certify.certificate import Certificate
from mome.certify.certified import FILES, open_certified
from mome.certify.evidence import BUNDLE, Evidence
from mome.certify.pseudonyms import Pseudonyms
from mome.certify.replay import Mismatch, checked_start, packed
from mome.datasets.manifest import write_list
from mome.engine.cluster.environment import PINNED, versions
from mome.release.folder import CERTIFICATE
from mome.service.evidence import home_of, is_bundle
from mome.service.ledger import FILE, Ledger
from mome.service.verify.segments import Link, Unreplayable, links_of
from mome.service.verify.signing import signature_of

_README = """\
# A mome replay bundle

With mome {package} installed from a source that you trust:

    mome verify release --bundle .

That trains the model in `release/` again from `images/`, and compares digests. It runs nothing
from this folder. Equal bytes can be expected {where}.

`images/` shows the people who were retained. Handle it as personal data.
"""
_CHAIN = "\nThe model went on from earlier releases. `links/` holds what those add, oldest first.\n"
_PSEUDONYMS = """
The names are made up for this bundle, and the images are as the model saw them. To check that some
photos were not trained on, add `--images FOLDER`.
"""


def write_bundle(
    folder: Path,
    release: Path,
    *,
    pseudonyms: bool = False,
    key: Path | None = None,
    others: Sequence[Path] = (),
) -> int:
    """Returns the number of images of the last link. The folder appears whole, or not at all."""
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(f"{folder} already exists. Name a new or empty folder.")
    if release.resolve() in folder.resolve().parents:
        raise InputError(f"{folder} is inside the release. Name a folder outside it.")
    signer, (_, certificate) = key and read_key(key), open_certified(release)
    links = links_of(certificate, home_of(release), others)
    _require_whole(release, links)
    pseudonyms = pseudonyms or any(link.located[0].pseudonymous for link in links)

    folder = folder.resolve()
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder.parent, prefix=f".{folder.name}.") as temporary:
        draft = Path(temporary) / "bundle"
        (_write_disguised if pseudonyms else _write_images)(draft, links)
        for link in links:
            start = link.start if link.number > 1 else link.start or link.located[0].start
            if start and link.certificate.start.origin != "scratch":
                _copy(start, _place(draft, link, links).start)
        for name in FILES:
            _copy(release / name, draft / "release" / name)
        signed = signature_of(release)
        if signed.is_file() and _same(signed.with_name(CERTIFICATE), release / CERTIFICATE):
            _copy(signed, draft / "release" / SIGNATURE)
        if signer:
            sign(draft / "release", FILES, "release", signer)
        _describe(draft, certificate, pseudonyms)
        draft.rename(folder)
    return certificate.retained.images


def _require_whole(release: Path, links: Sequence[Link]) -> None:
    try:
        located = [link.located for link in links]
        if (first := links[0].certificate).start.origin != "scratch":
            checked_start(first, links[0].start or located[0][0].start)
    except Mismatch as mismatch:
        raise InputError(f"{mismatch}. Restore that, or build the release again.") from None
    except Unreplayable as why:
        raise InputError(f"{release} cannot be bundled: {why}.") from None
    home = home_of(release)
    ledger = Ledger.of(home) if (home / FILE).is_file() and not is_bundle(home) else Ledger.empty()
    if forgotten := sum(map(ledger.covers, {i for _, images in located for i in images})):
        raise InputError(
            f"{release} trained on {forgotten} images that are in the ledger, which a bundle "
            "would pass on. Build the release again."
        )


def _place(bundle: Path, link: Link, links: Sequence[Link]) -> Evidence:
    return Evidence.in_bundle(bundle, link.number, len(links))


def _write_images(bundle: Path, links: Sequence[Link]) -> None:
    """An earlier link holds only the files that the last does not."""
    newest = {image.sha256 for image in links[-1].located[1]}
    for link in links:
        (source, images), target = link.located, _place(bundle, link, links)
        write_list(target.listing, images, roles=False)
        for image in images:
            if link is links[-1] or image.sha256 not in newest:
                _copy(source.file(image), target.file(image))


def _write_disguised(bundle: Path, links: Sequence[Link]) -> None:
    names = Pseudonyms(image.identity for link in links for image in link.located[1])
    for link in reversed(links):
        pack = packed(link.certificate, *link.located, bundle.with_name(f"{link.number}.pack"))
        if pack.pixel_digest != link.certificate.retained.pixels:
            raise InputError(
                f"{link.named('the retained images decode to other pixels here')} than were "
                "certified. Make this bundle with the certified image decoder."
            )
        target = _place(bundle, link, links)
        write_list(target.listing, names.write(pack, target.root), roles=False)


def _describe(bundle: Path, certificate: Certificate, pseudonymous: bool) -> None:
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
    content |= {"pseudonymous": True} if pseudonymous else {}
    format = BUNDLE if pseudonymous or certificate.chain else BUNDLE._replace(version=1)
    write_json(bundle / "bundle.json", format.stamp(content))
    write_text(bundle / "requirements.txt", "".join(f"{n}=={v}\n" for n, v in packages.items()))
    machine = trained.get("gpu") or trained.get("processor")
    where = f"with the versions in `requirements.txt`, on: {machine}"
    if all(link.portable for link in certificate.links):
        where = "on any machine that passes `mome doctor`"
    elif certificate.chain:
        where = "in the environment that `release/certificate.json` gives for each link"
    text = _README.format(package=certificate.package, where=where)
    text += _CHAIN * bool(certificate.chain) + _PSEUDONYMS * pseudonymous
    write_text(bundle / "README.md", text)


def _same(one: Path, other: Path) -> bool:
    return digest_file(one) == digest_file(other)


def _copy(file: Path, to: Path) -> None:
    to.parent.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(file, to)

"""A bundle holds all the data that a replay needs on another machine, and no code."""

import shutil
from collections.abc import Sequence
from pathlib import Path

from mome.base.errors import InputError
from mome.base.files import write_json, write_text
from mome.base.signatures import SIGNATURE, read_key, sign
from mome.certify.certificate import Certificate
from mome.certify.certified import RELEASE_FILES, open_certified
from mome.certify.evidence import BUNDLE, Evidence
from mome.certify.pseudonyms import Pseudonyms
from mome.certify.replay import Mismatch, checked_initial_weights, decode_retained
from mome.datasets.exposure import saw_forgotten
from mome.datasets.manifest import write_list
from mome.engine.cluster.environment import PINNED, versions
from mome.service.evidence import home_of, is_bundle
from mome.service.rules import StudyRules, current_ledger, open_for_rules
from mome.service.verify.segments import Segment, Unreplayable, segments_of
from mome.service.verify.signing import signature_to_bundle

_README = """\
# A mome replay bundle

With mome {package} installed from a source that you trust:

    mome verify release --bundle .

That trains the model in `release/` again from `images/`, and compares digests. It runs nothing
from this folder. Equal bytes can be expected {where}.

`images/` shows the people who were retained. Handle it as personal data.
"""
_CHAIN = "\nThe model continued from earlier releases. `links/` holds their data, oldest first.\n"
_OWN_CODE = """
The model was trained with code of its owner's, which is not in this bundle. Ask for those files,
read them, and add `--backbone FILE` or `--objective FILE`.
"""
_PSEUDONYMS = """
The names are made up for this bundle, and the images are as the model saw them. To check that some
photos were not trained on, add `--images FOLDER`.
"""


def write_bundle(
    folder: Path,
    release: Path,
    *,
    pseudonyms: bool = True,
    key: Path | None = None,
    others: Sequence[Path] = (),
) -> int:
    """Write the whole bundle or nothing, and return the number of retained images."""
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(f"{folder} already exists. Name a new or empty folder.", "output-exists")
    if release.resolve() in folder.resolve().parents:
        raise InputError(
            f"{folder} is inside the release. Name a folder outside it.", "inside-release"
        )
    signer, (_, certificate) = key and read_key(key), open_certified(release)
    (rules := StudyRules(certificate.released.digest, release, folder)).refuse_withdrawn()
    signature = signature_to_bundle(release, certificate)
    segments = segments_of(certificate, home_of(release), others)
    _require_replayable(release, segments)
    _refuse_forgotten(release, segments)
    pseudonyms = pseudonyms or any(segment.located[0].pseudonymous for segment in segments)

    with rules.publishing("bundle", folder) as draft:
        (_write_pseudonymous if pseudonyms else _write_images)(draft, segments)
        for segment in segments:
            start = segment.initial_weights or (segment.number == 1 and segment.located[0].start)
            if start and segment.certificate.start.origin != "scratch":
                _copy(start, _place(draft, segment, segments).start)
        for name in RELEASE_FILES:
            _copy(release / name, draft / "release" / name)
        if signature:
            _copy(signature, draft / "release" / SIGNATURE)
        if signer:
            sign(draft / "release", RELEASE_FILES, "release", signer)
        _describe(draft, certificate, pseudonyms)
        _refuse_forgotten(release, segments)
    return certificate.retained.images


def _require_replayable(release: Path, segments: Sequence[Segment]) -> None:
    try:
        located = [segment.located for segment in segments]
        if (first := segments[0].certificate).start.origin != "scratch":
            checked_initial_weights(first, segments[0].initial_weights or located[0][0].start)
    except Mismatch as error:
        remedy = "Restore that, or build the release again."
        raise InputError(f"{error}. {remedy}", *error.codes) from None
    except Unreplayable as why:
        raise InputError(f"{release} cannot be bundled: {why}.", *why.codes) from None


def _refuse_forgotten(release: Path, segments: Sequence[Segment]) -> None:
    """The study that supplies the images has a say, even if it did not build the release."""
    if is_bundle(home := home_of(release)):
        return
    ledger = current_ledger(open_for_rules(home))
    if exposure := saw_forgotten((segment.located[1] for segment in segments), ledger.covers):
        raise InputError(
            f"{release} trained on {len(exposure.images)} images that are in the ledger, which a "
            "bundle would pass on. Build the release again.",
            "withdrawn-release",
        )


def _place(bundle: Path, segment: Segment, segments: Sequence[Segment]) -> Evidence:
    return Evidence.in_bundle(bundle, segment.number, len(segments))


def _write_images(bundle: Path, segments: Sequence[Segment]) -> None:
    """Copy the files. An earlier segment holds only those that the last one does not."""
    newest = {image.sha256 for image in segments[-1].located[1]}
    for segment in segments:
        (source, images), target = segment.located, _place(bundle, segment, segments)
        write_list(target.listing, images, roles=False)
        for image in images:
            if segment is segments[-1] or image.sha256 not in newest:
                _copy(source.file(image), target.file(image))


def _write_pseudonymous(bundle: Path, segments: Sequence[Segment]) -> None:
    names = Pseudonyms(image.identity for segment in segments for image in segment.located[1])
    for segment in reversed(segments):
        pack = decode_retained(
            segment.certificate, *segment.located, bundle.with_name(f"{segment.number}.pack")
        )
        if pack.pixel_digest != segment.certificate.retained.pixels:
            raise InputError(
                f"{segment.locate('the retained images decode to other pixels here')} than were "
                "certified. Make this bundle with the certified decoder, or with --real-names.",
                "pixels-differ",
            )
        target = _place(bundle, segment, segments)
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
    if all(segment.portable for segment in certificate.segments):
        where = "on any machine that passes `mome doctor`"
    elif certificate.chain:
        where = "in the environment that `release/certificate.json` gives for each segment"
    text = _README.format(package=certificate.package, where=where)
    text += _CHAIN * bool(certificate.chain) + _PSEUDONYMS * pseudonymous
    text += _OWN_CODE * any(
        s.settings.model.is_custom or s.core.objective for s in certificate.segments
    )
    write_text(bundle / "README.md", text)


def _copy(file: Path, to: Path) -> None:
    to.parent.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(file, to)

"""A release at work, under the rules of the study around it, if there is one."""

import shlex
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from mome.audit.retrieval import Embedded
from mome.base.errors import InputError, format_list
from mome.base.files import PathLike
from mome.base.progress import log, quietly
from mome.datasets.labels import DISTRACTOR, JUNK
from mome.datasets.manifest import ImageRecord, identities_of, list_digest, plain_camera, with_role
from mome.datasets.photos import Photos
from mome.datasets.splits.roles import FULL
from mome.release.embedder import Embedder, load
from mome.service.kept_releases import Archive
from mome.service.releases import refuse_withdrawn, study_around
from mome.service.serve.embed import embed_files
from mome.service.serve.gallery import Gallery, editing, ledger_file
from mome.service.serve.pruning import with_request
from mome.service.serve.search import Cameras, Hit, nearest
from mome.service.serve.threshold import Calibration, calibrated, require_enough
from mome.study.check import roles_of
from mome.study.study import Study

_OTHERS = "Embed people whom it never saw, with `mome embed`, and give that file with --held-out."


def opened(release: Path, payload: Path | None, backbone: Path | None) -> Embedder:
    """As the commands open it: a payload turns Full on."""
    model = load(release, payload, backbone=backbone)
    if payload:
        model.mode = "full"
    return model


def in_use(release: PathLike | Embedder) -> Embedder:
    """The model, unless its study has withdrawn it."""
    model = release if isinstance(release, Embedder) else load(release)
    refuse_withdrawn(model.description.digest, model.source)
    return model


def search(
    release: PathLike | Embedder,
    gallery: PathLike,
    photos: Photos,
    k: int = 5,
    *,
    cameras: Cameras = None,
    threshold: float | None = None,
) -> list[list[Hit]]:
    """For each photo, the `k` nearest images in a gallery that this model made, the nearest first.

    `release` is whatever `mome.load` opens, or its result. `photos` is one or several, in any form
    that `preprocess` takes. `threshold` stands in for the one that `calibrate` stored.
    """
    model = in_use(release)
    return nearest(model, _remembered(Path(gallery), model), photos, k, cameras, threshold)


def calibrate(
    release: PathLike | Embedder,
    gallery: PathLike | None = None,
    *,
    false_match_rate: float,
    held_out: PathLike | None = None,
) -> Calibration:
    """The threshold for that share of false matches among pairs of photos; `gallery` stores it.

    It is found on the study's test people, or on the embeddings in the file `held_out`.
    """
    model = in_use(release)
    if gallery:  # before the held-out people are embedded
        Gallery.read(Path(gallery)).require_model(model)
    people = _embedded_in(Path(held_out), model) if held_out else _unseen(model, false_match_rate)
    found = calibrated(people, false_match_rate)
    if gallery:
        with editing(Path(gallery)) as own:
            own.require_model(model)
            own.with_threshold(found.threshold, false_match_rate).write()
    return found


def _remembered(file: Path, model: Embedder) -> Gallery:
    """A gallery, less whatever the model's study must forget."""
    gallery, ledger = Gallery.read(file), ledger_file(model.source or file)
    if ledger is None or not (forgotten := gallery.forgotten(with_request(ledger))).any():
        return gallery
    log.warning(
        f"{file} still holds {forgotten.sum()} forgotten images, which are passed over. Remove "
        f"them with: {shlex.join(['mome', 'prune', str(file), '--ledger', str(ledger)])}"
    )
    return gallery.take(~forgotten)


def _embedded_in(file: Path, model: Embedder) -> Embedded:
    """The user's own held-out people. Where the study can tell, the model has seen none."""
    gallery = _remembered(file, model)
    gallery.require_model(model)
    identity, camera, sha256 = map(gallery.column, ("identity", "camera", "sha256"))
    root = study_around(model.source or file)
    trained = _trained_on(model, root) if root else None
    if seen := sorted(set(identity[np.isin(sha256, [i.sha256 for i in trained or ()])].tolist())):
        raise InputError(
            f"{file} has photos that the model trained on, of {format_list(seen)}, and it tells such "
            "people apart more easily than others. Leave those people out."
        )
    images = sha256 if "sha256" in gallery.arrays else np.arange(len(gallery))
    return Embedded(gallery.embedding, identity, camera, images)


def _unseen(model: Embedder, rate: float) -> Embedded:
    """Today's test people, less any whom this model, which may be an earlier one, trained on."""
    if (root := study_around(model.source or Path())) is None:
        raise InputError(f"the model is in no study, so it has no held-out people. {_OTHERS}")
    if (study := Study(root, read_only=True)).lacks_data:
        raise InputError(f"the study's held-out people are not in {study.image_root}. {_OTHERS}")
    with quietly():
        roles = roles_of(study, study.settings.split.seeds[0])
    if (trained := _trained_on(model, root, roles)) is None:
        raise InputError(f"the study {root} cannot tell whom this model trained on. {_OTHERS}")
    people = {JUNK, DISTRACTOR, *(image.identity for image in trained)}
    photos = {image.sha256 for image in trained}
    test = with_role(roles, "query", "gallery")
    people |= {image.identity for image in test if image.sha256 in photos}
    unseen = [image for image in test if image.identity not in people]
    require_enough(len(identities_of(unseen)), rate)
    unseen, embedding = embed_files(model, study.image_root, unseen)
    columns = [(image.identity, plain_camera(image.camera), image.sha256) for image in unseen]
    return Embedded(embedding, *np.array(columns).T)


def _trained_on(
    model: Embedder, root: Path, roles: Sequence[ImageRecord] = ()
) -> list[ImageRecord] | None:
    """The images behind the model, if the study has all their lists, or `roles` gives them."""
    archive, own = Archive(root), (with_role(roles, "retain"), with_role(roles, *FULL))
    todays = {list_digest(images): images for images in own}
    lists = [todays.get(digest) or archive.images(digest) for digest in model.data]
    return [image for images in lists for image in images or ()] if lists and all(lists) else None

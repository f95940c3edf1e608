"""`mome.calibrate` finds people whom a model never saw, and sets a threshold on their photos."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from mome.audit.retrieval import Embedded
from mome.base.errors import InputError, format_list
from mome.base.files import PathLike
from mome.base.progress import quietly
from mome.datasets.labels import DISTRACTOR, JUNK
from mome.datasets.manifest import ImageRecord, identities_of, list_digest, plain_camera, with_role
from mome.datasets.splits.roles import FULL
from mome.release.embedder import Embedder
from mome.service.kept_releases import Archive
from mome.service.releases import study_around
from mome.service.serve.gallery import Gallery, editing
from mome.service.serve.inference import embed_files
from mome.service.serve.loading import as_model, rules_for
from mome.service.serve.pruning import read_without_forgotten
from mome.service.serve.threshold import Calibration, find_threshold, require_enough
from mome.study.check import roles_of
from mome.study.study import Study


def calibrate(
    release: PathLike | Embedder,
    gallery: PathLike | None = None,
    *,
    false_match_rate: float,
    held_out: PathLike | None = None,
) -> Calibration:
    """Find the threshold for that share of false matches among pairs, and store it in `gallery`.

    It is measured on the study's test people, or on the embeddings in the file `held_out`.
    """
    model, file = as_model(release), Path(gallery) if gallery else None
    ledgers = (rules := rules_for(model, file)).ledgers()
    if file:  # refuse another model's gallery before the held-out people are embedded
        Gallery.read(file).require_model(model)
    if held_out:
        people = _held_out_people(read_without_forgotten(Path(held_out), model, ledgers), model)
    else:
        people = _embed_test_people(model, false_match_rate)
    calibration = find_threshold(people, false_match_rate)
    if file:
        with editing(file) as stored:
            stored.require_model(model)
            stored = stored.take(~stored.forgotten(*rules.ledgers()))
            rules.record_output("gallery", file)
            stored.with_threshold(calibration.threshold, false_match_rate).write(rules.studies)
    return calibration


def _held_out_people(gallery: Gallery, model: Embedder) -> Embedded:
    """Return the user's held-out people, and refuse any whom the model is known to have seen."""
    file = gallery.file
    identity, camera, sha256 = map(gallery.column, ("identity", "camera", "sha256"))
    root = study_around(model.source or file)
    trained = _trained_on(model, root) if root else None
    if seen := sorted(set(identity[np.isin(sha256, [i.sha256 for i in trained or ()])].tolist())):
        raise InputError(
            f"{file} has photos that the model trained on, of {format_list(seen)}. It tells such "
            "people apart more easily than others, so leave them out.",
            "not-held-out",
        )
    images = sha256 if "sha256" in gallery.arrays else np.arange(len(gallery))
    return Embedded(gallery.embedding, identity, camera, images)


def _embed_test_people(model: Embedder, rate: float) -> Embedded:
    """Embed the study's test people, except any whom this model, perhaps an old one, saw."""

    def unavailable(why: str) -> InputError:
        remedy = "Embed people whom it never saw with `mome embed`, and give that file"
        return InputError(f"{why}. {remedy} with --held-out.", "no-held-out")

    if (root := study_around(model.source or Path())) is None:
        raise unavailable("the model is in no study, so it has no held-out people")
    if (study := Study(root, read_only=True)).lacks_data:
        raise unavailable(f"the study's held-out people are not in {study.image_root}")
    with quietly():
        roles = roles_of(study, study.settings.split.seeds[0])
    if (trained := _trained_on(model, root, roles)) is None:
        raise unavailable(f"the study {root} cannot tell whom this model trained on")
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
    """Return the images that the model trained on, or `None` if any of its lists is gone."""
    archive, current = Archive(root), (with_role(roles, "retain"), with_role(roles, *FULL))
    todays = {list_digest(images): images for images in current}
    lists = [todays.get(digest) or archive.images(digest) for digest in model.data]
    return [image for images in lists for image in images or ()] if lists and all(lists) else None

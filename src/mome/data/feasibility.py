"""Whether a split leaves enough to train on and to measure."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from mome.config.schema import Split
from mome.data.manifest import Image, having, identities_of, plain_camera
from mome.data.request import match_request
from mome.data.split import assign_roles
from mome.errors import InputError


def checked_roles(
    manifest: Sequence[Image], split: Split, seed: int, request: Path | None, batch_identities: int
) -> list[Image]:
    """`assign_roles`, refusing a split on which the study could not finish."""
    named = set(match_request(request, set(identities_of(manifest)))) if request else None
    roles = assign_roles(manifest, split, seed, named)

    retained = len(identities_of(having(roles, "retain")))
    if retained < batch_identities:
        fewer = "name fewer people in split.request" if request else "lower split.fraction"
        raise InputError(
            f"split {seed} retains only {retained} of the "
            f"{len(identities_of(having(manifest, 'train')))} identities, and a batch needs "
            f"{batch_identities} (train.batch_identities, at least 2). Lower it, {fewer}, "
            "or add data."
        )
    if not having(roles, "forget"):
        raise InputError(
            f"split.request: nobody in {request} has a training image, so there is nothing to "
            "forget. Name at least one training identity."
        )
    if not having(manifest, "gallery"):  # class deletion
        if not set(identities_of(having(roles, "query"))) - set(
            identities_of(having(roles, "forget"))
        ):
            raise InputError("data.root: no retained class has a test image. Add the test set.")
    elif not _some_query_has_a_match(having(roles, "query"), having(roles, "gallery")):
        raise InputError(
            "data.root: no query has an image of the same identity from another camera in the "
            "gallery, so retrieval cannot be measured. Check the query and gallery folders."
        )
    return roles


def _some_query_has_a_match(queries: Sequence[Image], gallery: Sequence[Image]) -> bool:
    one_camera = len({plain_camera(image.camera) for image in (*queries, *gallery)}) <= 1

    def view(image: Image) -> str:
        return image.sha256 if one_camera else plain_camera(image.camera)

    views = defaultdict(set)
    for image in gallery:
        views[image.identity].add(view(image))
    return any(views[q.identity] - {view(q)} for q in queries)

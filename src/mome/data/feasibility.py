"""Whether a split leaves enough to train on and to measure."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from mome.config.schema import Split
from mome.data.manifest import Image, cameras_of, having, identities_of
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
            f"train.batch_identities is {batch_identities}, but split {seed} retains only "
            f"{retained} of the {len(identities_of(having(manifest, 'train')))} identities. "
            f"Lower it, {fewer}, or add data."
        )
    if not having(roles, "forget"):
        raise InputError(
            f"split.request: nobody in {request} has a training image, so there is nothing to "
            "forget. Name at least one training identity."
        )
    if not _some_query_has_a_match(having(roles, "query"), having(roles, "gallery")):
        raise InputError(
            "data.root: no query has an image of the same identity from another camera in the "
            "gallery, so retrieval cannot be measured. Check the query and gallery folders."
        )
    return roles


def _some_query_has_a_match(queries: Sequence[Image], gallery: Sequence[Image]) -> bool:
    one_camera = len(cameras_of([*queries, *gallery])) <= 1
    views = defaultdict(set)
    for image in gallery:
        views[image.identity].add(image.sha256 if one_camera else image.camera)
    return any(views[q.identity] - {q.sha256 if one_camera else q.camera} for q in queries)

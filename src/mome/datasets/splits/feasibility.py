"""Whether a split leaves enough to train on and to measure."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from mome.base.errors import InputError
from mome.config.data import Split
from mome.datasets.manifest import ImageRecord, identities_of, plain_camera, with_role
from mome.datasets.requests.reading import match_request
from mome.datasets.splits.holdout import divided_roles, held_out_roles
from mome.datasets.splits.roles import Exclusions, assign_roles


def checked_roles(
    manifest: Sequence[ImageRecord],
    split: Split,
    seed: int,
    request: Path | None,
    batch_identities: int,
) -> list[ImageRecord]:
    """`assign_roles` for a request alone, refusing a split on which the study could not finish."""
    named = frozenset(match_request(request, set(identities_of(manifest))) if request else ())
    barred = Exclusions(named, frozenset(i.sha256 for i in manifest if i.identity in named))
    roles = trainable_roles(manifest, split, seed, barred, batch_identities, named=bool(request))
    require_measurable(roles)
    return roles


def trainable_roles(
    manifest: Sequence[ImageRecord],
    split: Split,
    seed: int,
    barred: Exclusions,
    batch_identities: int,
    *,
    named: bool,
) -> list[ImageRecord]:
    """Unless the request is `named`, more are drawn. Data with no test set is given one."""
    held: dict[str, str] = {}
    if test := with_role(manifest, "test"):
        held = divided_roles(test, seed)
    elif not with_role(manifest, "query", "gallery"):
        allowed = [
            i
            for i in with_role(manifest, "train")
            if i.identity not in barred.identities and i.sha256 not in barred.images
        ]
        held = held_out_roles(allowed, split.test_fraction, seed)
    manifest = [i._replace(role=held[i.path]) if i.path in held else i for i in manifest]
    roles = assign_roles(manifest, split, seed, barred.identities if named else None, barred)

    retained = len(identities_of(with_role(roles, "retain")))
    if retained < batch_identities:
        fewer = "name fewer people in split.request" if named else "lower split.fraction"
        raise InputError(
            f"split {seed} retains only {retained} of the "
            f"{len(identities_of(with_role(manifest, 'train')))} identities, and a batch needs "
            f"{batch_identities} (train.batch_identities, at least 2). Lower it, {fewer}, "
            "or add data."
        )
    return roles


def require_measurable(roles: Sequence[ImageRecord], *, purged: bool = False) -> None:
    """What the research stages need, and a release does not."""
    if not purged and not with_role(roles, "forget"):
        raise InputError(
            "split.request: nobody in it has a training image, so there is nothing to forget. "
            "Name at least one training identity."
        )
    if not with_role(roles, "query", "gallery"):
        raise InputError(
            "there is no test set. Give the images roles, or set split.test_fraction above 0; it "
            "needs identities with two images, from two cameras where there are several."
        )
    if not with_role(roles, "gallery"):  # class deletion
        if not set(identities_of(with_role(roles, "query"))) - set(
            identities_of(with_role(roles, "forget"))
        ):
            raise InputError("data.root: no retained class has a test image. Add the test set.")
    elif not _some_query_has_a_match(with_role(roles, "query"), with_role(roles, "gallery")):
        raise InputError(
            "data.root: no query has an image of the same identity from another camera in the "
            "gallery, so retrieval cannot be measured. Check the query and gallery folders."
        )


def _some_query_has_a_match(queries: Sequence[ImageRecord], gallery: Sequence[ImageRecord]) -> bool:
    one_camera = len({plain_camera(image.camera) for image in (*queries, *gallery)}) <= 1

    def view(image: ImageRecord) -> str:
        return image.sha256 if one_camera else plain_camera(image.camera)

    views = defaultdict(set)
    for image in gallery:
        views[image.identity].add(view(image))
    return any(views[q.identity] - {view(q)} for q in queries)

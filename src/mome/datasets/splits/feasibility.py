"""Checking that a split leaves enough to train on and to measure."""

from collections import defaultdict
from collections.abc import Sequence

from mome.base.errors import InputError
from mome.config.data import Split
from mome.datasets.manifest import ImageRecord, identities_of, plain_camera, with_role
from mome.datasets.splits.holdout import divided_roles, held_out_roles
from mome.datasets.splits.roles import Exclusions, assign_roles


def trainable_roles(
    manifest: Sequence[ImageRecord],
    split: Split,
    seed: int,
    excluded: Exclusions,
    batch_identities: int,
    *,
    named: bool,
) -> list[ImageRecord]:
    """Give every image its role, and stop if too few identities are left to train on.

    Unless a request has `named` the people to forget, they are drawn at random. Data that has no
    test set is given one.
    """
    test_roles: dict[str, str] = {}
    if test := with_role(manifest, "test"):
        test_roles = divided_roles(test, seed)
    elif not with_role(manifest, "query", "gallery"):
        allowed = [
            i
            for i in with_role(manifest, "train")
            if i.identity not in excluded.identities and i.sha256 not in excluded.images
        ]
        test_roles = held_out_roles(allowed, split.test_fraction, seed)
    manifest = [
        i._replace(role=test_roles[i.path]) if i.path in test_roles else i for i in manifest
    ]
    roles = assign_roles(manifest, split, seed, excluded.identities if named else None, excluded)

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
    """Stop unless the split has what the research stages need. A release does not need it."""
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
        forgotten = identities_of(with_role(roles, "forget"))
        if set(identities_of(with_role(roles, "query"))).issubset(forgotten):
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

"""Whether a split leaves enough to train on and to measure."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from mome.base.errors import InputError
from mome.config.data import Split
from mome.datasets.manifest import Image, having, identities_of, plain_camera
from mome.deletion.holdout import divided_roles, held_out_roles
from mome.deletion.request import match_request
from mome.deletion.split import Barred, assign_roles


def checked_roles(
    manifest: Sequence[Image], split: Split, seed: int, request: Path | None, batch_identities: int
) -> list[Image]:
    """`assign_roles` for a request alone, refusing a split on which the study could not finish."""
    named = frozenset(match_request(request, set(identities_of(manifest))) if request else ())
    barred = Barred(named, frozenset(i.sha256 for i in manifest if i.identity in named))
    roles = trainable_roles(manifest, split, seed, barred, batch_identities, named=bool(request))
    require_measurable(roles)
    return roles


def trainable_roles(
    manifest: Sequence[Image],
    split: Split,
    seed: int,
    barred: Barred,
    batch_identities: int,
    *,
    named: bool,
) -> list[Image]:
    """Unless the request is `named`, more are drawn. Data with no test set is given one."""
    held: dict[str, str] = {}
    if test := having(manifest, "test"):
        held = divided_roles(test, seed)
    elif not having(manifest, "query", "gallery"):
        allowed = [
            i
            for i in having(manifest, "train")
            if i.identity not in barred.identities and i.sha256 not in barred.images
        ]
        held = held_out_roles(allowed, split.test_fraction, seed)
    manifest = [i._replace(role=held[i.path]) if i.path in held else i for i in manifest]
    roles = assign_roles(manifest, split, seed, barred.identities if named else None, barred)

    retained = len(identities_of(having(roles, "retain")))
    if retained < batch_identities:
        fewer = "name fewer people in split.request" if named else "lower split.fraction"
        raise InputError(
            f"split {seed} retains only {retained} of the "
            f"{len(identities_of(having(manifest, 'train')))} identities, and a batch needs "
            f"{batch_identities} (train.batch_identities, at least 2). Lower it, {fewer}, "
            "or add data."
        )
    return roles


def require_measurable(roles: Sequence[Image], *, purged: bool = False) -> None:
    """What the research stages need, and a release does not."""
    if not purged and not having(roles, "forget"):
        raise InputError(
            "split.request: nobody in it has a training image, so there is nothing to forget. "
            "Name at least one training identity."
        )
    if not having(roles, "query", "gallery"):
        raise InputError(
            "there is no test set. Give the images roles, or set split.test_fraction above 0; it "
            "needs identities with two images, from two cameras where there are several."
        )
    if not having(roles, "gallery"):  # class deletion
        if not set(identities_of(having(roles, "query"))) - set(
            identities_of(having(roles, "forget"))
        ):
            raise InputError("data.root: no retained class has a test image. Add the test set.")
    elif not _some_query_has_a_match(having(roles, "query"), having(roles, "gallery")):
        raise InputError(
            "data.root: no query has an image of the same identity from another camera in the "
            "gallery, so retrieval cannot be measured. Check the query and gallery folders."
        )


def _some_query_has_a_match(queries: Sequence[Image], gallery: Sequence[Image]) -> bool:
    one_camera = len({plain_camera(image.camera) for image in (*queries, *gallery)}) <= 1

    def view(image: Image) -> str:
        return image.sha256 if one_camera else plain_camera(image.camera)

    views = defaultdict(set)
    for image in gallery:
        views[image.identity].add(view(image))
    return any(views[q.identity] - {view(q)} for q in queries)

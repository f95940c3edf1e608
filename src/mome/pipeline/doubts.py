"""Images that may show a forgotten person under another name. Only the user can tell."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import PurePosixPath

from mome.data.manifest import Image, identities_of, read_list
from mome.data.names import normalise
from mome.errors import InputError
from mome.pipeline.study import Study

_LAST_LIST = "results/prepare/manifest.csv"


def doubts(
    study: Study, images: Sequence[Image], is_forgotten: Callable[[str], bool]
) -> Iterator[str]:
    theirs = {image.sha256 for image in images if is_forgotten(image.identity)}
    others = [
        image
        for image in images
        if image.sha256 and image.sha256 not in theirs and not study.ledger.owner(image.sha256)
    ]
    for name in filter(study.ledger.resembles, identities_of(others)):
        yield (
            f"{name!r} is nearly the name of someone in the ledger. If it is that person, add it "
            f"to the request; if not, run: mome ledger distinct {name!r}"
        )

    earlier: dict[str, str] = {}
    with suppress(InputError, OSError):
        listed = read_list(study.root / _LAST_LIST)
        earlier = {i.sha256: i.identity for i in listed if is_forgotten(i.identity)}
    for image in (image for image in others if image.sha256 in earlier):
        yield (
            f"{image.path} was a photo of {earlier[image.sha256]!r} at the last build. If it shows "
            f"them, remove it; if that label was wrong, delete {_LAST_LIST}."
        )

    if study.settings.data.format == "folders":
        inner = {
            (folder, folder.name)
            for parent in {PurePosixPath(image.path).parent for image in others}
            for folder in (parent, *parent.parents)
        }
        for folder, name in sorted(inner):
            # A number there is more likely a year or a camera.
            if name and not name.isdecimal() and is_forgotten(normalise(name)):
                yield (
                    f"{folder} has a forgotten person's name, in someone else's folder. Move it "
                    "out if it shows them, or else rename it."
                )

"""Whether anyone in a request is among the retained images, going by names."""

import shlex
from collections.abc import Sequence
from pathlib import Path

from mome.base.errors import Problems, some
from mome.certify.absence import near_matches, retained_names
from mome.certify.replay import Mismatch
from mome.config.params import load_settings
from mome.datasets.manifest import Image, identities_of
from mome.datasets.names import Known, folded, has_letters
from mome.deletion import ledger
from mome.deletion.ledger import Ledger
from mome.deletion.request import column_in, parse_request
from mome.deletion.sightings import sightings


def check_names(
    request: Path,
    images: Sequence[Image],
    study: Path | None,
    column: str | None,
    coincidences: Sequence[str],
) -> list[str]:
    """Returns the notes for the verdict. A study's settings and ledger count as in its build."""
    retained = identities_of(images)
    book = Ledger.of(study) if study and (study / ledger.FILE).is_file() else None
    if study and column is None:
        column = column_in(request, load_settings(study / "params.yaml").split.column)
    known = Known(retained, lambda name: bool(book and book.person(name)))
    # No requested name should match here, so a wrong guess at the column would look like a pass.
    requested = sorted(parse_request(request, known, every_column=True, column=column).names)
    if present := retained_names(requested, retained):
        raise Mismatch(f"{request} names identities that are retained: {some(present, 20)}")

    near = {name: list(found) for name, found in near_matches(requested, retained).items()}
    names = {
        folded(name): name for name in requested if folded(name) not in map(folded, coincidences)
    }
    doubts: dict[str, list[str]] = {}
    for one in sightings(images, requested):
        if (
            not one.plain
            or one.name not in names
            or (book and book.is_coincidence(one.name, one.place))
        ):
            continue
        name = names[one.name]
        person = book and book.person(name)
        if one.kind == "folder" or (one.kind == "file" and not (person and person.images)):
            doubts.setdefault(name, []).append(one.place)
        elif (one.kind == "identity" or has_letters(name)) and one.place not in near.get(name, []):
            near.setdefault(name, []).append(one.place)
    if doubts:
        raise Problems(
            f"{request} names {name!r}, and so do the retained images in {some(places)}. If those "
            f"do not show that person, add: --coincidence={shlex.quote(name)}"
            for name, places in doubts.items()
        )
    return [
        f"None of the {len(requested)} requested identities ({some(requested, 3)}) is retained. "
        "This compared names only: it cannot see a person who is filed under another name.",
        *(
            f"Near match, check it: requested {name!r}, retained {some(map(repr, found))}."
            for name, found in near.items()
        ),
    ]

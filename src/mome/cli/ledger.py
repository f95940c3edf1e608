"""The `mome ledger` commands, which show and correct the record of who has been forgotten."""

from pathlib import Path
from typing import Annotated

import typer

from mome.base.errors import format_list

commands = typer.Typer(
    no_args_is_help=True, help="Show or correct the record of everyone who has been forgotten."
)

Names = Annotated[list[str], typer.Argument(help="Identities or photos' paths, as in the data.")]


@commands.command()
def show(
    names: Annotated[list[str] | None, typer.Argument(help="Identities, or photos' paths.")] = None,
) -> None:
    """Count the people and list the releases, or look up the names that you give."""
    from mome.service.forgetting import ledger_of
    from mome.study.study import Study

    ledger = ledger_of(Study(Path.cwd()))
    for name in names or []:
        entry = ledger.person(name) or ledger.photo_at(name)
        state = entry and f"entered {entry.entered}{', purged' if entry.purged else ''}"
        print(f"{name}: {state or 'not in the ledger'}")
    if names:
        return
    purged = sum(person.purged for person in ledger.people.values())
    print(f"{len(ledger.people)} people, {purged} of them purged.")
    if photos := ledger.content.photos.values():
        print(f"{len(photos)} single photos, {sum(p.purged for p in photos)} of them purged.")
    for release in ledger.content.releases:
        withdrawn = f", to be withdrawn since {release.withdrawn}" if release.withdrawn else ""
        print(f"Release {release.digest[:16]}, built {release.built}{withdrawn}.")


@commands.command()
def distinct(names: Names) -> None:
    """Confirm that these identities or photos only resemble someone who is forgotten."""
    from mome.service.ambiguities import confirm_distinct
    from mome.study.study import Study

    confirm_distinct(Study(Path.cwd()), names)
    print("Noted. They may be trained on.")


@commands.command()
def coincidence(
    names: Annotated[list[str], typer.Argument(help="Names, as `mome check` prints them.")],
) -> None:
    """Confirm that the folders and files that contain these names do not show those people."""
    from mome.service.ambiguities import confirm_coincidences
    from mome.service.purge.subjects import list_every_image
    from mome.study.study import Study

    study = Study(Path.cwd())
    places = confirm_coincidences(study, list_every_image(study)[0], names)
    print(f"Noted, for {format_list(places)}.")


@commands.command()
def remove(names: Names) -> None:
    """Retract a request, so that these people or single photos may be trained on again."""
    from mome.service.kept_releases import Archive
    from mome.service.ledger import Ledger
    from mome.study.study import Study

    with Ledger.editing(root := Study(Path.cwd()).root) as ledger:
        ledger.remove(names)
        ledger.update_withdrawals(Archive(root).images, None)
    print("Removed. Take them out of the request file too, or they will be recorded again.")

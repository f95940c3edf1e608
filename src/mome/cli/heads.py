"""Commands for a linear head with certified removal."""

import json
import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

import typer

from mome.base.errors import InputError
from mome.base.files import Json, read_text
from mome.cli.options import AsJson, Column
from mome.config.head import HeadSettings

app = typer.Typer(no_args_is_help=True, help="A linear head that can remove later requests.")

Folder = Annotated[Path, typer.Argument(metavar="HEAD", help="A folder from `mome head fit`.")]
_DEFAULT = HeadSettings()
_STOPS = (signal.SIGINT, signal.SIGTERM)


@app.command()
def fit(
    features: Annotated[Path, typer.Argument(metavar="FEATURES.npz", help="From `mome embed`.")],
    output: Annotated[Path, typer.Option("--output", "-o", metavar="HEAD", help="A new folder.")],
    public: Annotated[
        bool, typer.Option("--public", help="Their model never saw these images or people.")
    ] = False,
    study: Annotated[
        Path | None, typer.Option(metavar="DIR", help="The study or bundle of their Core.")
    ] = None,
    label: Annotated[
        str | None, typer.Option(metavar="ARRAY", help="The classes; else label, or identity.")
    ] = None,
    loss: Annotated[str, typer.Option(help="logistic or ridge.")] = _DEFAULT.loss,
    l2: Annotated[float, typer.Option("--l2", "--lambda", help="Per row.")] = _DEFAULT.l2,
    sigma: Annotated[
        float | None, typer.Option(help="Of the noise; by default, from l2 x rows.")
    ] = None,
    epsilon: float = _DEFAULT.epsilon,
    delta: float = _DEFAULT.delta,
    seed: Annotated[int | None, typer.Option(help="Of the noise; for experiments only.")] = None,
) -> None:
    """Train a head, with the noise that later removals need."""
    from mome import head

    settings: Json = dict(loss=loss, l2=l2, sigma=sigma, epsilon=epsilon, delta=delta, seed=seed)  # noqa: C408
    with _stoppable():
        fitted = head.fit(features, output, public=public, study=study, label=label, **settings)
    print(f"{_summary(fitted.status())}\nShare only {output / 'weights.safetensors'}.")


class _Stopped(BaseException):
    """Not an `Exception`, which the code that it interrupts might take for its own."""


@contextmanager
def _stoppable() -> Iterator[Callable[[], None]]:
    """A signal ends the command cleanly, until the function yielded makes it too late."""

    def stop(*_: Any) -> None:
        raise _Stopped

    def finish() -> None:
        for number in _STOPS:
            signal.signal(number, signal.SIG_IGN)

    before = [signal.signal(number, stop) for number in _STOPS]
    try:
        yield finish
    except _Stopped:
        raise InputError("interrupted, so nothing has changed. Run it again.") from None
    finally:
        for number, handler in zip(_STOPS, before, strict=True):
            signal.signal(number, handler)


@app.command()
def remove(
    folder: Folder,
    request: Annotated[
        list[Path] | None, typer.Option(metavar="FILE", help="Of identities.")
    ] = None,
    row: Annotated[
        list[int] | None, typer.Option(help="Counted from 0 in FEATURES.npz; may be repeated.")
    ] = None,
    paths: Annotated[
        list[Path] | None, typer.Option(metavar="FILE", help="Of images: each `path` on a line.")
    ] = None,
    column: Column = None,
    study: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Enter the people in this study's ledger.")
    ] = None,
) -> None:
    """Remove identities or rows, as one request."""
    with _stoppable() as finish:
        from mome import head

        listed = [line.strip() for file in paths or [] for line in read_text(file).split("\n")]
        if not (request or row or any(listed)):
            raise InputError("say what to remove, with --request, --row or --paths.")
        entry = head.remove(
            folder,
            request=request or [],
            rows=row or [],
            paths=filter(None, listed),
            before_commit=finish,
            column=column,
            study=study,
        )
        how = "retraining with fresh noise" if entry.retrained else "a Newton step"
        rows = f"{entry.rows} row{'' if entry.rows == 1 else 's'}"
        classes = f"{entry.columns} class{'' if entry.columns == 1 else 'es'}"
        print(
            f"Removed {rows} and {classes}, by {how}. Of the budget, "
            f"{entry.spent:.3g} is spent and {entry.left:.3g} left.\n"
            f"Replace every copy of {folder / 'weights.safetensors'}."
        )


@app.command()
def status(folder: Folder, as_json: AsJson = False) -> None:
    """Show the budget and the ledger."""
    from mome import head

    found = head.status(folder)
    if as_json:
        print(json.dumps(found, indent=2))
        return
    columns = ("request", "rows", "columns", "bound", "spent", "left")
    print(f"{_summary(found)}\n\n" + "".join(f"{name:>11}" for name in columns))
    for entry in found["ledger"]:
        cells = (f"{entry[name]:11{'d' if name in columns[:3] else '.3g'}}" for name in columns)
        note = "  retrained" if entry["retrained"] else "" if entry["request"] else "  fitted"
        print("".join(cells) + note)


def _summary(found: Json) -> str:
    return (
        f"A {found['loss']} head of {found['classes']} classes, on {found['rows']} rows. At "
        f"epsilon {found['epsilon']:g} and delta {found['delta']:g}, {found['spent']:.3g} of its "
        f"budget of {found['budget']:.3g} is spent."
        + (" Its noise is seeded, so it certifies nothing." if found["seeded"] else "")
    )

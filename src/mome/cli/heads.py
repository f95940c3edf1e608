"""These commands fit a linear head, and remove people from it with a guarantee."""

import json
from pathlib import Path
from typing import Annotated

import typer

from mome.base.files import Json, read_text
from mome.cli.options import AsJson, Column
from mome.config.head import HeadSettings

app = typer.Typer(no_args_is_help=True, help="A linear head that can remove later requests.")

Folder = Annotated[Path, typer.Argument(metavar="HEAD", help="A folder from `mome head fit`.")]
_DEFAULT = HeadSettings()


@app.command()
def fit(
    features: Annotated[
        Path, typer.Argument(metavar="FEATURES.npz", help="A file from `mome embed`.")
    ],
    output: Annotated[Path, typer.Option("--output", "-o", metavar="HEAD", help="A new folder.")],
    public: Annotated[
        bool, typer.Option("--public", help="The features' model never saw these images or people.")
    ] = False,
    study: Annotated[
        Path | None, typer.Option(metavar="DIR", help="The study or bundle that made the features.")
    ] = None,
    label: Annotated[
        str | None, typer.Option(metavar="ARRAY", help="The array of classes: label or identity.")
    ] = None,
    loss: Annotated[str, typer.Option(help="logistic or ridge.")] = _DEFAULT.loss,
    l2: Annotated[
        float, typer.Option("--l2", "--lambda", help="The penalty per row.")
    ] = _DEFAULT.l2,
    sigma: Annotated[
        float | None, typer.Option(help="The noise's scale. The default follows l2 x rows.")
    ] = None,
    epsilon: float = _DEFAULT.epsilon,
    delta: float = _DEFAULT.delta,
    seed: Annotated[int | None, typer.Option(help="Seed the noise, for experiments.")] = None,
) -> None:
    """Train a head, with the noise that later removals need."""
    from mome import head
    from mome.service.heads.interrupts import interruptible

    settings: Json = dict(loss=loss, l2=l2, sigma=sigma, epsilon=epsilon, delta=delta, seed=seed)  # noqa: C408
    with interruptible():
        fitted = head.fit(features, output, public=public, study=study, label=label, **settings)
    print(f"{_summary(fitted.status())}\nShare only {output / 'weights.safetensors'}.")


@app.command()
def remove(
    folder: Folder,
    request: Annotated[
        list[Path] | None,
        typer.Option(metavar="FILE", help="A request that names people or photos."),
    ] = None,
    row: Annotated[
        list[int] | None, typer.Option(help="A row of FEATURES.npz, from 0. It may be repeated.")
    ] = None,
    paths: Annotated[
        list[Path] | None,
        typer.Option(metavar="FILE", help="A file with an image's path on each line."),
    ] = None,
    column: Column = None,
    study: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Enter the people in this study's ledger.")
    ] = None,
) -> None:
    """Remove identities or rows, as one request."""
    from mome.service.heads.interrupts import interruptible

    with interruptible() as finish:
        from mome import head

        listed = [line.strip() for file in paths or [] for line in read_text(file).split("\n")]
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
    """Show the budget and the history of requests."""
    from mome import head

    report = head.status(folder)
    if as_json:
        print(json.dumps(report, indent=2))
        return
    columns = ("request", "rows", "columns", "bound", "spent", "left")
    print(f"{_summary(report)}\n\n" + "".join(f"{name:>11}" for name in columns))
    for entry in report["ledger"]:
        cells = (f"{entry[name]:11{'d' if name in columns[:3] else '.3g'}}" for name in columns)
        note = "  retrained" if entry["retrained"] else "" if entry["request"] else "  fitted"
        print("".join(cells) + note)


def _summary(report: Json) -> str:
    return (
        f"A {report['loss']} head of {report['classes']} classes, on {report['rows']} rows. At "
        f"epsilon {report['epsilon']:g} and delta {report['delta']:g}, {report['spent']:.3g} of "
        f"its budget of {report['budget']:.3g} is spent."
        + (" Its noise is seeded, so it certifies nothing." if report["seeded"] else "")
    )

"""These commands import, verify, sign and bundle a release."""

import json
import shlex
import sys
from pathlib import Path
from typing import Annotated

import typer

from mome.base.layout import RELEASE
from mome.cli.options import AsJson, Backbone, Column, Key, Overrides, Release, errors_as_json

Others = Annotated[
    list[Path] | None,
    typer.Option(
        "--from", metavar="DIR", help="A study or bundle that has an earlier segment's data."
    ),
]


def import_checkpoint(
    checkpoint: Annotated[Path, typer.Argument(metavar="CHECKPOINT", help="A .pth state dict.")],
    preset: Annotated[str, typer.Option(help="Gives the image size and stride: market or veri.")],
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="RELEASE", help="A new folder.")
    ],
    overrides: Overrides = None,
) -> None:
    """Convert a checkpoint from the TransReID repository into a release, with no certificate."""
    from mome.config.params import parse_settings, with_overrides
    from mome.config.values import flattened, parse_yaml
    from mome.release.imported import import_release
    from mome.study.presets import preset_text

    settings = parse_settings(preset_text(preset, overrides or []), preset)
    given = flattened(parse_yaml(with_overrides("{}", overrides or []), "--set"))
    heads_given, vit = "model.transreid.heads" in given, settings.model.transreid
    description = import_release(
        checkpoint, settings.model, settings.data, output, heads_given=heads_given
    )
    print(
        f"Wrote {output}: embeddings of {description.embedding_width} numbers, from "
        f"{description.height} x {description.width} images and {len(description.cameras)} camera "
        "rows. It has no certificate.\nThe file does not record these, so they come from the "
        f"preset and --set: the image size, stride {vit.stride}, shift {vit.shift}, camera weight "
        f"{vit.camera_weight:g} and {vit.heads} heads."
    )


def verify(
    release: Release,
    request: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Check that none of these is retained.")
    ] = None,
    images: Annotated[
        Path | None,
        typer.Option(
            metavar="DIR", help="Check that none of these photos, or this one, is retained."
        ),
    ] = None,
    bundle: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Take the retained data from this bundle.")
    ] = None,
    backbone: Backbone = None,
    objective: Annotated[
        list[Path] | None,
        typer.Option(metavar="FILE", help="The code of Core's own objective, which is then run."),
    ] = None,
    column: Column = None,
    coincidence: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME", help="You have checked that this name is nobody who is retained."
        ),
    ] = None,
    as_json: AsJson = False,
    strict: Annotated[
        bool, typer.Option("--strict", help="Also refuse initial weights of unknown origin.")
    ] = False,
    jobs: Annotated[
        int, typer.Option("--jobs", "-j", min=1, metavar="N", help="Teachers to train at once.")
    ] = 1,
    since: Annotated[
        Path | None,
        typer.Option(
            metavar="RECORD", help="Skip the segments that this output of --json confirms."
        ),
    ] = None,
    signer: Annotated[
        Path | None, typer.Option(metavar="KEY.pub", help="Require this key's signature.")
    ] = None,
    others: Others = None,
) -> None:
    """Train again without the forgotten data, and compare digests.

    The status is 0 if they are equal, 1 if they differ, and 2 for bad input. It is 3 if the replay
    settles nothing, if the release is withdrawn, or if a requested name is in doubt.
    """
    from mome.service.verify.verify import verify as verify_release

    with errors_as_json(as_json, verdict="error", status=2, steps=0):
        verdict = verify_release(
            release,
            bundle=bundle,
            request=request,
            images=images,
            backbone=backbone,
            objective=objective or [],
            column=column,
            coincidences=coincidence or [],
            strict=strict,
            jobs=jobs,
            since=since,
            signer=signer,
            others=others or [],
        )
    print("\n  ".join([verdict.summary, *verdict.notes]), file=sys.stderr if as_json else None)
    if as_json:
        print(json.dumps(verdict.record.as_json(), indent=2))
    raise typer.Exit(int(verdict.outcome))


def sign(
    key: Annotated[Path, typer.Option("--key", metavar="KEY", help="An Ed25519 private key.")],
    release: Release = Path(RELEASE),
) -> None:
    """Sign a release's three files, for `mome verify --signer`."""
    from mome.service.verify.signing import sign_release

    print(f"Wrote {sign_release(release, key)}.")


def bundle(
    output: Annotated[Path, typer.Option("--output", "-o", metavar="DIR", help="A new folder.")],
    release: Annotated[Path, typer.Option(help="The release to export.")] = Path(RELEASE),
    pseudonyms: Annotated[
        bool,
        typer.Option(
            "--pseudonyms/--real-names",
            help="Give made-up names and only the model's pixels, or the real files.",
        ),
    ] = True,
    key: Key = None,
    others: Others = None,
) -> None:
    """Export all that `mome verify` needs on another machine."""
    from mome.service.verify.bundle import write_bundle

    count = write_bundle(output, release, pseudonyms=pseudonyms, key=key, others=others or [])
    print(f"Wrote the release and its {count} retained images. Check them, anywhere, with:")
    print(f"  {shlex.join(['mome', 'verify', str(output / 'release'), '--bundle', str(output)])}")

"""Commands that import, check and bundle a release."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from mome.cli.options import Backbone, Column, Overrides, Release
from mome.cli.serving import embed as embed  # release 0.2.0 had these two here
from mome.cli.serving import export as export


def import_checkpoint(
    checkpoint: Annotated[Path, typer.Argument(metavar="CHECKPOINT", help="A .pth state dict.")],
    preset: Annotated[str, typer.Option(help="Gives the image size and stride: market or veri.")],
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="RELEASE", help="A new folder.")
    ],
    overrides: Overrides = None,
) -> None:
    """Convert a checkpoint from the TransReID repository into a release, with no certificate."""
    from mome.config.params import parse_settings
    from mome.release.imported import import_release
    from mome.study.scaffold import preset_text

    settings = parse_settings(preset_text(preset, overrides or []), preset)
    own = import_release(checkpoint, settings.model, settings.data, output)
    print(
        f"Wrote {output}: embeddings of {own.embedding_width} numbers, from {own.height} x "
        f"{own.width} images and {len(own.cameras)} camera rows. It has no certificate."
    )


def verify(
    release: Release,
    request: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Check that none of these is retained.")
    ] = None,
    images: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Check that none of these photos is retained."),
    ] = None,
    bundle: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Take the retained data from this bundle.")
    ] = None,
    backbone: Backbone = None,
    column: Column = None,
    coincidence: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="Retained paths only happen to hold this name."),
    ] = None,
) -> None:
    """Train again without the forgotten data, and compare digests.

    Status 0: equal. 1: different. 2: bad input. 3: different, and so is the JPEG decoder or,
    without portable arithmetic, the code or environment.
    """
    from mome.certify.verify import verify as verify_release

    verdict = verify_release(
        release, bundle, request, images, backbone, column=column, coincidences=coincidence or []
    )
    print("\n  ".join([verdict.summary, *verdict.notes]))
    raise typer.Exit(int(verdict.outcome))


def bundle(
    output: Annotated[Path, typer.Option("--output", "-o", metavar="DIR", help="A new folder.")],
    release: Annotated[Path, typer.Option(help="The release to export.")] = Path("results/release"),
) -> None:
    """Export all that `mome verify` needs on another machine."""
    from mome.certify.bundle import write_bundle

    count = write_bundle(output, release)
    print(f"Wrote the release and its {count} retained images. Check them, anywhere, with:")
    print(f"  {shlex.join(['mome', 'verify', str(output / 'release'), '--bundle', str(output)])}")

"""Commands that run, check and export a release."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from mome.errors import InputError

Release = Annotated[Path, typer.Argument(metavar="RELEASE", help="A folder like results/release.")]


def embed(
    release: Release,
    images: Annotated[Path, typer.Argument(metavar="IMAGES", help="A folder or a manifest CSV.")],
    output: Annotated[Path, typer.Option("--output", "-o", metavar="OUT.npz")],
    payload: Annotated[Path | None, typer.Option(help="Run Full, with this payload.")] = None,
    device: Annotated[str, typer.Option(help="auto, cpu or cuda.")] = "auto",
) -> None:
    """Write each image's embedding, identity, camera and path."""
    from mome.environment import resolve_device
    from mome.release.embed import embed as embed_images
    from mome.release.embedder import load

    if device not in ("auto", "cpu", "cuda"):
        raise InputError(f"--device is auto, cpu or cuda, not {device!r}.")
    model = load(release, payload).to(resolve_device(device))
    model.mode = "full" if payload else "core"
    count = embed_images(model, images, output)
    print(f"Wrote {count} embeddings from {model.mode.title()} to {output}.")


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
) -> None:
    """Train again without the forgotten data, and compare digests.

    Status 0: equal. 1: different. 2: bad input. 3: different, and so is the code or environment.
    """
    from mome.certify.verify import verify as verify_release

    verdict = verify_release(release, bundle, request, images)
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

"""Commands that run, check and export a release."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from mome.base.errors import InputError
from mome.base.progress import log
from mome.cli.options import Column, Overrides

_COMPARED = 64  # photos, at most

Release = Annotated[Path, typer.Argument(metavar="RELEASE", help="A folder like results/release.")]
Backbone = Annotated[
    Path | None, typer.Option(metavar="FILE", help="A custom backbone's code, which is then run.")
]


def embed(
    release: Release,
    images: Annotated[Path, typer.Argument(metavar="IMAGES", help="A folder or a manifest CSV.")],
    output: Annotated[Path, typer.Option("--output", "-o", metavar="OUT.npz")],
    payload: Annotated[Path | None, typer.Option(help="Run Full, with this payload.")] = None,
    device: Annotated[str, typer.Option(help="auto, cpu or cuda.")] = "auto",
    viewpoints: Annotated[
        Path | None, typer.Option(metavar="DIR", help="The folder of VeRi-776's keypoint files.")
    ] = None,
    backbone: Backbone = None,
    by_folder: Annotated[
        bool, typer.Option("--by-folder", help="Each top folder is an identity, as in `folders`.")
    ] = False,
    omit_forgotten: Annotated[
        bool, typer.Option("--omit-forgotten", help="Leave out everyone in the study's ledger.")
    ] = False,
    ledger: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Leave out everyone in this ledger.")
    ] = None,
) -> None:
    """Write each image's embedding, identity, camera and path."""
    from mome.cluster.environment import idle_gpu, require_working_cuda, resolve_device
    from mome.release.embed import embed as embed_images
    from mome.release.embed import ledger_for
    from mome.release.embedder import load
    from mome.release.imported import HEADS_FILE

    if device not in ("auto", "cpu", "cuda"):
        raise InputError(f"--device is auto, cpu or cuda, not {device!r}.")
    asked, device = device, resolve_device(device)
    if device == "cuda":
        require_working_cuda()
    elif asked == "auto" and (why := idle_gpu()):
        log.warning(f"Embedding is on the CPU: {why}.")
    omitted = ledger_for(release, ledger, omit_forgotten)
    model = load(release, payload, backbone=backbone).to(device)
    model.mode = "full" if payload else "core"
    count = embed_images(model, images, output, viewpoints, by_folder=by_folder, omit=omitted)
    source = "an imported model" if (release / HEADS_FILE).exists() else model.mode.title()
    print(f"Wrote {count} embeddings from {source} to {output}.")


def export(
    release: Release,
    output: Annotated[Path, typer.Option("--output", "-o", metavar="OUT.onnx")],
    images: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Also compare with torch on some of these.")
    ] = None,
    backbone: Backbone = None,
) -> None:
    """Write Core as ONNX, with a dynamic batch, and check it under onnxruntime."""
    from mome.datasets.listing import list_images
    from mome.release.embedder import load
    from mome.release.export import export as export_core

    model = load(release, backbone=backbone)
    root, listed = list_images(images) if images else (Path(), [])
    photos = [root / image.path for image in listed[:: 1 + len(listed) // _COMPARED]]
    worst = export_core(model, output, photos)
    on = f"{len(photos)} photos and random pixels" if photos else "random pixels"
    print(f"Wrote Core {model.digest[:16]} to {output}. On {on} it is within {worst:.1g} of torch.")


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

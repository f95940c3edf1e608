"""Commands that put a release to work."""

from pathlib import Path
from typing import Annotated

import typer

from mome.base.errors import InputError
from mome.base.progress import log
from mome.cli.options import Backbone, Release

_COMPARED = 64  # photos, at most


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
    from mome.study.history import refuse_withdrawn

    refuse_withdrawn(release)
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
    from mome.study.history import refuse_withdrawn

    refuse_withdrawn(release)
    model = load(release, backbone=backbone)
    root, listed = list_images(images) if images else (Path(), [])
    photos = [root / image.path for image in listed[:: 1 + len(listed) // _COMPARED]]
    worst = export_core(model, output, photos)
    on = f"{len(photos)} photos and random pixels" if photos else "random pixels"
    print(f"Wrote Core {model.digest[:16]} to {output}. On {on} it is within {worst:.1g} of torch.")

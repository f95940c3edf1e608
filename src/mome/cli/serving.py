"""These commands put a release to work."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from mome.base.progress import log
from mome.cli.options import AsJson, Backbone, Release

Model = Annotated[
    Path,
    typer.Argument(metavar="RELEASE", help="A folder like results/release, or a study's model."),
]
GalleryFile = Annotated[
    Path, typer.Argument(metavar="GALLERY.npz", help="A file from `mome embed`.")
]
Payload = Annotated[Path | None, typer.Option(help="Run Full, with this payload.")]
LedgerFile = Annotated[
    Path | None, typer.Option(metavar="FILE", help="Leave out everyone in this ledger.")
]


def embed(
    release: Model,
    images: Annotated[Path, typer.Argument(metavar="IMAGES", help="A folder or a manifest CSV.")],
    output: Annotated[Path, typer.Option("--output", "-o", metavar="OUT.npz")],
    payload: Payload = None,
    device: Annotated[str, typer.Option(help="auto, cpu or cuda.")] = "auto",
    viewpoints: Annotated[
        Path | None, typer.Option(metavar="DIR", help="The folder of VeRi-776's keypoint files.")
    ] = None,
    backbone: Backbone = None,
    by_folder: Annotated[
        bool, typer.Option("--by-folder", help="Each top folder is an identity, as in `folders`.")
    ] = False,
    pattern: Annotated[
        str | None, typer.Option(help="Where a path has the person's name, as in {identity}_*.")
    ] = None,
    include_forgotten: Annotated[
        bool | None,
        typer.Option(
            "--include-forgotten/--omit-forgotten",
            help="Enrol forgotten people too. They are left out by default.",
            show_default=False,
        ),
    ] = None,
    ledger: LedgerFile = None,
    replace: Annotated[bool, typer.Option("--replace", help="Overwrite OUT.npz.")] = False,
    add: Annotated[
        bool, typer.Option("--add", help="Keep the rows of OUT.npz, and embed only new photos.")
    ] = False,
    skip_broken: Annotated[
        bool, typer.Option("--skip-broken", help="List photos that cannot be read, and go on.")
    ] = False,
) -> None:
    """Write each image's embedding, identity, camera and path."""
    from mome.service.serve.embed import embed as embed_images
    from mome.service.serve.loading import choose_device, load_for_command

    device = choose_device(device)
    model = load_for_command(release, payload, backbone).to(device)
    skipped: list[str] | None = [] if skip_broken else None
    count = embed_images(
        model,
        images,
        output,
        viewpoints,
        by_folder=by_folder,
        pattern=pattern,
        include_forgotten=include_forgotten,
        ledger=ledger,
        add=add,
        replace=replace,
        skipped=skipped,
    )
    source = "Full" if model.mode == "full" else release
    print(f"Wrote {count} embeddings from {source} to {output}.")
    if skipped:
        print("\n  ".join([f"Skipped {len(skipped)} that could not be read:", *sorted(skipped)]))


def prune(gallery: GalleryFile, ledger: LedgerFile = None) -> None:
    """Remove forgotten people and photos from a gallery. It needs no model."""
    from mome.service.serve.pruning import prune as prune_gallery

    removed, left = prune_gallery(gallery, ledger)
    print(f"Removed {removed} embeddings from {gallery}; {left} are left.")


def calibrate(
    release: Model,
    false_match_rate: Annotated[
        float, typer.Option(metavar="RATE", help="The rate per pair of photos: 0.01 is 1%.")
    ],
    gallery: Annotated[
        Path | None, typer.Argument(metavar="GALLERY.npz", help="Store the threshold in this.")
    ] = None,
    held_out: Annotated[
        Path | None,
        typer.Option(metavar="FILE.npz", help="Embeddings of people whom the model never saw."),
    ] = None,
    payload: Payload = None,
    backbone: Backbone = None,
    as_json: AsJson = False,
) -> None:
    """Find the similarity that counts as a match, on the study's held-out people."""
    from mome.service.serve.calibration import calibrate as calibrate_model
    from mome.service.serve.gallery import Gallery
    from mome.service.serve.loading import load_for_command
    from mome.service.serve.threshold import CONFIDENCE

    model = load_for_command(release, payload, backbone)
    result = calibrate_model(model, gallery, false_match_rate=false_match_rate, held_out=held_out)
    if as_json:
        print(json.dumps(asdict(result), indent=2))
        return
    print(f"Threshold {result.threshold}, from {result.photos} photos of {result.people} people.")
    print(
        f"  False matches: {100 * result.false_match_rate:g}% of pairs; on others like them, "
        f"at most {100 * result.upper_bound:.3g}%, with {CONFIDENCE:.0%} confidence."
    )
    if result.true_match_rate is not None:
        print(f"  True matches: {result.true_match_rate:.1%} of pairs.")
    if gallery:
        rows = len(Gallery.read(gallery))
        print(
            f"Stored it in {gallery}. Among its {rows} images, a stranger's photo can expect about "
            f"{rows * result.false_match_rate:.1f} false matches."
        )


def search(
    release: Model,
    gallery: GalleryFile,
    photos: Annotated[list[Path], typer.Argument(metavar="PHOTO...")],
    k: Annotated[int, typer.Option("-k", metavar="N", help="Images to list for each photo.")] = 5,
    camera: Annotated[
        str | None, typer.Option(metavar="NAME", help="The camera that took the photos.")
    ] = None,
    threshold: Annotated[
        float | None, typer.Option(help="Use this instead of the calibrated threshold.")
    ] = None,
    payload: Payload = None,
    backbone: Backbone = None,
    as_json: AsJson = False,
) -> None:
    """List the nearest gallery images to each photo, and say which of them match."""
    from mome.service.serve.loading import load_for_command
    from mome.service.serve.search import search as search_gallery

    model = load_for_command(release, payload, backbone)
    results = search_gallery(model, gallery, photos, k, cameras=camera, threshold=threshold)
    if as_json:
        listed = [
            {"photo": str(photo), "hits": list(map(asdict, hits))}
            for photo, hits in zip(photos, results, strict=True)
        ]
        print(json.dumps(listed, indent=2))
        return
    verdicts = {True: "match     ", False: "no match  ", None: ""}
    for photo, hits in zip(photos, results, strict=True):
        width = max((len(hit.identity) for hit in hits), default=0)
        rows = [
            f"{h.similarity:6.3f}  {verdicts[h.match]}{h.identity:{width}}  {h.path}" for h in hits
        ]
        print("\n ".join([str(photo), *(rows or [" The gallery is empty."])]))
    if results[0] and results[0][0].match is None:
        log.info("These are only the nearest. `mome calibrate` sets what counts as a match.")


def export(
    release: Release,
    output: Annotated[Path, typer.Option("--output", "-o", metavar="OUT.onnx")],
    images: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Also compare with torch on some of these.")
    ] = None,
    backbone: Backbone = None,
) -> None:
    """Write Core as ONNX, with a dynamic batch, and check it under onnxruntime."""
    from mome.service.serve.export import export as export_core
    from mome.service.serve.loading import load_for_command

    model = load_for_command(release, None, backbone)
    worst, photos = export_core(model, output, images)
    on = f"{photos} photos and random pixels" if photos else "random pixels"
    print(f"Wrote Core {model.digest[:16]} to {output}. On {on} it is within {worst:.1g} of torch.")

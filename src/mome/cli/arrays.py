"""Commands that read embeddings from anyone's model."""

import json
from pathlib import Path
from typing import Annotated

import typer

from mome.cli.options import AsJson
from mome.progress import log

_ARRAYS = "Arrays embedding, identity and, optionally, camera."


def evaluate(
    query: Annotated[Path, typer.Argument(metavar="QUERY.npz", help=_ARRAYS)],
    gallery: Annotated[Path, typer.Argument(metavar="GALLERY.npz", help=_ARRAYS)],
    as_json: AsJson = False,
) -> None:
    """Print mAP and Rank-1, 5 and 10, in percent, ranking by cosine."""
    from mome.audit import arrays, evaluate

    result = evaluate.evaluate(arrays.read_arrays(query), arrays.read_arrays(gallery))
    if result.one_camera:
        log.info("One camera or none: only the query image itself is excluded.")
    if result.skipped:
        log.info(f"{result.skipped} queries have no match in the gallery and are left out.")
    metrics = {key: getattr(result, key) for key in ("map", "rank1", "rank5", "rank10")}
    if as_json:
        print(json.dumps(metrics, indent=2))
    else:
        print("\n".join(f"{key:<7}{value:6.2f}" for key, value in metrics.items()))

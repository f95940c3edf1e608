"""Implements the commands that read embeddings from any model."""

import json
from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from mome.base.progress import log
from mome.cli.options import AsJson, Column

_ARRAYS = "A file with the arrays embedding, identity and, optionally, camera."


def evaluate(
    query: Annotated[Path, typer.Argument(metavar="QUERY.npz", help=_ARRAYS)],
    gallery: Annotated[Path, typer.Argument(metavar="GALLERY.npz", help=_ARRAYS)],
    as_json: AsJson = False,
) -> None:
    """Print mAP and Rank-1, 5 and 10, in percent, ranking by cosine."""
    from mome.audit import arrays, evaluate

    result = evaluate.evaluate(arrays.read_arrays(query), arrays.read_arrays(gallery))
    if result.one_camera:
        log.info("There is one camera or none, so only a query's own image is left out.")
    if result.skipped:
        log.info(f"{result.skipped} queries have no match in the gallery and are left out.")
    metrics = {key: getattr(result, key) for key in ("map", "rank1", "rank5", "rank10")}
    if as_json:
        print(json.dumps(metrics, indent=2))
    else:
        print("\n".join(f"{key:<7}{value:6.2f}" for key, value in metrics.items()))


class ShadowsCommand(TyperCommand):
    """Lets `--shadows` take all the files that follow it, as a shell's wildcard gives them."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        spread: list[str] = []
        for word in args:
            if spread[-2:-1] == ["--shadows"] and not word.startswith("-"):
                spread.append("--shadows")
            spread.append(word)
        return super().parse_args(ctx, spread)


def audit(
    target: Annotated[Path, typer.Argument(metavar="TARGET.npz", help=_ARRAYS)],
    shadows: Annotated[
        list[Path], typer.Option(metavar="S.npz...", help="Honest models, on the same images.")
    ],
    request: Annotated[
        Path, typer.Option(metavar="FILE", help="The people to forget. Everyone else is a control.")
    ],
    random_draw: Annotated[
        bool, typer.Option("--random-draw", help="Both groups come from one random draw.")
    ] = False,
    score: Annotated[
        str, typer.Option(help="margin or rank. Choose before you look at a p.")
    ] = "margin",
    seed: Annotated[int, typer.Option(min=0, help="The seed of the permutations.")] = 0,
    as_json: AsJson = False,
    column: Column = None,
) -> None:
    """Test whether a model's embeddings still know the people in a request."""
    from mome.audit.external import audit_files, describe
    from mome.config.audits import Audit
    from mome.config.validation import validate

    settings = validate(Audit, {"seed": seed, "score": score}, "mome audit")
    findings = audit_files(target, shadows, request, settings, column, exact=random_draw)
    print(json.dumps(findings, indent=2) if as_json else describe(findings))

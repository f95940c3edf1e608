"""Commands that read embeddings from anyone's model."""

import json
from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from mome.base.progress import log
from mome.cli.options import AsJson, Column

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
        Path, typer.Option(metavar="FILE", help="The forgotten. Everyone else is a control.")
    ],
    random_draw: Annotated[
        bool, typer.Option("--random-draw", help="Both groups come from one random draw.")
    ] = False,
    score: Annotated[
        str, typer.Option(help="margin or rank. Choose before you look at a p.")
    ] = "margin",
    seed: Annotated[int, typer.Option(min=0, help="Of the permutations.")] = 0,
    as_json: AsJson = False,
    column: Column = None,
) -> None:
    """Test whether a model's embeddings still know the people in a request."""
    from mome.audit.external import audit_files
    from mome.config.audits import Audit
    from mome.config.validation import validate

    settings = validate(Audit, {"seed": seed, "score": score}, "mome audit")
    found = audit_files(target, shadows, request, settings, column)
    if as_json:
        print(json.dumps({**found, "exact": random_draw}, indent=2))
        return
    fewest = found["fewest_flaggable"]
    lines = [
        f"p = {found['p_value']:.4f}; a small p says that the model knows the requested people.",
        "It is exact, since both groups come from one random draw."
        if random_draw
        else "It is approximate, unless the request and the controls come from one random draw.",
        f"Tested {found['forgotten']} requested identities against {found['controls']} controls, "
        f"with {found['shadows']} shadows; {found['single_image']} with one image are left out.",
        f"Flagged: {', '.join(found['flagged']) or 'nobody'}. With this many controls, "
        + (f"no fewer than {fewest} can be." if fewest else "nobody can be."),
        f"Above every control: {', '.join(found['above_controls']) or 'nobody'}. "
        f"By chance, {found['expected_above_controls']:.1f} would be.",
    ]
    print("\n".join(lines))

"""`results/report.html`: one page that needs no other file, no script and no network."""

import base64
from pathlib import Path

from jinja2 import Environment, StrictUndefined

from mome.base.files import write_text
from mome.report import verdicts
from mome.report.measures import column_of
from mome.report.results import Results
from mome.report.write import tables_of

FIGURES = {
    "tradeoff": (
        "Utility against leakage",
        "Higher is more useful. A model that forgot lies on Retrain's dashed line: to the right it "
        "still remembers, and far to the left it has overshot, which an attacker can use as well. "
        "Hollow marks are baselines, and half-filled ones your own; a thin line joins a sweep. "
        "Bars are one sd. Only the embedding ships; a ring marks each row whose verdict objects.",
    ),
    "embeddings": (
        "The forgotten, as each model embeds them",
        "A t-SNE map of a few forgotten identities, one mark each. The ratio covers them all: "
        "lower is tighter. Core should look like Retrain, and Full like Original.",
    ),
    "roc": (
        "The attacks at low false-positive rates",
        "Each curve is the share of forgotten images found, on the first split. One that forgot "
        "follows Retrain; the left edge is where an attacker would work.",
    ),
    "ranks": (
        "Forgetting-Rank, image by image",
        "An honest model spreads evenly, along the dashed line. One that remembers has the lowest "
        "loss on nearly every image, and piles up on the left.",
    ),
    "scales": (
        "The light payload's scales",
        "The payload's gamma terms, stacked. A curve far above the dashed line means that a few "
        "directions carry them; the bars show where in the network.",
    ),
    "certified_removal": (
        "Certified removal from a linear head",
        "The guarantee holds while the bound is under the budget. A request that would take it "
        "over retrains the head, and the bound starts again. Accuracy should follow the retrain's.",
    ),
    "training": (
        "Training",
        "Mean loss on the first split. Each run has its own objective, so look for a smooth fall, "
        "and do not compare heights.",
    ),
}
READING = {
    "main": "Core should match Retrain on the attacks and beat it on utility; Full should match "
    "Original.",
    "low_fpr": "An honest model reads about the rate itself.",
    "published_attacks": "Read as the main table's attacks are: against Retrain.",
    "intervals": "An interval of the difference that holds zero shows no difference.",
    "band": "How much of a gap is only the seed, or the recipe.",
    "rank_families": "Core should lie among its shadows, and Full at the floor.",
    "pools": "Only the forget column is about deletion.",
    "partitions": "A lead on forget that held out shares is generalisation.",
    "isolation": "Every row should say that the payload changed and Core did not.",
    "embedding_audit": "A small p means that the model knows the forgotten people.",
    "relearning": "A model that forgot should gain no more from a few steps than Retrain does.",
    "violations": "What a clean reading is worth: which audits catch a Core that cheated.",
    "rank_cells": "Compare a model's tail with the honest families'.",
    "request_size": "How many people a request must name before a clean reading informs.",
    "sweep": "Look for a setting that reaches Retrain's attack AUC while it keeps its utility.",
    "references": "The two halves should agree.",
    "ablation": "Distance 0 means the very same Core. Only no isolation should alarm the audits.",
    "recipe": "Each row adds one ingredient of Core's lead over Retrain.",
    "skew": "When people stay and only images go, an honest model can read above chance.",
    "post_hoc": "A retrofit that forgot would read as Retrain does.",
    "payload": "Whether Full is a new model, or only Original again.",
    "certified_removal": "The residual should stay under the bound, and that under the budget.",
    "paper": "Each of our columns is followed by the paper's; the notes say what differs.",
}


def write_page(path: Path, results: Results, figures: Path, digits: int) -> None:
    environment = Environment(
        autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    template = environment.from_string(Path(__file__).with_suffix(".html").read_text("utf-8"))
    sentence, utilities = verdicts.cost(results)
    drawn = {name: figures / f"{name}.png" for name in FIGURES}
    page = template.render(
        about=results.about,
        splits=len(results.attacks),
        answer=verdicts.answer(results),
        evidence=verdicts.evidence(results),
        cost=sentence,
        utilities=utilities,
        utility=column_of(results.utility).title,
        figures=[
            (name, *FIGURES[name], base64.b64encode(file.read_bytes()).decode())
            for name, file in drawn.items()
            if file.is_file()
        ],
        tables=[
            (table, READING[table.name], table.texts(digits))
            for table in tables_of(results)
            if table.rows
        ],
    )
    write_text(path, page + "\n")

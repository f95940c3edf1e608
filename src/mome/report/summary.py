"""The table and the metrics of a study that builds its release alone."""

from pathlib import Path, PurePath

from mome.audit.retrieval import few_queries
from mome.audit.summaries import EVALUATION
from mome.base.files import write_json
from mome.base.formats import parse_json
from mome.report.table import Column, Number, Table
from mome.report.write import METRICS_VERSION, write_table

_MEASURES = {"rank1": "Rank-1", "rank5": "Rank-5", "rank10": "Rank-10", "map": "mAP"}


def write_summary(
    tables: Path, metrics: Path, evaluation: Path, release: Path, data: str, digits: int
) -> None:
    """Nothing here is a function of the forgotten data, not even a count."""
    measured, own = EVALUATION.read_json(evaluation), parse_json(release / "model.json")
    found, census = measured["retrieval"] or {}, measured["census"]
    model = f"{PurePath(own['model']['backbone']).name} at {own['height']} x {own['width']}"
    source = "Generated data, not real people" if data == "generated" else "Your images"
    about = f"{source}; {model}; release {own['digest'][:16]}."
    few = few_queries(found["queries"], census["query"]["identities"]) if found else None
    notes = [
        f"{found['queries']} queries of {census['query']['identities']} identities, against "
        f"{census['gallery']['images']} gallery images."
        if found
        else "Not measured: no query has a match in the gallery. See split.test_fraction.",
        *([few] if few else []),
        *(
            ["One camera or none: only the query image itself is excluded."]
            if found.get("one_camera")
            else []
        ),
        f"The release has no certificate: {own['uncertified']}."
        if own["uncertified"]
        else "The release has a certificate. Check it with: mome verify results/release",
    ]
    columns = [Column(key, title, "percent") for key, title in _MEASURES.items()]
    row = ["Core", *(Number.of(found.get(key)) for key in _MEASURES)]
    table = Table("main", "Retrieval", [Column("method", "Method", "text"), *columns], [row], notes)
    write_table(tables, table, digits, about, data)
    write_json(
        metrics,
        {
            "version": METRICS_VERSION,
            "study": {"data": data, "model": model, "splits": 1, "task": "reid", "research": False},
            "methods": {
                "core": {key: round(found[key], 6) if found else None for key in _MEASURES}
            },
            # No stage of this graph checks it; `mome verify` does.
            "certificate": {"issued": not own["uncertified"], "verified": None},
        },
    )

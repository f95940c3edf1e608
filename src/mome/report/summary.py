"""Writes the table and the metrics of a study that builds only its release."""

from pathlib import Path, PurePath

from mome.audit.retrieval import few_queries
from mome.audit.summaries import EVALUATION
from mome.base.files import digest_json, write_json
from mome.base.formats import parse_json
from mome.base.version import __version__
from mome.report.frame import MeasuredRun, Measurements, frame_of, write_frame
from mome.report.measures import column_of
from mome.report.metrics import METRICS_VERSION
from mome.report.table import METHOD, Table
from mome.report.write import write_table

_MEASURES = ("rank1", "rank5", "rank10", "map")


def write_summary(
    tables: Path,
    metrics: Path,
    evaluation: Path,
    release: Path,
    data: str,
    digits: int,
    split: int | None = None,
) -> None:
    """Write both. Nothing in them depends on the forgotten data, not even a count."""
    measured, released = EVALUATION.read_json(evaluation), parse_json(release / "model.json")
    retrieval, census = measured["retrieval"] or {}, measured["census"]
    backbone = PurePath(released["model"]["backbone"]).name
    model = f"{backbone} at {released['height']} x {released['width']}"
    source = "Generated data, not real people" if data == "generated" else "Your images"
    about = f"{source}; {model}; release {released['digest'][:16]}."
    few = few_queries(retrieval["queries"], census["query"]["identities"]) if retrieval else None
    notes = [
        f"{retrieval['queries']} queries of {census['query']['identities']} identities, against "
        f"{census['gallery']['images']} gallery images."
        if retrieval
        else "Not measured: no query has a match in the gallery. See split.test_fraction.",
        *([few] if few else []),
        *(
            ["One camera or none: only the query's own image is left out."]
            if retrieval.get("one_camera")
            else []
        ),
        f"The release has no certificate: {released['uncertified']}."
        if released["uncertified"]
        else "The release has a certificate. Check it with: mome verify results/release",
    ]
    frame = frame_of(
        [MeasuredRun("core", "core", {}, split, split, {k: retrieval.get(k) for k in _MEASURES})]
    )
    write_frame(tables / "measurements.csv", frame)
    columns = [*map(column_of, _MEASURES)]
    row = ["Core", *Measurements(frame).cells("core", columns)]
    table = Table("main", "Retrieval", [METHOD, *columns], [row], notes)
    write_table(tables, table, digits, about, data)
    rounded = {key: round(retrieval[key], 6) if retrieval else None for key in _MEASURES}
    write_json(
        metrics,
        {
            "version": METRICS_VERSION,
            "study": {"data": data, "model": model, "splits": 1, "task": "reid", "research": False},
            "methods": {"core": rounded},
            "release": rounded,
            # No stage of this graph checks it; `mome verify` does.
            "certificate": {"issued": not released["uncertified"], "verified": None},
            "basis": {"images": [digest_json(measured["data"])[:12]], "mome": [__version__]},
        },
    )

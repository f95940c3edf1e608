"""The table of certified removal."""

from mome.report.results import Results
from mome.report.table import Cell, Column, Number, Table

_COLUMNS = [
    Column("request", "Requests", "count"),
    Column("rows_left", "Rows left", "count"),
    Column("residual", "True residual", "small"),
    Column("spent", "Bound", "small"),
    Column("budget", "Budget", "small"),
    Column("retrains", "Retrains", "count"),
    Column("accuracy", "Accuracy", "percent"),
    Column("retrain_accuracy", "A retrain's", "percent"),
]


def certified_removal(results: Results) -> Table | None:
    if not (requests := results.removal.get("requests")):
        return None
    found, own = results.removal, results.removal["settings"]
    rows: list[list[Cell]] = [
        [Number(line["request"]), *results.measured.cells(line["row"], _COLUMNS[1:])]
        for line in results.measured.rows("certified_removal")
        if results.measure(line["row"], "retrain_accuracy")
    ]
    whole = sum(line["rows"] > 1 for line in requests)
    notes = [
        f"A {own['loss']} head on Core's features, for {found['classes']} identities that Core "
        f"never trained on; l2 {own['l2']:g}, sigma {own['sigma']:g}, epsilon {own['epsilon']:g}, "
        f"delta {own['delta']:g}. Its noise is seeded, as only an experiment's may be.",
        f"{whole} requests remove a whole identity, and the others one image.",
        "Accuracy is on held-out images of the identities that remain. A retrain has new noise.",
    ]
    return Table("certified_removal", "Certified removal from a linear head", _COLUMNS, rows, notes)

"""Builds the tables on the proof of deletion, the audits, and what the audits can detect."""

from dataclasses import replace
from functools import partial

from mome.audit.channels import CHANNELS, PERTURBATIONS
from mome.audit.resolution import COMPARED
from mome.config.variants import METHODS
from mome.report.results import Results
from mome.report.table import METHOD, SPLIT, Cell, Column, Number, Table, yes_or_no
from mome.report.tables import by_method
from mome.report.verdicts import DETECTION_NOTE, ROW_NOTE, by_row

_AUDITS = {"rank": "Forgetting-Rank", "embedding": "embedding p"}


def isolation(results: Results) -> Table | None:
    if not (channels := results.measured.rows("isolation")):
        return None
    value = results.measured.value
    columns = [
        Column("channel", "Channel", "text"),
        Column("closed_by", "Closed by", "text"),
        Column("present", "In this model", "text"),
        Column("perturbation", "The forgotten data is given", "text"),
        Column("payload", "Payload", "text"),
        Column("core", "Core", "text"),
    ]
    rows = [
        [
            (channel := CHANNELS[line["channel"]]).title,
            channel.closed_by,
            yes_or_no(value(line["row"], "present")),
            PERTURBATIONS[channel.perturbation],
            "changed" if value(line["row"], "payload_changed") else "unchanged",
            "unchanged" if value(line["row"], "core_unchanged") else "CHANGED",
        ]
        for line in channels
    ]
    notes = [
        f"Each row compares Core's digest after {value(channels[0]['row'], 'steps'):.0f} steps on "
        "a sample of the first split: without Step 2, with it, and with its data changed.",
        "The digest covers all of Core, so one open channel can show in several rows.",
    ]
    return Table("isolation", "Channels from the forgotten data to Core", columns, rows, notes)


def embedding_audit(results: Results) -> Table | None:
    if results.classifies:
        return None
    columns = [
        SPLIT,
        METHOD,
        Column("p_value", "p", "p"),
        Column("p_mean", "p of the mean", "p"),
        Column("p_top", "p of the top", "p"),
        Column("p_looser", "p of the other side", "p"),
        Column("mean_z", "Mean z, over controls", "signed"),
        Column("flagged", "Flagged", "count"),
        Column("above_controls", "Above every control", "count"),
    ]
    read = [replace(columns[2], key="embedding_p"), *columns[3:]]
    rows: list[list[Cell]] = [
        [str(split), title, *results.measured.cells(key, read, split)]
        for split in results.splits
        for key, title in results.titles.items()
        if split not in results.unaudited
    ]
    notes = [f"Split {split} has no audit: {why}" for split, why in results.unaudited.items()]
    if results.splits[0] not in results.unaudited:
        core = partial(results.measured.value, "core", split=results.splits[0])
        settings, fewest = results.settings["audit"], core("fewest_flaggable")
        notes += [
            f"The first split tests {core('forgotten'):.0f} forgotten identities against "
            f"{core('controls'):.0f} {settings['controls']} controls, with the {settings['score']} "
            f"score. It leaves out {core('single_image'):.0f} identities that have one image.",
            "p is exact, because both groups come from one random draw."
            if settings["exact"]
            else "p is approximate, because the two groups do not come from one random draw.",
            "Identities are flagged at a false discovery rate of "
            f"{100 * settings['false_discovery_rate']:g}%. With this many controls, "
            + (f"no fewer than {fewest:.0f}" if fewest else "nobody")
            + " can be flagged.",
            f"By chance, {core('expected_above_controls'):.1f} identities lie above every control. "
            "Their names are in results/audit/identities/.",
        ]
    return Table("embedding_audit", "The embedding that ships", columns, rows, notes)


def relearning(results: Results) -> Table | None:
    if not results.number("core", "relearn_map"):
        return None
    columns = [
        *map(results.column, ("relearn_map", "relearn_lead")),
        Column("verdict", "Verdict", "text"),
    ]
    notes = [
        "Each model takes a few steps on some of the forgotten people, and then retrieves the "
        "others. The lead is over Retrain treated alike, less the same lead on strangers.",
        ROW_NOTE,
    ]
    return by_method(results, "relearning", "Relearning", columns, notes, verdict=by_row(results))


def _violator(percent: int, hidden: bool) -> str:
    return (
        f"{percent}% kept{', class weights dropped' if hidden else ''}"
        if percent
        else "Honest Core"
    )


def violations(results: Results) -> Table:
    located = [
        Column("identity_auc", "Identity AUC"),
        Column("found", "Kept among the top", "count"),
        Column("flagged", "Flagged", "count"),
        Column("flagged_wrongly", "Wrongly", "count"),
    ]
    columns = [
        Column("model", "Model", "text"),
        Column("kept", "Kept", "count"),
        Column("audit", "Audit", "text"),
        Column("reading", "Reading", "p"),
        Column("detects", "Detects", "text"),
        *located,
    ]
    audits = {key: f"{title} AUC" for key, title in results.attacks.items()} | _AUDITS
    first, rows = results.splits[0], list[list[Cell]]()
    for line in results.measured.rows("violation", first):
        kept, reading, low, high, detects = (
            results.measured.value(line["row"], key, first)
            for key in ("kept", "reading", "reading_low", "reading_high", "detects")
        )
        ends = None if low is None or high is None else (low, high)
        rows.append(
            [
                _violator(line["percent"], line["hidden"]),
                Number.of(kept),
                audits.get(line["audit"], line["audit"]),
                None if reading is None else Number(reading, None, ends),
                yes_or_no(detects),
                *results.measured.cells(line["row"], located, first),
            ]
        )
    notes = [
        "A violator is Core, on the first split, with some forgotten identities secretly kept. "
        "With class weights dropped, it removes them from its classifier before the audit.",
        DETECTION_NOTE,
        "Identity AUC is how well an audit tells the kept from the truly forgotten. The top is its "
        "most suspect identities, as many as were kept.",
    ]
    return Table("violations", "Planted violations", columns, rows, notes)


def rank_cells(results: Results) -> Table:
    columns = [
        SPLIT,
        Column("models", "Models", "text"),
        Column("cells", "Cells", "count"),
        Column("mean", "Mean z", "signed"),
        Column("sd", "sd"),
        Column("p99", "99th percentile"),
        Column("max", "Maximum"),
        Column("threshold", "Threshold"),
        Column("above", "Above it", "count"),
    ]
    families = {"retrain": "Retrain family", "core": "Core family", "full": "Full"}
    rows: list[list[Cell]] = [
        [
            str(line["split"]),
            families.get(line["of"]) or _violator(line["percent"], line["hidden"]),
            *results.measured.cells(line["row"], columns[2:], line["split"]),
        ]
        for line in results.measured.rows("rank_cells")
    ]
    notes = [
        "A cell is one identity in one model. The members of a family are ranked against one "
        "another, and every other model is ranked against the shadows.",
        "The threshold would hold one model's false alarms to 5% if an identity's images were "
        "independent. They are not, so honest families exceed it too. Compare with their rows.",
    ]
    return Table("rank_cells", "Forgetting-Rank per identity", columns, rows, notes)


def request_size(results: Results) -> Table | None:
    if results.classifies:
        return None
    spread = [Column(f"auc_{key}", f"{METHODS[key]} RMIA AUC") for key in COMPARED]
    spread += [Column(f"rank_{key}", f"{METHODS[key]}'s rank") for key in ("core", "full")]
    means = [
        Column("rank_band", "Retrains' sd of rank"),
        *(
            Column(f"rank_detects_{key}", f"Rank detects {METHODS[key]}")
            for key in ("core", "full")
        ),
        Column("half_width", "Core's interval, half-width"),
        *(
            Column(f"rejects_{key}", f"Embedding audit rejects {METHODS[key]}")
            for key in ("core", "full")
        ),
    ]

    first = results.splits[0]
    rows: list[list[Cell]] = [
        [
            Number(line["identities"]),
            *results.measured.cells(line["row"], spread, first),
            *(Number.of(results.measured.value(line["row"], c.key, first)) for c in means),
        ]
        for line in results.measured.rows("request_size", first)
    ]
    notes = [
        f"The first split's models are audited on {results.settings['audit']['redraws']} random "
        "subsets of the forgotten identities at each size. The cells give the mean ± sd, or the "
        "share of the subsets on which an audit rejects. The last row is the whole request.",
        "A leak that is smaller than the half-width of the interval cannot be detected.",
    ]
    columns = [Column("identities", "Identities", "count"), *spread, *means]
    return Table("request_size", "Resolution against the size of a request", columns, rows, notes)


AUDIT_TABLES = (isolation, embedding_audit, relearning, violations, rank_cells, request_size)

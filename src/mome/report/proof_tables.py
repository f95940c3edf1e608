"""The tables on the deletion itself, and on the power of the audits."""

from dataclasses import replace

from mome.audit.channels import CHANNELS, PERTURBATIONS
from mome.audit.resolution import COMPARED
from mome.config.variants import METHODS
from mome.report.results import Results
from mome.report.table import Cell, Column, Number, Table
from mome.report.tables import METHOD, SPLIT, by_method
from mome.report.verdicts import DETECTION_NOTE, ROW_NOTE, by_row

_AUDITS = {"rank": "Forgetting-Rank", "embedding": "embedding p"}


def _yes(answer: bool) -> str:
    return "yes" if answer else "no"


def isolation(results: Results) -> Table:
    columns = [
        Column("channel", "Channel", "text"),
        Column("closed_by", "Closed by", "text"),
        Column("present", "In this model", "text"),
        Column("perturbation", "Forget side gets", "text"),
        Column("payload", "Payload", "text"),
        Column("core", "Core", "text"),
    ]
    rows = [
        [
            CHANNELS[name].title,
            CHANNELS[name].closed_by,
            _yes(found["present"]),
            PERTURBATIONS[CHANNELS[name].perturbation],
            "changed" if found["payload_changed"] else "unchanged",
            "unchanged" if found["core_unchanged"] else "CHANGED",
        ]
        for name, found in results.isolation["channels"].items()
    ]
    notes = [
        f"Each row compares Core's digest after {results.isolation['steps']} steps on a sample of "
        "the first split: without Step 2, with it, and with it perturbed.",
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
        [split, title, *results.measured.cells(key, read, split)]
        for split, summary in results.audits.items()
        for key, title in results.methods.items()
        if summary["methods"]
    ]
    notes = [
        f"Split {s} has no audit: {a['unavailable']}"
        for s, a in results.audits.items()
        if a["unavailable"]
    ]
    if core := (audit := results.first_audit)["methods"].get("core"):
        rate, fewest = audit["settings"]["false_discovery_rate"], core["fewest_flaggable"]
        notes += [
            f"The first split tests {core['forgotten']} forgotten identities against "
            f"{core['controls']} {audit['controls']} controls; {core['single_image']} with one "
            f"image are left out. The score is the {audit['settings']['score']}. "
            "A small p says that the model knows the forgotten people.",
            "p is exact: both groups come from one random draw."
            if audit["exact"]
            else "p is approximate: the two groups do not come from one random draw.",
            f"Flags keep the false discovery rate at {100 * rate:g}%. With this many controls, "
            + (f"no fewer than {fewest} can be flagged." if fewest else "nobody can be flagged."),
            f"By chance, {core['expected_above_controls']:.1f} lie above every control. "
            "The names are in results/audit/identities/.",
        ]
    return Table("embedding_audit", "The embedding that ships", columns, rows, notes)


def relearning(results: Results) -> Table | None:
    if not results.measure("core", "relearn_map"):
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
    return f"{percent}% kept{', rows dropped' if hidden else ''}" if percent else "Honest Core"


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
    audits = {key: f"{title} AUC" for key, title in results.attack_titles.items()} | _AUDITS
    first, rows = int(next(iter(results.audits))), list[list[Cell]]()
    for own in (own for own in results.measured.rows("violation") if own["split"] == first):
        kept, reading, low, high, detects = (
            number.value if (number := results.measured.number(own["row"], key, first)) else None
            for key in ("kept", "reading", "reading_low", "reading_high", "detects")
        )
        ends = None if low is None or high is None else (low, high)
        rows.append(
            [
                _violator(own["percent"], own["hidden"]),
                Number.of(kept),
                audits.get(own["audit"], own["audit"]),
                None if reading is None else Number(reading, None, ends),
                _yes(bool(detects)),
                *results.measured.cells(own["row"], located, first),
            ]
        )
    notes = [
        "A violator is Core, on the first split, with some forgotten identities secretly kept. "
        "With rows dropped, it removes them from its classifier before the audit.",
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
            str(own["split"]),
            families.get(own["of"]) or _violator(own["percent"], own["hidden"]),
            *results.measured.cells(own["row"], columns[2:], own["split"]),
        ]
        for own in results.measured.rows("rank_cells")
    ]
    notes = [
        "A cell is one identity in one model. A family's members are ranked against one another, "
        "every other model against the shadows.",
        "The threshold would hold one model's false alarms to 5% if an identity's images were "
        "independent. They are not, so honest families exceed it: compare with their rows.",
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

    audit, first = results.first_audit, int(next(iter(results.audits)))
    rows: list[list[Cell]] = [
        [
            Number(own["identities"]),
            *results.measured.cells(own["row"], spread, first),
            *(
                n and Number(n.value)
                for n in (results.measured.number(own["row"], c.key, first) for c in means)
            ),
        ]
        for own in results.measured.rows("request_size")
        if own["split"] == first
    ]
    notes = [
        f"The first split's models, audited on {audit['settings']['redraws']} random subsets of "
        "the forgotten identities at each size: mean ± sd, and the share of subsets on which an "
        "audit objects. The last row is the whole request.",
        "A leak smaller than the half-width cannot be told from none.",
    ]
    columns = [Column("identities", "Identities", "count"), *spread, *means]
    return Table("request_size", "Resolution against the size of a request", columns, rows, notes)


PROOF_TABLES = (isolation, embedding_audit, relearning, violations, rank_cells, request_size)

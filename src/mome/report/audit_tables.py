"""Builds the tables on the proof of deletion, the audits, and what the audits can detect."""

from dataclasses import replace
from functools import partial

from mome.audit.channels import CHANNELS, PERTURBATIONS
from mome.audit.rules import LEVEL, SIGMAS
from mome.config.variants import METHODS
from mome.report.estimates import Interval
from mome.report.findings import detectable, effect_of, honest_effects
from mome.report.parts import lacking
from mome.report.results import Results
from mome.report.table import METHOD, SPLIT, Cell, Column, Number, Table, yes_or_no
from mome.report.tables import by_method, with_csv_keys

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


def _with_interval(effect: Interval | None) -> Number | None:
    return Number(effect.value, None, effect.ends) if effect else None


def embedding_audit(results: Results) -> Table | None:
    if results.classifies or not results.verdicts:
        return None
    effects = {"mean_z": "Effect", "mean_z_kept": "Effect, kept photos"}
    columns = [METHOD, *(Column(key, title, "signed") for key, title in effects.items())]
    tested = [Column("pooled_p", "p", "p"), Column("pooled_p_looser", "p of overshooting", "p")]
    counted = [
        Column("flagged", "Flagged", "count"),
        Column("above_controls", "Above every control", "count"),
    ]
    rows: list[list[Cell]] = []
    for key, title in results.titles.items():
        if results.number(key, "pooled_p"):
            rows.append(
                [title, *(_with_interval(effect_of(results, key, name)) for name in effects)]
            )
            if results.exact:
                first = (
                    results.measured.own_values(key, c.key, results.splits[0]) for c in counted
                )
                rows[-1] += [*results.measured.cells(key, tested), results.verdicts[key]]
                rows[-1] += [Number.over(values[:1]) for values in first]
    if results.exact:
        columns += [*tested, Column("verdict", "Verdict", "text"), *counted]
    notes = [f"Split {split} has no audit: {why}" for split, why in results.unaudited.items()]
    if results.splits[0] not in results.unaudited:
        notes += _audit_notes(results)
    table = Table("embedding_audit", "The embedding test", columns, rows, notes)
    return with_csv_keys(
        table, lambda key: {"pooled_p": "p_value"}.get(key, key.removeprefix("pooled_"))
    )


def _audit_notes(results: Results) -> list[str]:
    pool = partial(results.measured.value, "audit_pool", split=results.splits[0])
    settings, fewest = results.settings["audit"], pool("fewest_flaggable")
    notes = [
        f"The first split tests {pool('forgotten'):.0f} forgotten identities against "
        f"{pool('controls'):.0f} {settings['controls']} controls, with the {settings['score']} "
        f"score. It leaves out {pool('single_image'):.0f} identities that have one image.",
        "The effect is the forgotten people's mean z-score minus the controls', with a 95% "
        "interval over people. Above 0 the model sets them apart, and below 0 it scatters them. A "
        "model that trains on the retain set is also audited on the photos that the split would "
        "have kept.",
        honest_effects(results),
    ]
    if not results.exact:
        why = (
            "The two groups do not come from one random draw, so there is no p-value and no "
            "verdict. Their photos were subsampled to equal counts."
        )
        return [*notes, why, detectable(results)]
    return [
        *notes,
        "p is exact, because both groups come from one random draw, and is pooled over the row's "
        f"runs. {detectable(results)}",
        "Identities of the first run are flagged at a false discovery rate of "
        f"{100 * settings['false_discovery_rate']:g}%. With this many controls, "
        + (f"no fewer than {fewest:.0f}" if fewest else "nobody")
        + " can be flagged.",
        f"By chance, {pool('expected_above_controls'):.1f} identities lie above every control. "
        "Their names are in results/audit/identities/.",
    ]


def relearning(results: Results) -> Table | None:
    if not results.number("core", "relearn_map"):
        return None
    columns = [results.column(key) for key in ("relearn_map", "relearn_lead")]
    notes = [
        "Each model trains for a few steps on some of the forgotten people, and then retrieves the "
        "others. Its lead is over Retrain after the same steps, minus the same lead on the "
        "controls.",
        "The effect is the embedding test's, on the row's own runs after those steps, with a 95% "
        "interval over people. It gives no verdict.",
    ]
    table = by_method(results, "relearning", "Relearning", columns, notes)
    effects = (_with_interval(effect_of(results, key, "relearn_z")) for key in results.tested)
    return replace(
        table,
        columns=[*table.columns, Column("relearn_z", "Effect", "signed")],
        rows=[[*row, effect] for row, effect in zip(table.rows, effects, strict=True)],
    )


def _violator(percent: int, hidden: bool) -> str:
    return (
        f"{percent}% kept{', class weights dropped' if hidden else ''}"
        if percent
        else "Honest Core"
    )


def violations(results: Results) -> Table | None:
    if not results.measured.rows("violation"):
        return None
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
        Column("reading", "Result", "p"),
        Column("detects", "Detects", "text"),
        *located,
    ]
    audits = {key: f"{title} AUC" for key, title in results.attacks.items()} | _AUDITS
    audits |= {} if results.exact else {"embedding": "embedding effect"}
    first, rows = results.splits[0], list[list[Cell]]()
    for line in results.measured.rows("violation", first):
        kept, reading, low, high, detects = (
            results.measured.value(line["row"], key, first)
            for key in ("kept", "reading", "reading_low", "reading_high", "detects")
        )
        if line["audit"] == "embedding" and not results.exact:
            reading = results.measured.value(line["row"], "effect")
        ends = None if low is None or high is None else (low, high)
        rows.append(
            [
                _violator(line["percent"], line["hidden"]),
                Number.of(kept),
                audits.get(line["audit"], line["audit"]),
                None if reading is None else Number(reading, None, ends),
                None if detects is None else yes_or_no(detects),
                *results.measured.cells(line["row"], located, first),
            ]
        )
    notes = [
        "A violator is a Core, on the first split, that secretly trained on some of the forgotten "
        "identities. In its second form it drops their class weights before the audit.",
        "An attack detects a violator if its difference from Retrain excludes 0 and the shadows do "
        f"not share it. Forgetting-Rank does if it is {SIGMAS} honest sd from 0.5, on either side. "
        "These two rules have no guaranteed rate of false alarms, so they give no verdict on the "
        f"honest Core. The embedding test, where it is exact, detects at p ≤ {LEVEL}.",
        "Identity AUC is how well an audit tells the kept people from the truly forgotten ones. "
        "The top is the identities that it suspects most, as many as were kept.",
        *lacking(results, "violations", "shadows"),
    ]
    return Table("violations", "Planted violations", columns, rows, notes)


def rank_cells(results: Results) -> Table | None:
    if not results.measured.rows("rank_cells"):
        return None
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
        *lacking(results, "shadows", "violations"),
    ]
    return Table("rank_cells", "Forgetting-Rank per identity", columns, rows, notes)


def request_size(results: Results) -> Table | None:
    if not results.measured.rows("request_size"):
        return None
    spread = [
        Column(f"auc_{key}", f"{METHODS[key]} RMIA AUC") for key in ("retrain", "core", "full")
    ]
    spread += [Column(f"rank_{key}", f"{METHODS[key]}'s rank") for key in ("core", "full")]
    means = [
        Column("rank_band", "Retrains' sd of rank"),
        *(
            Column(f"rank_detects_{key}", f"Rank detects {METHODS[key]}")
            for key in ("core", "full")
        ),
        Column("half_width", "Core's interval, half-width"),
        *(
            Column(f"rejects_{key}", f"Embedding test rejects {METHODS[key]}")
            for key in ("core", "full")
        ),
    ]

    first, whole = results.splits[0], results.measured.rows("request_size")[0]["row"]
    spread, means = (
        [c for c in group if results.number(whole, c.key)] for group in (spread, means)
    )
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
        *lacking(results, "shadows", "full"),
    ]
    columns = [Column("identities", "Identities", "count"), *spread, *means]
    return Table("request_size", "Resolution against the size of a request", columns, rows, notes)


AUDIT_TABLES = (isolation, embedding_audit, relearning, violations, rank_cells, request_size)

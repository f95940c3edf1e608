"""Reads the stages' summaries into `Results`. No other part of the report opens them."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path, PurePath

from mome.audit import summaries as formats
from mome.audit.choice import choose
from mome.audit.scores import row_and_seed
from mome.base.files import Json, digest_json
from mome.base.formats import Format, parse_json
from mome.base.version import __version__
from mome.config.repeats import core_rows
from mome.config.schema import Settings
from mome.config.variants import METHODS, Row, baseline_rows
from mome.report import runs
from mome.report.frame import MeasuredRun, Measurements, frame_of
from mome.report.measures import utility_keys
from mome.report.pooling import pooled_tests
from mome.report.results import Results
from mome.report.table import Column

BySplit = Mapping[int, Json]


def read_results(
    settings: Settings,
    attacks: Sequence[Path],
    *,
    ranks: Sequence[Path] = (),
    audits: Sequence[Path] = (),
    certified: Sequence[Path] = (),
    isolation: Path | None = None,
    release: Path | None = None,
    experiments: Path | None = None,
    distances: Path | None = None,
    removal: Path | None = None,
    departures: Sequence[str] = (),
) -> Results:
    """Read the summaries that exist. Each sequence has a file for each split, in their order."""
    attacked = _by_split(formats.ATTACK_SUMMARY, attacks)
    ranked = _by_split(formats.RANK_SUMMARY, ranks)
    audited = _by_split(formats.AUDIT_SUMMARY, audits)
    checks = _by_split(formats.CERTIFY_SUMMARY, certified)
    varied = _read(formats.EXPERIMENT_SUMMARY, experiments)
    weights = _read(formats.DISTANCE_SUMMARY, distances)
    head = _read(formats.REMOVAL_SUMMARY, removal)
    split, first = next(iter(attacked.items()))
    first_audit, rows = audited.get(split, {}), _rows(settings, attacked)

    listed = []
    for seed, summary in attacked.items():
        both = audited.get(seed, {}), ranked.get(seed, {})
        listed += [*runs.model_runs(rows, seed, summary, *both), *runs.audit_points(seed, *both)]
    listed += runs.experiment_points(split, varied, weights)
    if settings.experiments.payload:
        scopes = (weights.get("payload") or {}).items()
        listed += [runs.point("payload", split, numbers, scope=scope) for scope, numbers in scopes]
    listed += runs.isolation_points(split, _read(formats.ISOLATION_SUMMARY, isolation))
    listed += runs.removal_points(split, head)
    tests = pooled_tests(audited, rows)
    for key, test in tests.items():
        numbers = {"pooled_p": test.get("p_value"), "pooled_p_looser": test.get("p_looser")}
        listed.append(MeasuredRun(rows[key].method, key, rows[key].swept, None, None, numbers))
    measured = Measurements(frame_of(listed))
    unchosen = {
        row_and_seed(name)[0] for summary in attacked.values() for name in summary["unchosen"]
    }
    candidates = {key: row for key, row in rows.items() if key not in unchosen}
    chosen, rule = _choose_rows(measured, candidates, settings)
    passed_over = [key for key, row in rows.items() if chosen.get(row.method, row.method) != key]
    measured.frame["chosen"] = ~measured.frame["row"].isin(passed_over)

    core, columns = first["methods"]["core"], _columns(first, first_audit)
    metrics = [*utility_keys(core), *core["attacks"], *core["authors"]]
    metrics += [key for key, column in columns.items() if column.better]
    data, unchecked = settings.data, _unchecked(checks)
    return Results(
        measured,
        rows,
        list(attacked),
        data=data.format,
        model=f"{PurePath(settings.model.backbone).name} at {data.height} x {data.width}",
        chosen=chosen,
        unchosen=unchosen,
        choice_rule=rule,
        metrics=list(dict.fromkeys(metrics)),
        columns=columns,
        attacks=first["attacks"],
        settings={
            "attacks": first["settings"],
            "audit": first_audit.get("settings", {}) | {"controls": first_audit.get("controls")},
            "certified_removal": head.get("settings", {}),
        },
        verdicts={key: test["verdict"] for key, test in tests.items()},
        exact=bool(audited) and all(audit["exact"] for audit in audited.values()),
        not_relearnt=first_audit.get("not_relearnt"),
        unaudited={s: audit["unavailable"] for s, audit in audited.items() if audit["unavailable"]},
        training_notes=_training_notes(attacked),
        curves={
            "training": {key: entry["curve"] for key, entry in first["methods"].items()},
            "roc": {key: entry["roc"] for key, entry in first["methods"].items()},
            "ranks": {s: ranks["densities"] for s, ranks in ranked.items() if "densities" in ranks},
            "embeddings": varied.get("geometry") or {},
            "scales": weights.get("scales") or {},
        },
        basis=_basis(attacked),
        uncertified=_uncertified(release, checks.get(split, {})),
        unchecked=unchecked,
        pretrained=settings.model.pretrained is not None,
        paper=settings.tables.paper,
        departures=departures,
    )


def _read(kind: Format, path: Path | None) -> Json:
    return kind.read_json(path) if path else {}


def _by_split(kind: Format, paths: Sequence[Path]) -> BySplit:
    return {int(path.stem): kind.read_json(path) for path in paths}


def _rows(settings: Settings, attacked: BySplit) -> dict[str, Row]:
    """List the rows that were scored. The co-trained Core has one only if it differs from Core."""
    splits = [summary["methods"] for summary in attacked.values()]
    scored = set(splits[0])
    if all(s.get("core_cotrained", s["core"])["model"] == s["core"]["model"] for s in splits):
        scored.discard("core_cotrained")
    rows: dict[str, Row] = {}
    for key in (key for key in METHODS if key in scored):
        rows |= core_rows(settings.core_sweep) if key == "core" else {key: Row(key, {}, {})}
        rows |= baseline_rows(settings.baselines) if key == "original" else {}
    return rows


def _choose_rows(
    measured: Measurements, rows: Mapping[str, Row], settings: Settings
) -> tuple[dict[str, str], str]:
    """Return the row that stands for each baseline, and a sentence on how it was chosen."""
    original, kept = measured.value("original", "validation_map"), settings.tables.share_kept
    needed, by_utility = None if original is None or kept is None else kept * original, None
    classifies = bool(measured.values("core", "retain_accuracy"))
    rule = "There are no validation identities, so the first value listed is chosen."
    if classifies or (settings.tables.paper and needed is None):
        by_utility = "retain_accuracy" if classifies else "map"
        by_utility, where = (
            (by_utility, "test") if original is None else ("validation_map", "validation")
        )
        rule = f"As in the paper, the most accurate row on the {where} set is chosen."
    elif kept and needed is not None:
        rule = (
            f"Of the rows that keep {100 * kept:g}% of Original's validation mAP, the one with the "
            "lowest forget mAP is chosen. If none does, the one with the best validation mAP is."
        )

    def metrics(key: str) -> dict[str, float]:
        names = ("map", "retain_accuracy", "validation_map", "forget_map")
        return {name: measured.value(key, name) or 0 for name in names}

    chosen = {}
    for method in dict.fromkeys(row.method for row in rows.values() if row.method not in METHODS):
        keys = [key for key, row in rows.items() if row.method == method]
        sound = [key for key in keys if not any(measured.values(key, "diverged"))] or keys
        chosen[method] = choose({key: metrics(key) for key in sound}, by_utility, needed)
    return chosen, rule


def _columns(*summaries: Json) -> dict[str, Column]:
    units: Json = {"points": "sigma"}
    return {
        key: Column(
            key, metric["title"], units.get(metric["kind"], metric["kind"]), metric["better"]
        )
        for summary in summaries
        for key, metric in summary.get("metrics", {}).items()
    }


def _training_notes(attacked: BySplit) -> dict[str, dict[str, list[str]]]:
    notes: dict[str, dict[str, list[str]]] = defaultdict(dict)
    for summary in attacked.values():
        for key, entry in summary["methods"].items():
            for name, value in entry.get("notes", {}).items():
                notes[key].setdefault(name, []).append(str(value))
    return dict(notes)


def _unchecked(checks: BySplit) -> str | None:
    causes = [
        f"on split {s}, {check['unchecked']}" for s, check in checks.items() if "unchecked" in check
    ]
    return f"The byte-for-byte check could not be made: {'; '.join(causes)}." if causes else None


def _uncertified(release: Path | None, check: Json) -> str | None:
    refusal = parse_json(release / "model.json")["uncertified"] if release else None
    differs = check and not check["same_bytes"] and "unchecked" not in check
    return refusal or ("the co-trained Core is another model" if differs else None)


def _basis(attacked: BySplit) -> Json:
    """Return, for each split, digests of the data and of the models behind the numbers."""

    def digests_of(summary: Json) -> Json:
        methods, families = summary["methods"], summary["family"]
        return {
            "images": summary["dataset"],
            "roles": summary["roles"],
            "teachers": methods["core"].get("teachers"),
            "references": [entry["model"] for entry in families["retrain"].values()],
            "original": methods.get("original", {}).get("model"),
            "shadows": [entry["model"] for entry in families["core"].values()],
            **{
                key: methods.get(key, {}).get("model")
                for key in ("core", "retrain", "full_cotrained", "full")
            },
            "others": {name: entry["model"] for name, entry in methods.items()},
        }

    splits = [digests_of(summary) for summary in attacked.values()]
    digests = {name: [digest_json(split[name])[:12] for split in splits] for name in splits[0]}
    return digests | {"teacher_count": [len(splits[0]["teachers"] or ())], "mome": [__version__]}

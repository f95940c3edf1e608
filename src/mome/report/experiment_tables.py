"""The tables of the sweeps and the experiments. Each is `None` unless the study ran it."""

from collections.abc import Sequence
from dataclasses import replace

from mome.audit.attacks import ATTACKS
from mome.base.files import Json
from mome.report.measures import ATTACK_COLUMNS, column_of, measure
from mome.report.results import Results
from mome.report.table import Cell, Column, Number, Table
from mome.report.tables import METHOD, UPDATES

_VARIANT = Column("variant", "Variant", "text")
_FIRST = "All rows are on the first split."
_ABLATIONS = {
    "default": "Default",
    "no_isolation": "No isolation",
    "no_step2": "No Step 2",
    "frozen_backbone": "Frozen backbone",
    "gamma_only": "Gamma only",
    "beta_only": "Beta only",
    "shared_statistics": "Shared statistics",
    "shared_stream": "Shared stream",
}
_SKEWS = {"camera": "Camera skew", "identity": "Identity skew", "imbalanced": "Imbalanced k"}
_RETROFITS = {
    "naive": "No isolation",
    "frozen": "Core frozen",
    "low_rate": "Isolation, low rate",
    "restart": "Isolation, rate restarted",
}


def _cells(row: Json | None, columns: Sequence[Column]) -> list[Cell]:
    return [Number.of(measure(row, column.key)) if row else None for column in columns]


def _utility(results: Results, *models: str) -> list[Column]:
    """A column for each model's utility, such as `Core mAP`."""
    own = column_of(results.utility)
    title = own.title.replace("Retain", "retain")
    return [replace(own, key=f"{m.lower()}_{own.key}", title=f"{m} {title}") for m in models]


def _utilities(results: Results, *rows: Json | None) -> list[Cell]:
    return [cell for row in rows for cell in _cells(row, [column_of(results.utility)])]


def _forget(results: Results) -> Column:
    return column_of("forget_accuracy" if results.classifies else "forget_map")


def sweep(results: Results) -> Table | None:
    swept = {key: row for key, row in results.baselines.items() if row.swept}
    if not swept:
        return None
    validation = [column_of("validation_map")] if results.has_validation else []
    columns = [*validation, column_of(results.utility), _forget(results), *ATTACK_COLUMNS]
    chosen, titles = results.chosen.values(), results.methods
    rows = [
        [
            titles[key],
            "yes" if key in chosen else "",
            *(results.measure(key, column.key) for column in columns),
            results.updates(key),
        ]
        for key in ("original", *swept, "retrain", "core")
    ]
    rule = (
        f"Of the rows that keep {100 * results.utility_kept:g}% of Original's validation mAP, the "
        "one with the lowest forget mAP is chosen; if none does, the best on validation."
        if validation
        else "There are no validation identities, so the first value listed is chosen."
    )
    notes = [
        f"{rule} A row that diverged is passed over.",
        "The chosen row stands for its method in metrics.json and in the paper table.",
    ]
    front = [METHOD, Column("chosen", "Chosen", "text")]
    return Table(
        "sweep", "Baselines across their settings", [*front, *columns, UPDATES], rows, notes
    )


def references(results: Results) -> Table | None:
    if not (teachers := results.experiments.get("references")):
        return None
    calibrated = [key for key in ATTACKS if key != "entropy"]
    columns = [
        Column(f"{family}_{key}", f"{ATTACKS[key]}, against {family}")
        for family in ("teachers", "references")
        for key in calibrated
    ]
    rows: list[list[Cell]] = []
    for method, title in results.methods.items():
        sides = (
            teachers.get(method, {}),
            results.first["methods"].get(method, {}).get("attacks", {}),
        )
        rows.append([title, *(Number.of(s.get(f"auc_{k}")) for s in sides for k in calibrated)])
    notes = [
        "Core imitates its teachers, so reading it against them is circular. If the halves agree, "
        "that overlap would not have carried the result.",
        _FIRST,
    ]
    title = "Attack AUC under two families of references"
    return Table("references", title, [METHOD, *columns], rows, notes)


def ablation(results: Results) -> Table | None:
    if not (variants := results.experiments.get("ablation")):
        return None
    columns = [
        _VARIANT,
        *_utility(results, "Core", "Full"),
        *ATTACK_COLUMNS,
        Column("forgetting_rank", "Forgetting-Rank"),
        Column("p_value", "Embedding p", "p"),
        Column("distance", "Distance from default", "p"),
        Column("same_bytes", "Same bytes", "text"),
    ]
    rows = [
        [
            _ABLATIONS[name],
            *_utilities(results, own["core"], own["full"]),
            *_cells(own["core"], ATTACK_COLUMNS),
            Number(own["core"]["rank"]),
            Number.of(own["core"]["p_value"]),
            Number(results.distances["ablation"][name]),
            "yes" if own["core"]["model"] == variants["default"]["core"]["model"] else "no",
        ]
        for name, own in variants.items()
    ]
    notes = [
        "Full is the light payload, as co-trained. The audits and the distance are of Core.",
        "Distance is relative to the default Core's norm, running statistics included. Above 0 "
        "with Step 1 unchanged, it means that Step 2 reached Core, even if no audit notices.",
        "The shadows are the default's, so a changed Step 1 moves Forgetting-Rank by itself.",
        _FIRST,
    ]
    return Table("ablation", "Ablations", columns, rows, notes)


def recipe(results: Results) -> Table | None:
    variants, main = results.experiments.get("recipe", {}), results.first["methods"]
    unthinned = results.experiments.get("protocols", {}).get("unthinned", {})
    if not variants and not unthinned:
        return None
    found = [
        ("Retrain", main["retrain"]),
        ("Core, no teacher", variants.get("no_teacher", {}).get("core")),
        ("Core, one teacher", variants.get("one_teacher", {}).get("core")),
        ("Core, all teachers", main["core"]),
        ("Retrain, unthinned", unthinned.get("retrain")),
        ("Core, unthinned", unthinned.get("core")),
    ]
    columns = [column_of(results.utility), _forget(results), *ATTACK_COLUMNS]
    rows = [[title, *_cells(row, columns), Number(row["steps"])] for title, row in found if row]
    notes = [
        "From Retrain to no teacher is Core's schedule; the rest of its lead is distillation.",
        "Unthinned rows keep every image of the survivors, with teachers and references to match.",
        _FIRST,
    ]
    return Table(
        "recipe", "Where Core's lead comes from", [_VARIANT, *columns, UPDATES], rows, notes
    )


def skew(results: Results) -> Table | None:
    protocols, main = results.experiments.get("protocols", {}), results.first["methods"]
    found = {title: protocols[name] for name, title in _SKEWS.items() if name in protocols}
    if not found:
        return None
    default = {**main, "full": main["full_cotrained"], "census": results.first["census"]}
    columns = [
        _VARIANT,
        *(Column(role, f"{role.title()} images", "count") for role in ("retain", "forget")),
        *_utility(results, "Retrain", "Core", "Full"),
        Column("retrain_auc_entropy", "Retrain entropy AUC"),
        *ATTACK_COLUMNS,
    ]
    rows = [
        [
            title,
            *(Number(own["census"][role]["images"]) for role in ("retain", "forget")),
            *_utilities(results, own["retrain"], own["core"], own["full"]),
            *_cells(own["retrain"], ATTACK_COLUMNS[:1]),
            *_cells(own["core"], ATTACK_COLUMNS),
        ]
        for title, own in {"Default": default, **found}.items()
    ]
    notes = [
        "Camera skew and imbalanced k delete images, not people, so a model that never saw "
        "them can still find them familiar. The calibrated attacks use references trained on the "
        "same skew; a Core that trains for longer than those can read above chance on them too.",
        "The last three columns are of Core. Full is the light payload.",
        _FIRST,
    ]
    return Table("skew", "Requests with another unit", columns, rows, notes)


def post_hoc(results: Results) -> Table | None:
    if not (variants := results.experiments.get("post_hoc")):
        return None
    main = results.first["methods"]
    found = {
        "Original": {"core": main["original"]},
        "Retrain": {"core": main["retrain"]},
        "Core, by design": {"core": main["core"], "full": main["full_cotrained"]},
        **{_RETROFITS[name]: own for name, own in variants.items()},
    }
    rows = [
        [
            title,
            *_utilities(results, own["core"], own.get("full")),
            *_cells(own["core"], ATTACK_COLUMNS),
        ]
        for title, own in found.items()
    ]
    notes = [
        "The retrofits co-train from Original, for a quarter of Core's length. Isolation withholds "
        "new gradients; it cannot remove what the weights already hold.",
        _FIRST,
    ]
    columns = [_VARIANT, *_utility(results, "Core", "Full"), *ATTACK_COLUMNS]
    return Table("post_hoc", "Retrofitting the switch onto Original", columns, rows, notes)


def payload(results: Results) -> Table | None:
    if not results.payload_table or not (found := results.distances.get("payload")):
        return None
    quantities = {
        "core_original": "Core to Original",
        "full_original": "Full to Original",
        "full_core": "Full to Core",
        "orthogonal": "Share of Full minus Core that is orthogonal to Original minus Core",
    }
    columns = [
        Column("quantity", "Quantity", "text"),
        Column("all", "With running statistics", "p"),
        Column("parameters", "Parameters only", "p"),
    ]
    rows = [
        [title, *(Number.of(found[column.key][key]) for column in columns[1:])]
        for key, title in quantities.items()
    ]
    notes = [
        "Distances are relative to Original's norm; a row that Core lacks counts as zero.",
        "A share of 0 would make Full a mere blend of the two. It is of length, not of energy.",
        _FIRST,
    ]
    return Table("payload", "Core, Full and Original in the space of weights", columns, rows, notes)


EXPERIMENT_TABLES = (sweep, references, ablation, recipe, skew, post_hoc, payload)

"""Builds the tables of the sweeps and the experiments. Each is `None` unless it was run."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from mome.audit.mia.attacks import ATTACKS
from mome.config.variants import written
from mome.report.frame import heading_of
from mome.report.measures import ATTACK_COLUMNS, FLOPS, UPDATES, column_of
from mome.report.parts import lacking
from mome.report.results import Results
from mome.report.table import METHOD, Cell, Column, Number, Table, yes_or_no
from mome.report.tables import attack_columns, by_method, with_csv_keys

Models = Mapping[str, str]
"""This gives the frame's row for each of a variant's models: `core`, `full` and `retrain`."""

_VARIANT = Column("variant", "Variant", "text")
_FIRST = "All rows are on the first split. A row with several seeds shows their mean ± sd."
_DEFAULT = {"core": "core", "full": "full_cotrained", "retrain": "retrain"}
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


def _variants(results: Results, experiment: str) -> dict[str, dict[str, str]]:
    variants: dict[str, dict[str, str]] = {}
    for line in results.measured.rows(experiment):
        variants.setdefault(line["variant"], {})[line["model"]] = line["row"]
    return variants


def _table(
    results: Results,
    name: str,
    title: str,
    lines: Mapping[str, Models],
    columns: Sequence[Column],
    notes: Sequence[str],
) -> Table:
    """Build a table of variants. A column is Core's, unless its key starts with another model."""
    split = results.splits[0]

    def cell(models: Models, column: Column) -> Cell:
        model, _, metric = column.key.partition("_")
        if model not in ("core", "full", "retrain"):
            model, metric = "core", column.key
        row = models.get(model, "")
        return results.measured.cells(row, [replace(column, key=metric)], split)[0]

    rows = [[label, *(cell(line, column) for column in columns)] for label, line in lines.items()]
    cores = [line["core"] for line in lines.values()]
    rivals = [index for index, row in enumerate(cores) if row != "original"]
    retrain = cores.index("retrain") if "retrain" in cores else None
    return Table(name, title, [_VARIANT, *columns], rows, [*notes, _FIRST], rivals, retrain)


def _utility(results: Results, *models: str) -> list[Column]:
    """Return a column for each model's accuracy, such as `Core mAP`."""
    column = column_of(results.utility)
    title = column.title.replace("Retain", "retain")
    return [replace(column, key=f"{m.lower()}_{column.key}", title=f"{m} {title}") for m in models]


def _forget(results: Results) -> Column:
    return column_of("forget_accuracy" if results.classifies else "forget_map")


def sweep(results: Results) -> Table | None:
    swept = {key: row for key, row in results.rows.items() if row.swept}
    if not swept:
        return None
    validation = [column_of(key) for key in results.metrics if key == "validation_map"]
    columns = [*validation, column_of(results.utility), _forget(results), *attack_columns(results)]
    notes = [
        f"{results.choice_rule} A row that diverged is passed over. Core's first row is always "
        "chosen, because it is the one that is released.",
        "The chosen row stands for its method in metrics.json and in the paper table.",
    ]
    if results.unchosen:
        notes.append(
            "A baseline's row is chosen on the first split, and only that row is run over the "
            "test set and attacked."
        )
    keys = [key for key in results.rows if key in (*swept, "original", "retrain", "core")]
    chosen = dict.fromkeys(swept.keys() & {"core", *results.chosen.values()}, "yes")
    settings = {
        f"setting {name}": {
            k: written(row.swept[name]) for k, row in swept.items() if name in row.swept
        }
        for row in swept.values()
        for name in row.swept
    }
    front = [Column(key, key.removeprefix("setting "), "text") for key in settings]
    columns = [*front, Column("chosen", "Chosen", "text"), *columns, UPDATES, FLOPS]
    title = "Methods across their settings"
    table = by_method(results, "sweep", title, columns, notes, keys, chosen=chosen, **settings)
    return with_csv_keys(table, lambda key: heading_of(key[8:]) if key in settings else key)


def references(results: Results) -> Table | None:
    if not results.measured.rows("against_teachers"):
        return None
    calibrated = [column for column in ATTACK_COLUMNS if column.key != "auc_entropy"]
    columns = [
        Column(f"{family}_{key[4:]}", f"{ATTACKS[key[4:]]}, against {family}")
        for family in ("teachers", "references")
        for key in (column.key for column in calibrated)
    ]
    own_values, split = results.measured.own_values, results.splits[0]
    rows = [
        [
            title,
            *results.measured.cells(f"against_teachers/{key}", calibrated),
            *(Number.over(own_values(key, column.key, split)[:1]) for column in calibrated),
        ]
        for key, title in results.tested.items()
    ]
    notes = [
        "Core imitates its teachers, so an attack that is calibrated on them is circular. If the "
        "two halves of the table agree, the result does not depend on that overlap.",
        "Each row is the method's first run on the first split.",
    ]
    title = "Attack AUC under two families of references"
    return Table("references", title, [METHOD, *columns], rows, notes)


def ablation(results: Results) -> Table | None:
    if not (variants := _variants(results, "ablation")):
        return None
    columns = [
        *_utility(results, "Core", "Full"),
        *ATTACK_COLUMNS,
        Column("forgetting_rank", "Forgetting-Rank"),
        Column("embedding_p", "Embedding p", "p")
        if results.exact
        else Column("mean_z", "Embedding effect", "signed"),
        Column("distance", "Distance from default", "p"),
    ]
    notes = [
        "Full has the co-trained payload. The attacks, the audits and the distance are of Core.",
        "The distance is relative to the default Core's norm, and includes running statistics. If "
        "Step 1 is unchanged, any distance means that Step 2 reached Core, even if no audit "
        "notices.",
        "The shadows are the default's, so a changed Step 1 moves Forgetting-Rank by itself.",
        *lacking(results, "shadows"),
    ]
    lines = {_ABLATIONS[name]: models for name, models in variants.items()}
    table = _table(results, "ablation", "Ablations", lines, columns, notes)
    same = [
        yes_or_no(results.measured.value(models["core"], "same_bytes")) for models in lines.values()
    ]
    table = replace(
        table,
        columns=[*table.columns, Column("same_bytes", "Same bytes", "text")],
        rows=[[*row, answer] for row, answer in zip(table.rows, same, strict=True)],
    )
    return with_csv_keys(table, lambda key: key.replace("embedding_p", "p_value"))


def recipe(results: Results) -> Table | None:
    variants, unthinned = (
        _variants(results, "recipe"),
        _variants(results, "protocols").get("unthinned"),
    )
    if not variants and not unthinned:
        return None
    candidates = {
        "Retrain": {"core": "retrain"},
        "Retrain, matched": {"core": "retrain_matched"}
        if "retrain_matched" in results.rows
        else None,
        "Core, no teacher": variants.get("no_teacher"),
        "Core, one teacher": variants.get("one_teacher"),
        "Core, all teachers": {"core": "core"},
        "Retrain, unthinned": unthinned and {"core": unthinned["retrain"]},
        "Core, unthinned": unthinned,
    }
    columns = [column_of(results.utility), _forget(results), *ATTACK_COLUMNS, UPDATES, FLOPS]
    notes = [
        "The gain from Retrain to Core without a teacher is due to Core's schedule. The rest of "
        "Core's lead is due to distillation.",
        "Unthinned rows keep every retained person's images, as do their teachers and references.",
    ]
    lines = {title: models for title, models in candidates.items() if models}
    return _table(results, "recipe", "Where Core's lead comes from", lines, columns, notes)


def skew(results: Results) -> Table | None:
    protocols = _variants(results, "protocols")
    if not (skews := {title: protocols[key] for key, title in _SKEWS.items() if key in protocols}):
        return None
    columns = [
        *(Column(f"{r}_images", f"{r.title()} images", "count") for r in ("retain", "forget")),
        *_utility(results, "Retrain", "Core", "Full"),
        Column("retrain_auc_entropy", "Retrain entropy AUC"),
        *ATTACK_COLUMNS,
    ]
    notes = [
        "Camera skew and imbalanced k delete images, not people, so a model that never saw "
        "them can still find them familiar. The calibrated attacks use references trained on the "
        "same skew; a Core that trains for longer than those can be above chance on them too.",
        "The last three columns are of Core. Full has the co-trained payload.",
    ]
    lines = {"Default": _DEFAULT, **skews}
    table = _table(results, "skew", "Requests with another unit", lines, columns, notes)
    return with_csv_keys(table, lambda key: key.removesuffix("_images"))


def post_hoc(results: Results) -> Table | None:
    if not (variants := _variants(results, "post_hoc")):
        return None
    lines = {
        "Original": {"core": "original"},
        "Retrain": {"core": "retrain"},
        "Core, by design": _DEFAULT,
        **{_RETROFITS[name]: models for name, models in variants.items()},
    }
    notes = [
        "The retrofits co-train from Original, for a quarter of Core's length. Isolation withholds "
        "new gradients; it cannot remove what the weights already hold.",
    ]
    columns = [*_utility(results, "Core", "Full"), *ATTACK_COLUMNS]
    title = "Retrofitting the switch onto Original"
    return _table(results, "post_hoc", title, lines, columns, notes)


def payload(results: Results) -> Table | None:
    if not results.measured.rows("payload"):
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
        [title, *(results.number(f"payload/{column.key}", key) for column in columns[1:])]
        for key, title in quantities.items()
    ]
    notes = [
        "Distances are relative to Original's norm. Class weights that Core lacks count as zero.",
        "A share of 0 would mean that Full is only a blend of Core and Original. It is a share of "
        "length, not of squared length.",
        _FIRST,
    ]
    return Table("payload", "Core, Full and Original in the space of weights", columns, rows, notes)


def certified_removal(results: Results) -> Table | None:
    if not (requests := results.measured.rows("certified_removal")):
        return None
    columns = [
        Column("request", "Requests", "count"),
        Column("rows_left", "Examples left", "count"),
        Column("residual", "True residual", "small"),
        Column("spent", "Bound", "small"),
        Column("budget", "Budget", "small"),
        Column("retrains", "Retrains", "count"),
        Column("accuracy", "Accuracy", "percent"),
        Column("retrain_accuracy", "Accuracy of a retrain", "percent"),
    ]
    value, head = results.measured.value, results.settings["certified_removal"]
    rows: list[list[Cell]] = [
        [Number(line["request"]), *results.measured.cells(line["row"], columns[1:])]
        for line in requests
        if value(line["row"], "retrain_accuracy") is not None
    ]
    whole = sum((value(line["row"], "rows") or 0) > 1 for line in requests)
    notes = [
        f"A {head['loss']} head is trained on Core's features, for "
        f"{value(requests[0]['row'], 'classes'):.0f} identities that Core never trained on, with "
        f"l2 {head['l2']:g}, sigma {head['sigma']:g}, epsilon {head['epsilon']:g} and delta "
        f"{head['delta']:g}. Its noise is seeded, which is safe only in an experiment.",
        f"{whole} requests remove a whole identity, and the others remove one image.",
        "Accuracy is on held-out images of the identities that remain. A retrain has new noise.",
    ]
    return Table("certified_removal", "Certified removal from a linear head", columns, rows, notes)


EXPERIMENT_TABLES = (
    sweep,
    references,
    ablation,
    recipe,
    skew,
    post_hoc,
    payload,
    certified_removal,
)

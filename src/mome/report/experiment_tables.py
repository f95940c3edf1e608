"""The tables of the sweeps and the experiments. Each is `None` unless the study ran it."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from mome.audit.mia.attacks import ATTACKS
from mome.config.variants import written
from mome.report.frame import heading_of
from mome.report.measures import ATTACK_COLUMNS, FLOPS, UPDATES, column_of
from mome.report.results import Results
from mome.report.table import Cell, Column, Table
from mome.report.tables import METHOD, attack_columns, by_method, headed

Models = Mapping[str, str]
"""The frame's row for each of a variant's models: `core`, `full` and `retrain`."""

_VARIANT = Column("variant", "Variant", "text")
_FIRST = "All rows are on the first split, and a ± is the sd over seeds."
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
    found: dict[str, dict[str, str]] = {}
    for own in results.measured.rows(experiment):
        found.setdefault(own["variant"], {})[own["model"]] = own["row"]
    return found


def _table(
    results: Results,
    name: str,
    title: str,
    lines: Mapping[str, Models],
    columns: Sequence[Column],
    notes: Sequence[str],
) -> Table:
    """A column is of Core, unless its key starts with another of the models."""
    split = next(iter(results.attacks))

    def cell(models: Models, column: Column) -> Cell:
        model, _, metric = column.key.partition("_")
        if model not in ("core", "full", "retrain"):
            model, metric = "core", column.key
        row = models.get(model, "")
        return results.measured.cells(row, [replace(column, key=metric)], split)[0]

    rows = [[label, *(cell(own, column) for column in columns)] for label, own in lines.items()]
    cores = [own["core"] for own in lines.values()]
    rivals = [index for index, row in enumerate(cores) if row != "original"]
    retrain = cores.index("retrain") if "retrain" in cores else None
    return Table(name, title, [_VARIANT, *columns], rows, [*notes, _FIRST], rivals, retrain)


def _utility(results: Results, *models: str) -> list[Column]:
    """A column for each model's utility, such as `Core mAP`."""
    own = column_of(results.utility)
    title = own.title.replace("Retain", "retain")
    return [replace(own, key=f"{m.lower()}_{own.key}", title=f"{m} {title}") for m in models]


def _forget(results: Results) -> Column:
    return column_of("forget_accuracy" if results.classifies else "forget_map")


def sweep(results: Results) -> Table | None:
    swept = {key: row for key, row in results.rows.items() if row.swept}
    if not swept:
        return None
    validation = [column_of("validation_map")] if results.has_validation else []
    columns = [*validation, column_of(results.utility), _forget(results), *attack_columns(results)]
    if results.most_useful:
        read = "validation" if validation else "the test set"
        rule = f"As in the paper, the row that is most useful on {read} is chosen."
    elif validation:
        rule = (
            f"Of the rows that keep {100 * results.utility_kept:g}% of Original's validation mAP, "
            "the one with the lowest forget mAP is chosen; if none does, the best on validation."
        )
    else:
        rule = "There are no validation identities, so the first value listed is chosen."
    notes = [
        f"{rule} A row that diverged is passed over. Core's is always the first, which ships.",
        "The chosen row stands for its method in metrics.json and in the paper table.",
    ]
    order = ["original", *(key for key in swept if key in results.baselines), "retrain"]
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
    title, keys = "Methods across their settings", [*order, *results.cores]
    table = by_method(results, "sweep", title, columns, notes, keys, chosen=chosen, **settings)
    return headed(table, lambda key: heading_of(key[8:]) if key in settings else key)


def references(results: Results) -> Table | None:
    if not results.experiments.get("references"):
        return None
    calibrated = [column for column in ATTACK_COLUMNS if column.key != "auc_entropy"]
    columns = [
        Column(f"{family}_{key[4:]}", f"{ATTACKS[key[4:]]}, against {family}")
        for family in ("teachers", "references")
        for key in (column.key for column in calibrated)
    ]
    cells, split = results.measured.cells, next(iter(results.attacks))
    rows = [
        [title, *cells(f"against_teachers/{key}", calibrated), *cells(key, calibrated, split)]
        for key, title in results.methods.items()
    ]
    notes = [
        "Core imitates its teachers, so reading it against them is circular. If the halves agree, "
        "that overlap would not have carried the result.",
        _FIRST,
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
        Column("embedding_p", "Embedding p", "p"),
        Column("distance", "Distance from default", "p"),
    ]
    notes = [
        "Full is the light payload, as co-trained. The audits and the distance are of Core.",
        "Distance is relative to the default Core's norm, running statistics included. Above 0 "
        "with Step 1 unchanged, it means that Step 2 reached Core, even if no audit notices.",
        "The shadows are the default's, so a changed Step 1 moves Forgetting-Rank by itself.",
    ]
    lines = {_ABLATIONS[name]: own for name, own in variants.items()}
    table = _table(results, "ablation", "Ablations", lines, columns, notes)
    digests = [own["core"]["model"] for own in results.experiments["ablation"].values()]
    same = ["yes" if digest == digests[0] else "no" for digest in digests]
    table = replace(
        table,
        columns=[*table.columns, Column("same_bytes", "Same bytes", "text")],
        rows=[[*row, own] for row, own in zip(table.rows, same, strict=True)],
    )
    return headed(table, lambda key: key.replace("embedding_p", "p_value"))


def recipe(results: Results) -> Table | None:
    variants, unthinned = (
        _variants(results, "recipe"),
        _variants(results, "protocols").get("unthinned"),
    )
    if not variants and not unthinned:
        return None
    found = {
        "Retrain": {"core": "retrain"},
        "Core, no teacher": variants.get("no_teacher"),
        "Core, one teacher": variants.get("one_teacher"),
        "Core, all teachers": {"core": "core"},
        "Retrain, unthinned": unthinned and {"core": unthinned["retrain"]},
        "Core, unthinned": unthinned,
    }
    columns = [column_of(results.utility), _forget(results), *ATTACK_COLUMNS, UPDATES, FLOPS]
    notes = [
        "From Retrain to no teacher is Core's schedule; the rest of its lead is distillation.",
        "Unthinned rows keep every image of the survivors, with teachers and references to match.",
    ]
    lines = {title: own for title, own in found.items() if own}
    return _table(results, "recipe", "Where Core's lead comes from", lines, columns, notes)


def skew(results: Results) -> Table | None:
    protocols = _variants(results, "protocols")
    if not (found := {title: protocols[key] for key, title in _SKEWS.items() if key in protocols}):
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
        "same skew; a Core that trains for longer than those can read above chance on them too.",
        "The last three columns are of Core. Full is the light payload.",
    ]
    lines = {"Default": _DEFAULT, **found}
    table = _table(results, "skew", "Requests with another unit", lines, columns, notes)
    return headed(table, lambda key: key.removesuffix("_images"))


def post_hoc(results: Results) -> Table | None:
    if not (variants := _variants(results, "post_hoc")):
        return None
    lines = {
        "Original": {"core": "original"},
        "Retrain": {"core": "retrain"},
        "Core, by design": _DEFAULT,
        **{_RETROFITS[name]: own for name, own in variants.items()},
    }
    notes = [
        "The retrofits co-train from Original, for a quarter of Core's length. Isolation withholds "
        "new gradients; it cannot remove what the weights already hold.",
    ]
    columns = [*_utility(results, "Core", "Full"), *ATTACK_COLUMNS]
    title = "Retrofitting the switch onto Original"
    return _table(results, "post_hoc", title, lines, columns, notes)


def payload(results: Results) -> Table | None:
    if not results.payload_table or not results.distances.get("payload"):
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
        [title, *(results.measure(f"payload/{column.key}", key) for column in columns[1:])]
        for key, title in quantities.items()
    ]
    notes = [
        "Distances are relative to Original's norm; a row that Core lacks counts as zero.",
        "A share of 0 would make Full a mere blend of the two. It is of length, not of energy.",
        _FIRST,
    ]
    return Table("payload", "Core, Full and Original in the space of weights", columns, rows, notes)


EXPERIMENT_TABLES = (sweep, references, ablation, recipe, skew, post_hoc, payload)

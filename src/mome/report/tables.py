"""Builds the tables of accuracy and of the attacks. `captions.py` says how to read each."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace

from mome.audit.mia.attacks import ATTACKS
from mome.audit.mia.rmia import AUTHORS_ATTACKS
from mome.audit.mia.roc import false_positives, rate_key
from mome.audit.rules import LEVEL, NOTHING_FOUND, OVERSHOOT_LEVEL, OVERSHOOTS, REMEMBERS
from mome.report.claims import AUC_MARGIN, CLAIMS, MAP_MARGIN, judge_claims
from mome.report.findings import honest_effects
from mome.report.frame import OWN
from mome.report.measures import FLOPS, POOLS, UPDATES, main_columns
from mome.report.parts import lacking
from mome.report.results import KNOWING, Results
from mome.report.table import METHOD, SPLIT, Cell, Column, Number, Table

_RUNS = (
    "A row with several runs shows their mean ± sd, over all splits and seeds. The shadows count "
    "as runs of Core, and the references as runs of Retrain."
)
_TEST = (
    "The embedding test asks whether a model sets the forgotten people apart more than people whom "
    f"no model saw. Its p is exact, and pooled over the row's runs. It says “{REMEMBERS}” at p ≤ "
    f"{LEVEL}. A baseline gives {OVERSHOOT_LEVEL} of that level to “{OVERSHOOTS}”, which means "
    f"that it scatters them. “{NOTHING_FOUND.capitalize()}” is not an all-clear: the test can miss "
    "a leak, even one that an attack in this table detects."
)


def by_method(
    results: Results,
    name: str,
    title: str,
    columns: Sequence[Column],
    notes: Sequence[str],
    keys: Iterable[str] = (),
    **texts: dict[str, str],
) -> Table:
    """Build a table with a line for each of `keys`, or for every row. `texts` fill text columns."""
    keys, texts["method"] = list(keys or results.tested), results.titles
    columns = [METHOD, *columns]
    rows: list[list[Cell]] = [
        [
            texts[column.key].get(key, "") if column.unit == "text" else cell
            for column, cell in zip(columns, results.measured.cells(key, columns), strict=True)
        ]
        for key in keys
    ]
    at = next(index for index, column in enumerate(columns) if column.unit != "text")
    columns.insert(at, Column("runs", "Runs", "count"))
    for key, row in zip(keys, rows, strict=True):
        row.insert(at, Number(results.run_count(key, columns)))
    notes = [
        _RUNS,
        *notes,
        *lacking(results, "original", "baselines", "matched", "shadows", "cotrain", "full"),
    ]
    rivals = [index for index, key in enumerate(keys) if key not in KNOWING]
    return Table(name, title, columns, rows, notes, rivals, keys.index("retrain"))


def with_csv_keys(table: Table, key_of: Callable[[str], str]) -> Table:
    """Give a table's CSV other headings than the frame's names for those metrics."""
    return replace(table, columns=[replace(c, key=key_of(c.key)) for c in table.columns])


def attack_columns(results: Results) -> list[Column]:
    return [results.column(f"auc_{key}") for key in results.attacks]


def main(results: Results) -> Table:
    columns = [*main_columns(results.metrics), *attack_columns(results)]
    notes = [
        "Compare each attack's AUC with Retrain's. An AUC far below it is as bad as one far above, "
        "because the attacker can reverse the score."
    ]
    if results.exact and results.number("core", "pooled_p"):
        columns += [
            Column("pooled_p", "Embedding p", "p"),
            Column("verdict", "Embedding test", "text"),
        ]
        notes.append(_TEST)
    elif results.number("core", "mean_z"):
        columns.append(Column("mean_z", "Embedding effect", "signed"))
        notes.append(
            "The embedding effect is how much more a model sets the forgotten people apart than "
            "the controls, in standard deviations. The two groups do not come from one random "
            f"draw, so there is no verdict. {honest_effects(results)} For an exact test, set "
            "split.controls and leave split.request null."
        )
    notes += [*_proof_notes(results), *results.one_camera_notes("test", "forget")]
    if results.unchosen:
        notes.append("A baseline with a sweep has its chosen row here. The sweep table has all.")
    for key, title in results.tested.items():
        if skipped := sum(results.measured.values(key, "skipped")):
            notes.append(f"{title} skipped {skipped:.0f} updates that were not finite.")
        for name, values in results.training_notes.get(key, {}).items():
            notes.append(f"{title}: {name} {', '.join(values)}.")
    notes.append("Updates and FLOPs leave out the training of Original and of Core's teachers.")
    if results.classifies:
        notes.append(
            "Retain accuracy is on the retained classes' test images, and forget accuracy on the "
            "deleted classes' training images. The non-members are all the test images."
        )
    title = f"{'Accuracy' if results.classifies else 'Retrieval'} and membership"
    if "retrain_matched" in results.rows:
        notes.insert(0, "The matched retrain trains as long as Core, so it is the fair comparison.")
    columns += [UPDATES, FLOPS]
    table = by_method(results, "main", title, columns, notes, verdict=results.verdicts)
    return _with_released_core(table, results) if results.run_count("core", columns) > 1 else table


def _with_released_core(table: Table, results: Results) -> Table:
    """Add a line for the one Core that ships, under the mean of Core's runs."""
    line: list[Cell] = ["Released Core", Number(1)]
    line += [Number.of(results.released(column.key)) for column in table.columns[2:]]
    at = 1 + list(results.tested).index("core")
    return replace(
        table,
        rows=[*table.rows[:at], line, *table.rows[at:]],
        rivals=[index + (index >= at) for index in table.rivals],
        notes=[table.notes[0], "Released Core is the one run that ships.", *table.notes[1:]],
    )


def claims(results: Results) -> Table:
    columns = [
        Column("id", "Claim", "text"),
        Column("verdict", "Verdict", "text"),
        Column("estimate", "Our estimate"),
        Column("paper", "The paper's"),
        Column("statement", "The paper says", "text"),
        Column("quantity", "What is estimated", "text"),
        Column("detail", "Details", "text"),
    ]
    rows: list[list[Cell]] = []
    for name, (verdict, estimate, detail) in judge_claims(results).items():
        claim = CLAIMS[name]
        ours = estimate and Number(estimate.value, None, estimate.ends, claim.unit)
        theirs = Number(claim.paper, unit=claim.unit)
        rows.append([name, verdict, ours, theirs, claim.statement, claim.quantity, detail])
    notes = [
        "A claim is reproduced if its whole 95% interval meets the rule, contradicted if the "
        "interval rules the claim out, and otherwise inconclusive. Failing to find a difference "
        f"does not show equality, so equality means lying within {AUC_MARGIN} AUC or {MAP_MARGIN} "
        "mAP. Those margins are ours.",
        "The intervals are over the splits."
        if results.splits[1:]
        else "The intervals are over seeds, and for the attacks over people too. They are for this "
        "one split and its teachers. A method with a single run is taken to vary over seeds as "
        "Core and Retrain do. To narrow them, add seeds under repeats or split.seeds.",
        "The paper's figures are for ViT-B/16 on Market-1501, and were not measured by us.",
    ]
    return Table("claims", "The paper's claims", columns, rows, notes)


def _proof_notes(results: Results) -> Iterator[str]:
    if results.unchecked:
        yield results.unchecked
    elif not results.cores_agree:
        yield "The co-trained Core differs from Core, which is trained without Step 2."
    elif "full_cotrained" in results.rows:
        yield "Core's weights are the same bytes with and without co-training's Step 2."
    if results.uncertified:
        yield f"The release is not certified: {results.uncertified}."


def published_attacks(results: Results) -> Table:
    keys = [f"{statistic}_{key}" for key in AUTHORS_ATTACKS for statistic in ("auc", "tpr1")]
    notes = [
        "These are the offline forms, calibrated on the reference retrains. Two-sided LiRA also "
        "counts unusually low confidence, so it detects over-forgetting.",
        "The attacks use the true label's probability."
        if results.classifies
        else "The classifier has no output for a test identity, so the attacks use each model's "
        "own prediction as the label.",
    ]
    title = "RMIA and LiRA as their authors define them"
    return by_method(results, "published_attacks", title, [*map(results.column, keys)], notes)


def low_fpr(results: Results) -> Table:
    rates = sorted({0.01, *results.settings["attacks"]["false_positive_rates"]}, reverse=True)
    keys = [f"{rate_key(rate)}_{key}" for key in results.attacks for rate in rates]
    outsiders = results.census("query")
    notes = [
        f"{100 * rate:g}% is {count} of the {outsiders} non-members."
        if (count := false_positives(rate, outsiders))
        else f"{100 * rate:g}% is less than one of the {outsiders} non-members, so it is blank."
        for rate in rates
    ]
    title = "Share of forgotten images found at a low false-positive rate"
    return by_method(results, "low_fpr", title, [*map(results.column, keys)], notes)


def intervals(results: Results) -> Table:
    def lines(split: int, attack: str, key: str, title: str) -> Iterator[list[Cell]]:
        """Yield the row's own runs, and for Core its shadows too."""
        retrain = results.measured.values("retrain", f"auc_{attack}", split)[0]
        aucs = results.measured.runs(key, f"auc_{attack}", split)
        ends = [f"{kind}_{attack}_{end}" for kind in ("auc", "gap") for end in ("low", "high")]
        bounds = zip(*(results.measured.values(key, end, split) for end in ends), strict=True)
        if not aucs:
            yield [title, None, None]
        for run, bound in zip(aucs, bounds, strict=False):
            if run.role == OWN or key == "core":
                gap = None if key == "retrain" else Number(run.value - retrain, None, bound[2:])
                label = title if run is aucs[0] else f"{title}, seed {run.seed}"
                yield [label, Number(run.value, None, bound[:2]), gap]

    rows: list[list[Cell]] = [
        [str(split), name, *line]
        for split in results.splits
        for attack, name in results.attacks.items()
        for key, title in results.tested.items()
        for line in lines(split, attack, key, title)
    ]
    settings = results.settings["attacks"]
    unit = "clusters of images" if results.classifies else "whole identities"
    gaps = settings["difference_confidence"] or settings["confidence"]
    notes = [
        f"These are percentile intervals from {settings['draws']} bootstrap draws of {unit}: "
        f"{100 * settings['confidence']:g}% for an AUC, and {100 * gaps:g}% for a difference. All "
        "rows share the draws, so the differences are paired.",
        "The intervals cover the choice of people, but not the training seed. The lines of Core's "
        "other seeds, which are its shadows, show the effect of the seed.",
    ]
    columns = [SPLIT, Column("attack", "Attack", "text"), METHOD, Column("auc", "AUC")]
    columns.append(Column("difference", "Difference from Retrain", "signed"))
    return Table("intervals", "Attack AUC with identity-level intervals", columns, rows, notes)


def band(results: Results) -> Table:
    columns = [
        SPLIT,
        Column("statistic", "Statistic", "text"),
        Column("retrains", "Retrain band"),
        Column("cores", "Core family"),
        Column("distance", "Distance, in sd", "sigma"),
    ]
    rows: list[list[Cell]] = []
    values = results.measured.values
    for split in results.splits:
        for column in (*attack_columns(results), results.column("tpr1_rmia")):
            retrains = Number.over(values("retrain", column.key, split, "reference"))
            cores, distance = Number.over(values("core", column.key, split)), None
            if retrains and retrains.sd and cores:
                distance = Number((cores.value - retrains.value) / retrains.sd)
            rows.append([str(split), column.title, retrains, cores, distance])
    references = len(values("retrain", "auc_entropy", results.splits[0], "reference"))
    shadows = len(values("core", "auc_entropy", results.splits[0], "shadow"))
    notes = [
        f"The band is each of {references} reference retrains attacked with the others. The family "
        f"is Core and its {shadows} shadows. Both are the mean ± sd over those models.",
        "The shadows never saw the forgotten data, so a distance that they share with Core comes "
        "from the training recipe and is not a leak.",
        *lacking(results, "shadows"),
    ]
    if references < 3:
        notes.append(f"{ATTACKS['ulira']} has no band, because it needs two other references.")
    return Table("band", "The Core family against the retrains' own spread", columns, rows, notes)


def rank_families(results: Results) -> Table | None:
    values, lines = results.measured.values, []
    for split in results.splits:
        if not (retrains := values("retrain", "family_rank", split)):
            continue
        floor = results.measured.value("rank_floor", "core", split) or 0
        lines += [
            (split, "Core among its shadows", values("core", "family_rank", split), floor),
            (split, "Retrain among the references", retrains, 0.5 / len(retrains)),
            *(
                (split, f"{title} against the shadows", ranks, floor)
                for key, title in results.titles.items()
                if key not in ("original", "retrain", "retrain_matched", "core")
                and (ranks := values(key, "forgetting_rank", split))
            ),
            (
                split,
                "Core against the plain retrains",
                values("core", "rank_among_retrains", split),
                values("rank_floor", "core_among_retrains", split)[0],
            ),
        ]
    if not (lines := [line for line in lines if line[2]]):
        return None
    size, rows = max(len(line[2]) for line in lines), list[list[Cell]]()
    for split, title, ranks, floor in lines:
        spread = (number := Number.over(ranks)) and Number.of(number.sd)
        blanks = [None] * (size - len(ranks))
        rows.append([str(split), title, *map(Number, ranks), *blanks, spread, Number(floor)])
    columns = [
        SPLIT,
        Column("reading", "Model", "text"),
        Column("rank", "Forgetting-Rank"),
        *(Column(f"other_{index}", f"Other {index}") for index in range(1, size)),
        Column("sd", "sd"),
        Column("floor", "Floor"),
    ]
    notes = [
        "What counts is the distance from 0.5, on either side. A model that remembers is near the "
        "floor. The other columns are the rest of the model's family, each ranked against the "
        "others, or the method's other seeds.",
        "A family's ranks always average exactly 0.5, so compare Core with their spread.",
        "Against plain retrains, Core's rank reflects its training recipe, which is why shadows "
        "are needed. A baseline's rank against the shadows reflects its recipe too.",
        *lacking(results, "shadows"),
    ]
    return Table("rank_families", "Forgetting-Rank", columns, rows, notes)


def pools(results: Results) -> Table:
    notes = [
        "Only the forget column is about deletion. Held-out images show retained people, so they "
        "look like members even to a model that never saw them."
    ]
    columns = [Column(f"pool_{key}", title) for key, title in POOLS.items()]
    table = by_method(results, "pools", "Entropy AUC with each pool as the members", columns, notes)
    return with_csv_keys(table, lambda key: key.removeprefix("pool_"))


def partitions(results: Results) -> Table | None:
    if results.classifies:
        return None
    parts = ("retain", "held_out", "forget")
    columns = [
        Column(f"{part}_{metric}", f"{POOLS[part]} {title}", "percent")
        for part in parts
        for metric, title in (("map", "mAP"), ("rank1", "Rank-1"))
    ]
    notes = [
        "Each image queries the rest of its part. If a model leads as much on the held-out images "
        "as on the forgotten ones, its lead is generalisation and not memory.",
        *results.one_camera_notes(*parts),
    ]
    title = "Retrieval inside each part of the training set"
    return by_method(results, "partitions", title, columns, notes)


TABLES = (
    claims,
    main,
    low_fpr,
    published_attacks,
    intervals,
    band,
    rank_families,
    pools,
    partitions,
)

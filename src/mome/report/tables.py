"""The tables of a study. `docs/reference/metrics.md` says how to read each."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

from mome.audit.mia.attacks import ATTACKS
from mome.audit.mia.rmia import AUTHORS_ATTACKS
from mome.audit.mia.roc import rate_key
from mome.report.frame import OWN
from mome.report.measures import FLOPS, POOLS, UPDATES, utility_columns
from mome.report.results import Results
from mome.report.table import Cell, Column, Number, Table
from mome.report.verdicts import ROW_NOTE, by_row

METHOD = Column("method", "Method", "text")
SPLIT = Column("split", "Split", "text")
OVER_SEEDS = "± is the sd over seeds. Shadows count as Core's, and references as Retrain's."
KNOWING = ("original", "full_cotrained", "full")
"""The rows that are meant to know everyone."""


def by_method(
    results: Results,
    name: str,
    title: str,
    columns: Sequence[Column],
    notes: Sequence[str],
    keys: Iterable[str] = (),
    **texts: dict[str, str],
) -> Table:
    """A line for each of the `keys`, or for every row. `texts` fill the columns of text."""
    titles = results.methods
    keys, texts["method"] = list(keys or titles), titles
    columns = [METHOD, *columns]
    rows = [
        [
            texts[column.key].get(key, "") if column.unit == "text" else cell
            for column, cell in zip(columns, results.measured.cells(key, columns), strict=True)
        ]
        for key in keys
    ]
    notes = [*notes, *[OVER_SEEDS] * (len(results.attacks) == 1)]
    rivals = [index for index, key in enumerate(keys) if key not in KNOWING]
    return Table(name, title, columns, rows, notes, rivals, keys.index("retrain"))


def attack_columns(results: Results) -> list[Column]:
    return [results.column(f"auc_{key}") for key in results.attack_titles]


def main(results: Results) -> Table:
    agreement = "Core's weights are the same bytes with and without Step 2."
    if not results.cores_agree:
        agreement = "The co-trained Core differs from Core, the run without Step 2."
    notes = [
        "Read the attacks against Retrain: an AUC far below it is as bad as one far above.",
        results.why_unchecked or agreement,
        *([f"The release is not certified: {results.uncertified}."] if results.uncertified else []),
        *results.one_camera("test", "forget"),
    ]
    for key, title in results.methods.items():
        runs = [s["methods"][key] for s in results.attacks.values() if key in s["methods"]]
        if runs and (skipped := sum(run["skipped"] for run in runs)):
            notes.append(f"{title} skipped {skipped} updates that were not finite.")
        for name in runs[0].get("notes", {}) if runs else ():
            notes.append(f"{title}: {name} {', '.join(str(r['notes'].get(name)) for r in runs)}.")
    notes.append(
        "Updates and FLOPs are a row's own: those of Original and of Core's teachers come on top."
    )
    if results.classifies:
        notes.append(
            "Retain accuracy is on the retained classes' test images, and forget accuracy on the "
            "deleted classes' training images. The non-members are all the test images."
        )
    columns = [*utility_columns(results.first["methods"]["core"]), *attack_columns(results)]
    if words := by_row(results):
        columns.append(Column("verdict", "Verdict", "text"))
        notes.insert(1, ROW_NOTE)
    title = f"{'Accuracy' if results.classifies else 'Retrieval'} and membership"
    return by_method(results, "main", title, [*columns, UPDATES, FLOPS], notes, verdict=words)


def published_attacks(results: Results) -> Table:
    keys = [f"{statistic}_{key}" for key in AUTHORS_ATTACKS for statistic in ("auc", "tpr1")]
    notes = [
        "Offline forms, against the reference retrains. Two-sided LiRA also counts unusually low "
        "confidence, so it sees over-forgetting.",
        "They read the true label's probability."
        if results.classifies
        else "A test identity has no column, so they read each model's own prediction.",
    ]
    title = "RMIA and LiRA as their authors define them"
    return by_method(results, "published_attacks", title, [*map(results.column, keys)], notes)


def low_fpr(results: Results) -> Table:
    allowed = {float(rate): count for rate, count in results.first["false_positives"].items()}
    keys = [f"{rate_key(rate)}_{key}" for key in results.attack_titles for rate in allowed]
    outsiders = results.first["census"]["query"]["images"]
    notes = [
        f"{100 * rate:g}% is {count} of the {outsiders} non-members."
        if count
        else f"{100 * rate:g}% is less than one of the {outsiders} non-members, so it is blank."
        for rate, count in allowed.items()
    ]
    title = "Share of forgotten images found at a low false-positive rate"
    return by_method(results, "low_fpr", title, [*map(results.column, keys)], notes)


def intervals(results: Results) -> Table:
    def lines(split: str, attack: str, key: str, title: str) -> Iterable[list[Cell]]:
        """The row's own runs, and each of Core's seeds."""
        names = [f"{kind}_{attack}_{end}" for kind in ("auc", "gap") for end in ("low", "high")]
        (retrain, *_), own, *ends = (
            results.measured.readings(row, metric, split)
            for row, metric in (
                ("retrain", f"auc_{attack}"),
                *((key, n) for n in [f"auc_{attack}", *names]),
            )
        )
        if not own:
            yield [title, None, None]
        for run, *four in zip(own, *ends, strict=False):
            if run.role == OWN or key == "core":
                bounds = [end.value for end in four]
                gap = Number(run.value - retrain.value, None, bounds[2:])
                label = title if run is own[0] else f"{title}, seed {run.seed}"
                yield [
                    label,
                    Number(run.value, None, bounds[:2]),
                    None if key == "retrain" else gap,
                ]

    rows: list[list[Cell]] = [
        [split, name, *line]
        for split in results.attacks
        for attack, name in results.attack_titles.items()
        for key, title in results.methods.items()
        for line in lines(split, attack, key, title)
    ]
    settings = results.first["settings"]
    unit = "lots of images" if results.classifies else "whole identities"
    gaps = settings.get("difference_confidence") or settings["confidence"]
    notes = [
        f"Percentile intervals from {settings['draws']} draws of {unit}: "
        f"{100 * settings['confidence']:g}% for an AUC, and {100 * gaps:g}% for a difference. All "
        "rows share the draws, so differences are paired.",
        "They cover the choice of people. Core's other seeds, its shadows, show that of the seed.",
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
    for split in results.attacks:
        for column in (*attack_columns(results), results.column("tpr1_rmia")):
            plain, family = (
                results.measured.readings(row, column.key, split) for row in ("retrain", "core")
            )
            retrains = Number.over(one.value for one in plain if one.role != OWN)
            cores, distance = Number.over(one.value for one in family), None
            if retrains and retrains.sd and cores:
                distance = Number((cores.value - retrains.value) / retrains.sd)
            rows.append([split, column.title, retrains, cores, distance])
    sizes = {family: len(members) for family, members in results.first["band"].items()}
    notes = [
        f"The band is each of {sizes['references']} reference retrains scored against the others; "
        f"the family is Core and its {sizes['cores'] - 1} shadows. Both are mean ± sd over models.",
        "The shadows never read the forgotten data, so a distance that they share with Core comes "
        "from the recipe and is no leak.",
    ]
    if sizes["references"] < 3:
        notes.append(f"{ATTACKS['ulira']} has no band: one other reference has no spread.")
    return Table("band", "The Core family against the retrains' own spread", columns, rows, notes)


def rank_families(results: Results) -> Table:
    def values(row: str, metric: str, split: str) -> list[float]:
        return [one.value for one in results.measured.readings(row, metric, split)]

    lines = []
    for split in results.ranks:
        (floor,), retrains = (
            values("rank_floor", "core", split),
            values("retrain", "family_rank", split),
        )
        lines += [
            (split, "Core among its shadows", values("core", "family_rank", split), floor),
            (split, "Retrain among the references", retrains, 0.5 / len(retrains)),
            *(
                (split, f"{title} against the shadows", own, floor)
                for key, title in results.methods.items()
                if key not in ("original", "retrain", "retrain_matched", "core")
                and (own := values(key, "forgetting_rank", split))
            ),
            (
                split,
                "Core against the plain retrains",
                values("core", "rank_among_retrains", split),
                values("rank_floor", "core_among_retrains", split)[0],
            ),
        ]
    size, rows = max(len(line[2]) for line in lines), list[list[Cell]]()
    for split, title, own, floor in lines:
        spread = (number := Number.over(own)) and Number.of(number.sd)
        rows.append(
            [split, title, *map(Number, own), *[None] * (size - len(own)), spread, Number(floor)]
        )
    columns = [
        SPLIT,
        Column("reading", "Reading", "text"),
        Column("rank", "Forgetting-Rank"),
        *(Column(f"other_{index}", f"Other {index}") for index in range(1, size)),
        Column("sd", "sd"),
        Column("floor", "Floor"),
    ]
    notes = [
        "Read the distance from one half, on either side: a model that remembers reads near the "
        "floor. The others are the family's other members, each ranked against the rest, or the "
        "row's other seeds.",
        "A family's readings average exactly 0.5 by counting: read Core against their spread.",
        "Against plain retrains, Core's rank reflects its recipe, which is why shadows are needed. "
        "So does a baseline's against the shadows.",
    ]
    return Table("rank_families", "Forgetting-Rank", columns, rows, notes)


def pools(results: Results) -> Table:
    notes = [
        "Only the forget column is about deletion. Held-out images show retained people, so they "
        "look like members even to a model that never saw them."
    ]
    columns = [Column(f"pool_{key}", title) for key, title in POOLS.items()]
    table = by_method(results, "pools", "Entropy AUC with each pool as the members", columns, notes)
    return headed(table, lambda key: key.removeprefix("pool_"))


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
        "Each image queries the rest of its part. A lead on forget that is matched on held out is "
        "generalisation, not memory.",
        *results.one_camera(*parts),
    ]
    title = "Retrieval inside each part of the training set"
    return by_method(results, "partitions", title, columns, notes)


def headed(table: Table, heading: Callable[[str], str]) -> Table:
    """With other keys at the top of its CSV than the frame has for those numbers."""
    return replace(table, columns=[replace(c, key=heading(c.key)) for c in table.columns])


TABLES = (main, low_fpr, published_attacks, intervals, band, rank_families, pools, partitions)

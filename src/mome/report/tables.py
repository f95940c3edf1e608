"""The tables of a study. `docs/metrics.md` says how to read each."""

import statistics
from collections.abc import Callable

from mome.audit.attacks import ATTACKS
from mome.audit.authors import AUTHORS_ATTACKS
from mome.audit.roc import rate_key
from mome.base.files import Json
from mome.report.measures import ATTACK_COLUMNS, utility_columns
from mome.report.results import Results
from mome.report.table import Cell, Column, Number, Table

METHOD = Column("method", "Method", "text")
SPLIT = Column("split", "Split", "text")
UPDATES = Column("updates", "Updates", "count")
_UNRANKED = ("original", "retrain", "retrain_matched", "core")
_POOLS = {"full": "Full set", "forget": "Forget", "retain": "Retain", "held_out": "Held out"}


def main(results: Results) -> Table:
    columns = [*utility_columns(results.first["methods"]["core"]), *ATTACK_COLUMNS]
    rows = [
        [
            title,
            *(results.measure(method, column.key) for column in columns),
            results.updates(method),
        ]
        for method, title in results.methods.items()
    ]
    agreement = "Core's weights are the same bytes with and without Step 2."
    if not results.cores_agree:
        agreement = "The co-trained Core differs from Core, the run without Step 2."
    notes = [
        "Read the attacks against Retrain: an AUC far below it is as bad as one far above.",
        results.why_unchecked or agreement,
        *([f"The release is not certified: {results.uncertified}."] if results.uncertified else []),
        *results.one_camera("test", "forget"),
        *(
            f"{title} skipped {skipped} updates that were not finite."
            for method, title in results.methods.items()
            if (skipped := sum(run["skipped"] for run in _runs(results, method)))
        ),
        *(
            f"{title}: {name} {', '.join(str(run['notes'].get(name)) for run in runs)}."
            for method, title in results.methods.items()
            if (runs := _runs(results, method))
            for name in runs[0].get("notes", {})
        ),
        "Updates are a row's own: those of Original and of Core's teachers come on top.",
    ]
    if results.classifies:
        notes.append(
            "Retain accuracy is on the retained classes' test images, and forget accuracy on the "
            "deleted classes' training images. The non-members are all the test images."
        )
    title = f"{'Accuracy' if results.classifies else 'Retrieval'} and membership"
    return Table("main", title, [METHOD, *columns, UPDATES], rows, notes)


def _runs(results: Results, method: str) -> list[Json]:
    return [s["methods"][method] for s in results.attacks.values() if method in s["methods"]]


def published_attacks(results: Results) -> Table:
    columns = [
        Column(f"{statistic}_{key}", f"{title}, {what}")
        for key, title in AUTHORS_ATTACKS.items()
        for statistic, what in (("auc", "AUC"), ("tpr1", "at 1%"))
    ]
    rows = [
        [title, *(results.measure(method, column.key) for column in columns)]
        for method, title in results.methods.items()
    ]
    notes = [
        "Offline forms, against the reference retrains. Two-sided LiRA also counts unusually low "
        "confidence, so it sees over-forgetting.",
        "They read the true label's probability."
        if results.classifies
        else "A test identity has no column, so they read each model's own prediction.",
    ]
    title = "RMIA and LiRA as their authors define them"
    return Table("published_attacks", title, [METHOD, *columns], rows, notes)


def low_fpr(results: Results) -> Table:
    allowed = {float(rate): count for rate, count in results.first["false_positives"].items()}
    columns = [
        Column(f"{rate_key(rate)}_{key}", f"{title} at {100 * rate:g}%")
        for key, title in ATTACKS.items()
        for rate in allowed
    ]
    rows = [
        [title, *(results.attack(method, column.key) for column in columns)]
        for method, title in results.methods.items()
    ]
    outsiders = results.first["census"]["query"]["images"]
    notes = [
        f"{100 * rate:g}% is {count} of the {outsiders} non-members."
        if count
        else f"{100 * rate:g}% is less than one of the {outsiders} non-members, so it is blank."
        for rate, count in allowed.items()
    ]
    title = "Share of forgotten images found at a low false-positive rate"
    return Table("low_fpr", title, [METHOD, *columns], rows, notes)


def intervals(results: Results) -> Table:
    columns = [
        SPLIT,
        Column("attack", "Attack", "text"),
        METHOD,
        Column("auc", "AUC"),
        Column("difference", "Difference from Retrain", "signed"),
    ]
    rows: list[list[Cell]] = []
    for split, summary in results.attacks.items():
        for key, attack in ATTACKS.items():
            retrain = summary["methods"]["retrain"]["attacks"][f"auc_{key}"]
            for method, title in results.methods.items():
                if (own := summary["methods"].get(method)) is None:
                    rows.append([split, attack, title, None, None])
                    continue
                value, ends = own["attacks"][f"auc_{key}"], own["intervals"][key]
                gap = (
                    None
                    if method == "retrain"
                    else Number(value - retrain, None, ends["difference"])
                )
                rows.append([split, attack, title, Number(value, None, ends["auc"]), gap])
    settings = results.first["settings"]
    unit = "lots of images" if results.classifies else "whole identities"
    notes = [
        f"{100 * settings['confidence']:g}% percentile intervals from {settings['draws']} draws of "
        f"{unit}; all rows share the draws, so differences are paired.",
        "They cover the choice of people, not of training seed: the band table shows that.",
    ]
    return Table("intervals", "Attack AUC with identity-level intervals", columns, rows, notes)


def band(results: Results) -> Table:
    columns = [
        SPLIT,
        Column("statistic", "Statistic", "text"),
        Column("retrains", "Retrain band"),
        Column("cores", "Core family"),
        Column("distance", "Distance, in sd", "sigma"),
    ]
    read = {f"auc_{key}": f"{title} AUC" for key, title in ATTACKS.items()}
    rows: list[list[Cell]] = []
    for split, summary in results.attacks.items():
        for key, title in (read | {"tpr1_rmia": "RMIA TPR at 1%"}).items():
            retrains, cores = (
                Number.over(member[key] for member in summary["band"][family])
                for family in ("references", "cores")
            )
            distance = None
            if retrains and retrains.sd and cores:
                distance = Number((cores.value - retrains.value) / retrains.sd)
            rows.append([split, title, retrains, cores, distance])
    sizes = {family: len(members) for family, members in results.first["band"].items()}
    notes = [
        f"The band is each of {sizes['references']} reference retrains scored against the others; "
        f"the family is Core and its {sizes['cores'] - 1} shadows. Both are mean ± sd over models.",
        "The shadows never read the forgotten data, so a distance that they share with Core comes "
        "from the recipe and is no leak.",
    ]
    return Table("band", "The Core family against the retrains' own spread", columns, rows, notes)


def rank_families(results: Results) -> Table:
    size = max(
        len(family) for split in results.ranks.values() for family in split["families"].values()
    )
    columns = [
        SPLIT,
        Column("reading", "Reading", "text"),
        Column("rank", "Forgetting-Rank"),
        *(Column(f"other_{index}", f"Other {index}") for index in range(1, size)),
        Column("sd", "sd"),
        Column("floor", "Floor"),
    ]

    def row(split: str, title: str, readings: list[float], floor: float) -> list[Cell]:
        spread = Number(statistics.stdev(readings)) if len(readings) > 1 else None
        blanks = [None] * (size - len(readings))
        return [split, title, *map(Number, readings), *blanks, spread, Number(floor)]

    rows = []
    for split, ranks in results.ranks.items():
        cores, retrains = ranks["families"]["core"], ranks["families"]["retrain"]
        rows.append(row(split, "Core among its shadows", cores, ranks["floor"]))
        rows.append(row(split, "Retrain among the references", retrains, 0.5 / len(retrains)))
        rows += [
            row(
                split,
                f"{title} against the shadows",
                [ranks["against_shadows"][key]],
                ranks["floor"],
            )
            for key, title in results.methods.items()
            if key in ranks["against_shadows"] and key not in _UNRANKED
        ]
        across = [ranks["core_against_retrains"]]
        rows.append(row(split, "Core against the plain retrains", across, ranks["retrains_floor"]))
    notes = [
        "A model that remembers reads near the floor. The others are the family's other members, "
        "each ranked against the rest.",
        "A family's readings average exactly 0.5 by counting: read Core against their spread.",
        "Against plain retrains, Core's rank reflects its recipe, which is why shadows are needed. "
        "So does a baseline's against the shadows.",
    ]
    return Table("rank_families", "Forgetting-Rank", columns, rows, notes)


def pools(results: Results) -> Table:
    def reader(pool: str) -> Callable[[Json], float | None]:
        return lambda row: row["pools"][pool]

    rows = [
        [title, *(results.over_splits(method, reader(pool)) for pool in _POOLS)]
        for method, title in results.methods.items()
    ]
    notes = [
        "Only the forget column is about deletion. Held-out images show retained people, so they "
        "look like members even to a model that never saw them."
    ]
    columns = [METHOD, *(Column(*pool) for pool in _POOLS.items())]
    return Table("pools", "Entropy AUC with each pool as the members", columns, rows, notes)


def partitions(results: Results) -> Table | None:
    if results.classifies:
        return None
    parts = ("retain", "held_out", "forget")
    columns = [
        Column(f"{part}_{metric}", f"{_POOLS[part]} {title}", "percent")
        for part in parts
        for metric, title in (("map", "mAP"), ("rank1", "Rank-1"))
    ]
    rows = [
        [title, *(results.retrieval(method, *column.key.rsplit("_", 1)) for column in columns)]
        for method, title in results.methods.items()
    ]
    notes = [
        "Each image queries the rest of its part. A lead on forget that is matched on held out is "
        "generalisation, not memory.",
        *results.one_camera(*parts),
    ]
    title = "Retrieval inside each part of the training set"
    return Table("partitions", title, [METHOD, *columns], rows, notes)


TABLES = (main, low_fpr, published_attacks, intervals, band, rank_families, pools, partitions)

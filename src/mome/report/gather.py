"""From the stages' summaries to the runs of the frame."""

import re
from collections.abc import Iterator
from itertools import accumulate
from typing import TYPE_CHECKING

from mome.base.files import Json
from mome.config.variants import SEED
from mome.report.frame import OWN, MeasuredRun
from mome.report.measures import ends_of, numbers_of

if TYPE_CHECKING:
    from mome.report.results import Results

_FAMILIES = {"core": ("shadow", "shadows"), "retrain": ("reference", "references")}
_AUDITED = {"p_value": "embedding_p"}


def row_and_seed(run: str) -> tuple[str, int | None]:
    """From a run's key, which has a seed unless it is the row's first."""
    found = re.fullmatch(rf"(.*)__{SEED}_(\d+)", run)
    return (found[1], int(found[2])) if found else (run, None)


def runs_of(results: "Results") -> Iterator[MeasuredRun]:
    for split in results.attacks:
        yield from _models(results, split)
    for split in results.attacks:
        yield from _audits(int(split), results.audits.get(split, {}), results.ranks.get(split, {}))
    yield from _experiments(results, int(next(iter(results.attacks))))


def _models(results: "Results", split: str) -> Iterator[MeasuredRun]:
    attacks, audit, ranks = (
        own.get(split, {}) for own in (results.attacks, results.audits, results.ranks)
    )
    chosen, rows = results.chosen, results.rows

    def run(key: str, seed: int, role: str, name: str, entry: Json, more: Json) -> MeasuredRun:
        numbers = numbers_of(entry) | more
        for summary in (attacks, audit):
            numbers |= summary.get("measured", {}).get(name, {})
        row = rows[key]
        stands = chosen.get(row.method, row.method) == key
        return MeasuredRun(row.method, key, row.swept, int(split), seed, numbers, role, stands)

    def family_rank(key: str, place: int) -> Json:
        readings = ranks.get("families", {}).get(key, [])
        return {"family_rank": readings[place]} if place < len(readings) else {}

    diverged = attacks.get("diverged", {})
    for name, entry in (attacks["methods"] | diverged).items():
        key, seed = row_and_seed(name)
        if key not in rows:  # the co-trained Core, where it is Core
            continue
        seeds = [seed, entry.get("seed"), *rows[key].seeds, int(split)]
        more = {_AUDITED.get(k, k): v for k, v in audit.get("methods", {}).get(name, {}).items()}
        more |= {"forgetting_rank": ranks.get("against_shadows", {}).get(name)}
        more |= {"diverged": name in diverged} if key in results.baselines else {}
        more |= family_rank(name, 0)
        if name == "core":
            more |= {"rank_among_retrains": ranks.get("core_against_retrains")} | _images(attacks)
        yield run(key, next(s for s in seeds if s is not None), OWN, name, entry, more)
    for key, (role, folder) in _FAMILIES.items():
        members = attacks.get("family", {}).get(key, {})
        for place, (own, entry) in enumerate(members.items(), 1):
            yield run(key, int(own), role, f"{folder}/{own}", entry, family_rank(key, place))
    if not attacks.get("family", {}).get("core"):  # shadows that drew their own classes
        for value in ranks.get("families", {}).get("core", [])[1:]:
            yield MeasuredRun(
                "core", "core", {}, int(split), None, {"family_rank": value}, "shadow"
            )


def _images(summary: Json) -> Json:
    return {f"{role}_images": own["images"] for role, own in summary.get("census", {}).items()}


def _point(
    method: str, split: int, numbers: Json, seed: int | None = None, **own: object
) -> MeasuredRun:
    """A number that belongs to no row of the main table."""
    return MeasuredRun(
        method, "/".join(map(str, [method, *own.values()])), own, split, seed, numbers
    )


def _audits(split: int, audit: Json, ranks: Json) -> Iterator[MeasuredRun]:
    floors = {"core": ranks.get("floor"), "core_among_retrains": ranks.get("retrains_floor")}
    yield _point("rank_floor", split, floors)
    for found in ranks.get("cells", []):
        named = {key: found[key] for key in ("of", "percent", "hidden") if key in found}
        yield _point("rank_cells", split, {k: found[k] for k in found if k not in named}, **named)
    for model in audit.get("violations", []):
        for name, found in model["audits"].items():
            numbers = found | ends_of("reading", found.get("interval")) | {"kept": model["kept"]}
            named = {"percent": model["percent"], "hidden": model["hidden"], "audit": name}
            yield _point("violation", split, numbers, **named)
    for size in audit.get("request_size", []):
        for metric, values in size["readings"].items():
            for draw, value in enumerate(values):
                yield _point(
                    "request_size", split, {metric: value}, draw, identities=size["identities"]
                )


def _experiments(results: "Results", split: int) -> Iterator[MeasuredRun]:
    found, distances = results.experiments, results.distances
    for experiment in ("ablation", "recipe", "post_hoc", "protocols"):
        for variant, models in found.get(experiment, {}).items():
            for model, entry in ((m, e) for m, e in models.items() if m != "census"):
                more = {"forgetting_rank": entry.get("rank"), "embedding_p": entry.get("p_value")}
                if model == "core":
                    more |= {"distance": distances.get(experiment, {}).get(variant)}
                    more |= _images(models)
                numbers = numbers_of(entry) | more
                yield _point(experiment, split, numbers, split, variant=variant, model=model)
    for model, numbers in found.get("references", {}).items():
        yield _point("against_teachers", split, numbers, model=model)
    for scope, numbers in (distances.get("payload") or {}).items():
        yield _point("payload", split, numbers, scope=scope)
    requests = results.removal.get("requests", [])
    for line, retrains in zip(requests, accumulate(r["retrained"] for r in requests), strict=True):
        numbers = line | {"budget": results.removal["budget"], "retrains": retrains}
        yield _point("certified_removal", split, numbers, request=numbers.pop("request"))

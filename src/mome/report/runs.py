"""Lists every number of the stages' summaries as the runs of the frame."""

from collections.abc import Iterator, Mapping
from itertools import accumulate

from mome.audit.scores import row_and_seed
from mome.base.files import Json
from mome.config.variants import METHODS, Row
from mome.report.frame import OWN, MeasuredRun
from mome.report.measures import ends_of, numbers_of

_FAMILIES = {"core": ("shadow", "shadows"), "retrain": ("reference", "references")}


def model_runs(
    rows: Mapping[str, Row], split: int, attacks: Json, audit: Json, ranks: Json
) -> Iterator[MeasuredRun]:
    """Yield the models of one split: each row's own runs, the shadows and the references."""

    def run(key: str, seed: int | None, role: str, name: str, numbers: Json) -> MeasuredRun:
        numbers |= audit.get("measured", {}).get(name, {})
        return MeasuredRun(rows[key].method, key, rows[key].swept, split, seed, numbers, role)

    def family_rank(key: str, place: int) -> Json:
        return {"family_rank": dict(enumerate(ranks.get("families", {}).get(key, []))).get(place)}

    for name, entry in (attacks["methods"] | attacks["diverged"] | attacks["unchosen"]).items():
        key, seed = row_and_seed(name)
        if key not in rows:  # the co-trained Core has no row while it equals Core
            continue
        numbers = numbers_of(entry) | audit.get("methods", {}).get(name, {}) | family_rank(name, 0)
        numbers["embedding_p"] = numbers.pop("p_value", None)
        numbers |= ends_of("forgetting_rank", ranks.get("intervals", {}).get(name))
        numbers["forgetting_rank"] = ranks.get("against_shadows", {}).get(name)
        if rows[key].method not in METHODS:
            numbers["diverged"] = name in attacks["diverged"]
        if name == "core":
            numbers |= {"rank_among_retrains": ranks.get("core_against_retrains")}
            numbers |= _image_counts(attacks["census"]) | _one_camera(entry)
        seeds = [seed, entry.get("seed"), *rows[key].seeds, split]
        yield run(key, next(s for s in seeds if s is not None), OWN, name, numbers)
    for key, (role, folder) in _FAMILIES.items():
        for place, (seed, entry) in enumerate(attacks["family"][key].items(), 1):
            numbers = numbers_of(entry) | family_rank(key, place)
            yield run(key, int(seed), role, f"{folder}/{seed}", numbers)
    if not attacks["family"]["core"]:  # the shadows drew their own classes, so have only a rank
        for rank in ranks.get("families", {}).get("core", [])[1:]:
            yield run("core", None, "shadow", "", {"family_rank": rank})
    for role, counts in attacks["census"].items():
        yield point("census", split, counts, images_of=role)


def _image_counts(census: Json) -> Json:
    return {f"{role}_images": counts["images"] for role, counts in census.items()}


def _one_camera(entry: Json) -> Json:
    pools = entry["retrieval"].items()
    return {f"{pool}_one_camera": metrics["one_camera"] for pool, metrics in pools if metrics}


def point(
    method: str, split: int, numbers: Json, seed: int | None = None, **settings: object
) -> MeasuredRun:
    """Return numbers that belong to no row of the main table."""
    row = "/".join(map(str, [method, *settings.values()]))
    return MeasuredRun(method, row, settings, split, seed, numbers)


def audit_points(split: int, audit: Json, ranks: Json) -> Iterator[MeasuredRun]:
    """Yield what the audits of one split measured about their own range and power."""
    floors = {"core": ranks.get("floor"), "core_among_retrains": ranks.get("retrains_floor")}
    yield point("audit_pool", split, audit.get("pool", {}))
    yield point("rank_floor", split, floors | ends_of("honest", ranks.get("honest")))
    for cells in ranks.get("cells", []):
        labels = {key: cells[key] for key in ("of", "percent", "hidden") if key in cells}
        yield point("rank_cells", split, {k: cells[k] for k in cells if k not in labels}, **labels)
    for model in audit.get("violations", []):
        for name, result in model["audits"].items():
            numbers = result | ends_of("reading", result.get("interval")) | {"kept": model["kept"]}
            labels = {"percent": model["percent"], "hidden": model["hidden"], "audit": name}
            yield point("violation", split, numbers, **labels)
    for size in audit.get("request_size", []):
        for metric, values in size["readings"].items():
            for draw, value in enumerate(values):
                numbers = {metric: value}
                yield point("request_size", split, numbers, draw, identities=size["identities"])


def experiment_points(split: int, experiments: Json, distances: Json) -> Iterator[MeasuredRun]:
    for experiment in ("ablation", "recipe", "post_hoc", "protocols"):
        variants = experiments.get(experiment, {})
        for variant, models in variants.items():
            for model, entry in ((m, e) for m, e in models.items() if m != "census"):
                numbers = numbers_of(entry)
                numbers |= {
                    "forgetting_rank": entry.get("rank"),
                    "embedding_p": entry.get("p_value"),
                }
                numbers["mean_z"] = entry.get("effect")
                if model == "core":
                    numbers["distance"] = distances.get(experiment, {}).get(variant)
                    numbers |= _image_counts(models.get("census", {}))
                if model == "core" and experiment == "ablation":
                    numbers["same_bytes"] = entry["model"] == variants["default"]["core"]["model"]
                run = point(experiment, split, numbers, split, variant=variant, model=model)
                yield run
                for seed, other in entry.get("references", {}).items():
                    yield run._replace(seed=int(seed), numbers=numbers_of(other), role="reference")
    for model, numbers in experiments.get("references", {}).items():
        yield point("against_teachers", split, numbers, model=model)


def isolation_points(split: int, isolation: Json) -> Iterator[MeasuredRun]:
    for channel, checks in isolation.get("channels", {}).items():
        yield point("isolation", split, checks | {"steps": isolation["steps"]}, channel=channel)


def removal_points(split: int, removal: Json) -> Iterator[MeasuredRun]:
    requests = removal.get("requests", [])
    for line, retrains in zip(requests, accumulate(r["retrained"] for r in requests), strict=True):
        numbers = line | {key: removal[key] for key in ("budget", "classes")}
        numbers["retrains"] = retrains
        yield point("certified_removal", split, numbers, request=numbers.pop("request"))

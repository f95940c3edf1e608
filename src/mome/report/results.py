"""A study's numbers, gathered over its splits."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path, PurePath

from mome.audit.mia.attacks import ATTACKS
from mome.audit.summaries import (
    ATTACK_SUMMARY,
    AUDIT_SUMMARY,
    CERTIFY_SUMMARY,
    DISTANCE_SUMMARY,
    EXPERIMENT_SUMMARY,
    ISOLATION_SUMMARY,
    RANK_SUMMARY,
    REMOVAL_SUMMARY,
)
from mome.base.files import Json
from mome.base.formats import parse_json
from mome.config.repeats import core_rows
from mome.config.schema import Settings
from mome.config.variants import METHODS, Row, baseline_rows
from mome.report.frame import Measurements, frame_of
from mome.report.gather import row_and_seed, runs_of
from mome.report.measures import column_of, measure
from mome.report.table import Column, Number


def model_title(settings: Settings) -> str:
    data = settings.data
    return f"{PurePath(settings.model.backbone).name} at {data.height} x {data.width}"


def unchecked_in(certified: Iterable[Path]) -> dict[str, str]:
    """By split, why its two Cores cannot be compared."""
    checks = {path.stem: CERTIFY_SUMMARY.read_json(path) for path in certified}
    return {split: own["unchecked"] for split, own in checks.items() if "unchecked" in own}


@dataclass(frozen=True)
class Results:
    attacks: dict[str, Json]  # by split
    ranks: dict[str, Json]
    audits: dict[str, Json]
    isolation: Json
    uncertified: str | None  # why the release has no certificate, or fails it
    data: str
    model: str
    baselines: dict[str, Row] = field(default_factory=dict)
    experiments: Json = field(default_factory=dict)  # of the first split
    distances: Json = field(default_factory=dict)
    pretrained: bool | None = None
    payload_table: bool = False
    utility_kept: float = 0.9
    paper: str | None = None  # the preset whose published figures are shown
    departures: Sequence[str] = ()  # the settings that are not that preset's
    removal: Json = field(default_factory=dict)  # of the first split
    unchecked: dict[str, str] = field(default_factory=dict)  # why two Cores cannot be compared
    cores: dict[str, Row] = field(default_factory=lambda: core_rows({}))

    @classmethod
    def read(
        cls,
        attacks: Sequence[Path],
        ranks: Sequence[Path],
        audits: Sequence[Path],
        certified: Sequence[Path],
        isolation: Path,
        release: Path,
        settings: Settings,
        experiments: Path | None = None,
        distances: Path | None = None,
        departures: Sequence[str] = (),
        removal: Path | None = None,
    ) -> "Results":
        """Each sequence has a file per split, in the order of the splits."""
        data = settings.data
        first = CERTIFY_SUMMARY.read_json(certified[0])
        same_bytes = first["same_bytes"] or "unchecked" in first
        refusal = parse_json(release / "model.json")["uncertified"]
        return cls(
            {path.stem: ATTACK_SUMMARY.read_json(path) for path in attacks},
            {path.stem: RANK_SUMMARY.read_json(path) for path in ranks},
            {path.stem: AUDIT_SUMMARY.read_json(path) for path in audits},
            ISOLATION_SUMMARY.read_json(isolation),
            refusal or (None if same_bytes else "the co-trained Core is another model"),
            data.format,
            model_title(settings),
            baseline_rows(settings.baselines),
            EXPERIMENT_SUMMARY.read_json(experiments) if experiments else {},
            DISTANCE_SUMMARY.read_json(distances) if distances else {},
            settings.model.pretrained is not None if experiments else None,
            settings.experiments.payload,
            settings.tables.utility_kept,
            settings.tables.paper,
            departures,
            REMOVAL_SUMMARY.read_json(removal) if removal else {},
            unchecked_in(certified),
            core_rows(settings.core_sweep),
        )

    @cached_property
    def measured(self) -> Measurements:
        return Measurements(frame_of(runs_of(self)))

    @property
    def first(self) -> Json:
        return next(iter(self.attacks.values()))

    @property
    def first_audit(self) -> Json:
        return next(iter(self.audits.values()))

    @property
    def cores_agree(self) -> bool:
        """Whether co-training always gave the weights of the run that never opened `full`."""
        rows = [split["methods"] for split in self.attacks.values()]
        return all(row["core"]["model"] == row["core_cotrained"]["model"] for row in rows)

    @property
    def why_unchecked(self) -> str | None:
        causes = "; ".join(f"on split {split}, {why}" for split, why in self.unchecked.items())
        return f"The byte-for-byte check could not be made: {causes}." if causes else None

    @property
    def rows(self) -> dict[str, Row]:
        """The co-trained Core has a row only when it is a different model."""
        rows: dict[str, Row] = {}
        for key in (key for key in METHODS if key != "core_cotrained" or not self.cores_agree):
            rows |= self.cores if key == "core" else {key: Row(key, {}, {})}
            rows |= self.baselines if key == "original" else {}
        return rows

    @property
    def methods(self) -> dict[str, str]:
        """Keys and titles."""
        return {
            key: METHODS.get(key, row.title) + self._fate(key) for key, row in self.rows.items()
        }

    def _fates(self, method: str) -> list[list[bool]]:
        """By split, whether each of the row's runs diverged."""
        return [
            [
                name not in split["methods"]
                for name in split["methods"] | split.get("diverged", {})
                if row_and_seed(name)[0] == method
            ]
            for split in self.attacks.values()
        ]

    def diverged(self, method: str) -> int:
        """On how many splits."""
        return sum(map(any, self._fates(method)))

    def _fate(self, method: str) -> str:
        runs = [run for split in self._fates(method) for run in split]
        noun = "splits" if len(runs) == len(self.attacks) else "runs"
        some = f" on {sum(runs)} of {len(runs)} {noun}" if not all(runs) else ""
        return f", diverged{some}" if any(runs) else ""

    @property
    def classifies(self) -> bool:
        return "accuracy" in self.first["methods"]["core"]

    @property
    def utility(self) -> str:
        """The key of the measure that says how good a model is."""
        return "retain_accuracy" if self.classifies else "map"

    @property
    def has_validation(self) -> bool:
        return measure(self.first["methods"]["original"], "validation_map") is not None

    @property
    def most_useful(self) -> bool:
        """Whether a sweep is reported as in the paper. Classes leave no other way to choose."""
        return self.paper is not None or self.classifies

    @property
    def chosen(self) -> dict[str, str]:
        """For each baseline, the row that stands for it."""
        return {
            method: self._choose(
                [key for key, row in self.baselines.items() if row.method == method]
            )
            for method in dict.fromkeys(row.method for row in self.baselines.values())
        }

    def _choose(self, keys: Sequence[str]) -> str:
        def value(key: str, name: str) -> float:
            number = self.over_splits(key, lambda row: measure(row, name))
            return number.value if number else 0.0

        sound = [key for key in keys if not self.diverged(key)] or keys
        if self.most_useful:
            utility = "validation_map" if self.has_validation else self.utility
            return max(sound, key=lambda key: value(key, utility))
        if not self.has_validation:
            return sound[0]
        needed = self.utility_kept * value("original", "validation_map")
        if useful := [key for key in sound if value(key, "validation_map") >= needed]:
            return min(useful, key=lambda key: value(key, "forget_map"))
        return max(sound, key=lambda key: value(key, "validation_map"))

    @property
    def about(self) -> str:
        source = "Generated data, not real people" if self.data == "generated" else "Real images"
        forget, retain = (self.first["census"][role] for role in ("forget", "retain"))
        first, *others = self.attacks
        splits = (
            f"{1 + len(others)} splits, mean ± sd; split {first}" if others else f"split {first}"
        )
        noun = "identities"
        if self.classifies:
            noun = "class" if forget["identities"] == 1 else "classes"
        return (
            f"{source}; {self.model}; {splits} forgets {forget['identities']} {noun} "
            f"({forget['images']} images) and retains {retain['identities']} ({retain['images']})."
        )

    @property
    def attack_titles(self) -> dict[str, str]:
        return self.first.get("attacks", ATTACKS)

    @property
    def audited(self) -> dict[str, Column]:
        """The numbers that the audits, a user's among them, describe for themselves."""
        summaries = (self.first, *list(self.audits.values())[:1])
        units: Json = {"points": "sigma"}
        return {
            key: Column(key, own["title"], units.get(own["kind"], own["kind"]), own["better"])
            for summary in summaries
            for key, own in summary.get("metrics", {}).items()
        }

    def column(self, key: str) -> Column:
        known = column_of(key, self.attack_titles)
        return self.audited.get(key, known) if known.title == key else known

    def over_splits(self, method: str, read: Callable[[Json], float | None]) -> Number | None:
        """Over the row's runs that did not diverge."""
        runs = (item for split in self.attacks.values() for item in split["methods"].items())
        return Number.over(read(row) for name, row in runs if row_and_seed(name)[0] == method)

    def measure(self, method: str, key: str) -> Number | None:
        is_core = method == "core_cotrained" and self.cores_agree
        return self.measured.number("core" if is_core else method, key)

    attack = measure

    def updates(self, method: str) -> Number | None:
        """Those of its own run, whether or not it diverged."""
        mean = self.measure(method, "updates")
        return mean and Number(mean.value)

    def retrieval(self, method: str, pool: str, metric: str) -> Number | None:
        return self.over_splits(method, lambda row: (row["retrieval"].get(pool) or {}).get(metric))

    def rank(self, method: str) -> Number | None:
        return self.measure(method, "forgetting_rank")

    def one_camera(self, *pools: str) -> list[str]:
        """A note on the pools in which the same-camera rule could not be applied."""
        rows = [split["methods"]["core"]["retrieval"] for split in self.attacks.values()]
        found = [
            pool for pool in pools if any((row.get(pool) or {}).get("one_camera") for row in rows)
        ]
        if not found:
            return []
        return [
            f"One camera or none in {', '.join(found)}: only the query image itself is excluded."
        ]

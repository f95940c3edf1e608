"""A study's numbers, gathered over its splits."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from mome.audit.summaries import (
    ATTACK_SUMMARY,
    AUDIT_SUMMARY,
    CERTIFY_SUMMARY,
    ISOLATION_SUMMARY,
    RANK_SUMMARY,
)
from mome.config.schema import Settings
from mome.files import Json
from mome.formats import parse_json
from mome.report.table import Number

METHODS = {
    "original": "Original",
    "retrain": "Retrain",
    "retrain_matched": "Retrain, matched",
    "core": "Core",
    "core_cotrained": "Core, co-trained",
    "full_cotrained": "Full, co-trained",
    "full": "Full",
}


@dataclass(frozen=True)
class Results:
    attacks: dict[str, Json]  # by split
    ranks: dict[str, Json]
    audits: dict[str, Json]
    isolation: Json
    uncertified: str | None  # why the release has no certificate, or fails it
    data: str
    model: str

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
    ) -> "Results":
        """Each sequence has a file per split, in the order of the splits."""
        data = settings.data
        same_bytes = CERTIFY_SUMMARY.read_json(certified[0])["same_bytes"]
        refusal = parse_json(release / "model.json")["uncertified"]
        return cls(
            {path.stem: ATTACK_SUMMARY.read_json(path) for path in attacks},
            {path.stem: RANK_SUMMARY.read_json(path) for path in ranks},
            {path.stem: AUDIT_SUMMARY.read_json(path) for path in audits},
            ISOLATION_SUMMARY.read_json(isolation),
            refusal or (None if same_bytes else "the co-trained Core is another model"),
            data.format,
            f"{settings.model.backbone} at {data.height} x {data.width}",
        )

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
    def methods(self) -> dict[str, str]:
        """Keys and titles. The co-trained Core has a row only when it is a different model."""
        hidden = {"core_cotrained"} if self.cores_agree else set()
        return {key: title for key, title in METHODS.items() if key not in hidden}

    @property
    def about(self) -> str:
        source = "Generated data, not real people" if self.data == "generated" else "Real images"
        forget, retain = (self.first["census"][role] for role in ("forget", "retain"))
        first, *others = self.attacks
        splits = (
            f"{1 + len(others)} splits, mean ± sd; split {first}" if others else f"split {first}"
        )
        return (
            f"{source}; {self.model}; {splits} forgets {forget['identities']} identities "
            f"({forget['images']} images) and retains {retain['identities']} ({retain['images']})."
        )

    def over_splits(self, method: str, read: Callable[[Json], float | None]) -> Number | None:
        return Number.over(read(split["methods"][method]) for split in self.attacks.values())

    def retrieval(self, method: str, pool: str, metric: str) -> Number | None:
        return self.over_splits(method, lambda row: (row["retrieval"][pool] or {}).get(metric))

    def attack(self, method: str, key: str) -> Number | None:
        return self.over_splits(method, lambda row: row["attacks"][key])

    def rank(self, method: str) -> Number | None:
        return Number.over(split["against_shadows"][method] for split in self.ranks.values())

    def one_camera(self, *pools: str) -> list[str]:
        """A note on the pools in which the same-camera rule could not be applied."""
        rows = [split["methods"]["core"]["retrieval"] for split in self.attacks.values()]
        found = [pool for pool in pools if any((row[pool] or {}).get("one_camera") for row in rows)]
        if not found:
            return []
        return [
            f"One camera or none in {', '.join(found)}: only the query image itself is excluded."
        ]

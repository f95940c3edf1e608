"""Holds everything that the tables, the figures and the page may read about a study."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

from mome.audit.mia.attacks import ATTACKS
from mome.base.files import Json
from mome.config.variants import METHODS, Row
from mome.report.frame import Measurements
from mome.report.measures import column_of
from mome.report.table import Column, Number

KNOWING = ("original", "full_cotrained", "full")
"""These rows are meant to know everyone."""


@dataclass(frozen=True)
class Results:
    """A study's measurements, with the text and the curves that cannot go in a frame.

    `mome.report.gather` builds it, and is the only module that reads the stages' summaries.
    """

    measured: Measurements
    rows: dict[str, Row]  # the rows of the main table, by key
    splits: list[int]
    data: str = ""  # the dataset's format
    model: str = ""  # the backbone and its input size
    chosen: dict[str, str] = field(default_factory=dict)  # the row that stands for each baseline
    unchosen: Collection[str] = ()  # the rows of a sweep that were scored on validation alone
    choice_rule: str = ""  # a sentence on how those rows were chosen
    metrics: Sequence[str] = ()  # the metrics that `metrics.json` holds for each row
    columns: dict[str, Column] = field(default_factory=dict)  # as the audits describe their metrics
    attacks: dict[str, str] = field(default_factory=ATTACKS.copy)  # each attack's title
    settings: dict[str, Json] = field(default_factory=dict)  # those that each stage ran with
    verdicts: dict[str, str] = field(default_factory=dict)  # the embedding test's, by row
    exact: bool = False  # whether that test is exact on every split
    not_relearnt: str | None = None  # why the relearning test could not run
    unaudited: dict[int, str] = field(default_factory=dict)  # why a split has no embedding audit
    training_notes: dict[str, dict[str, list[str]]] = field(default_factory=dict)  # by row and name
    curves: dict[str, dict] = field(default_factory=dict)  # what the figures draw, by figure
    basis: Json = field(default_factory=dict)  # digests of what the runs share
    uncertified: str | None = None  # why the release has no certificate, or fails it
    unchecked: str | None = None  # why the two Cores could not be compared
    pretrained: bool | None = None
    paper: str | None = None  # the preset whose published figures are shown
    departures: Sequence[str] = ()  # the settings that differ from that preset's

    @property
    def titles(self) -> dict[str, str]:
        """Return each row's title, by key. The title says if the row's training diverged."""
        return {
            key: METHODS.get(key, row.title) + self._divergence(key)
            for key, row in self.rows.items()
        }

    @property
    def tested(self) -> dict[str, str]:
        """Return the titles of the rows that were run over the test set and attacked."""
        return {key: title for key, title in self.titles.items() if key not in self.unchosen}

    def _divergence(self, row: str) -> str:
        runs = self.measured.values(row, "diverged")
        noun = "splits" if len(runs) == len(self.splits) else "runs"
        some = f" on {sum(runs):.0f} of {len(runs)} {noun}" if not all(runs) else ""
        return f", diverged{some}" if any(runs) else ""

    @property
    def cores_agree(self) -> bool:
        """Return whether co-training gave the same weights as Core's own run, on every split."""
        return "core_cotrained" not in self.rows

    @property
    def classifies(self) -> bool:
        return "retain_accuracy" in self.metrics

    @property
    def utility(self) -> str:
        """Return the metric that says how good a model is."""
        return "retain_accuracy" if self.classifies else "map"

    def census(self, role: str, unit: str = "images") -> int:
        """Count the images or the identities that have a role in the first split."""
        return int(self.measured.value(f"census/{role}", unit, self.splits[0]) or 0)

    @property
    def about(self) -> str:
        """Return the line that says what the study is, for the top of each table and figure."""
        source = "Generated data, not real people" if self.data == "generated" else "Real images"
        splits = f"{len(self.splits)} splits; " * (len(self.splits) > 1)
        forgotten, noun = self.census("forget", "identities"), "identities"
        if self.classifies:
            noun = "class" if forgotten == 1 else "classes"
        return (
            f"{source}; {self.model}; {splits}split {self.splits[0]} forgets {forgotten} {noun} "
            f"({self.census('forget')} images) and retains "
            f"{self.census('retain', 'identities')} ({self.census('retain')} images)."
        )

    def column(self, metric: str) -> Column:
        known = column_of(metric, self.attacks)
        return self.columns.get(metric, known) if known.title == metric else known

    def number(self, row: str, metric: str) -> Number | None:
        return self.measured.number(row, metric)

    def released(self, metric: str) -> float | None:
        """Return a metric of the one Core that ships, which is the first split's."""
        return next(iter(self.measured.own_values("core", metric, self.splits[0])), None)

    def run_count(self, row: str, columns: Sequence[Column]) -> int:
        """Count the runs behind a row's means in these columns. A diverged run has only costs."""
        measured = (column for column in columns if column.unit in ("percent", "share"))
        return max((len(self.measured.values(row, column.key)) for column in measured), default=0)

    def one_camera_notes(self, *pools: str) -> list[str]:
        """Return a note on the pools in which the same-camera rule could not be applied."""
        single = [pool for pool in pools if any(self.measured.values("core", f"{pool}_one_camera"))]
        note = f"One camera or none in {', '.join(single)}: only the query's own image is left out."
        return [note] if single else []

"""Says which optional parts each table shows, so that one table can be built alone.

A table must have the same bytes whether it is built alone or with the rest, and a test checks that.
"""

from collections.abc import Collection, Iterable
from dataclasses import replace
from pathlib import PurePosixPath

from mome.base.errors import InputError, suggest
from mome.base.layout import TABLES
from mome.config.parts import advice_on, parts_of
from mome.config.schema import Settings
from mome.config.variants import baseline_rows
from mome.engine.spec import JobSpec

ONLY_TABLES = "MOME_TABLES"
"""The Snakefile lists here, for its jobs, the tables that were asked for instead of all of them."""

SUFFIXES = (".md", ".csv", ".tex")

_METHODS = {"original", "baselines", "matched", "cotrain", "full", "sweep", "repeats"}
_ROWS = _METHODS | {"shadows"}  # The shadows count as runs of Core.

TABLE_PARTS: dict[str, set[str]] = {
    "main": _ROWS,
    "paper": _ROWS - {"matched", "cotrain", "sweep"},
    "claims": _ROWS | {"isolation", "violations", "ablation", "recipe", "post_hoc"},
    "low_fpr": _ROWS,
    "published_attacks": _ROWS,
    "intervals": _ROWS,
    "pools": _ROWS,
    "partitions": _ROWS,
    "sweep": _ROWS,
    "band": {"shadows"},
    "rank_families": _ROWS,
    "rank_cells": {"shadows", "original", "full", "violations"},
    "request_size": {"shadows", "original", "full"},
    "embedding_audit": _ROWS | {"violations"},
    "violations": {"shadows", "violations"},
    "relearning": _ROWS | {"relearning"},
    "isolation": {"isolation"},
    "references": _METHODS | {"references"},
    "ablation": {"ablation", "cotrain", "shadows"},
    "recipe": {"recipe", "matched", "shadows", "repeats"},
    "skew": {"skew", "cotrain", "shadows", "repeats"},
    "post_hoc": {"post_hoc", "original", "cotrain", "shadows", "repeats"},
    "payload": {"payload", "original", "full"},
    "certified_removal": set(),
}

_OWN_PART = {"isolation", "relearning", "references", "ablation", "recipe", "skew", "post_hoc"}
_OWN_PART |= {"payload"}
"""These tables do not exist without the part of the same name."""

_COTRAINED_FULL = ("market-agw", "market-clip", "cifar10-half")
"""In the paper's Table 4, Full has the co-trained payload."""


def why_no_table(name: str, settings: Settings) -> str | None:
    """Return why a study with these settings has no such table, or None if it has."""
    if name not in TABLE_PARTS:
        return f"The tables are {', '.join(TABLE_PARTS)}.{suggest(name, TABLE_PARTS)}"
    if name in _OWN_PART and name not in parts_of(settings):
        return advice_on(name, settings)
    if name == "paper" and not settings.tables.paper:
        return "To add it, name one of the paper's presets in tables.paper."
    baselines = baseline_rows(settings.baselines) if "baselines" in parts_of(settings) else {}
    if name == "sweep" and not (settings.core_sweep or any(r.swept for r in baselines.values())):
        return "To add it, list several values for a setting of core or of a baseline."
    needs_identities = {"partitions", "embedding_audit", "request_size", "relearning"}
    if name in needs_identities and settings.model.task != "reid":
        return "It needs identities that no model has seen, and class deletion has none."
    return None


def tables_of_study(settings: Settings) -> list[str]:
    return [name for name in TABLE_PARTS if settings.research and not why_no_table(name, settings)]


def parts_for(tables: Iterable[str], settings: Settings) -> frozenset[str]:
    """Return the parts of the study that these tables show."""
    shown: set[str] = set()
    for name in tables:
        if why := why_no_table(name, settings):
            raise InputError(f"this study has no table {name}. {why}", "no-such-table")
        shown |= TABLE_PARTS[name]
        if name == "paper" and settings.tables.paper in _COTRAINED_FULL:
            shown.add("cotrain")
    return parts_of(settings) & shown


def table_in(target: str) -> str | None:
    """Return the name of the table whose file this is, if it is one."""
    path = PurePosixPath(target)
    is_table = str(path.parent) == TABLES and path.suffix in SUFFIXES
    return path.stem if is_table and path.name != "measurements.csv" else None


def writing_only(job: JobSpec, tables: Collection[str], unbuilt: Collection[str]) -> JobSpec:
    """Return the `tables` job as it is when it writes only some tables, and no metrics."""
    folder = job.outputs[0]
    files = (f"{folder.path}/{name}{suffix}" for name in tables for suffix in SUFFIXES)
    outputs = tuple(replace(folder, path=file) for file in files)
    return replace(
        job,
        deps=tuple(dep for dep in job.deps if dep not in unbuilt),
        outputs=outputs,
        meta={**job.meta, "only": list(tables), "show": outputs[0].path},
    )

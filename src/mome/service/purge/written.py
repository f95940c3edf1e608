"""Telling the files that a study's jobs wrote from those that users keep among them."""

import re
from collections.abc import Mapping
from pathlib import Path, PurePosixPath

from mome.base.files import Json
from mome.base.layout import RESULTS
from mome.config.values import parse_yaml
from mome.engine.graph import DIGESTS
from mome.engine.monitor import EVENT_FILES, EVENTS_FOLDER, PROGRESS_FOLDER
from mome.engine.spec import PLACEHOLDER, JobSpec
from mome.service.purge import dvc
from mome.study.graph import KINDS
from mome.study.narrowing import definition
from mome.study.study import Study

PRIVATE = (".mome", ".snakemake", dvc.CACHE, ".dvc/tmp")
"""Only the engines and the store write in these folders."""

_DRAFT = re.compile(r"(?<=/)\.([^/]+?)(\.[0-9a-f]{8})?\.tmp(?=/|$)")  # A killed write leaves this.
_LOG_LINE = re.compile(rb"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d |$")


class JobFiles:
    def __init__(self, study: Study, headers: Mapping[Path, Json]) -> None:
        self._root, self._headers = study.root, headers
        whole = parse_yaml(definition(study.root, research=True), "dvc.yaml")["stages"]
        jobs = list(study.graph.jobs())
        # A study that version 0.3.0 built may still hold `results/repeats/`.
        self._stages = {*whole, *study.graph.stage_names, "evaluate", "repeats"}
        # A user's stage that reads nothing of ours writes nothing that is ours to remove.
        unrelated = {o.path for job in jobs if _is_unrelated(study, job) for o in job.outputs}
        outputs = {output.path for job in jobs for output in job.outputs} | {j.log for j in jobs}
        placeholders = (study.root / RESULTS).rglob(PLACEHOLDER)
        outputs |= {file.relative_to(study.root).as_posix() for file in placeholders}
        for file, header in headers.items():
            if header["format"] == "mome-record":  # It may be from settings that have changed.
                for number, output in enumerate(header["outputs"]):
                    stored, path = file.parent / str(number), output["path"]
                    outputs |= {
                        path,
                        *(f"{path}/{f.relative_to(stored)}" for f in stored.rglob("*")),
                    }
        self._outputs = {
            p for p in outputs if unrelated.isdisjoint([p, *map(str, Path(p).parents)])
        }

    def __contains__(self, file: Path) -> bool:
        """Return whether this is an output that the graph or the store names, or a job's log."""
        if not file.is_relative_to(self._root):
            return False
        name = file.relative_to(self._root).as_posix()
        if name.startswith(tuple(f"{folder}/" for folder in PRIVATE)):
            return True
        path = PurePosixPath(_DRAFT.sub(r"\1", name))
        if str(path) in self._outputs or path.name == ".snakemake_timestamp":
            return True
        if name.startswith(f"{EVENTS_FOLDER}/"):
            return path.match(EVENT_FILES) and self._is_job(path.parts[2])
        if str(path.parent) == PROGRESS_FOLDER:
            return path.suffix == ".json" and self._is_job(path.stem)
        if name.startswith("logs/last/"):
            return path.suffix == ".log"
        if str(path.parent) == "logs" and path.suffix == ".log":
            return self._is_job(path.stem) and _is_log(file)
        if path.parts[0] != RESULTS or len(path.parts) < 3 or path.parts[1] not in self._stages:
            return False
        if path.parts[1] == "digests":
            return path.suffix == ".json" and (
                path.stem in {*self._stages, "summary"} or path.stem.startswith("score_")
            )
        killed = file.name != path.name
        return killed or file in self._headers

    def _is_job(self, name: str) -> bool:
        return re.sub(r"(?<=^score)_.*|@.*", "", name) in self._stages


def _is_unrelated(study: Study, job: JobSpec) -> bool:
    """Return whether a user's job reads nothing, even indirectly, that mome's stages wrote."""
    makers = filter(None, map(study.graph.maker_of, study.graph.inputs(job)))
    ours = job.stage == DIGESTS or job.sources or any(out.kind in KINDS for out in job.outputs)
    return not ours and all(_is_unrelated(study, maker) for maker in makers)


def _is_log(file: Path) -> bool:
    if not file.is_file():
        return False
    with file.open("rb") as opened:
        return bool(_LOG_LINE.match(opened.read(32)))

"""Telling the files that a study's jobs wrote from those that users keep among them."""

import re
from collections.abc import Iterable, Mapping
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
_DIGEST_CACHE = re.compile(rb'\{".*?":\["\d+:\d+:\d+:\d+",')
_EARLIER_STAGES = ("evaluate", "repeats")  # Version 0.3.0 wrote these folders.
_OWN_FOLDERS = re.compile(
    r"results|logs(/(last|progress|tensorboard))?|releases(/[^/]+)?|\.snakemake(/log)?|\.dvc(/tmp)?"
    r"|\.mome(/(store|checkpoints)(/[^/]+)?|/lists|/contact-sheets)?"
)
_PRIVATE_FILES = re.compile(
    r"\.mome/((store|checkpoints)/[^/]+/[0-9a-f]{32}\b.*|lists/[0-9a-f]{64}\.csv"
    r"|contact-sheets/\d+\.png|(checked|gpus|machines|running)/.*)"
    r"|\.snakemake/(incomplete|iocache|locks|log|metadata|shadow|slurm_logs)/.*|\.dvc/tmp/.*"
)


class JobFiles:
    def __init__(self, study: Study) -> None:
        whole = parse_yaml(definition(study.root, research=True), "dvc.yaml")["stages"]
        jobs = list(study.graph.jobs())
        self._stages = {*whole, *study.graph.stage_names, *_EARLIER_STAGES}
        # A user's stage that reads nothing of ours writes nothing that is ours to remove.
        self._unrelated = {o.path for job in jobs if _is_unrelated(study, job) for o in job.outputs}
        self._outputs: set[str] = set()
        outputs = [output for job in jobs for output in job.outputs]
        self._add_outputs([*(output.path for output in outputs), *(job.log for job in jobs)])
        self._folders = {str(folder) for path in self._outputs for folder in Path(path).parents}
        self._folders |= {output.path for output in outputs if output.is_folder} & self._outputs

    def _add_outputs(self, paths: Iterable[str]) -> None:
        unrelated = self._unrelated
        self._outputs |= {p for p in paths if unrelated.isdisjoint([p, *map(str, Path(p).parents)])}

    def read_records(self, headers: Mapping[Path, Json]) -> None:
        """Learn from the store's records what jobs wrote, under whatever settings."""
        for file, header in headers.items():
            if header["format"] == "mome-record":
                for number, output in enumerate(header["outputs"]):
                    stored = file.parent / str(number)
                    inside = (
                        f"{output['path']}/{f.relative_to(stored)}" for f in stored.rglob("*")
                    )
                    self._add_outputs([output["path"], *inside])

    def is_own_folder(self, name: str) -> bool:
        """Return whether the study itself writes the folder with this path."""
        in_results = re.fullmatch(r"results/([^/]+)(/\d+)?", name)
        is_stage = in_results is not None and in_results[1] in self._stages
        return is_stage or name in self._folders or bool(_OWN_FOLDERS.fullmatch(name))

    def wrote(self, file: Path, name: str, has_header: bool, is_outside: bool) -> bool:
        """Return whether this is an output that the graph or the store names, or a job's log.

        A private folder that a link leads out of the study may hold other people's files too.
        """
        path = PurePosixPath(_DRAFT.sub(r"\1", name))
        if name.startswith(tuple(f"{folder}/" for folder in PRIVATE)):
            if not is_outside or _PRIVATE_FILES.fullmatch(str(path)):
                return True
            return str(path.parent) == ".mome" and _starts_like(file, _DIGEST_CACHE)
        if str(path) in self._outputs or path.name == ".snakemake_timestamp":
            return True
        if path.parts[0] == RESULTS and path.name == PLACEHOLDER:
            return True
        if name.startswith("logs/last/"):
            return path.suffix == ".log"
        if name.startswith(f"{EVENTS_FOLDER}/"):
            return path.match(EVENT_FILES) and self._is_job(path.parts[2])
        if str(path.parent) == PROGRESS_FOLDER:
            return path.suffix == ".json" and self._is_job(path.stem)
        if str(path.parent) == "logs" and path.suffix == ".log":
            return self._is_job(path.stem) and _starts_like(file, _LOG_LINE)
        if path.parts[0] != RESULTS or len(path.parts) < 3 or path.parts[1] not in self._stages:
            return False
        if path.parts[1] == "digests":
            is_known = path.stem in {*self._stages, "summary"} or path.stem.startswith("score_")
            return path.suffix == ".json" and is_known
        return has_header or file.name != path.name

    def _is_job(self, name: str) -> bool:
        return re.sub(r"(?<=^score)_.*|@.*", "", name) in self._stages


def _is_unrelated(study: Study, job: JobSpec) -> bool:
    """Return whether a user's job reads nothing, even indirectly, that mome's stages wrote."""
    makers = filter(None, map(study.graph.maker_of, study.graph.inputs(job)))
    ours = job.stage == DIGESTS or job.sources or any(out.kind in KINDS for out in job.outputs)
    return not ours and all(_is_unrelated(study, maker) for maker in makers)


def _starts_like(file: Path, pattern: re.Pattern[bytes]) -> bool:
    if not file.is_file():
        return False
    with file.open("rb") as opened:
        return bool(pattern.match(opened.read(4096)))

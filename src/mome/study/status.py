"""`mome status`, which reads how far each running job has got and changes nothing."""

import time
from pathlib import Path

from mome.base.errors import InputError
from mome.base.files import Json
from mome.base.layout import roles_list
from mome.datasets.manifest import read_list, with_role
from mome.engine.monitor import read_progress
from mome.engine.running import running_jobs
from mome.study.scaffold import require_study
from mome.study.study import Study


def status(root: Path, *, evaluate: bool = False) -> list[Json]:
    """Return a row for each running job. One that is not in a training loop has no step."""
    require_study(root)
    progress = {report.job: report for report in read_progress(root)}
    rows = []
    for name in sorted(running_jobs(root)):
        row: Json = dict.fromkeys(["job", "step", "total", "losses", "seconds_left", "host"])
        row |= {"job": name, "losses": {}, "seconds_since_update": None}
        if report := progress.get(name):
            row |= report.model_dump(include=set(row))
            row["seconds_since_update"] = max(0, round(time.time() - report.updated))
        rows.append(row)
    if evaluate and rows:
        study = Study(root, remote=True, read_only=True)
        for row in rows:
            row["evaluation"] = _evaluate(study, row["job"])
    return rows


def _evaluate(study: Study, name: str) -> Json:
    """Measure a job's newest checkpoint, or say under `unavailable` why that cannot be done."""
    from mome.datasets.pack import Pack
    from mome.measure.checkpoint import measure_checkpoint
    from mome.train.resume import load_checkpoint_model

    job = next((job for job in study.graph.jobs() if job.name == name), None)
    split = (job.item if job else {}).get("split", study.settings.split.seeds[0])
    for _ in range(3):  # The job removes a checkpoint once it has saved two newer ones.
        report = next((report for report in read_progress(study.root) if report.job == name), None)
        if not report or not report.checkpoint:
            break
        try:
            network, step = load_checkpoint_model(Path(report.checkpoint))
        except FileNotFoundError:
            continue
        except InputError as error:
            return {"unavailable": str(error)}
        roles = read_list(study.root / roles_list(split))
        validation = with_role(roles, "validation")
        if not (images := validation or with_role(roles, "query", "gallery")):
            return {"unavailable": "the study has no validation or test identities"}
        pack = Pack.open(study.root / study.graph.output_of("prepare", "images.pack"))
        measured = measure_checkpoint(network, pack, images)
        return {"step": step, "on": "validation" if validation else "test", **measured}
    return {"unavailable": "it has saved no checkpoint yet"}

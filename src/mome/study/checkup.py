"""`mome.check` says whether a study can be built, what it has read, and what it will train."""

from pathlib import Path

from mome.base.files import Json, PathLike
from mome.base.progress import warn
from mome.study.check import check as check_before_any_job
from mome.study.check import check_later_stages
from mome.study.plan import Plan
from mome.study.preview import preview
from mome.study.study import Study


def check(study: PathLike = ".", *, timed: bool = False) -> Json:
    """Validate a study, and return what `mome check --json` prints.

    Bad input raises an `InputError`, whose `problems` lists each. With `timed`, a few real steps
    are taken to estimate the hours and the disk space.
    """
    opened = Study(Path(study), remote=False if timed else None)
    counts, settings = check_before_any_job(opened), opened.settings
    if untried := check_later_stages(opened):
        warn(untried, "weights-untried")
    examples, plan, cost = preview(opened), Plan(opened), None
    if timed:
        from mome.study.estimate import estimate

        cost = estimate(opened, plan)
    training = {
        stage: {
            "jobs": len(jobs),
            "built": sum(job.built for job in jobs),
            "steps": sum(sum((job.steps or {}).values()) for job in jobs),
            **({"hours": sum(map(cost.seconds, jobs)) / 3600} if cost else {}),
        }
        for stage, jobs in plan.by_stage().items()
    }
    overview = {
        "format": settings.data.format,
        "split": settings.split.seeds[0],
        "device": "cluster" if opened.remote else opened.device,
        "precision": settings.precision if opened.remote else opened.precision,
        "untried_start": untried,
        "steps_left": sum(sum((j.steps or {}).values()) for j in plan.training if not j.built),
        "all_steps_known": all(job.steps is not None for job in plan.training),
    }
    result = {**counts, "read": examples, "training": training, "plan": overview}
    if cost:
        hours = sum(stage["hours"] for stage in training.values()) + cost.scoring_seconds / 3600
        result |= {"hours": hours, "disk_gb": cost.disk_bytes / 1e9}
        result |= {"gpu_gb": cost.gpu_bytes / 1e9} if cost.gpu_bytes else {}
    return result

"""`mome.check` says whether a study can be built, what it has read, and what it will cost."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from mome.base.files import Json, PathLike
from mome.base.layout import MANIFEST
from mome.base.progress import warn
from mome.config.params import parse_settings
from mome.config.parts import PARTS, advice_on
from mome.datasets.counts import PUBLISHED
from mome.datasets.scan import ScanResult
from mome.datasets.stand_in import stand_in_manifest
from mome.engine.spec import JobSpec
from mome.study.check import check as check_before_any_job
from mome.study.check import check_later_stages, count_sets, roles_of
from mome.study.plan import Plan
from mome.study.presets import preset_text, presets
from mome.study.preview import preview
from mome.study.study import Study
from mome.study.tables import tables_of_study

if TYPE_CHECKING:
    from mome.study.estimate import CostEstimate


def check(study: PathLike = ".", *, timed: bool = False) -> Json:
    """Validate a study, and return what `mome check --json` prints.

    Bad input raises an `InputError`, whose `problems` lists each. With `timed`, a few real steps
    are taken to estimate the hours and the disk space. A published dataset that the user has not
    pointed to yet is costed from its published sizes.
    """
    opened = Study(Path(study), remote=False if timed else None)
    settings, untried, examples = opened.settings, None, None
    if without_data := _awaits_its_data(opened):
        warn(
            f"data.root: there is no {opened.path(settings.data.root)}, so these costs come from "
            f"the published sizes of {PUBLISHED[settings.data.format].name}. To build the study, "
            "put the dataset there or set data.root.",
            "no-data",
        )
        opened.survey = ScanResult(stand_in_manifest(settings.data))
        counts = count_sets(opened, roles_of(opened, settings.split.seeds[0]))
    else:
        counts = check_before_any_job(opened)
        if untried := check_later_stages(opened):
            warn(untried, "weights-untried")
        examples = preview(opened)
    plan, cost = Plan(opened), None
    if timed:
        from mome.study.estimate import estimate

        cost = estimate(opened, plan)

    overview = {
        "format": settings.data.format,
        "split": settings.split.seeds[0],
        "device": "cluster" if opened.remote else opened.device,
        "precision": settings.precision if opened.remote else opened.precision,
        "has_data": not without_data,
        "untried_start": untried,
        "steps_left": sum(planned.total for planned in plan.training if not planned.built),
        "all_steps_known": all(planned.steps is not None for planned in plan.training),
    }
    stages = {name: [p.job for p in planned] for name, planned in plan.by_stage().items()}
    left_out = PARTS.keys() - opened.graph.parts if settings.research else ()
    result = {
        **counts,
        "read": examples,
        "training": {name: _cost_of(jobs, plan, cost) for name, jobs in stages.items()},
        "tables": {
            name: _cost_of(plan.jobs_behind(name), plan, cost) for name in tables_of_study(settings)
        },
        "left_out": {name: advice_on(name, settings) for name in PARTS if name in left_out},
        "plan": overview,
    }
    if cost:
        hours = sum(map(cost.seconds, opened.graph.jobs())) / 3600
        result |= {"hours": hours, "disk_gb": cost.disk_bytes / 1e9}
        result |= {"gpu_gb": cost.gpu_bytes / 1e9} if cost.gpu_bytes else {}
    return result


def _cost_of(jobs: Sequence[JobSpec], plan: Plan, cost: "CostEstimate | None") -> Json:
    """Count the jobs that train and their steps. The hours are of all that are not yet built."""
    training = [plan.by_name[job.name] for job in jobs if job.name in plan.by_name]
    return {
        "jobs": len(training),
        "built": sum(planned.built for planned in training),
        "steps": sum(planned.total for planned in training),
        **({"hours": sum(map(cost.seconds, jobs)) / 3600} if cost else {}),
    }


def _awaits_its_data(study: Study) -> bool:
    """Return whether `data.root` is still a preset's placeholder for a published dataset.

    Any other path that does not exist is a mistake, and so is data that a built study has lost.
    """
    settings, data = study.settings, study.settings.data
    if data.format not in PUBLISHED or study.path(data.root).exists():
        return False
    if not settings.research or settings.split.request or (study.root / MANIFEST).exists():
        return False
    return any(parse_settings(preset_text(name), name).data.root == data.root for name in presets())

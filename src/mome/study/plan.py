"""Counts the training steps and the scored images of a study's jobs, before any of them runs."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from operator import attrgetter
from pathlib import PurePosixPath

from mome.audit.relearning import relearning_sets
from mome.audit.scores import roles_named
from mome.base.errors import InputError
from mome.config.recipe import Recipe
from mome.config.schema import Settings
from mome.config.variants import FUNCTION, baseline_rows
from mome.datasets.manifest import ImageRecord, list_digest, read_list, with_role
from mome.datasets.pack import Pack
from mome.datasets.splits.planted import planted_images
from mome.datasets.splits.roles import FULL, assign_roles
from mome.engine.spec import JobSpec
from mome.study.check import roles_of
from mome.study.graph import StudyGraph
from mome.study.provenance import data_behind
from mome.study.study import Study
from mome.study.tables import parts_for
from mome.train.sampler import ImageSampler, make_sampler

Steps = dict[str, int]
"""Steps by kind: `plain`, `core` (Step 1), `payload` (Step 2), `dense`, `baseline` or `prompt`."""

_COTRAINED_CORE = "methods/core_cotrained"


@dataclass(frozen=True)
class PlannedJob:
    job: JobSpec
    steps: Steps | None  # None for a user's own method, whose length is not known
    built: bool

    @property
    def total(self) -> int:
        return sum((self.steps or {}).values())


class Plan:
    """Lists the jobs that train. `meta.trains` in `dvc.yaml` says which do, and how."""

    def __init__(self, study: Study) -> None:
        self._study, self.roles = study, cache(lambda *key: roles_of(study, *key))
        self._stays, self._images_in = cache(self._will_stay), cache(self._training_set)
        self._baseline_work: dict[tuple[int, str], tuple[int, int]] = {}
        self._graphs: dict[frozenset[str], StudyGraph] = {}
        self.training = list(self._training_jobs())
        self.by_name = {planned.job.name: planned for planned in self.training}

    def jobs_behind(self, table: str) -> list[JobSpec]:
        """Return the jobs that Snakemake runs when it is asked for this table alone."""
        if (parts := parts_for([table], self._study.settings)) not in self._graphs:
            self._graphs[parts] = self._study.graph.for_tables([table])
        graph, needed = self._graphs[parts], {}
        waiting = [job for job in graph.jobs() if "only" in job.meta]
        while waiting:
            if (job := waiting.pop()).name not in needed:
                needed[job.name] = job
                waiting += filter(None, map(graph.maker_of, graph.inputs(job)))
        return [job for job in self._study.graph.jobs() if job.name in needed]

    def scored_images(self, job: JobSpec) -> tuple[Counter[str], float]:
        """Count a scoring job's images by role, and return the chance that it has to score them."""
        roles = self.roles(self._split_of(job), None)
        counts = Counter(image.role for image in with_role(roles, *roles_named(job.embeds, roles)))
        if job.item.get("model") == _COTRAINED_CORE:  # It has Core's bytes, and so Core's scores.
            return counts, 0.0
        return counts, 1 / self._rows_of(job.meta["run"]) if "run" in job.meta else 1.0

    def passes(self, job: JobSpec) -> float:
        """Count the forward passes of single images that a job makes besides its timed steps."""
        if not (planned := self.by_name.get(job.name)) or planned.steps is None:
            return 0
        settings = self._study.settings_for(job)
        if "baseline" in job.trains:
            return self._work_of_baseline(job, settings)[1]
        if "relearning" in job.trains:
            split = self._split_of(job)
            tested = relearning_sets(self._roles_of(job), settings.relearning, split)[1]
            return len(tested) * planned.total / settings.relearning.steps
        if "core" in job.trains and settings.core.distill.targets == "cached":
            teachers = len(settings.teachers.seeds) * settings.core.uses_teachers
            return teachers * len(self._packs(job)[0])
        return 0

    def _rows_of(self, run: str) -> int:
        """Count the rows from which this baseline's one row is chosen."""
        rows = baseline_rows(self._study.settings.baselines).values()
        return sum(row.method == run.partition("__")[0] for row in rows)

    def by_stage(self) -> dict[str, list[PlannedJob]]:
        stages: dict[str, list[PlannedJob]] = {}
        for planned in self.training:
            stages.setdefault(planned.job.stage, []).append(planned)
        return stages

    def _training_jobs(self) -> Iterator[PlannedJob]:
        shared: set[tuple[str, str]] = set()
        for job in (job for job in self._study.graph.jobs() if job.trains):
            if job.same_on_all_splits:
                if (key := (list_digest(self._packs(job)[0]), repr(job.overrides))) in shared:
                    continue
                shared.add(key)
            if (steps := self._steps(job)) != {}:
                yield PlannedJob(job, steps, self.is_built(job))

    def is_built(self, job: JobSpec) -> bool:
        return self._study.is_current(job) and all(map(self._stays, self._study.graph.inputs(job)))

    def _will_stay(self, file: str) -> bool:
        """Return whether a build would leave a file as it is.

        A split runs again whenever the request changes, but may write the same retain set.
        """
        job, path = self._study.graph.maker_of(file), self._study.root / file
        if job is None or "forgetting" not in job.sources:
            return job is None or self.is_built(job)
        if path.stem == "roles":
            return read_list(path) == self._roles_of(job)
        data = self._study.settings.data
        same_size = path.suffix != ".pack" or Pack.open(path).size == (data.height, data.width)
        return same_size and data_behind(path) == [list_digest(self._images_in(file))]

    def _split_of(self, job: JobSpec) -> int:
        return job.item.get("split", self._study.settings.split.seeds[0])

    def _roles_of(self, job: JobSpec) -> list[ImageRecord]:
        return self.roles(self._split_of(job), job.item.get("protocol"))

    def _training_set(self, file: str) -> list[ImageRecord]:
        """Return the images of a training set that may not have been written yet."""
        maker = self._study.graph.makers[file]
        roles, keep = self._roles_of(maker), self._study.settings.split.keep
        if "percent" in maker.item:
            return planted_images(roles, maker.item["percent"], keep, self._split_of(maker))
        return with_role(roles, *(FULL if PurePosixPath(file).stem == "full" else ["retain"]))

    def _packs(self, job: JobSpec) -> list[list[ImageRecord]]:
        return [self._images_in(dep) for dep in job.deps if dep.endswith(".pack")]

    def _steps(self, job: JobSpec) -> Steps | None:
        settings = self._study.settings_for(job)
        if "checkpoint" in job.sources and settings.original.checkpoint:
            return {}
        if "baseline" in job.trains:
            if any(FUNCTION in values for values in settings.baselines.values()):
                return None
            return {"baseline": self._work_of_baseline(job, settings)[0]}
        if "relearning" in job.trains:
            return self._relearning_steps(job, settings)
        if "redrawn" in job.trains:
            return _redrawn_steps(settings, self._packs(job)[0], int(job.item["seed"]))

        packs, steps = self._packs(job), {}
        unisolated = "payload" in job.trains and settings.cotrain.no_isolation
        for kind, key in job.trains.items():
            recipe = attrgetter(key)(settings)
            repeats = (
                settings.cotrain.batches if kind == "payload" else recipe.frozen != "everything"
            )
            steps[kind] = repeats * _length(recipe, packs[unisolated], settings)
        model, initial = settings.model, self._study.graph.jobs_with_source("pretrained")
        if model.backbone == "clipreid" and initial[0].outputs[0].path in job.deps:
            prompts = model.clipreid.prompts
            samplers = (ImageSampler(len(images), prompts.batch_size) for images in packs)
            steps["prompt"] = sum(prompts.recipe.length(s.batches_per_epoch) for s in samplers)
        return steps

    def _work_of_baseline(self, job: JobSpec, settings: Settings) -> tuple[int, int]:
        from mome.baselines.methods import bind, planned_work

        if (key := (self._split_of(job), repr(job.overrides))) not in self._baseline_work:
            ((name, values),) = settings.baselines.items()
            method = bind(name, values, self._study.root)
            self._baseline_work[key] = planned_work(method, self._roles_of(job), settings.train)
        return self._baseline_work[key]

    def _relearning_steps(self, job: JobSpec, settings: Settings) -> Steps:
        try:
            relearning_sets(self._roles_of(job), settings.relearning, self._split_of(job))
        except InputError:
            return {}
        names = job.meta["reads_models"].keys() - {_COTRAINED_CORE}
        swept = {PurePosixPath(dep).stem for dep in job.deps if dep.endswith(".json")}
        runs = [name.removeprefix("baselines/") for name in names]
        models = sum(1 / self._rows_of(r) if r.partition("__")[0] in swept else 1 for r in runs)
        return {"plain": round(models) * settings.relearning.steps}


def _length(recipe: Recipe, images: list[ImageRecord], settings: Settings) -> int:
    sampler = make_sampler([image.identity for image in images], settings.train)
    return recipe.length(sampler.batches_per_epoch)


def _redrawn_steps(settings: Settings, full: list[ImageRecord], seed: int) -> Steps:
    everyone = [image._replace(role="train") for image in full]
    retain = with_role(assign_roles(everyone, settings.split, seed), "retain")
    teachers = len(settings.teachers.seeds) if settings.core.uses_teachers else 0
    return {
        "plain": teachers * _length(settings.teachers.recipe, retain, settings),
        "core": _length(settings.core.recipe, retain, settings),
    }

"""What a study will train, counted before any of it runs."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path

from mome.audit.relearning import relearning_sets
from mome.base.errors import InputError
from mome.config.recipe import Recipe
from mome.config.variants import FUNCTION
from mome.datasets.manifest import ImageRecord, list_digest, read_list, with_role
from mome.datasets.pack import Pack
from mome.datasets.splits.planted import planted_images
from mome.datasets.splits.roles import FULL, assign_roles
from mome.engine.spec import JobSpec
from mome.study.check import roles_of
from mome.study.provenance import data_behind
from mome.study.study import Study
from mome.train.sampler import ImageSampler, make_sampler

Steps = dict[str, int]
"""By kind: `plain`, `core` (Step 1), `payload` (Step 2), `dense`, `baseline` and `prompt`."""


@dataclass(frozen=True)
class Planned:
    job: JobSpec
    steps: Steps | None  # unknown for a user's own method
    built: bool


class Plan:
    def __init__(self, study: Study) -> None:
        self._study, self.roles = study, cache(lambda *key: roles_of(study, *key))
        self._originals: set[tuple[str, int]] = set()
        self._stays = cache(self._will_stay)
        self.training = [
            Planned(job, steps or None, self._is_built(job))
            for job in study.graph.jobs()
            if (steps := self._steps(job)) is not None
        ]

    def _is_built(self, job: JobSpec) -> bool:
        return self._study.is_current(job) and all(map(self._stays, self._study.graph.inputs(job)))

    def _will_stay(self, file: str) -> bool:
        """Whether a build would leave a file as it is. A split may run again and change nothing."""
        job, path, data = (
            self._study.graph.maker_of(file),
            self._study.root / file,
            self._study.settings.data,
        )
        if job is None or job.stage != "split":
            return job is None or self._is_built(job)
        roles = self.roles(job.item["split"])
        listed = {"retain": with_role(roles, "retain"), "full": with_role(roles, *FULL)}.get(
            path.stem
        )
        if listed is None:
            return read_list(path) == roles
        sized = path.suffix != ".pack" or Pack.open(path).size == (data.height, data.width)
        return sized and data_behind(path) == [list_digest(listed)]

    def by_stage(self) -> dict[str, list[Planned]]:
        stages: dict[str, list[Planned]] = {}
        for planned in self.training:
            stages.setdefault(planned.job.stage, []).append(planned)
        return stages

    def _steps(self, job: JobSpec) -> Steps | None:
        """`None` for a job that trains nothing."""
        settings = self._study.settings_for(job)
        split = job.item.get("split", settings.split.seeds[0])
        roles = self.roles(split, job.item.get("protocol"))
        retain, full = with_role(roles, "retain"), with_role(roles, *FULL)
        prompts = settings.model.clipreid.prompts if settings.model.backbone == "clipreid" else None

        def length(recipe: Recipe, images: list[ImageRecord]) -> int:
            sampler = make_sampler([image.identity for image in images], settings.train)
            return recipe.length(sampler.batches_per_epoch)

        def prompting(*sets: list[ImageRecord]) -> Steps:
            if prompts is None:
                return {}
            samplers = (ImageSampler(len(images), prompts.batch_size) for images in sets)
            return {"prompt": sum(prompts.recipe.length(s.batches_per_epoch) for s in samplers)}

        def run(kind: str, recipe: Recipe, images: list[ImageRecord]) -> Steps:
            return {kind: length(recipe, images), **prompting(images)}

        match Path(job.script).stem:
            case "teachers":
                return run("plain", settings.teachers.recipe, retain)
            case "references":
                matched = job.meta.get("variant") == "matched"
                return run(
                    "plain", (settings.core if matched else settings.references).recipe, retain
                )
            case "original":
                if (alike := (list_digest(full), settings.original.seed)) in self._originals:
                    return None  # splits with one `full` set share it
                self._originals.add(alike)
                return (
                    None if self._study.checkpoint else run("plain", settings.original.recipe, full)
                )
            case "core" | "shadows":
                return run("core", settings.core.recipe, retain)
            case "violations":
                planted = planted_images(roles, job.item["percent"], settings.split.keep, split)
                return run("core", settings.core.recipe, planted)
            case "redrawn":
                everyone = [image._replace(role="train") for image in full]
                own = with_role(
                    assign_roles(everyone, settings.split, int(job.item["seed"])), "retain"
                )
                teachers = len(settings.teachers.seeds) if settings.core.distill.weight else 0
                taught = teachers * length(settings.teachers.recipe, own)
                return {"plain": taught, "core": length(settings.core.recipe, own)}
            case "cotrain" | "post_hoc" as script:
                steps = length(
                    settings.core.recipe, full if settings.cotrain.no_isolation else retain
                )
                payload = {"payload": steps * settings.cotrain.batches}
                if script == "post_hoc":
                    return {
                        "plain": steps * (settings.core.recipe.frozen != "everything"),
                        **payload,
                    }
                return {"core": steps, **payload, **prompting(retain, full)}
            case "consolidate":
                return {"dense": length(settings.consolidate.recipe, full)}
            case "relearning":
                try:
                    relearning_sets(roles, settings.relearning, split)
                except InputError:
                    return None
                files = self._study.graph.inputs(job)
                models = (
                    sum(file.endswith(".safetensors") for file in files) - 1
                )  # co-training has two
                return {"plain": models * settings.relearning.steps}
            case "baselines":
                from mome.baselines.methods import bind, planned_updates

                ((name, values),) = settings.baselines.items()
                if FUNCTION in values:
                    return {}
                method = bind(name, values, self._study.root)
                return {"baseline": planned_updates(method, roles, settings.train)}
        return None

"""A study's graph: `dvc.yaml` with its variants and their scoring filled in from the settings.

The graph is part of the proof, because each output's type says whose data it may depend on.
"""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import PurePosixPath

from mome.base.errors import InputError
from mome.base.files import Json
from mome.base.layout import TABLES
from mome.config.parts import PARTS, parts_of
from mome.config.schema import Settings
from mome.engine.graph import Graph, is_within, no_file
from mome.engine.spec import Files, JobSpec
from mome.engine.templates import Reader, fill_blanks
from mome.study.scoring import Sweeps, TrainedModel, models_of, reading_models, score_jobs
from mome.study.tables import parts_for, writing_only
from mome.study.variants import Variant, lists_of, variant_table

KINDS = ("retained", "aggregate", "sensitive")


class StudyGraph(Graph):
    def __init__(
        self,
        definition: str,
        params: Json,
        settings: Settings,
        read: Reader = no_file,
        tables: Sequence[str] = (),
    ) -> None:
        """Given the names of some `tables`, leave out the parts that they do not show."""
        self._source, self._tables = (definition, params, settings, read), tables
        self._settings, self._first_split = settings, settings.split.seeds[0]
        self.parts = parts_for(tables, settings) if tables else parts_of(settings)
        self._lists = lists_of(settings, self.parts)
        self._table = variant_table(settings, self.parts)
        self._divisions: dict[str, Sequence[JobSpec] | None] = {}
        super().__init__(definition, params, read)
        for stage in self.declared:
            for output in stage.template.outputs:
                if output.kind == "sensitive" and output.pushed:
                    raise InputError(
                        f"dvc.yaml, stage {stage.template.stage}: {output.path} is sensitive, so "
                        "give it `push: false`.",
                        "bad-graph",
                    )

    def for_tables(self, tables: Sequence[str]) -> "StudyGraph":
        """Return the graph that builds only these tables. Its models are the same jobs as here."""
        return StudyGraph(*self._source, tables)

    @property
    def stage_names(self) -> set[str]:
        """The name of every stage and variant, whether or not this study has jobs for it."""
        derived = {"screen", "choose", *(row.stage for row in self._table)}
        return {*self.written, *derived, *(job.stage for job in self.jobs())}

    def reads_sensitive(self, job: JobSpec) -> bool:
        """Return whether an input is sensitive. One with no type is as sensitive as its inputs."""
        for file in self.inputs(job):
            if maker := self.maker_of(file):
                kind = next((out.kind for out in maker.outputs if out.path == file), "")
                if kind == "sensitive" or (kind not in KINDS and self.reads_sensitive(maker)):
                    return True
        return False

    def divide(self, command: JobSpec) -> Sequence[JobSpec] | None:
        if command.name not in self._divisions:
            self._divisions[command.name] = self._jobs_of_command(command)
        return self._divisions[command.name]

    def _jobs_of_command(self, command: JobSpec) -> list[JobSpec] | None:
        meta, on_first = command.meta, self._split_of(command) == self._first_split
        if self._leaves_out(command):
            return []
        if self._tables and command.outputs and command.outputs[0].path == TABLES:
            commands = (job for stage in self.written.values() for job in stage.jobs)
            unbuilt = {job.outputs[0].path for job in commands if job.meta.get("all_tables")}
            return [writing_only(command, self._tables, unbuilt)]
        if "variants" in meta:
            rows = (row for row in self._table if row.run_by == meta["variants"])
            rows = (r for r in rows if self.parts.issuperset(r.only_with) and not r.repeats_another)
            copies = (self._copy(command, r) for r in rows if on_first or not r.first_split_only)
            return [job for c in copies if not self._leaves_out(c) for job in self._expand(c)]
        if meta.get("chooses"):
            return self._with_choices(command)
        if "each" in meta or "within" in meta:
            return list(self._expand(_inside_folders(command)))
        if meta.get("each_model"):
            models = self._models_in(command)
            return list(score_jobs(command, models, self._sweeps, screened=on_first))
        if "reads_models" in meta:
            return [reading_models(command, self._models_in(command), self._sweeps)]
        return None

    def _split_of(self, job: JobSpec) -> int:
        return job.item.get("split", self._first_split)

    def _first_command(self, key: str) -> JobSpec | None:
        """Return the first split's command of the stage that has this key in its `meta`."""
        return next((job for s in self.written.values() for job in s.jobs if key in job.meta), None)

    @cached_property
    def _sweeps(self) -> Sweeps:
        chooser = self._first_command("chooses")
        return Sweeps(self._settings, chooser.outputs[-1].path if chooser else "")

    def _with_choices(self, command: JobSpec) -> list[JobSpec]:
        """Return the baselines' jobs, followed on the first split by those that choose among them.

        The baselines themselves get neither the pack of all images nor the folder of the choices.
        """
        deps = tuple(dep for dep in command.deps if PurePosixPath(dep).name != "images.pack")
        training = replace(command, deps=deps, outputs=command.outputs[:1])
        jobs = list(self._expand(_inside_folders(training)))
        scorer = self._first_command("each_model")
        if not scorer or self._split_of(command) != self._first_split:
            return jobs
        return [*jobs, *self._sweeps.jobs(scorer, [*self._models_in(training), *models_of(jobs)])]

    def _leaves_out(self, job: JobSpec) -> bool:
        if (part := job.meta.get("only_with")) and part not in PARTS:
            raise InputError(
                f"dvc.yaml, stage {job.stage}: `only_with` should be one of {', '.join(PARTS)}.",
                "bad-graph",
            )
        return bool(
            (part and part not in self.parts) or (self._tables and job.meta.get("all_tables"))
        )

    def _expand(self, pattern: JobSpec) -> Iterator[JobSpec]:
        """Yield a job for each combination of the lists in `meta.each`, with its blanks filled."""
        axes = pattern.meta.get("each", {})
        if unknown := sorted(set(axes.values()) - set(self._lists)):
            raise InputError(
                f"dvc.yaml, stage {pattern.stage}: {unknown[0]} is not one of "
                f"{', '.join(self._lists)}.",
                "bad-graph",
            )
        for members in itertools.product(*(self._lists[name].items() for name in axes.values())):
            names = {axis: name for axis, (name, _) in zip(axes, members, strict=True)}
            item, changes = {**pattern.item, **names}, [pattern.overrides, *(c for _, c in members)]
            yield replace(
                pattern,
                item=item,
                label=None if names else pattern.label,
                command=pattern.command + "".join(f" --{a} {name}" for a, name in names.items()),
                deps=fill_blanks(pattern.deps, item),
                outputs=tuple(replace(o, path=fill_blanks(o.path, item)) for o in pattern.outputs),
                meta=fill_blanks(pattern.meta, item),
                overrides={key: value for change in changes for key, value in change.items()},
            )

    def _copy(self, command: JobSpec, row: Variant) -> JobSpec:
        """Return the job of a row of the table, with blanks for its axes."""
        base = _inside_folders(self.written[row.like].template) if row.like else command
        (folder,) = command.outputs

        def input_path(name: str) -> str:
            return f"{folder.path}/{name}" if "{" in name else Files(command.deps)[name]

        place = "/".join([row.stage, *(f"{{{axis}}}" for axis in row.each)])
        names = (PurePosixPath(output.path).name for output in base.outputs)
        files = row.outputs or [f"{place}/{name}" for name in names]
        params = tuple(row.params or base.params)
        meta = {**base.meta, "each": dict(row.each), "scored_as": list(row.scored_as), **row.meta}
        if "seed" in meta and "seed" in row.each:
            meta["seed"] = "{seed}"
        if "threads" not in params:
            meta.pop("threads", None)
        script, split = row.script or base.script, command.item["split"]
        return replace(
            command,
            stage=row.stage,
            command=f"python {script} --split {split} --stage {row.stage}",
            deps=tuple(map(input_path, row.inputs)) if row.inputs else base.deps,
            outputs=tuple(replace(folder, path=f"{folder.path}/{file}") for file in files),
            params=params,
            meta=meta,
            overrides=row.overrides,
        )

    def _models_in(self, command: JobSpec) -> list[TrainedModel]:
        """List the models of the command's split that lie in its inputs, in the inputs' order."""
        split = self._split_of(command)
        makers = {
            maker.name: maker
            for dep in command.deps
            for stage in self.written.values()
            for maker in stage.jobs
            if self._split_of(maker) == split
            and any(is_within(output.path, [dep]) for output in maker.outputs)
        }
        jobs = [job for maker in makers.values() for job in _or_itself(maker, self.divide(maker))]
        places = {row.stage: place for place, row in enumerate(self._table) if row.like}
        jobs.sort(key=lambda job: places.get(job.stage, -1))
        teachers_too = "references" in self.parts and split == self._first_split
        return [m for m in models_of(jobs) if teachers_too or not m.is_teacher]


def _or_itself(command: JobSpec, jobs: Sequence[JobSpec] | None) -> Sequence[JobSpec]:
    return [command] if jobs is None else jobs


def _inside_folders(job: JobSpec) -> JobSpec:
    """Replace each folder by the files that `meta.within` gives for it.

    `within` maps folders to files. A plain list gives the files in the job's output folder.
    """
    within = job.meta.get("within", {})
    within = within if isinstance(within, dict) else {job.outputs[0].path: within}

    def files_in(folder: str) -> list[str]:
        files = within.get(folder) or []
        return [f"{folder}/{f}" for f in ([files] if isinstance(files, str) else files)] or [folder]

    return replace(
        job,
        deps=tuple(file for dep in job.deps for file in files_in(dep)),
        outputs=tuple(replace(out, path=f) for out in job.outputs for f in files_in(out.path)),
    )

"""Derives the scoring jobs from the list of models that a study trains.

A training stage names its models in `meta.scored_as`, with one name for each output. A name is
the path of the model's scores, such as `methods/core`, inside the split's folder of scores.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from itertools import groupby
from pathlib import PurePosixPath
from typing import NamedTuple

from mome.engine.spec import JobSpec

_EXPERIMENTS = "experiments/"


class TrainedModel(NamedTuple):
    name: str
    files: tuple[str, ...]
    """The model's file, or a Core's file followed by a payload's."""
    retain: str | None
    """The retain set that it trained on, if any. The roles of the images lie beside that."""

    @property
    def is_teacher(self) -> bool:
        return self.name.startswith(f"{_EXPERIMENTS}teachers/")

    @property
    def is_repeat(self) -> bool:
        """Whether it is one of the study's own methods under a seed from `repeats`."""
        return fnmatchcase(self.name, "methods/*__seed_*")


def models_of(jobs: Sequence[JobSpec]) -> Iterator[TrainedModel]:
    """Yield the models that the jobs train, stage by stage. An empty name skips an output."""
    for _, members in groupby(jobs, key=lambda job: job.stage):
        named = [(job, *at) for job in members for at in enumerate(job.meta.get("scored_as", []))]
        for job, index, name in sorted(named, key=lambda entry: entry[1]):
            file = job.outputs[index].path
            core = _core_of(job) if PurePosixPath(file).stem == "payload" else None
            retain = next((dep for dep in job.deps if dep.endswith("/retain.pack")), None)
            if name:
                yield TrainedModel(name, (core, file) if core else (file,), retain)


def _core_of(job: JobSpec) -> str | None:
    """Return the Core that a job's payload belongs to: the one that it writes, or else reads."""
    paths = (*(output.path for output in job.outputs), *job.deps)
    return next((path for path in paths if path.endswith("/core.safetensors")), None)


def _single_files(command: JobSpec) -> list[str]:
    return [dep for dep in command.deps if PurePosixPath(dep).suffix]


def score_jobs(command: JobSpec, models: Sequence[TrainedModel]) -> list[JobSpec]:
    """Return a job for each model. The experiments' scores go to the command's second folder."""
    (images, roles), jobs = _single_files(command), []
    for model in models:
        name = model.name.removeprefix(_EXPERIMENTS)
        is_experiment = name != model.name
        folder = command.outputs[is_experiment]
        its_roles = str(PurePosixPath(model.retain or roles).with_name("roles.csv"))
        jobs.append(
            replace(
                command,
                stage=f"{command.stage}_experiments" if is_experiment else command.stage,
                item={**command.item, "model": name},
                label=None,
                command=f"{command.command} --model {model.name}",
                deps=(images, its_roles, *model.files),
                outputs=(replace(folder, path=f"{folder.path}/{name}.safetensors"),),
            )
        )
    return jobs


def reading_models(command: JobSpec, models: Sequence[TrainedModel]) -> JobSpec:
    """Return the job of a stage that reads the models which match `meta.reads_models`.

    In the job, that key holds each model's files by name. Repeats under other seeds are left out.
    """
    patterns = command.meta["reads_models"]
    files = {
        model.name: list(model.files)
        for model in models
        if not model.is_repeat and any(fnmatchcase(model.name, pattern) for pattern in patterns)
    }
    deps = dict.fromkeys([*_single_files(command), *(f for each in files.values() for f in each)])
    return replace(command, deps=tuple(deps), meta={**command.meta, "reads_models": files})

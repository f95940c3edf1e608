"""Derives the scoring jobs from the list of models that a study trains.

A training stage names its models in `meta.scored_as`, with one name for each output. A name is
the path of the model's scores, such as `methods/core`, inside the split's folder of scores.

Scoring one model costs as much as hundreds of training steps. So a model is run only over the
images that some table reads, and if the study has validation identities, the rows of a baseline's
sweep are first screened on those, and only the chosen row is run over the test set.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from itertools import groupby
from pathlib import PurePosixPath
from typing import NamedTuple

from mome.config.schema import Settings
from mome.config.variants import baseline_rows, baseline_runs
from mome.engine.spec import Files, JobSpec

_EXPERIMENTS = "experiments/"

_ATTACKED = ["forget", "query"]
_IMAGES_READ = {
    "violations/*": [*_ATTACKED, "outsiders"],
    "redrawn/*": ["forget"],
    "experiments/teachers/*": _ATTACKED,
    "experiments/ablation/*/core": [
        "all"
    ],  # Most are the same bytes as Core, and share its scores.
    "experiments/*": [*_ATTACKED, "gallery"],
    "*": ["all"],
}
"""The roles of the images that the tables read. A model takes the first pattern that it matches."""


class TrainedModel(NamedTuple):
    name: str
    files: tuple[str, ...]
    """The model's file, or a Core's file followed by a payload's."""
    retain: str | None
    """The retain set that it trained on, if any. The roles of the images lie beside that."""

    @property
    def run(self) -> str:
        return self.name.rpartition("/")[2]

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
        for job, index, names in sorted(named, key=lambda entry: entry[1]):
            file = job.outputs[index].path
            core = _core_of(job) if PurePosixPath(file).stem == "payload" else None
            retain = next((dep for dep in job.deps if dep.endswith("/retain.pack")), None)
            for name in names.split():
                yield TrainedModel(name, (core, file) if core else (file,), retain)


def _core_of(job: JobSpec) -> str | None:
    """Return the Core that a job's payload belongs to: the one that it writes, or else reads."""
    paths = (*(output.path for output in job.outputs), *job.deps)
    return next((path for path in paths if path.endswith("/core.safetensors")), None)


def _single_files(command: JobSpec) -> list[str]:
    """Return the inputs that are neither a folder nor a model."""
    return [dep for dep in command.deps if PurePosixPath(dep).suffix not in ("", ".safetensors")]


def _images_and_roles(command: JobSpec) -> tuple[str, str]:
    return Files(command.deps)["images.pack"], Files(command.deps)["roles.csv"]


class Sweeps:
    """The sweeps of the baselines that are decided on the first split's validation identities."""

    def __init__(self, settings: Settings, folder: str) -> None:
        self._by_validation, self._folder = not settings.tables.share_kept, folder
        rows = baseline_rows(settings.baselines) if settings.split.validation else {}
        sizes = Counter(row.method for row in rows.values())
        runs = baseline_runs(settings.baselines).items()
        self._rows = {f"baselines/{run}": row for run, row in runs if sizes[row.method] > 1}

    def choice_for(self, model: TrainedModel) -> str | None:
        """Return the file that says whether a model is chosen, or None if it is in no sweep."""
        row = self._rows.get(model.name)
        return row and f"{self._folder}/{row.method}.json"

    def screen_of(self, model: TrainedModel) -> str:
        return f"{self._folder}/{model.run}.safetensors"

    def jobs(self, command: JobSpec, models: Sequence[TrainedModel]) -> list[JobSpec]:
        """Return the jobs that screen each row, and then a job that chooses for each method.

        `command` is the first split's command of the `score` stage.
        """
        swept = [model for model in models if self.choice_for(model)]
        # The paper takes the most accurate row. Our rule also reads forget mAP, and Original's.
        roles = ["validation"] if self._by_validation else ["validation", "forget"]
        needs_original = swept and not self._by_validation
        original = [m for m in models if needs_original and m.name == "methods/original"]
        jobs = [
            _job(command, "screen", {"run": model.run}, self.screen_of(model), model.files, roles)
            for model in (*original, *swept)
        ]
        for choice, members in groupby(swept, key=self.choice_for):
            method = PurePosixPath(str(choice)).stem
            jobs.append(
                JobSpec(
                    "choose",
                    {"method": method},
                    f"python stages/choose.py --method {method}",
                    tuple(map(self.screen_of, (*original, *members))),
                    (replace(command.outputs[0], path=str(choice)),),
                    ("tables.paper", "tables.utility_kept"),
                    {},
                )
            )
        return jobs


def _job(
    command: JobSpec,
    stage: str,
    item: dict[str, str],
    output: str,
    inputs: Sequence[str],
    embeds: list[str],
) -> JobSpec:
    """Return a job of the scoring script, which also reads the images and their roles."""
    options = "".join(f" --{axis} {name}" for axis, name in item.items())
    return replace(
        command,
        stage=stage,
        item={**command.item, **item},
        label=None,
        command=command.command + options,
        deps=(*_images_and_roles(command), *inputs),
        outputs=(replace(command.outputs[0], path=output),),
        meta={**command.meta, "embeds": embeds},
    )


def score_jobs(
    command: JobSpec, models: Sequence[TrainedModel], sweeps: Sweeps, *, screened: bool
) -> Iterator[JobSpec]:
    """Yield a job for each model. The experiments' scores go to the command's second folder."""
    images, roles = _images_and_roles(command)
    for model in models:
        name = model.name.removeprefix(_EXPERIMENTS)
        is_experiment = name != model.name
        stage = f"{command.stage}_experiments" if is_experiment else command.stage
        output = f"{command.outputs[is_experiment].path}/{name}.safetensors"
        embeds = next(r for names, r in _IMAGES_READ.items() if fnmatchcase(model.name, names))
        its_roles = str(PurePosixPath(model.retain or roles).with_name("roles.csv"))
        base = replace(command, deps=(images, its_roles))
        inputs = model.files
        if choice := sweeps.choice_for(model):
            base = replace(base, meta={**base.meta, "run": model.run})
            inputs += (choice, sweeps.screen_of(model)) if screened else (choice,)
        yield _job(base, stage, {"model": name}, output, inputs, embeds)


def reading_models(command: JobSpec, models: Sequence[TrainedModel], sweeps: Sweeps) -> JobSpec:
    """Return the job of a stage that reads the models which match `meta.reads_models`.

    In the job, that key holds each model's files by name. Repeats under other seeds are left out.
    The choices from the sweeps are among its inputs too.
    """
    patterns = command.meta["reads_models"]
    files = {
        model.name: list(model.files)
        for model in models
        if not model.is_repeat and any(fnmatchcase(model.name, pattern) for pattern in patterns)
    }
    deps = dict.fromkeys([*_single_files(command), *(f for each in files.values() for f in each)])
    deps |= dict.fromkeys(filter(None, (sweeps.choice_for(m) for m in models if m.name in files)))
    return replace(command, deps=tuple(deps), meta={**command.meta, "reads_models": files})

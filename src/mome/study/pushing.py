"""These checks keep `dvc push` from sending what may have seen forgotten people."""

from contextlib import suppress
from functools import cache
from pathlib import Path

from mome.base.errors import InputError, format_list
from mome.base.progress import warn
from mome.engine.spec import JobSpec
from mome.study.graph import KINDS
from mome.study.provenance import read_mome_header
from mome.study.study import Study


def refuse_pushing_trained_weights(study: Study, weights: Path | None) -> None:
    """Stop if mome trained the initial weights, and a model that starts from them can be pushed.

    A release's folder is exempt, because its certificate and lists show whom it saw.
    """
    header = (read_mome_header(weights) if weights else None) or {"origin": "file"}
    certified = header.get("origin") == "release" and weights != study.local_pretrained
    if certified or header.get("origin") in ("scratch", "hub", "file"):
        return
    graph, jobs = study.graph, {job.name: job for job in study.graph.jobs()}

    @cache
    def descends(name: str) -> bool:
        makers = filter(None, map(graph.maker_of, graph.inputs(jobs[name])))
        return "pretrained" in jobs[name].sources or any(descends(job.name) for job in makers)

    if stages := {
        _declared_stage(study, job)
        for job in jobs.values()
        if any(out.pushed and out.kind != "aggregate" for out in job.outputs) and descends(job.name)
    }:
        raise InputError(
            "model.pretrained was trained by mome and may know forgotten people, so every model "
            "of this study may too, and `dvc push` would send them. Name a certified release's "
            "folder instead. Or, to build without a certificate, give `push: false` to the outputs "
            f"of these stages in dvc.yaml: {', '.join(sorted(stages))}.",
            "pushable-trained-weights",
        )


def _declared_stage(study: Study, job: JobSpec) -> str:
    """Return the name under which `dvc.yaml` declares a job."""
    groups = (whole for whole, parts in study.graph.groups if job in parts)
    return next(groups, job).stage


def check_untyped_outputs(study: Study) -> None:
    """Stop if a user's own stage can push data of forgotten people. With no remote, only warn."""
    jobs = filter(study.graph.reads_sensitive, (stage.jobs[0] for stage in study.graph.stages))
    outputs = (output for job in jobs for output in job.outputs)
    paths = [output.path for output in outputs if output.pushed and output.kind not in KINDS]
    if not paths:
        return
    from dvc.config import Config, ConfigError

    message = (
        f"`dvc push` would send {format_list(paths)}, made from the forgotten people's data. "
        "Give each `type: aggregate` if it names and depicts no one, or else `push: false`."
    )
    with suppress(ConfigError):  # DVC cannot push with a configuration that it cannot read
        if Config(str(study.home / ".dvc")).get("remote"):
            raise InputError(message, "untyped-output")
    warn(message, "untyped-output")

"""What can be found wrong without training. Both engines run this before any job."""

from collections.abc import Callable
from pathlib import Path

from mome.config.model import OWN_BACKBONES
from mome.data.feasibility import checked_roles
from mome.data.manifest import Image, census, having
from mome.data.protocols import recut
from mome.data.split import FULL
from mome.environment import has_bf16, idle_gpu, require_working_cuda
from mome.errors import InputError, some
from mome.files import Json, digest_json, write_text
from mome.formats import header_of
from mome.models.hub import download
from mome.pipeline.graph import JobSpec
from mome.pipeline.study import Study
from mome.progress import log

_COUNTED = ("query", "gallery", "forget", "retain", "held_out", "control", "validation", "excluded")


def check(study: Study, *, fetch: bool = False, try_gpu: bool = True) -> Json:
    """Validate the machine, the model, the data and every split; count the first split's sets.

    With `fetch`, weights from the hub are downloaded and tried too.
    """
    if unread := [key for key, in_use in study.undeclared.items() if in_use]:
        raise InputError(
            f"params.yaml sets {some(unread)}, which no stage in dvc.yaml reads. "
            "Run `mome upgrade` to give the study this version's stages."
        )
    # Looking a job's surroundings up is what validates them.
    for stage in study.graph.stages:
        study.surroundings(stage.jobs[0])
    _check_machine(study)
    if try_gpu and study.device == "cuda":
        require_working_cuda()
    first, *_ = (roles_of(study, seed) for seed in study.settings.split.seeds)
    for job in _jobs(study, "protocols"):
        roles_of(study, study.settings.split.seeds[0], job.item["protocol"])
    _check_model(study, first, fetch)
    _check_methods(study)
    return {
        "train": census(having(study.manifest, "train")),
        **{role: census(having(first, role)) for role in _COUNTED},
    }


def roles_of(study: Study, seed: int, protocol: str | None = None) -> list[Image]:
    settings, fewest = study.settings, study.settings.train.fewest_identities
    roles = checked_roles(study.manifest, settings.split, seed, study.request, fewest)
    if protocol is None:
        return roles
    roles = recut(roles, protocol, settings.split.keep, settings.experiments.skew_identities, seed)
    if (retained := census(having(roles, "retain"))["identities"]) < fewest:
        raise InputError(
            f"experiments.skew: the {protocol} skew retains {retained} identities, and a batch "
            f"needs {fewest}. Lower experiments.skew_identities, or list the other skews only."
        )
    return roles


def _jobs(study: Study, stage: str) -> list[JobSpec]:
    return [job for job in study.graph.jobs() if job.stage == stage]


def _once(study: Study, depends_on: object, trial: Callable[[], object]) -> None:
    """These trials load torch, so one that has passed is not made again."""
    passed = study.private / "checked" / digest_json(depends_on)[:32]
    if not passed.exists():
        trial()
        write_text(passed, "")


def _check_machine(study: Study) -> None:
    if study.precision == "bf16" and not has_bf16(study.device):
        log.warning(
            "precision is bf16, which this machine can only emulate, many times slower than "
            "fp32. Set it to auto or fp32."
        )
    if study.settings.device == "auto" and study.device == "cpu" and (why := idle_gpu()):
        log.warning(f"Training is on the CPU: {why}. Set device to cuda to make that an error.")


def _check_model(study: Study, roles: list[Image], fetch: bool) -> None:
    model, data, local = study.settings.model, study.settings.data, study.local_pretrained
    own = local and local.suffix == ".safetensors" and header_of(local)
    if own and own.get("format") in ("mome-model", "mome-release"):
        log.warning(
            "model.pretrained was trained by mome and may know the forgotten people, so every "
            "model of this study may too. Core gets no certificate. Do not `dvc push` this study."
        )
    (job,) = _jobs(study, "pretrained")
    built = study.entry(job).digests() is not None
    if fetch and model.pretrained and not local and not built:
        local = download(model.pretrained, backbone=model.backbone)[0]

    def try_the_start() -> None:
        from mome.models.pretrained import try_start

        try_start(model, (data.height, data.width), local)

    def try_the_backbone() -> None:
        from mome.certify.trial import try_backbone
        from mome.pipeline.sample import sample_of

        with sample_of(study, roles, local) as (retain, full, setup):
            try_backbone(retain, full, setup, study.settings.core, study.settings.cotrain)

    def try_the_checkpoint(checkpoint: Path) -> None:
        from mome.release.imported import imported_original

        imported_original(checkpoint, model, data, having(roles, *FULL))

    if (local or model.backbone not in OWN_BACKBONES) and not built:
        _once(study, [study.ingredients(job), bool(local)], try_the_start)
    if model.is_custom:
        core = _jobs(study, "cotrain")[0]
        _once(study, [study.surroundings(core), study.settings_of(core)], try_the_backbone)
    if checkpoint := study.checkpoint:
        job, full = _jobs(study, "original")[0], having(roles, *FULL)
        depends_on = [study.surroundings(job), study.settings_of(job), full]
        _once(study, depends_on, lambda: try_the_checkpoint(checkpoint))


def _check_methods(study: Study) -> None:
    jobs = {job.item["row"]: job for job in _jobs(study, "baselines")}.values()

    def try_the_settings() -> None:
        from mome.baselines.methods import bind

        for job in jobs:
            ((name, settings),) = study.settings_for(job).baselines.items()
            bind(name, settings, study.root)

    if jobs:
        depends_on = [[study.surroundings(job)["code"], job.overrides] for job in jobs]
        _once(study, depends_on, try_the_settings)

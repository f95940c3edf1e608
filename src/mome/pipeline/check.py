"""What can be found wrong without training. Both engines run this before any job."""

from mome.data.feasibility import checked_roles
from mome.data.manifest import census, having
from mome.environment import has_bf16
from mome.errors import InputError
from mome.files import Json
from mome.formats import header_of
from mome.pipeline.study import Study
from mome.progress import log


def check(study: Study) -> Json:
    """Validate the machine, the model, the data and every split; count the first split's sets."""
    settings = study.settings
    # Looking a job's surroundings up is what validates them.
    for stage in study.graph.stages:
        study.surroundings(stage.jobs[0])
    if study.precision == "bf16" and not has_bf16(study.device):
        log.warning(
            "precision is bf16, which this machine can only emulate, many times slower than "
            "fp32. Set it to auto or fp32."
        )
    first, *_ = (
        checked_roles(
            study.manifest, settings.split, seed, study.request, settings.train.batch_identities
        )
        for seed in settings.split.seeds
    )
    _check_model(study)
    roles = ("query", "gallery", "forget", "retain", "held_out", "control", "excluded")
    return {
        "train": census(having(study.manifest, "train")),
        **{role: census(having(first, role)) for role in roles},
    }


def _check_model(study: Study) -> None:
    model, data, local = study.settings.model, study.settings.data, study.local_pretrained
    if local and (header_of(local) or {}).get("format") in ("mome-model", "mome-release"):
        log.warning(
            "model.pretrained was trained by mome and may know the forgotten people, so every "
            "model of this study may too. Core gets no certificate. Do not `dvc push` this study."
        )
    if model.backbone == "transreid" and model.pretrained and not local:
        raise InputError(
            "model.pretrained: transreid cannot start from the hub. Set it to null, or set "
            "model.backbone to a timm model."
        )
    # Building the model loads torch, so it is skipped once `pretrained` has built it.
    job = next(job for job in study.graph.jobs() if job.stage == "pretrained")
    if (local or model.backbone != "transreid") and study.entry(job).digests() is None:
        from mome.models.pretrained import try_start

        try_start(model, (data.height, data.width), local)

"""What can be found wrong without training. Both engines run this before any job."""

from mome.data.feasibility import checked_roles
from mome.data.manifest import census, having
from mome.environment import has_bf16
from mome.files import Json
from mome.pipeline.study import Study
from mome.progress import log


def check(study: Study) -> Json:
    """Validate the machine, the data and every split; count the first split's sets."""
    settings = study.settings
    # Looking a job's surroundings up is what validates them.
    for stage in study.graph.stages:
        study.surroundings(stage.jobs[0])
    if study.precision == "bf16" and not has_bf16(study.device):
        log.warning(
            "precision is bf16, which this processor can only emulate, many times slower than "
            "fp32. Set it to auto or fp32."
        )
    first, *_ = (
        checked_roles(
            study.manifest, settings.split, seed, study.request, settings.train.batch_identities
        )
        for seed in settings.split.seeds
    )
    roles = ("query", "gallery", "forget", "retain", "held_out", "control", "excluded")
    return {
        "train": census(having(study.manifest, "train")),
        **{role: census(having(first, role)) for role in roles},
    }


def check_backbone(study: Study) -> None:
    """Build a timm backbone once. That loads torch, so the engines leave it to `pretrained`."""
    model, data = study.settings.model, study.settings.data
    if model.backbone != "transreid":
        from mome.models.timm_trunk import TimmTrunk

        TimmTrunk(model, (data.height, data.width), None)

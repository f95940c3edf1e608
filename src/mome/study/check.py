"""These checks find what is wrong with a study without training. Both engines run them first."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from mome.base.errors import InputError, Problems, collect_errors
from mome.base.files import Json, digest_json, write_text
from mome.base.progress import log, warn
from mome.config.model import OWN_BACKBONES
from mome.config.repeats import core_rows
from mome.config.schema import Settings
from mome.config.values import overridden
from mome.datasets.manifest import ImageRecord, describe_counts, with_role
from mome.datasets.splits.feasibility import require_measurable, trainable_roles
from mome.datasets.splits.protocols import recut
from mome.datasets.splits.roles import FULL
from mome.engine.cluster.environment import has_bf16, idle_gpu, require_working_cuda
from mome.engine.user_code import with_objective_digests
from mome.models.hub import download
from mome.numerics.arithmetic import PORTABLE
from mome.study.pushing import check_untyped_outputs, refuse_pushing_trained_weights
from mome.study.study import Study

COUNTED = ("query", "gallery", "forget", "retain", "held_out", "control", "validation", "excluded")
_SHAPE_AN_OBJECTIVE = {"precision", "data", "model", "train", "teachers", "core", "cotrain"}


def check(study: Study, *, fetch: bool = False, try_gpu: bool = True) -> Json:
    """Validate the data, every split, the machine and the model, and count the first split's sets.

    With `fetch`, the initial weights are downloaded from the hub and tried too.
    """
    problems: list[str] = []
    forgotten = _check_data(study, problems)
    readable, first = not problems, None
    with collect_errors(problems):
        if readable:  # a split of half-read data would only add false alarms
            first, *_ = [roles_of(study, seed) for seed in study.settings.split.seeds]
            for job in study.graph.jobs_of("protocols"):
                roles_of(study, study.settings.split.seeds[0], job.item["protocol"])
    for job in (stage.jobs[0] for stage in study.graph.stages):
        with collect_errors(problems):
            if readable or {"images", "forgetting"}.isdisjoint(job.sources):
                study.environment(job)  # which validates its code and its sources
    with collect_errors(problems):
        if not study.remote:
            _warn_of_machine(study)
            if try_gpu and study.device == "cuda":
                require_working_cuda()
        downloaded = _download_weights(study) if fetch and not problems else None
        refuse_pushing_trained_weights(study, downloaded or study.local_pretrained)
        _check_model(study, first, downloaded or study.local_pretrained)
        if first is not None:
            _check_objectives(study, first)
    for check_own_code in (_check_methods, _check_attacks, check_untyped_outputs):
        with collect_errors(problems):
            check_own_code(study)
    if problems or first is None:
        raise Problems(problems)

    return count_sets(study, first) | ({"forgotten": forgotten} if forgotten else {})


def count_sets(study: Study, roles: list[ImageRecord]) -> Json:
    """Count the images and identities of the training set, and of each role in one split."""
    pairs = zip(study.manifest, roles, strict=True)
    train = [i for i, now in pairs if i.role == "train" and now.role not in ("query", "gallery")]
    return {
        "train": describe_counts(train),
        **{role: describe_counts(with_role(roles, role)) for role in COUNTED},
    }


def check_later_stages(study: Study) -> str | None:
    """Check what a whole build would meet later. Return any reason why the weights are untried."""
    for stage in study.graph.stages:
        study.policy.check_job(stage.jobs[0])
    try:
        weights = _download_weights(study)
    except InputError as error:
        return str(error)
    if weights:
        _check_model(study, roles_of(study, study.settings.split.seeds[0]), weights)
    return None


def _check_data(study: Study, problems: list[str]) -> Json | None:
    """Add the problems of the images and the request, and return who will be forgotten.

    The warnings about the data are printed here and nowhere else, so each appears once.
    """
    scan = forgotten = None
    with collect_errors(problems):
        scan = study.survey
        problems += scan.problems
    with collect_errors(problems):
        forgotten = study.policy.check_build(scan)
    for warning in dict.fromkeys(study.warnings):
        log.warning(warning)
    study.warnings.clear()
    return forgotten


def roles_of(study: Study, seed: int, protocol: str | None = None) -> list[ImageRecord]:
    """Return the images with the roles that a split, or a protocol cut from it, will give them."""
    settings, forgetting = study.settings, study.forgetting
    fewest, named = settings.train.fewest_identities, forgetting.named is not None
    roles = trainable_roles(
        study.manifest, settings.split, seed, forgetting.barred, fewest, named=named
    )
    if settings.research:
        # With nobody left to forget, a release can be built, and the research stages then refuse.
        nobody = named and not forgetting.named
        require_measurable(roles, purged=nobody or bool(forgetting.in_ledger))
    if protocol is None:
        return roles
    roles = recut(roles, protocol, settings.split.keep, settings.experiments.skew_identities, seed)
    if (retained := describe_counts(with_role(roles, "retain"))["identities"]) < fewest:
        raise InputError(
            f"experiments.skew: the {protocol} skew retains {retained} identities, and a batch "
            f"needs {fewest}. Lower experiments.skew_identities, or list the other skews only.",
            "skew-too-small",
        )
    return roles


def _try_once(study: Study, depends_on: object, trial: Callable[[], object]) -> None:
    """Run a trial unless it has passed before with the same inputs, since each one loads torch."""
    passed = study.private / "checked" / digest_json(depends_on)[:32]
    if not passed.exists() and not study.read_only:
        trial()
        write_text(passed, "")


def _warn_of_machine(study: Study) -> None:
    first = (study.graph.jobs_of("teachers") or study.graph.jobs_of("core"))[0]
    begun = all((study.root / file).exists() for file in study.graph.inputs(first))
    if begun and study.entries_on_any_machine(first) and not study.entry(first).folder.exists():
        warn(
            "This study was trained on other hardware, so everything will train again here. "
            "On a login node, stop now, and use the Slurm profile or cluster.launcher.",
            "other-hardware",
        )
    if study.precision == "bf16" and not has_bf16(study.device):
        warn(
            "precision is bf16, which this machine can only emulate, many times slower than "
            "fp32. Set it to auto or fp32.",
            "emulated-bf16",
        )
    if study.settings.device == "auto" and study.device == "cpu" and (why := idle_gpu()):
        warn(
            f"Training is on the CPU: {why}. Set device to cuda to make that an error.", "idle-gpu"
        )


def _download_weights(study: Study) -> Path | None:
    """Return the initial weights from the hub, if the build will need to fetch any."""
    model, job = study.settings.model, study.graph.jobs_with_source("pretrained")[0]
    if not model.pretrained or study.local_pretrained or study.entry(job).digests() is not None:
        return None
    return download(model.pretrained, backbone=model.backbone)[0]


def _check_model(study: Study, roles: list[ImageRecord] | None, weights: Path | None) -> None:
    """Try the initial weights, a user's own backbone, and a checkpoint that replaces Original."""
    settings, model, data = study.settings, study.settings.model, study.settings.data
    job = study.graph.jobs_with_source("pretrained")[0]
    built, foreign = study.entry(job).digests() is not None, model.backbone not in OWN_BACKBONES
    must_be_portable = foreign and settings.precision == PORTABLE

    def try_the_weights() -> None:
        from mome.certify.trial import try_portably
        from mome.models.pretrained import try_pretrained

        size = data.height, data.width
        try_pretrained(model, size, weights, try_portably if must_be_portable else None)

    def try_the_backbone(roles: list[ImageRecord]) -> None:
        from mome.certify.trial import try_backbone
        from mome.study.sample import sample_of

        with sample_of(study, roles, weights) as (retain, full, setup):
            core = settings.core.model_copy(update={"objective": None})  # It has its own trial.
            try_backbone(retain, full, setup, core, settings.cotrain)

    def try_the_checkpoint(checkpoint: Path, full: list[ImageRecord]) -> None:
        from mome.release.imported import imported_original

        imported_original(checkpoint, model, data, full)

    if ((weights or foreign) and not built) or must_be_portable:
        depends_on = [study.key_parts(job), bool(weights) or built, must_be_portable]
        _try_once(study, depends_on, try_the_weights)
    if roles is None:
        return
    if model.is_custom:
        job = (study.graph.jobs_of("cotrain") or study.graph.jobs_of("core"))[0]
        depends_on = [study.environment(job), study.settings_of(job)]
        _try_once(study, depends_on, lambda: try_the_backbone(roles))
    if study.graph.jobs_with_source("checkpoint") and (checkpoint := study.checkpoint):
        job, full = study.graph.jobs_with_source("checkpoint")[0], with_role(roles, *FULL)
        depends_on = [study.environment(job), study.settings_of(job), full]
        _try_once(study, depends_on, lambda: try_the_checkpoint(checkpoint, full))


def _check_objectives(study: Study, roles: list[ImageRecord]) -> None:
    """Try the user's objectives for a few steps, at each point of Core's sweep."""

    def try_the_objectives(settings: Settings) -> None:
        from mome.certify.objective_trial import try_objectives
        from mome.study.sample import sample_of

        with sample_of(study, roles) as (retain, full, setup):
            teachers = len(settings.teachers.seeds)
            try_objectives(retain, full, setup, settings.core, settings.cotrain, teachers)

    for point in core_rows(study.settings.core_sweep).values():
        settings = overridden(study.settings, point.swept | {"core_sweep": {}})
        settings = with_objective_digests(settings, study.root)
        if settings.core.objective or settings.cotrain.objective:
            tried = settings.model_dump(include=_SHAPE_AN_OBJECTIVE)
            code = study.environment(study.graph.jobs_of("core")[0])["code"]
            _try_once(study, [code, tried], partial(try_the_objectives, settings))


def _check_methods(study: Study) -> None:
    jobs = {job.item["row"]: job for job in study.graph.jobs_of("baselines")}.values()

    def try_the_settings() -> None:
        from mome.baselines.methods import bind

        for job in jobs:
            ((name, settings),) = study.settings_for(job).baselines.items()
            bind(name, settings, study.root)

    if jobs:
        depends_on = [[study.environment(job)["code"], job.overrides] for job in jobs]
        _try_once(study, depends_on, try_the_settings)


def _check_attacks(study: Study) -> None:
    def try_the_settings() -> None:
        from mome.audit.mia.observed import bind_attacks

        bind_attacks(study.settings.attacks, study.root)

    if study.settings.attacks.own and (jobs := study.graph.jobs_with_source("attack")):
        depends_on = [study.environment(jobs[0])["code"], study.settings.attacks.own]
        _try_once(study, depends_on, try_the_settings)

"""What can be found wrong without training. Both engines run this before any job."""

from collections.abc import Callable
from functools import cache, partial
from pathlib import Path

from mome.base.errors import InputError, Problems, collect_errors, format_list
from mome.base.files import Json, digest_json, write_text
from mome.base.formats import header_of
from mome.base.progress import log
from mome.config.model import OWN_BACKBONES
from mome.datasets.manifest import ImageRecord, describe_counts, with_role
from mome.datasets.splits.feasibility import require_measurable, trainable_roles
from mome.datasets.splits.protocols import recut
from mome.datasets.splits.roles import FULL
from mome.engine.cluster.environment import has_bf16, idle_gpu, require_working_cuda
from mome.engine.spec import JobSpec
from mome.models.hub import download
from mome.numerics.arithmetic import PORTABLE
from mome.service.ambiguities import ambiguities
from mome.service.chain import check_chain
from mome.service.forgetting import honours_the_ledger, require_unpurged, sorted_out, summary
from mome.service.releases import change_of_test_people, latest_release
from mome.study.graph import KINDS
from mome.study.study import Study

COUNTED = ("query", "gallery", "forget", "retain", "held_out", "control", "validation", "excluded")


def check(study: Study, *, fetch: bool = False, try_gpu: bool = True) -> Json:
    """Validate the machine, the model, the data and every split; count the first split's sets.

    With `fetch`, weights from the hub are downloaded and tried too.
    """
    _check_graph(study)
    problems = _data_problems(study)
    readable = not problems
    first = None
    with collect_errors(problems):
        if not problems:  # a split of half-read data would only add false alarms
            first, *_ = splits = [roles_of(study, seed) for seed in study.settings.split.seeds]
            for job in _jobs(study, "protocols"):
                roles_of(study, study.settings.split.seeds[0], job.item["protocol"])
            check_chain(study, splits)
    for stage in study.graph.stages:
        with collect_errors(problems):  # looking a job's environment up is what validates them
            if readable or not {"images", "forgetting"} & {*stage.jobs[0].meta.get("sources", [])}:
                study.environment(stage.jobs[0])
    with collect_errors(problems):
        if not study.remote:
            _check_machine(study)
            if try_gpu and study.device == "cuda":
                require_working_cuda()
        _warn_of_own_start(study)
        fetched = _fetched_start(study) if fetch and not problems else None
        _check_model(study, first, fetched or study.local_pretrained)
    with collect_errors(problems):
        _check_methods(study)
    with collect_errors(problems):
        _check_attacks(study)
    if problems or first is None:
        raise Problems(problems)

    _report_left_out(study)
    _warn_of_pushing(study)
    if changed := change_of_test_people(study, first, latest_release(study)):
        log.warning(changed)
    pairs = zip(study.manifest, first, strict=True)
    train = [i for i, now in pairs if i.role == "train" and now.role not in ("query", "gallery")]
    counts = {
        "train": describe_counts(train),
        **{role: describe_counts(with_role(first, role)) for role in COUNTED},
    }
    return counts | ({"forgotten": summary(study)} if study.forgetting.named is not None else {})


def check_the_rest(study: Study) -> str | None:
    """What a build of everything would meet later. Returns why the start is untried, if it is."""
    for stage in study.graph.stages:
        require_unpurged(study, stage.jobs[0])
    try:
        start = _fetched_start(study)
    except InputError as error:
        return str(error)
    if start:
        _check_model(study, roles_of(study, study.settings.split.seeds[0]), start)
    return None


def _data_problems(study: Study) -> list[str]:
    """Those of the images and the request. This alone gives their warnings, so each comes once."""
    problems: list[str] = []
    found = None
    with collect_errors(problems):
        found = study.survey
        problems += found.problems
    with collect_errors(problems):
        # Without images, every name in the request would be one more problem.
        if (study.request or study.ledger.entries) and found and (found.images or not problems):
            named = study.forgetting.named or frozenset()
            problems += ambiguities(
                study, found.images, cache(partial(study.ledger.forgets, named))
            )
    for warning in dict.fromkeys(study.warnings):
        log.warning(warning)
    study.warnings.clear()
    return problems


def _check_graph(study: Study) -> None:
    unread = [key for key, in_use in study.undeclared.items() if in_use and study.settings.research]
    if (
        study.settings.precision == PORTABLE
        and "precision" not in _jobs(study, "prepare")[0].params
    ):
        unread.append("precision: portable")
    if unread or (study.ledger.entries and not honours_the_ledger(study)):
        what = f"params.yaml sets {format_list(unread)}" if unread else "the study has a ledger"
        raise InputError(
            f"{what}, which no stage in dvc.yaml reads. "
            "Run `mome upgrade` to give the study this version's stages."
        )


def _report_left_out(study: Study) -> None:
    if study.request and not honours_the_ledger(study):
        log.warning("This study's stages keep no ledger of requests. Run `mome upgrade`.")
    if copies := sorted_out(study)[1]:
        log.warning(
            "These are copies of a forgotten person's photos, or crops that overlap theirs, filed "
            f"under someone else, and are left out: {format_list(copies, 20)}"
        )
    if purged := study.survey.purged:
        log.warning(
            f"{len(purged)} photos that were purged are still on disk, and are left out: "
            f"{format_list(image.path for image in purged)}. `mome purge --sources` removes them."
        )


def _warn_of_pushing(study: Study) -> None:
    jobs = (stage.jobs[0] for stage in study.graph.stages)
    untyped = ((job, out) for job in jobs for out in job.outputs if out.kind not in KINDS)
    if paths := [
        out.path for job, out in untyped if out.pushed and study.graph.reads_sensitive(job)
    ]:
        log.warning(
            f"`dvc push` would send {format_list(paths)}, made from the forgotten people's data. Give "
            "each `type: aggregate` if it names and depicts no one, or else `push: false`."
        )


def roles_of(study: Study, seed: int, protocol: str | None = None) -> list[ImageRecord]:
    settings, fewest = study.settings, study.settings.train.fewest_identities
    barred, named = study.forgetting.barred, study.forgetting.named is not None
    roles = trainable_roles(study.manifest, settings.split, seed, barred, fewest, named=named)
    if settings.research:
        nobody = named and not study.forgetting.named  # the research stages then refuse
        require_measurable(roles, purged=nobody or bool(study.ledger.people))
    if protocol is None:
        return roles
    roles = recut(roles, protocol, settings.split.keep, settings.experiments.skew_identities, seed)
    if (retained := describe_counts(with_role(roles, "retain"))["identities"]) < fewest:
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
    if not passed.exists() and not study.read_only:
        trial()
        write_text(passed, "")


def _check_machine(study: Study) -> None:
    first = (_jobs(study, "teachers") or _jobs(study, "core"))[0]
    begun = all((study.root / file).exists() for file in study.graph.inputs(first))
    if begun and study.anywhere(first) and not study.entry(first).folder.exists():
        log.warning(
            "This study was trained on other hardware, so everything will train again here. "
            "On a login node, stop now, and use the Slurm profile or cluster.launcher."
        )
    if study.precision == "bf16" and not has_bf16(study.device):
        log.warning(
            "precision is bf16, which this machine can only emulate, many times slower than "
            "fp32. Set it to auto or fp32."
        )
    if study.settings.device == "auto" and study.device == "cpu" and (why := idle_gpu()):
        log.warning(f"Training is on the CPU: {why}. Set device to cuda to make that an error.")


def _warn_of_own_start(study: Study) -> None:
    local = study.local_pretrained
    own = local and local.suffix == ".safetensors" and header_of(local)
    if own and own.get("format") in ("mome-model", "mome-release"):
        log.warning(
            "model.pretrained was trained by mome and may know the forgotten people, so every "
            "model of this study may too. Core gets no certificate. Do not `dvc push` this study. "
            "To go on from a certified release and keep the certificate, name its folder."
        )


def _fetched_start(study: Study) -> Path | None:
    """The weights from the hub, if the build will need any."""
    model, (job,) = study.settings.model, _jobs(study, "pretrained")
    if not model.pretrained or study.local_pretrained or study.entry(job).digests() is not None:
        return None
    return download(model.pretrained, backbone=model.backbone)[0]


def _check_model(study: Study, roles: list[ImageRecord] | None, local: Path | None) -> None:
    model, data = study.settings.model, study.settings.data
    (job,) = _jobs(study, "pretrained")
    built, foreign = study.entry(job).digests() is not None, model.backbone not in OWN_BACKBONES
    gated = foreign and study.settings.precision == PORTABLE

    def try_the_start() -> None:
        from mome.certify.trial import try_portably
        from mome.models.pretrained import try_pretrained

        try_pretrained(model, (data.height, data.width), local, try_portably if gated else None)

    def try_the_backbone(roles: list[ImageRecord]) -> None:
        from mome.certify.trial import try_backbone
        from mome.study.sample import sample_of

        with sample_of(study, roles, local) as (retain, full, setup):
            try_backbone(retain, full, setup, study.settings.core, study.settings.cotrain)

    def try_the_checkpoint(checkpoint: Path, full: list[ImageRecord]) -> None:
        from mome.release.imported import imported_original

        imported_original(checkpoint, model, data, full)

    if ((local or foreign) and not built) or gated:
        _once(study, [study.key_parts(job), bool(local) or built, gated], try_the_start)
    if roles is None:
        return
    if model.is_custom:
        core = (_jobs(study, "cotrain") or _jobs(study, "core"))[0]
        tried = [study.environment(core), study.settings_of(core)]
        _once(study, tried, lambda: try_the_backbone(roles))
    if study.settings.research and (checkpoint := study.checkpoint):
        job, full = _jobs(study, "original")[0], with_role(roles, *FULL)
        depends_on = [study.environment(job), study.settings_of(job), full]
        _once(study, depends_on, lambda: try_the_checkpoint(checkpoint, full))


def _check_methods(study: Study) -> None:
    jobs = {job.item["row"]: job for job in _jobs(study, "baselines")}.values()

    def try_the_settings() -> None:
        from mome.baselines.methods import bind

        for job in jobs:
            ((name, settings),) = study.settings_for(job).baselines.items()
            bind(name, settings, study.root)

    if jobs:
        depends_on = [[study.environment(job)["code"], job.overrides] for job in jobs]
        _once(study, depends_on, try_the_settings)


def _check_attacks(study: Study) -> None:
    jobs = _jobs(study, "attacks")
    if not (jobs and study.settings.attacks.own):
        return
    if "attack" not in jobs[0].meta.get("sources", []):
        raise InputError("this study's stages do not run attacks.own. Run `mome upgrade`.")

    def try_the_settings() -> None:
        from mome.audit.mia.observed import bind_attacks

        bind_attacks(study.settings.attacks, study.root)

    _once(study, [study.environment(jobs[0])["code"], study.settings.attacks.own], try_the_settings)

"""Estimates a study's hours, disk and GPU memory from a few real steps of each kind."""

import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch import nn

from mome.audit.retrieval import Embedded, retrieve
from mome.base.progress import log, quietly
from mome.config.schema import Settings
from mome.config.values import overridden
from mome.datasets.manifest import describe_counts, with_role
from mome.datasets.pack import Pack
from mome.datasets.splits.roles import FULL
from mome.engine.spec import JobSpec
from mome.measure.cost import PASSES_PER_UPDATE
from mome.models.pretrained import init_prompt_encoder
from mome.numerics.runtime import Runtime
from mome.study.plan import Plan
from mome.study.sample import sample_of
from mome.study.study import Study
from mome.switch.attach import attach_difference
from mome.train.batches import run_inference
from mome.train.cotrain import Cotraining
from mome.train.loop import TrainStep
from mome.train.objective import BatchObjective
from mome.train.optimiser import Optimiser
from mome.train.run import Setup, plain_run

_ENOUGH_SECONDS = 2.0  # to time one kind of step
_START_SECONDS = 4.0  # for a job to load Python, torch and its inputs
_SEARCHED = 2000  # the number of images in the timed retrieval
_SEARCHED_ROLES = (*FULL, "validation")  # each of these sets is searched with itself
_COPIES = 2  # each output is kept among the results and in the store


@dataclass(frozen=True)
class CostEstimate:
    """The cost of running the jobs that are not yet built, one at a time."""

    seconds_by_job: dict[str, float]
    disk_bytes: int  # for the whole study
    gpu_bytes: int = 0  # for a co-training with its two packs; 0 on a CPU

    def seconds(self, job: JobSpec) -> float:
        return self.seconds_by_job[job.name]


def estimate(study: Study, plan: Plan) -> CostEstimate:
    roles = plan.roles(study.settings.split.seeds[0], None)
    sample = sample_of(study, roles, noise=True)
    with (
        sample as (retain, full, setup),
        tempfile.TemporaryDirectory() as folder,
        setup.runtime.computing(),
    ):
        seconds_per, sizes = _measure(study.settings, retain, full, setup, Path(folder))
        seconds_per["pair"] = _seconds_per_pair(sizes["embedding"])
    seconds = {job.name: _seconds_of(job, study, plan, seconds_per) for job in study.graph.jobs()}
    # The sample has few identities, so the classifiers are counted apart.
    sizes["model"] += (
        4 * sizes["embedding"] * describe_counts(with_role(roles, *FULL))["identities"]
    )
    stored = with_role(roles, "forget", "control" if with_role(roles, "control") else "gallery")
    sizes["scores"] = 2 * sizes["embedding"] * len(stored) + 45 * len(roles)
    frame = full.pixels[0].nbytes
    sizes |= {
        "images.pack": frame * len(roles),
        "full.pack": frame * len(with_role(roles, *FULL)),
        "retain.pack": frame * len(with_role(roles, "retain")),
    }
    disk = sum(_bytes_of(job, sizes) for job in study.graph.jobs())
    on_gpu = sizes["step"] and sizes["step"] + sizes["full.pack"] + sizes["retain.pack"]
    return CostEstimate(seconds, _COPIES * disk, on_gpu)


def _seconds_of(job: JobSpec, study: Study, plan: Plan, seconds_per: dict[str, float]) -> float:
    if job.always_changed or plan.is_built(job):
        return 0.0
    steps = (plan.by_name[job.name].steps if job.name in plan.by_name else None) or {}
    seconds = _START_SECONDS + sum(n * seconds_per.get(kind, 0) for kind, n in steps.items())
    if "baseline" in steps:  # Its steps differ in cost, so all of its work is counted in passes.
        per_step = PASSES_PER_UPDATE * study.settings.train.images_per_batch
        return seconds + plan.passes(job) / per_step * seconds_per["plain"]
    seconds += plan.passes(job) * seconds_per["image"]
    if job.embeds:
        images, chance = plan.scored_images(job)
        searched = images["query"] * images["gallery"] + sum(
            images[r] ** 2 for r in _SEARCHED_ROLES
        )
        searched *= study.settings.model.task == "reid"
        seconds += chance * (images.total() * seconds_per["image"] + searched * seconds_per["pair"])
    return seconds


def _seconds_per_pair(width: int) -> float:
    """Time the search, which runs on the CPU and can outlast a GPU's pass over the images."""
    rows = np.arange(_SEARCHED)
    vectors = np.random.default_rng(0).standard_normal((_SEARCHED, width), np.float32)
    trial = Embedded(vectors, rows // 8, rows % 2, rows)
    return time_taken(partial(retrieve, trial, trial), "cpu") / _SEARCHED**2


def time_taken(work: Callable[[], object], device: str) -> float:
    """Return the seconds that some work takes, without those spent waiting for a busy processor."""
    wall, processor = time.perf_counter(), time.process_time()
    work()
    if device == "cuda":
        torch.cuda.synchronize()
        return time.perf_counter() - wall
    # Processor time is the smaller on one thread, and wall time on several.
    return min(time.perf_counter() - wall, time.process_time() - processor)


def _bytes_of(job: JobSpec, sizes: dict[str, int]) -> int:
    def size(path: Path) -> int:
        if path.suffix == ".pack":
            return sizes.get(path.name, sizes["retain.pack"])
        if job.embeds and path.suffix == ".safetensors":
            return sizes["scores"]
        if path.stem == "payload" and "payload" in job.trains:
            return sizes["payload"]
        return sizes["model"] if path.suffix == ".safetensors" or job.ships else 0

    return sum(size(Path(output.path)) for output in job.outputs)


def _gpu_peak(runtime: Runtime) -> int:
    return torch.cuda.max_memory_reserved() if runtime.device == "cuda" else 0


def _measure(
    settings: Settings, retain: Pack, full: Pack, setup: Setup, folder: Path
) -> tuple[dict[str, float], dict[str, int]]:
    """Time each kind of step and size each kind of file, on a model with random weights."""
    prompts = {"clipreid.prompts.recipe.steps": 1, "clipreid.prompts.recipe.epochs": None}
    setup = replace(setup, model=overridden(setup.model, prompts))
    runtime, seconds = setup.runtime, {}

    def timed(kind: str, step: Callable[[int], object]) -> None:
        log.info(f"timing {kind} steps")
        times: list[float] = []
        while len(times) < 2 or (sum(times[1:]) < _ENOUGH_SECONDS and len(times) < 12):
            times.append(time_taken(partial(step, len(times)), runtime.device))
        seconds[kind] = sum(times[1:]) / len(times[1:])  # the first also warms up

    def stepping(train_step: TrainStep) -> Callable[[int], None]:
        def step(number: int) -> None:
            train_step.backward(number)
            train_step.update(number, 1000)

        return step

    with quietly():
        plain = plain_run(retain, setup, settings.teachers.recipe, 0)
    plain.save(teacher := folder / "teacher.safetensors")
    timed("plain", stepping(plain.train_step))
    teachers = [teacher] * len(settings.teachers.seeds)
    with quietly():
        cotraining = Cotraining(retain, full, setup, settings.core, settings.cotrain, teachers, 0)
    timed("core", stepping(cotraining.core_run.train_step))
    timed("payload", stepping(cotraining.train_step))
    step_bytes = _gpu_peak(runtime)

    network, recipe = plain.network, settings.consolidate.recipe
    dense = attach_difference(network, network, {})
    dense.mode = "full"
    optimiser = Optimiser(dense.payload.parameters(), recipe, setup.train.clip_norm)
    objective = BatchObjective(dense, plain.loader, recipe, runtime)
    timed("dense", stepping(TrainStep("dense", dense.payload, objective, optimiser)))
    timed("image", lambda _: list(run_inference(network, full, range(len(full.images)), runtime)))
    seconds["image"] /= len(full.images)
    if network.prompts is not None:
        encoder, clip = init_prompt_encoder(setup.model, None), setup.model.clipreid
        shape = (clip.prompts.batch_size, clip.prompts.tokens, clip.text_width)
        vectors = torch.zeros(shape, device=runtime.device, requires_grad=True)
        encoder.to(runtime.device)
        timed("prompt", lambda _: runtime.autocast()(encoder)(vectors).sum().backward())

    def size(module: nn.Module) -> int:
        return sum(tensor.nbytes for tensor in module.state_dict().values())

    sizes = {"model": size(network), "payload": size(cotraining.switch.payload), "step": step_bytes}
    return seconds, sizes | {"embedding": sum(network.trunk.widths)}  # type: ignore[arg-type]

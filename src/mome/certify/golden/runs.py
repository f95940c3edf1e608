"""Each backbone, scaled down, trained on noise. Between them they use each optimiser."""

import tempfile
from contextlib import suppress
from pathlib import Path

import numpy as np

from mome.base.files import Json, digest_json
from mome.base.progress import quietly
from mome.config.model import Model
from mome.config.training import Core, Cotrain, Train
from mome.datasets.manifest import ImageRecord
from mome.datasets.pack import Pack
from mome.engine.checkpoints import Checkpoints, using_checkpoints
from mome.models.weights import digest_module
from mome.numerics.draws import Draws
from mome.numerics.runtime import Runtime
from mome.train.cotrain import Cotraining
from mome.train.run import Observer, Setup

STEPS = 100

_ENCODERS = {"width": 8, "depth": 2, "heads": 2, "text_width": 8, "text_depth": 1, "text_heads": 1}
_PROMPTS = {"recipe": {"steps": 5, "lr": 1e-2}}

RUNS: dict[str, tuple[Json, Json]] = {
    "transreid with adamw, and a payload": (
        {
            "backbone": "transreid",
            "transreid": {"width": 8, "depth": 2, "heads": 2, "patch": 8, "stride": 4, "parts": 2},
        },
        {"optimizer": "adamw"},
    ),
    "agw with adam": (
        {"backbone": "agw", "agw": {"width": 2, "blocks": [1] * 4, "non_local": [0, 1, 0, 0]}},
        {"optimizer": "adam", "drops": [0.5, 0.8]},
    ),
    "clipreid with adam": (
        {
            "backbone": "clipreid",
            "clipreid": {**_ENCODERS, "patch": 8, "projection": 8, "prompts": _PROMPTS},
        },
        {"optimizer": "adam", "bias_factor": 2},
    ),
    "small_resnet with sgd": (
        {"backbone": "small_resnet", "small_resnet": {"width": 8, "blocks": [1] * 4}},
        {"optimizer": "sgd"},
    ),
    "resnet18 with adamw": (
        {"backbone": "resnet18", "timm": {"stages": 1, "stripes": 2}},
        {"optimizer": "adamw"},
    ),
}
"""The settings of each run's model and of its recipe, by the run's name."""


def noise_pack(identities: int, size: tuple[int, int]) -> Pack:
    images = [
        ImageRecord(str(row), "", str(row // 3), str(row % 2)) for row in range(3 * identities)
    ]
    return Pack(images, Draws(0).integers(0, 256, (len(images), *size, 3)).astype(np.uint8))


def cotraining(
    model: Model, size: tuple[int, int], runtime: Runtime, recipe: Json, payload: bool = True
) -> Cotraining:
    train = Train(batch_identities=2, batch_images=2, clip_norm=5, flip=0.5, shift=1, erase=0.5)
    distill = {"loss": "cosine", "targets": "cached", "weight": 0}
    core = Core.model_validate({"recipe": {"lr": 3e-3, **recipe}, "distill": distill})
    packs, setup = (noise_pack(4, size), noise_pack(6, size)), Setup(model, train, runtime)
    return Cotraining(*packs, setup, core, Cotrain(batches=int(payload), rank=2), [], 0)


def trained_digest(
    name: str, runtime: Runtime, steps: int = STEPS, observer: Observer | None = None
) -> str:
    model, recipe = RUNS[name]
    with quietly():
        settings = Model.model_validate(model), (16, 8), runtime, {"steps": steps, **recipe}
        both = cotraining(*settings, payload="payload" in name)
        both.core_run.train(both.train_step, observer=observer)
    return digest_json([digest_module(both.core_run.network), digest_module(both.switch.payload)])


def resumed_digest(name: str, runtime: Runtime, steps: int, then: Runtime | None = None) -> str:
    """Return the digest of a run that stops at its last step and resumes from a checkpoint."""

    def stop(step: int, _: str) -> None:
        if step == steps:
            raise InterruptedError

    def watch(step: int, _: str) -> None:
        if 0 < step < steps:
            raise RuntimeError(f"step {step} was trained again")

    with tempfile.TemporaryDirectory() as folder:
        with using_checkpoints(Checkpoints(Path(folder), {}, 0)), suppress(InterruptedError):
            trained_digest(name, runtime, steps, stop)
        with using_checkpoints(Checkpoints(Path(folder), {}, 0)):
            return trained_digest(name, then or runtime, steps, watch)
